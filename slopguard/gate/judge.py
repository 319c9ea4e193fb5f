"""Decides, through the engine, which requests may pass."""

from __future__ import annotations

import threading
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING
from urllib.parse import urljoin, urlsplit

from slopguard.collect.installs.local_files import Needs
from slopguard.collect.installs.wanted import Wanted
from slopguard.core.filenames import Claim, claims_of, file_name, is_archive, release_of
from slopguard.core.model import (
    Finding,
    Level,
    Location,
    Name,
    Package,
    Reference,
    Report,
    is_valid_name,
)
from slopguard.evidence.index.discovery import canonical, is_pypi_host
from slopguard.gate.installer import Entry
from slopguard.gate.ledger import Ledger
from slopguard.readers.links import Link, Links, index_of, project_of
from slopguard.store.catalogue import catalogue

if TYPE_CHECKING:
    from slopguard.engine.check import Engine
    from slopguard.gate.cooldown.holds import Holds

REFUSED = (Level.BLOCK, Level.UNVERIFIED)
_CACHE = "<guarded cache>"
_MOST_EXPECTED = 32


class Judge:
    """Thread-safe: the proxy calls it from every connection."""

    def __init__(
        self, engine: Engine, wanted: Wanted, ledger: Ledger, holds: Holds | None = None
    ) -> None:
        self.holds = holds
        self.reports: list[Report] = []
        self.asked_too_early = False
        """A file was requested before its reply showed what it is."""
        self.quarantined: set[Name] = set()
        """Asked for, but with no file to refuse: the installer fails, or goes round them."""
        self._engine = engine
        self._wanted = wanted
        self._ledger = ledger
        self._links = Links()
        self._toolchain: set[str] = set()
        self._lock = threading.Lock()
        self._admitted: dict[Reference, None] = {}

    def expect_page(self, url: str) -> None:
        """Look a project up while its page travels, if the same index is told the name anyway."""
        if (project := self._on_reference(url)) and not self._ledger.held(project):
            self._engine.prefetch([project])

    def expect_needs(self, url: str, names: Sequence[Name]) -> None:
        """Look dependencies up before their pages are asked for, if that index has named them."""
        if any(self._on_reference(link.page) for link in self._links.to(url)):
            new = [n for n in names[:_MOST_EXPECTED] if not self._ledger.held(n)]
            if public := [name for name in new if not self._engine.is_private(name)]:
                self._engine.prefetch(public)

    def saw_page(self, url: str, content_type: str, body: bytes) -> Name | None:
        project = self._links.learn(url, content_type, body)
        # A quarantined project's page usually lists no file.
        if b"quarantined" in body and (named := project or self._on_reference(url)):
            self._engine.refresh(named)
            found = None if project else self._engine.answer(named).project
            if found and found.status == "quarantined":
                self.quarantined.add(named)
        if project and not self._ledger.held(project):  # Else `page_refusal` looks it up at once.
            self._engine.prefetch([project])
        return project

    def may_reuse(self, page: str) -> bool:
        """Whether the installer may keep a page that has passed.

        An unranked project is the one likely to be quarantined, so its page must always come by.
        """
        project = self._on_reference(page)
        return (
            project is not None
            and page in self._links.plain_pages
            and catalogue().rank(project) is not None
            and not self._engine.is_private(project)
        )

    def cooled_as(self, url: str) -> Claim | None:
        """What a page lists, if it is the reference index's: a project, or one release."""
        if release := release_of(url):
            page = urljoin(url, f"../../../simple/{release.name}/")
            return release if self._on_reference(page) else None
        project = self._on_reference(url)
        return Claim(project, "") if project else None

    def _on_reference(self, page: str) -> Name | None:
        there = canonical(index_of(page)) == self._engine.indexes.reference.url
        return project if there and is_valid_name(project := project_of(page)) else None

    def saw_redirect(self, url: str, location: str) -> None:
        if self._is_toolchain(url):
            self._toolchain.add(urljoin(url, location))
        for link in self._links.to(url):
            self._links.add(urljoin(url, location), link)

    def is_file(self, url: str) -> bool:
        name = file_name(url)
        if release_of(url):
            return True
        if urlsplit(url).path.endswith("/") and not claims_of(name):
            return False  # The page of a project with a name like `backports.lzma.tar`.
        return is_archive(name) or any(link.claims() for link in self._links.to(url))

    def is_listed(self, url: str) -> bool:
        """Then the installer has it by way of a page, where the ledger's entry is judged again."""
        return any(c.name == project_of(k.page) for k in self._links.to(url) for c in k.claims())

    def refusal(self, url: str, served_as: str = "") -> str | None:
        """Why this file may not pass. `served_as` is the name that a reply gives it."""
        if self._is_toolchain(url, served_as):
            return None
        filename = served_as or file_name(url)
        references = [self._as_offered(r, filename) for r in self._identify(url, served_as)]
        context = self.admitted()
        fresh = [reference for reference in references if reference not in context]
        if leaked := [r for r in references if self._is_leak(r.name, url)]:
            report = Report(tuple(map(_private_from_pypi, leaked)))
        elif fresh:
            report = self._check(fresh)
        else:
            return None
        if report.verdict not in REFUSED:
            # Before the file passes: a run that is killed must leave nothing unrecorded.
            self._ledger.add(
                Entry(r.name, r.specifier.removeprefix("=="), self._engine.is_private(r.name))
                for r in fresh
                if r.url is None
            )
        return self._settle(report, fresh)

    @property
    def has_refused(self) -> bool:
        return any(report.verdict in REFUSED for report in self.reports)

    def page_refusal(self, project: Name) -> str | None:
        """A cached release causes no request for a file, so it is judged when its page passes."""
        if project in self._ledger.passed and self._engine.is_unchanged(project):
            return None
        claims = (Claim(entry.name, entry.version) for entry in self._ledger.held(project))
        held = [
            self._as_offered(_reference(claim, _CACHE, self._wanted.indexes))
            for claim in claims
            if not (self.holds and self.holds.hides(claim))
        ]
        context = self.admitted()
        if not held or set(held).issubset(context):
            return None
        report = self._check(held)
        if report.verdict in REFUSED:
            # A release that has left the page cannot be chosen, and is no reason to refuse.
            unpinned = _reference(Claim(project, ""), _CACHE, self._wanted.indexes)
            report, held = self._check([unpinned]), []
        return self._settle(report, held)

    @property
    def watches_local_files(self) -> bool:
        return bool(self._wanted.shelf)

    def local_refusal(self, needs: Needs) -> str | None:
        """The installer takes a local file unasked, so what requires it is refused in its place."""
        shelf, indexes = self._wanted.shelf, self._wanted.indexes
        if not shelf or not (reached := shelf.reach(needs)):
            return None
        reached = [replace(r, indexes=r.indexes + indexes) for r in reached]
        if not (reason := self._settle(self._check(reached), [])):
            shelf.settle(reached)
        return reason

    def admitted(self) -> list[Reference]:
        with self._lock:
            return list(self._admitted)

    def fetched_any(self, names: Collection[Name]) -> bool:
        passed = (r.name for r in self.admitted() if r.location.path != _CACHE)
        return self.asked_too_early or any(name in names for name in passed)

    def _as_offered(self, reference: Reference, filename: str = "") -> Reference:
        """A file that the cooldown has withheld is no reason to warn of the others."""
        claim = Claim(reference.name, reference.specifier.removeprefix("=="))
        holds = self.holds
        if holds and holds.trims(claim) and not holds.is_withheld(claim.name, filename):
            return replace(reference, cooled=True)
        return reference

    def _check(self, references: Sequence[Reference]) -> Report:
        """What the command names may vouch too, though it is installed already or comes later."""
        return self._engine.check(references, context=[*self.admitted(), *self._wanted.references])

    def _settle(self, report: Report, references: Sequence[Reference]) -> str | None:
        with self._lock:
            self.reports.append(report)
            if report.verdict not in REFUSED:
                self._admitted.update(dict.fromkeys(references))
                return None
        refused = next((p for p in report.packages if p.verdict in REFUSED), None)
        if refused is None:
            return "slopguard could not check everything"
        rules = ", ".join(f.rule for f in refused.findings if f.level in REFUSED)
        return f"slopguard refused {refused.name} ({rules})"

    def _is_toolchain(self, url: str, served_as: str = "") -> bool:
        pattern = self._wanted.toolchain
        if pattern is None or self._links.to(url):
            return False
        if served_as or url not in self._toolchain:
            return pattern.fullmatch(served_as or file_name(url)) is not None
        return not claims_of(name := file_name(url)) or pattern.fullmatch(name) is not None

    def _identify(self, url: str, served_as: str) -> list[Reference]:
        if not served_as and (claim := release_of(url)):
            source = () if _on_pypi(url) else (urljoin(url, "../../../simple/"),)
            return [_reference(claim, f"{claim.name} {claim.version}", source)]
        name = served_as or file_name(url)
        links = self._links.to(url)
        references = [reference for link in links for reference in self._listed(link)]
        # A direct address, or a redirect to another name. It may be anybody's file, so the
        # reference index's word counts only if it has the project.
        if not references or not any(file_name(link.url) == name for link in links):
            known = {reference.name for reference in references}
            source = () if _on_pypi(url) else (urljoin(url, "."),)
            claims = [claim for claim in claims_of(name) if claim.name not in known]
            references += [_reference(claim, name, source) for claim in claims]
        return list(dict.fromkeys(references)) or [self._nameless(url, name)]

    def _listed(self, link: Link) -> Iterable[Reference]:
        indexes = self._wanted.indexes
        if not self._engine.indexes.knows(index := index_of(link.page)):
            indexes = (*indexes, index)
        return (_reference(claim, file_name(link.url), indexes) for claim in link.claims())

    def _nameless(self, url: str, name: str) -> Reference:
        address = url.partition("?")[0]
        named = (r for r in self._wanted.references if r.url and file_name(r.url) == name)
        return next(named, Reference(Name(address), _location(name or address), url=address))

    def _is_leak(self, name: Name, url: str) -> bool:
        if not self._engine.is_private(name):
            return False
        pages = [link.page for link in self._links.to(url)]
        if any(map(_on_pypi, [url, *pages])):
            return True
        # Beside a private index, a reference index that is not itself trusted mirrors PyPI.
        indexes = self._engine.indexes
        trusted = {index.url for index in indexes.trusted}
        mirror = indexes.reference.url
        listed_there = mirror in (canonical(index_of(page)) for page in pages)
        return listed_there and bool(trusted) and mirror not in trusted


def review(ledger: Ledger, names: Iterable[Name], wanted: Wanted, engine: Engine) -> list[Entry]:
    """Marks the projects that pass, and returns the releases that would not be admitted."""
    entries = [entry for name in names for entry in ledger.held(name)]
    references = [_reference(Claim(e.name, e.version), _CACHE, wanted.indexes) for e in entries]
    packages = engine.check(references).packages
    ledger.passed |= {package.name for package in packages if package.verdict is Level.PASS}
    refused = {package.name for package in packages if package.verdict in REFUSED}
    # One admitted before its name was declared private may have come from a public index.
    refused |= {e.name for e in entries if engine.is_private(e.name) and not e.private}
    return [entry for entry in entries if entry.name in refused]


def _on_pypi(url: str) -> bool:
    return is_pypi_host((urlsplit(url).hostname or "").rstrip("."))


def _location(filename: str) -> Location:
    return Location(filename, 0, 1, "command")


def _reference(claim: Claim, filename: str, indexes: tuple[str, ...]) -> Reference:
    return Reference(claim.name, _location(filename), claim.specifier, indexes=indexes)


def _private_from_pypi(reference: Reference) -> Package:
    message = (
        "the name matches a `private` pattern, but this file comes from a public index; "
        "install from the private index alone, or pin a version that only it has"
    )
    places = (reference.location,)
    finding = Finding("dependency-confusion", Level.BLOCK, message, places)
    return Package(reference.name, Level.BLOCK, (finding,), locations=places)
