"""Admission for one guarded command: its pages, its downloads and its local files."""

import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from urllib.parse import urljoin

from slopguard.core.model import REFUSED, Level, Name, Report, Requirement, is_valid_name
from slopguard.core.versions import ReleaseId, file_name, is_archive, release_of
from slopguard.gate.admission import Admission, Fetch, Holds
from slopguard.gate.cooldown import WithheldFiles
from slopguard.gate.ledger import IN_CACHE, CachedRelease, Ledger
from slopguard.gate.private_indexes import PrivateIndexes
from slopguard.gate.traffic import Addresses, Traffic
from slopguard.index.discovery import canonical
from slopguard.index.pages import Page, index_of, project_of
from slopguard.installers.plan import Plan
from slopguard.readers.manifests.metadata import CoreMetadata
from slopguard.session import Session


class ProxyAdmission(Admission):
    """Thread-safe: the proxy calls it from every connection."""

    def __init__(self, session: Session, plan: Plan, ledger: Ledger) -> None:
        super().__init__(session)
        self.plan, self.ledger, self._request = plan, ledger, plan.request
        self.traffic, self.addresses = Traffic(), Addresses(session, plan)
        self.holds = WithheldFiles(session, plan, self.traffic)
        self.decisions: list[tuple[Report, list[Requirement]]] = []
        """Each report, with the files that it was asked about."""
        self.asked_too_early = False
        """A file was requested before its reply showed what it is."""
        self.quarantined: set[Name] = set()
        """Asked for, but with no file to refuse: the installer fails, or goes round them."""
        self.kept_secret: set[Name] = set()
        """Names under `private` about which the installer tried to ask a public index."""
        self.blocked_in_cache: set[Name] = set()
        """The projects of which a cached release was blocked when their page passed."""
        self._reference_url = session.indexes.reference.url
        self._indexes = tuple(plan.request.inventory.indexes)
        self.private_indexes = PrivateIndexes(session, self._indexes)
        self._doubts_local_files = False
        self._lock = threading.Lock()
        self._admitted: dict[Requirement, None] = {}

    # Pages

    def keeps_secret(self, url: str) -> bool:
        """True if the request would tell a public index a private name, and must not be sent."""
        if name := self.private_indexes.secret_in(url):
            self.kept_secret.add(name)
        return name is not None

    def expect_page(self, url: str) -> None:
        """Look a project up while its page travels, if the same index is told the name anyway."""
        if (project := self._on_reference(url)) and not self.ledger.held(project):
            self.session.prefetch([project])

    def likely_pages(self, index: str) -> Iterator[str]:
        """The pages of the cached projects that the command needs. Renews their records too."""
        unseen = {name for name in self.ledger.names() if not self.session.is_private(name)}
        level = {each.name for each in self._request.named}
        while level := level & unseen:
            unseen -= level
            yield from (f"{index}{name}/" for name in sorted(level))
            level = self.session.required_by(level)

    def named_pages(self, index: str) -> Iterator[str]:
        """The pages of the public projects that the first check was about."""
        for name in {each.name: None for each in self._request.certain.mentions if not each.url}:
            if self.session.answer(name).project and self.may_store(page := f"{index}{name}/"):
                yield page

    def saw_page(self, url: str, page: Page) -> Name | None:
        """Returns the project, if the page is a project's own."""
        project = self.addresses.learn(url, page)
        if project:
            self.traffic.saw_page(project, url)
            self.private_indexes.saw_reply(url, page)
        else:
            self.private_indexes.saw_links(url, page)
        # A quarantined project's page usually lists no file.
        if page.status == "quarantined" and (named := project or self._on_reference(url)):
            self.session.refresh(named)
            found = None if project else self.session.answer(named).project
            if found and found.status == "quarantined":
                self.quarantined.add(named)
        if project and not self.ledger.held(project):  # Else `page_refusal` looks it up at once.
            self.session.prefetch([project])
        return project

    def cool(self, url: str, page: Page, fetch: Fetch) -> Holds:
        """The cooldown is for a public project's page, or one release's in the JSON API."""
        if release := release_of(url):
            is_public = self.is_public_page(urljoin(url, f"../../../simple/{release.name}/"))
            return self.page(page, fetch, release.version) if is_public else Holds()
        if not self.may_store(url):
            return Holds()
        # A mirror may have the team's own projects too, which the reference index lacks.
        if not (self._on_reference(url) or self.session.answer(page.name).project):
            return Holds()
        self.holds.saw_page(page)
        holds = self.holds.by_project[page.name] = self.page(page, fetch)
        return holds

    def page_refusal(self, page: Page) -> str | None:
        """A cached release causes no request for a file, so it is judged when its page passes."""
        name, holds = page.name, self.holds.of(page.name)
        if not (entries := self.ledger.held(name)):
            return None
        homes = self.private_indexes.homes(name)
        has_news = homes or holds.has_fix  # The check is what tells the user of a fix.
        if not has_news and self.ledger.has_passed(name) and self.session.is_unchanged(name):
            return None
        listed = {file.version for file in page.installable}
        mentions: list[Requirement] = []
        for entry in entries:
            files = [replace(each, homes=homes) for each in self.ledger.mentions(entry)]
            if entry.version in listed or not entry.version:
                if not holds.hides(entry.version):
                    usable = (each for each in files if each.filename not in holds.withheld)
                    mentions += map(holds.noted_on, usable)
            elif homes and not entry.private:
                # It cannot be chosen from this page, but the installer may go on to a public one.
                mentions.append(replace(files[0], specifier="", filename=""))
        if not mentions or (not homes and set(mentions).issubset(self.admitted())):
            return None
        report = self.file(mentions)
        if report.verdict is Level.BLOCK and not homes:
            self.blocked_in_cache.add(name)
        return self._settle(report, mentions)

    def may_reuse(self, page: str) -> bool:
        """Whether the installer may keep a page that has passed."""
        return self.is_public_page(page) and self.addresses.is_plain(page)

    def may_store(self, page: str) -> bool:
        """For the gate itself: the page of a name that is not private, on the index or a mirror."""
        index, project = canonical(index_of(page)), project_of(page)
        is_public = index == self._reference_url or index in self.session.indexes.mirrors
        return is_public and is_valid_name(project) and not self.session.is_private(project)

    def is_public_page(self, url: str) -> bool:
        project = self._on_reference(url)
        return project is not None and not self.session.is_private(project)

    def _on_reference(self, page: str) -> Name | None:
        there = canonical(index_of(page)) == self._reference_url
        return project if there and is_valid_name(project := project_of(page)) else None

    def _dispensable(self, page: Page, holds: Holds, version: str) -> set[str]:
        return self.holds.dispensable(page, holds, version)

    def _specifiers(self, name: Name) -> list[str]:
        return self.holds.known_specifiers(name)

    # Files

    def refusal(self, url: str, served_as: str = "") -> str | None:
        """Why this file may not pass. `served_as` is the name that a reply gives it."""
        filename = served_as or file_name(url)
        mentions = [
            self._with_origin(self.holds.of(each.name).noted_on(each, filename), url)
            for each in self.addresses.identify(url, served_as)
        ]
        if is_archive(filename):  # And not a release's page in the JSON API.
            mentions = [replace(each, filename=filename) for each in mentions]
        context = self.admitted()
        if not (fresh := [mention for mention in mentions if mention not in context]):
            return None
        report = self.file(fresh)
        if report.verdict not in REFUSED:
            # Before the file passes: a run that is killed must leave nothing unrecorded.
            for each in (mention for mention in fresh if mention.url is None):
                version, private = each.specifier.removeprefix("=="), self._is_teams_own(each)
                self.ledger.add(CachedRelease(each.name, version, private), each.filename)
        return self._settle(report, fresh)

    def expect_needs(self, url: str, names: Sequence[Name]) -> list[str]:
        """Look dependencies up early, if the reference index has named them. Gives their pages."""
        if not any(self._on_reference(link.page) for link in self.addresses.links_to(url)):
            return []
        expected = self.expect([name for name in names if not self.ledger.held(name)])
        return [f"{self._reference_url}{name}/" for name in expected]

    def _with_origin(self, mention: Requirement, url: str) -> Requirement:
        name, pages = mention.name, [link.page for link in self.addresses.links_to(url)]
        if self.private_indexes.is_public_file(name, file_name(url), url, pages):
            return replace(mention, is_public_file=True, homes=self.private_indexes.homes(name))
        return mention

    def _is_teams_own(self, file: Requirement) -> bool:
        session, name = self.session, file.name
        return not file.is_public_file and (session.is_private(name) or bool(session.homes(name)))

    def _known_requirers(self) -> list[Requirement]:
        """What the command names may vouch too, though it is installed already or comes later."""
        return [*self.admitted(), *self._request.written]

    def _settle(self, report: Report, mentions: Sequence[Requirement]) -> str | None:
        with self._lock:
            self.decisions.append((report, [r for r in mentions if r.location.path != IN_CACHE]))
            if report.verdict not in REFUSED:
                self._admitted.update(dict.fromkeys(mentions))
                return None
        refused = next((p for p in report.packages if p.verdict in REFUSED), None)
        if refused is None:
            return "slopguard could not check everything"
        rules = ", ".join(f.rule for f in refused.findings if f.level in REFUSED)
        return f"slopguard refused {refused.name} ({rules})"

    # Local files, which the installer takes without a request

    def local_refusal(
        self, claims: Iterable[ReleaseId], metadata: CoreMetadata | None
    ) -> str | None:
        """Why a release may not pass: it requires a local file that would be refused."""
        if not (local_files := self._request.local_files):
            return None
        if metadata is None:
            local_files.want_all()
        for claim in claims:
            local_files.add_held(claim, metadata)
            local_files.want(claim.name, claim.specifier, (), likely=True)
        return self._judge_local_files()

    def refusal_at_start(self) -> str | None:
        """For the local files that the installer can reach with no request."""
        local_files, through_cache = self._request.local_files, not self.plan.asks_for_every_page
        for name in self.ledger.names() if local_files and through_cache else ():
            for entry in self.ledger.held(name):
                lines = self.ledger.requirements(entry)
                metadata = CoreMetadata(tuple(filter(None, lines))) if lines else None
                local_files.add_held(entry.id, metadata)
        return self._judge_local_files()

    def report_local_files(self) -> None:
        if self._doubts_local_files and not self.has_refused:
            taken = self._request.local_files.taken(self.plan.survey().present)
            self._settle(self._check_local(taken), [])

    def _judge_local_files(self) -> str | None:
        """Warnings wait until it is known which files were taken."""
        if not (reached := self._request.local_files.pending()):
            return None
        report = self._check_local(reached)
        if report.verdict in REFUSED:
            refused = tuple(each for each in report.packages if each.verdict in REFUSED)
            return self._settle(replace(report, packages=refused), [])
        self._request.local_files.settle(reached)
        self._doubts_local_files |= report.verdict is not Level.PASS
        return None

    def _check_local(self, files: Iterable[Requirement]) -> Report:
        return self.file([replace(each, indexes=each.indexes + self._indexes) for each in files])

    # What the run has taken

    @property
    def reports(self) -> list[Report]:
        return [report for report, _ in self.decisions]

    @property
    def has_refused(self) -> bool:
        return any(report.verdict in REFUSED for report in self.reports)

    def admitted(self) -> list[Requirement]:
        with self._lock:
            return list(self._admitted)

    def downloaded(self) -> list[Requirement]:
        return [each for each in self.admitted() if each.location.path != IN_CACHE]

    def fetched_any(self, names: Collection[Name]) -> bool:
        return self.asked_too_early or any(each.name in names for each in self.downloaded())
