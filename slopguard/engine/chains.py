"""Follows trust from the projects that are vouched for to what their releases require."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain

from slopguard.collect.git import earliest_commit, earliest_ignore_comment
from slopguard.core.inventory import Groups
from slopguard.core.model import (
    DAY,
    Inquiry,
    Location,
    Mention,
    Metadata,
    Name,
    Outcome,
    Project,
    Release,
    Requirement,
    Requirer,
    TrustLink,
)
from slopguard.core.versions import ReleaseId, chosen_release, covers
from slopguard.engine.rules.case import Case
from slopguard.engine.rules.releases import long_holds
from slopguard.engine.rules.reputation import Vouch, is_established, passes_trust_on, vouches
from slopguard.evidence.gathering import Evidence
from slopguard.store.catalogue import catalogue

_MOST_UNLISTED = 200
"""How many projects that the run does not name are looked up in search of a chain."""

_NOWHERE = Location("<chain>", 0, 1, "requirement")

_WithAdded = Callable[[Iterable[tuple[Case, Release]]], dict[Name, Case]]
"""Gives the cases with what their recent releases add to settled ones."""


def extra_evidence(
    suspects: Sequence[Name],
    run: Mapping[Name, Case],
    evidence: Evidence,
    make_cases: Callable[[Groups], dict[Name, Case]],
    is_blocked: Callable[[Case], bool],
    with_added: _WithAdded,
    seconds: float,
) -> dict[Name, Case]:
    """The suspects' cases, with whoever vouches for them and what git says of them."""
    remembered = evidence.links.above(suspects)
    # An unranked project that is no suspect in this check may be what requires one.
    leads = {n: _leads(case) for n, case in run.items() if n in suspects or not case.facts.rank}
    relatives = {
        name: tuple(dict.fromkeys([*named_after, *leads[name]]))
        for name, named_after in evidence.comparisons.relatives(suspects).items()
    }
    linked = list(chain.from_iterable(leads.values()))
    chains = _Chains(run, evidence, make_cases, is_blocked, with_added, suspects)
    chains.add_unlisted(
        [(name, "") for name in chain(*relatives.values(), linked)]
        + [(link.name, link.version and f"=={link.version}") for link in remembered]
    )
    chains.peers = chains.established([*run, *linked, *(link.name for link in remembered)])
    for name in suspects:
        inquiry = Inquiry(
            relatives=chains.established(relatives[name]),
            unanswered=tuple(each for each in relatives[name] if _has_failed(chains.cases[each])),
            committed=_committed(run[name]),
            ignored_since=earliest_ignore_comment(run[name].indexed),
        )
        chains.cases[name] = run[name].with_facts(inquiry=inquiry)
    chains.follow()
    mentions: list[Mention] = [each for case in run.values() for each in case.indexed]
    chains.search_below(mentions, suspects, seconds)
    evidence.links.add(chains.links_to(suspects))
    return {name: chains.with_trust(name) for name in suspects}


class _Chains:
    """One search. Who requires what is read from the index: a lock file could claim anything."""

    def __init__(
        self,
        run: Mapping[Name, Case],
        evidence: Evidence,
        make_cases: Callable[[Groups], dict[Name, Case]],
        is_blocked: Callable[[Case], bool],
        with_added: _WithAdded,
        suspects: Iterable[Name],
    ) -> None:
        self._evidence = evidence
        self._make_cases = make_cases
        self._is_blocked = is_blocked
        self._with_added = with_added
        self._suspects = set(suspects)
        self.cases = dict(run)
        self._listed = set(run)
        self._specifiers = {name: {e.specifier for e in run[name].indexed} for name in run}
        self._requirers: dict[Name, dict[TrustLink, Requirer]] = {}
        self._lines: dict[Name, dict[str, tuple[str, ...]]] = {}
        """The requirements of the releases that pass trust on, by project and version."""
        self._followed: dict[Name, tuple[bool, int]] = {}
        self.peers: tuple[Project, ...] = ()
        """Established projects whose owners count for a suspect."""

    def add_unlisted(self, wanted: Iterable[tuple[Name, str]]) -> None:
        """Adds projects that the run need not name, each with a specifier."""
        for name, specifier in wanted:
            self._specifiers.setdefault(name, set()).add(specifier)
        new = (name for name in self._specifiers if name not in self.cases)
        groups = {name: (Requirement(name, _NOWHERE, declares=False),) for name in new}
        self.cases |= self._make_cases(groups)

    def established(self, names: Iterable[Name]) -> tuple[Project, ...]:
        cases = (self.cases[name] for name in names if name in self.cases)
        return tuple(
            case.project
            for case in cases
            if case.project and is_established(case) and not self._is_blocked(case)
        )

    def with_trust(self, name: Name) -> Case:
        """The case, with the trusted projects that require it or may share an owner with it."""
        case = self.cases[name]
        inquiry = case.facts.inquiry._replace(
            peers=tuple(each for each in self.peers if each.name != name),
            requirers=tuple(self._requirers.get(name, {}).values()),
        )
        return case.with_facts(inquiry=inquiry)

    def follow(self) -> None:
        """Passes trust down, a level at a time, until no project gains any."""
        while sources := self._unfollowed():
            releases = {
                (name, release.version): release
                for name in sources
                for release in self._releases_in_use(self.cases[name])
            }
            projects = {name: project for name in sources if (project := self.cases[name].project)}
            found = {
                (name, releases[name, version]): metadata
                for (name, version), metadata in self._evidence.metadata(projects, releases).items()
                if metadata and not metadata.malware_record
            }
            read = self._with_added(
                (self.cases[name], release)
                for (name, release), metadata in found.items()
                if any(map(self._needs_trust, metadata.requires))
            )
            for (name, release), metadata in found.items():
                if not _may_add_behaviour(read.get(name, self.cases[name]), release):
                    self._note(name, release, metadata, sources[name])

    def search_below(
        self, run: Sequence[Mention], suspects: Sequence[Name], seconds: float
    ) -> None:
        """Follows the dependencies of the run too: one of them may be what requires a suspect."""
        # Most runs have no suspect, and a cached scan should not load these.
        from slopguard.index.graph import Graph
        from slopguard.readers.manifests.metadata import CoreMetadata, Need

        ends = time.monotonic() + seconds
        seen = {each.name for each in run}
        most = len(seen) + _MOST_UNLISTED

        def choose(level: list[Need]) -> list[tuple[Need, ReleaseId]]:
            is_found = all(vouches(self.with_trust(name).as_public()) for name in suspects)
            if is_found or time.monotonic() > ends:
                return []
            if level[0].chain:
                new = {e.name: e for e in level if e.name not in seen and e.url is None}
                level = list(new.values())[: most - len(seen)]
                seen.update(each.name for each in level)
                self.add_unlisted((each.name, each.specifier) for each in level)
                self.follow()
            return [(e, ReleaseId(e.name, v)) for e in level for v in self._lines.get(e.name, ())]

        def read(releases: list[ReleaseId]) -> dict[ReleaseId, CoreMetadata]:
            return {each: CoreMetadata(self._lines[each.name][each.version]) for each in releases}

        roots = [Need.of(e) if isinstance(e, Requirement) else Need(e.name) for e in run]
        for _ in Graph(read, universal=True).walk(roots, choose):
            pass  # Choosing a level is what passes trust down to it.

    def links_to(self, names: Iterable[Name]) -> set[tuple[Name, TrustLink]]:
        """All that a later run needs to find the same trust for these names."""
        links: set[tuple[Name, TrustLink]] = set()
        waiting, seen = list(names), set()
        while waiting:
            name = waiting.pop()
            if name not in seen:
                seen.add(name)
                for vouch in vouches(self.with_trust(name)):
                    links.update((name, link) for link in vouch.links)
                    waiting += [link.name for link in vouch.links]
        return links

    def _needs_trust(self, name: Name) -> bool:
        return name in self._suspects or catalogue().rank(name) is None

    def _unfollowed(self) -> dict[Name, Vouch]:
        """The projects that have more trust to pass on, or more releases in use, than before."""
        sources = {}
        for name in self.cases:
            case = self.with_trust(name)
            vouch = passes_trust_on(case)
            if vouch is None:
                continue
            state = (vouch.firm, len(self._specifiers[name]))
            if state > self._followed.get(name, (False, -1)):
                self._followed[name] = state
                if not self._is_blocked(case):
                    sources[name] = vouch
        return sources

    def _note(self, name: Name, release: Release, metadata: Metadata, vouch: Vouch) -> None:
        self._lines.setdefault(name, {})[release.version] = metadata.requirements
        link = TrustLink(name, release.version)
        requirer = Requirer(link, release.first_upload or 0, vouch.chain, vouch.firm)
        for required in metadata.requires:
            if required != name:
                self._requirers.setdefault(required, {})[link] = requirer

    def _releases_in_use(self, case: Case) -> list[Release]:
        project, limits = case.project, case.thresholds
        if project is None:
            return []
        cooldowns = [case.facts.cooldown]
        if project.name in self._listed:
            cooldowns.append(None)  # An installer that is not guarded takes the newest.
        choices = (
            chosen_release(project, specifier, cooldown)
            for specifier in self._specifiers[project.name]
            for cooldown in cooldowns
        )
        chosen = {release for release in choices if release and release.first_upload}
        settled_by = case.now - limits.fresh_requirer_days * DAY
        for fresh in [each for each in chosen if (each.first_upload or 0) > settled_by]:
            # A project that releases every week would otherwise never vouch firmly.
            for cutoff in (settled_by, case.now - limits.fresh_days * DAY):
                chosen.update(_release_before(project, fresh, cutoff))
        return sorted(release for release in chosen if _is_sound(case, release))


def _leads(case: Case) -> list[Name]:
    """Whose owners to compare with the project's. Its link earns nothing: attackers copy them."""
    latest = case.project.latest if case.project else None
    found = catalogue().from_same_account(latest.repository) if latest else ()
    return [name for name in found if name != case.facts.name]


def _release_before(project: Project, release: Release, cutoff: float) -> list[Release]:
    """The highest release below this one that was out by `cutoff`, if there is one."""
    below = project.releases[: project.releases.index(release)]
    out = [each for each in below if each.first_upload and each.first_upload <= cutoff]
    return [each for each in out if not each.yanked][-1:]


def _is_sound(case: Case, release: Release) -> bool:
    """A release that may be hijacked vouches for nothing, even if it is approved."""
    if any(long_holds(case, release)):
        return False
    listings = (*case.facts.malware, *case.facts.denials)
    return not release.yanked and not any(covers(each, release.version) for each in listings)


def _may_add_behaviour(case: Case, release: Release) -> bool:
    is_fresh = release in case.releases_under(case.thresholds.fresh_days)
    readings = case.facts.added.get(release.version, ())
    return any(each.acts or (each.unread and is_fresh) for each in readings)


def _has_failed(case: Case) -> bool:
    answer = case.facts.answer
    if answer is None:
        return False
    return answer.outcome is Outcome.UNKNOWN or bool(case.project and case.project.details_error)


def _committed(case: Case) -> tuple[float, Location] | None:
    """When git first saw the name, for a young project that was never seen missing."""
    is_young = case.as_public().younger_than(case.thresholds.young_days)
    if not is_young or case.facts.past.missing_at is not None:
        return None
    written = (each for each in case.mentions if not each.location.leads_to)
    return earliest_commit(each for each in written if each.url is None)
