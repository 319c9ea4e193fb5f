"""Admission for one request to the index: its verdict and its record."""

import hashlib
import time
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace
from functools import cached_property, lru_cache, partial

from flask import request

from slopguard.core.inventory import Inventory
from slopguard.core.model import (
    DAY,
    REFUSED,
    Finding,
    Level,
    Name,
    Outcome,
    Problem,
    Purpose,
    Report,
    Requirement,
    TrustLink,
    observed_in,
    rules_to_record,
)
from slopguard.core.rules import Trait, is_known_harm, rules_with
from slopguard.core.versions import (
    ReleaseId,
    chosen_release,
    covers,
    pinned_version,
    plain_version,
    satisfies,
)
from slopguard.engine.rules.releases import backports_of
from slopguard.gate.admission import Admission, Holds, mention_of
from slopguard.gate.forecast import Offer
from slopguard.index.graph import Graph
from slopguard.index.pages import File, Page
from slopguard.index.workers import may_wait
from slopguard.readers.manifests.metadata import CoreMetadata, Need
from slopguard.server.access import user_name
from slopguard.server.database import events, needs
from slopguard.server.database.events import EventRow, Filter
from slopguard.server.database.history import TeamTrustLinks
from slopguard.server.index.refusals import findings_in, installer, refusals_in
from slopguard.server.index.upstream import RETRY_SECONDS, Outage, UpstreamIndexes, UpstreamPage
from slopguard.server.team import Team
from slopguard.session.dependencies import public_projects
from slopguard.store.history import index_key

# One user's requests within this time count as one install.
_INSTALL_SECONDS = 300
_MOST_RECENT = 50
_MOST_PARSED = 512
_PLACE = "<index>"
# A trusted requirer lifts these.
_OF_TRUST = rules_with(Trait.LIFTED_BY_TRUST) | {"unasked-code", "unread-code"}
# uv's other requests are awaited until none has come for a second, and for five at most.
_QUIET_SECONDS, _LONGEST_WAIT, _POLL_SECONDS = 1.0, 5.0, 0.1


class ServerAdmission(Admission):
    """It sees no command, and knows only what the team's index has served before."""

    def __init__(self, team: Team, upstream: UpstreamIndexes) -> None:
        super().__init__(team.session(Purpose.INSTALL))
        self._database, self._upstream = team.database, upstream
        self.follows_install = False
        """A file's verdict has read or changed what is known of the install that asks."""

    def holds(self, listing: UpstreamPage, version: str = "") -> Holds:
        """With `version`, of that release's files alone. Raises Outage."""
        session = self.session
        if not (listing.files and session.settings.cooldown and self._is_public(listing)):
            return Holds()
        page = listing.page.release(version) if version else listing.page
        is_on_mirror = listing.index != session.indexes.reference
        if page.last_upload is None or is_on_mirror:
            if session.answer(page.name).outcome is Outcome.UNKNOWN:
                session.evidence.forget_failures(RETRY_SECONDS)
            answer = session.answer(page.name)
            if answer.outcome is Outcome.UNKNOWN and page.last_upload is None:
                raise Outage(answer.reason)  # Else the page would be kept with nothing held.
            if answer.project is None:
                return Holds()  # The team's own project.
        return self.page(page, partial(self._upstream.dates, page.name), version)

    def refusals(
        self, listing: UpstreamPage, holds: Holds, served: Set[str]
    ) -> dict[str, list[Finding]]:
        """By version, for the releases that an installer could take without asking for a file.

        Those are in its cache, so they have been `served`. Known harm counts for all the others
        too, since a restored database has forgotten some.
        """
        name, judge = listing.page.name, self.session.judge
        versions = set(listing.page.releases)
        findings: list[Finding] = []
        # A release that acts has been read already, and its findings say why it is held.
        if in_full := sorted(versions & {*served, *holds.acting}):
            report = self.file([holds.noted_on(self._mention(listing, v)) for v in in_full])
            findings += (each for package in report.packages for each in package.findings)
        listings = self.session.scope.listings
        listed = (*listings.malware(name), *listings.denials(name))
        others = (v for v in versions.difference(in_full) if any(covers(e, v) for e in listed))
        if pins := tuple(self._mention(listing, version) for version in others):
            # Gathered for one release, since each would cost a request.
            case = replace(judge.cases({name: pins[:1]})[name], mentions=pins)
            findings += filter(is_known_harm, judge.decide(case).decision.findings)
        refusals: dict[str, list[Finding]] = {}
        for finding in findings:
            for place in finding.locations if finding.level in REFUSED else ():
                refusals.setdefault(place.path, []).append(finding)
        return refusals

    def judge_file(self, listing: UpstreamPage, file: File) -> Report:
        """A refusal is recorded here, and a pass once the file is on its way.

        A report without packages puts the verdict off: only the metadata may be sent.
        """
        release = ReleaseId(listing.page.name, file.version)
        mention = replace(self._mention(listing, file.version), filename=file.filename)
        holds = self.holds(listing, file.version)
        self.follows_install = bool(holds.until or holds.firm or holds.observed)
        if file.version in holds.firm and (chain := self._pinned_by(mention)):
            mention = replace(mention, chain=chain, cooled=True)
        mention = holds.noted_on(mention, file.filename)
        report = self.file([mention])
        is_metadata = request.path.endswith(".metadata")
        if lacks_trust(refusals_in(report)):
            if installer() == "uv":
                report = self._await_requirer(mention, report)
            elif installer() == "pip" and is_metadata:
                # pip reads a line's metadata before the next line, which may be the requirer.
                # Metadata holds no code, and the wheel is asked for after all the lines.
                report = Report()
        if report.verdict in REFUSED:
            needs.forget(self._database, install_id())
            self.record(release, report)
        elif mention.is_public_file and self.session.settings.cooldown:
            self._note_needs(release, is_resolving=is_metadata or not file.has_metadata)
        return report

    def judge_release(self, release: ReleaseId) -> Report | None:
        """As its page did. None if it is not listed. Raises Outage."""
        listing = self._upstream.listing(release.name, self.session.is_private(release.name))
        if release.version not in listing.page.releases:
            return None
        mention = self._mention(listing, release.version)
        return self._judge(release, self.holds(listing, release.version).noted_on(mention))

    def judge_empty(self, name: Name) -> Report:
        """Of a name that has no files: it is missing, or quarantined."""
        if self.session.answer(name).project:
            self.session.refresh(name)
        release = ReleaseId(name, "")
        return self._judge(release, mention_of(release, _PLACE))

    def judge_together(self, taken: Mapping[Requirement, UpstreamPage | None]) -> Report:
        """As if one install had asked for all their files. Nothing is recorded."""
        mentions = [
            replace(mention, is_public_file=bool(listing and self._is_public(listing)))
            for mention, listing in taken.items()
        ]
        return self.session.check(Inventory([*mentions], context=[*self._find_requirers(mentions)]))

    def likely_wheel(self, listing: UpstreamPage, requirer: ReleaseId) -> File | None:
        """The newest release's only wheel, if it would pass. Needs no request, and records none."""
        name = listing.page.name
        project = self.session.answer(name).project
        if not (newest := project and chosen_release(project, "")):
            return None
        files = listing.page.release(plain_version(newest.version)).files
        wheels = [each for each in files if each.filename.endswith(".whl")]
        if len(wheels) != 1:
            return None
        mention = self._mention(listing, wheels[0].version)
        report = self.session.check(Inventory([mention], context=[mention_of(requirer, _PLACE)]))
        return wheels[0] if report.verdict is Level.PASS else None

    def note_requirements(self, release: ReleaseId, required: Iterable[Name]) -> None:
        """Of a public release that was served. It may vouch for them, on any replica."""
        self._served.add({(name, TrustLink(*release)) for name in required})

    def note_page(self, listing: UpstreamPage) -> None:
        """The project may vouch for what it requires before any file of it is asked for."""
        if listing.files and self._is_public(listing):
            name = listing.page.name
            project = self.session.answer(name).project
            if project and project.latest:
                self.note_requirements(ReleaseId(name, ""), project.latest.requires)

    def record(self, release: ReleaseId, report: Report) -> None:
        """Once for an install, however many requests it makes, and to whichever replicas."""
        (name, version), user, now = release, user_name(), time.time()
        level, rules = report.verdict, rules_to_record(findings_in(report))
        same = Filter(name, version, user, source="index", since=now - _INSTALL_SECONDS)
        last = next(iter(events.find(self._database, same, limit=1)), None)
        metadata_only = level not in REFUSED and _reads_metadata()
        if last and (last.verdict, tuple(last.rules)) == (level, rules):
            if last.metadata_only and not metadata_only:
                events.record(self._database, [replace(last, time=now, metadata_only=False)])
            return
        # Requests that come at the same moment make the same key.
        parts = (user, name, version, level, last and last.id, now // _INSTALL_SECONDS)
        key = hashlib.sha256(repr(parts).encode()).hexdigest()
        reasons = (why for each in report.packages for why in (*each.approval_reasons, *each.fixes))
        approval = "; ".join(reasons)
        event = EventRow(key, now, user, name, version, level.value, rules, approval=approval)
        events.record(self._database, [replace(event, metadata_only=metadata_only)])

    def _judge(self, release: ReleaseId, mention: Requirement) -> Report:
        report = self.file([mention])
        # Where there is no file to serve, observe mode has no later chance to record it.
        is_missing = not release.version and observed_in(findings_in(report)) == "would-refuse"
        if report.verdict in REFUSED or is_missing:
            self.record(release, report)
        return report

    def _mention(self, listing: UpstreamPage, version: str) -> Requirement:
        """Its location holds the version, which tells one release's findings from another's."""
        mention = mention_of(ReleaseId(listing.page.name, version), version)
        return replace(mention, is_public_file=self._is_public(listing))

    def _await_requirer(self, mention: Requirement, report: Report) -> Report:
        """uv asks for all the lines of a file side by side, and a requirer may be among them."""
        started = changed = time.monotonic()
        known: list[Requirement] = []
        while may_wait() and time.monotonic() < min(
            changed + _QUIET_SECONDS, started + _LONGEST_WAIT
        ):
            time.sleep(_POLL_SECONDS)
            if (found := self._find_requirers([mention])) != known:
                known, changed, report = found, time.monotonic(), self.file([mention])
                if report.verdict not in REFUSED:
                    break
        return report

    def _note_needs(self, release: ReleaseId, *, is_resolving: bool) -> None:
        """For the pages that come next, on which a held release may be the only one that fits."""
        project = self.session.answer(release.name).project
        chosen = project and chosen_release(project, release.specifier)
        # An old release's ranges have been met for long, and noting them would cost a write.
        is_recent = chosen and time.time() - (chosen.first_upload or 0) < self._policy.longest_hold
        specifiers = {
            need.name: need.specifier
            for need in self._needs_of(release)
            if need.specifier and (is_recent or pinned_version(need.specifier))
        }
        self.follows_install |= bool(specifiers)
        if specifiers and is_resolving:
            needs.note(self._database, install_id(), release, specifiers)
        elif specifiers:
            needs.forget_of(self._database, install_id(), release)

    def _needs_of(self, release: ReleaseId) -> Sequence[Need]:
        """Under any marker or extra."""
        projects = public_projects(self.session, [release.name])
        chosen = projects and chosen_release(projects[release.name], release.specifier)
        if not chosen:
            return ()
        key = (release.name, chosen.version)
        metadata = self.session.evidence.metadata(projects, [key])[key]
        return _needs_in(metadata.requirements, metadata.extras or ()) if metadata else ()

    def _is_public(self, listing: UpstreamPage) -> bool:
        # Under `private`, only trusted indexes were asked, and the team's own first.
        return bool(listing.index and not listing.private and self.session.is_mirror(listing.index))

    def _dispensable(self, page: Page, holds: Holds, version: str) -> set[str]:
        # Where every release is fresh, there is none to fall back on.
        offer = Offer(page.name, holds.without_firm(), holds.until, None)
        return holds.until.keys() - offer.needed("")

    def _pinned_by(self, mention: Requirement) -> tuple[Name, ...]:
        """A project of this install that pins the release. If none does, the user has."""
        if installer() == "uv":
            return ()  # Unlike pip and Poetry, it takes a yanked release for no dependency's pin.
        version = mention.specifier.removeprefix("==")

        def is_pin(specifier: str) -> bool:
            return bool(pinned_version(specifier)) and satisfies(version, specifier)

        _, needed = needs.find(self._database, install_id(), mention.name)
        for requirer, specifier in needed:
            if is_pin(specifier):
                return (requirer,)
        # Poetry reads metadata from its cache unseen, and so does pip for an sdist that it built.
        for link in self._served.above([mention.name]):
            release = ReleaseId(*link)
            project = self.session.answer(link.name).project if link.version else None
            chosen = project and chosen_release(project, release.specifier)
            if not chosen or (installer() == "pip" and chosen.has_wheel):
                continue
            required = (e.specifier for e in self._needs_of(release) if e.name == mention.name)
            theirs = Filter(*release, user_name(), source="index")
            if any(map(is_pin, required)) and events.find(self._database, theirs, limit=1):
                return (link.name,)
        return ()

    def _specifiers(self, name: Name) -> list[str]:
        """The newest release, and each recent backport, which heads a line of its own."""
        project = self.session.answer(name).project
        since = time.time() - self.session.settings.thresholds.behaviour_days * DAY
        backports = backports_of(project) if project else ()
        recent = (each for each in backports if (each.first_upload or 0) > since)
        return ["", *sorted(f"<={each.version}" for each in recent)]

    def _find_requirers(self, mentions: Sequence[Requirement]) -> list[Requirement]:
        # An outage that has ended must not go on refusing installs.
        self.session.evidence.forget_failures(RETRY_SECONDS)
        names = {each.name for each in mentions}
        # A lock is fetched in any order, so the middle of a chain may not have come by yet.
        theirs = Filter(user=user_name(), source="index", since=time.time() - _INSTALL_SECONDS)
        recent = events.find(self._database, theirs, limit=_MOST_RECENT)
        releases = {(each.name, each.version) for each in recent if each.verdict in events.ADMITTED}
        releases |= {(each.name, each.version) for each in self._served.above(names)}
        return [
            mention_of(ReleaseId(Name(name), version), _PLACE)
            for name, version in sorted(releases)
            if name not in names
        ]

    @cached_property
    def _served(self) -> TeamTrustLinks:
        return TeamTrustLinks(
            self._database, f"served {index_key(self.session.indexes.reference.url)}"
        )


@lru_cache(_MOST_PARSED)
def _needs_in(lines: tuple[str, ...], extras: tuple[str, ...]) -> Sequence[Need]:
    """Kept, since parsing takes longer than the rest of a request for a file."""
    graph = Graph[ReleaseId](lambda each: dict.fromkeys(each, CoreMetadata(lines)), universal=True)
    return graph.requires(ReleaseId(Name(""), ""), extras).needs


def _reads_metadata() -> bool:
    """Installers also read it out of a wheel, by ranges. A download begins without a range."""
    is_reader = installer() or request.user_agent.string.startswith("slopguard/")
    is_part = bool(request.range and is_reader)
    return is_part or request.method == "HEAD" or request.path.endswith(".metadata")


def install_id() -> str:
    """Tells installs apart as far as can be: several machines may share a token."""
    parts = (user_name(), request.remote_addr, request.headers.get("User-Agent"))
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def lacks_trust(refusals: Sequence[Finding | Problem]) -> bool:
    """Whether a trusted requirer would lift them all."""
    return bool(refusals) and all(each.rule in _OF_TRUST for each in refusals)
