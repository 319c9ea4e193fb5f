"""Follows trust from the projects that are vouched for to what their releases require."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain

from slopguard.collect.blame import earliest_commit, earliest_ignore_comment
from slopguard.core.inventory import Groups
from slopguard.core.model import (
    DAY,
    Inquiry,
    Level,
    Location,
    Metadata,
    Name,
    Project,
    Release,
    Requirement,
    Requirer,
    TrustLink,
)
from slopguard.core.versions import ReleaseId, chosen_release
from slopguard.engine.inspecting import comparison, with_readings
from slopguard.engine.policy import Policy
from slopguard.engine.rules import apply_rules
from slopguard.engine.rules.behaviour import is_listed, is_recent
from slopguard.engine.rules.case import Case
from slopguard.engine.rules.releases import long_holds
from slopguard.engine.rules.reputation import Vouch, is_established, passes_trust_on, vouches
from slopguard.evidence.gathering import Evidence
from slopguard.store.catalogue import catalogue

_MOST_UNLISTED = 200
"""How many projects that the run does not name are looked up in search of a chain."""

_NOWHERE = Location("<chain>", 0, 1, "requirement")


class TrustSearch:
    """One search. Who requires what is read from the index: a lock file could claim anything."""

    def __init__(
        self,
        suspects: Sequence[Name],
        run: Mapping[Name, Case],
        evidence: Evidence,
        policy: Policy,
        make_cases: Callable[[Groups], dict[Name, Case]],
    ) -> None:
        self._suspects = dict.fromkeys(suspects)
        self._listed = run
        self._evidence = evidence
        self._policy = policy
        self._make_cases = make_cases
        self._cases = dict(run)
        self._specifiers = {name: {e.specifier for e in run[name].indexed} for name in run}
        self._requirers: dict[Name, dict[TrustLink, Requirer]] = {}
        self._lines: dict[Name, dict[str, tuple[str, ...]]] = {}
        """The requirements of the releases that pass trust on, by project and version."""
        self._followed: dict[Name, tuple[bool, int]] = {}
        self._peers: tuple[Project, ...] = ()
        """Established projects whose owners count for a suspect."""

    def run(self) -> dict[Name, Case]:
        """The suspects' cases, with whoever vouches for them and what git says of them."""
        self._add_relatives()
        self._follow()
        self._search_below()
        self._evidence.links.add(self._links())
        return {name: self._with_trust(name) for name in self._suspects}

    def _add_relatives(self) -> None:
        """The projects that may share an owner with a suspect, or that vouched for it before."""
        suspects, run = list(self._suspects), self._listed
        remembered = self._evidence.links.above(suspects)
        # An unranked project that is no suspect in this check may be what requires one.
        leads = {n: _leads(c) for n, c in run.items() if n in self._suspects or not c.facts.rank}
        relatives = {
            name: tuple(dict.fromkeys([*named_after, *leads[name]]))
            for name, named_after in self._evidence.comparisons.relatives(suspects).items()
        }
        linked = list(chain.from_iterable(leads.values()))
        self._add_unlisted(
            [(name, "") for name in chain(*relatives.values(), linked)]
            + [(link.name, link.version and f"=={link.version}") for link in remembered]
        )
        self._peers = self._established([*run, *linked, *(link.name for link in remembered)])
        for name in suspects:
            inquiry = Inquiry(
                relatives=self._established(relatives[name]),
                unanswered=tuple(e for e in relatives[name] if _has_failed(self._cases[e])),
                committed=_committed(run[name]),
                ignored_since=earliest_ignore_comment(run[name].indexed),
            )
            self._cases[name] = run[name].with_facts(inquiry=inquiry)

    def _add_unlisted(self, wanted: Iterable[tuple[Name, str]]) -> None:
        """Adds projects that the run need not name, each with a specifier."""
        for name, specifier in wanted:
            self._specifiers.setdefault(name, set()).add(specifier)
        new = (name for name in self._specifiers if name not in self._cases)
        groups = {name: (Requirement(name, _NOWHERE, declares=False),) for name in new}
        self._cases |= self._make_cases(groups)

    def _established(self, names: Iterable[Name]) -> tuple[Project, ...]:
        cases = (self._cases[name] for name in names if name in self._cases)
        return tuple(
            case.project
            for case in cases
            if case.project and is_established(case) and not self._is_blocked(case)
        )

    def _with_trust(self, name: Name) -> Case:
        """The case, with the trusted projects that require it or may share an owner with it."""
        case = self._cases[name]
        inquiry = case.facts.inquiry._replace(
            peers=tuple(each for each in self._peers if each.name != name),
            requirers=tuple(self._requirers.get(name, {}).values()),
        )
        return case.with_facts(inquiry=inquiry)

    def _follow(self) -> None:
        """Passes trust down, a level at a time, until no project gains any."""
        while sources := self._unfollowed():
            releases = {
                (name, release.version): release
                for name in sources
                for release in self._releases_in_use(self._cases[name])
            }
            projects = {name: project for name in sources if (project := self._cases[name].project)}
            found = {
                (name, releases[name, version]): metadata
                for (name, version), metadata in self._evidence.metadata(projects, releases).items()
                if metadata and not metadata.malware_record
            }
            compared = [
                comparison(self._cases[name], release)
                for (name, release), metadata in found.items()
                if self._needs_comparison(self._cases[name], release, metadata)
            ]
            read = with_readings(self._cases, compared, [], self._evidence)
            for (name, release), metadata in found.items():
                if not _may_add_behaviour(read.get(name, self._cases[name]), release):
                    self._note(name, release, metadata, sources[name])

    def _search_below(self) -> None:
        """Follows the dependencies of the run too: one of them may be what requires a suspect."""
        # Most runs have no suspect, and a cached scan should not load these.
        from slopguard.index.graph import Graph
        from slopguard.readers.manifests.metadata import CoreMetadata, Need

        ends = time.monotonic() + self._policy.settings.timeout
        run = [each for case in self._listed.values() for each in case.indexed]
        seen = {each.name for each in run}
        most = len(seen) + _MOST_UNLISTED

        def choose(level: list[Need]) -> list[tuple[Need, ReleaseId]]:
            is_found = all(vouches(self._with_trust(name).as_public()) for name in self._suspects)
            if is_found or time.monotonic() > ends:
                return []
            if level[0].chain:
                new = {e.name: e for e in level if e.name not in seen and e.url is None}
                level = list(new.values())[: most - len(seen)]
                seen.update(each.name for each in level)
                self._add_unlisted((each.name, each.specifier) for each in level)
                self._follow()
            return [(e, ReleaseId(e.name, v)) for e in level for v in self._lines.get(e.name, ())]

        def read(releases: list[ReleaseId]) -> dict[ReleaseId, CoreMetadata]:
            return {each: CoreMetadata(self._lines[each.name][each.version]) for each in releases}

        roots = [Need.of(e) if isinstance(e, Requirement) else Need(e.name) for e in run]
        for _ in Graph(read, universal=True).walk(roots, choose):
            pass  # Choosing a level is what passes trust down to it.

    def _links(self) -> set[tuple[Name, TrustLink]]:
        """All that a later run needs to find the same trust for the suspects."""
        links: set[tuple[Name, TrustLink]] = set()
        waiting = list(self._suspects)
        while waiting:
            name = waiting.pop()
            new = {(name, e) for vouch in vouches(self._with_trust(name)) for e in vouch.links}
            waiting += {link.name for _, link in new - links}
            links |= new
        return links

    def _needs_comparison(self, case: Case, release: Release, metadata: Metadata) -> bool:
        """A recent release that adds behaviour may be hijacked, and must vouch for nothing."""
        if not is_recent(case, release) or release.version in case.facts.added:
            return False
        in_need = (n in self._suspects or catalogue().rank(n) is None for n in metadata.requires)
        return bool(self._policy.level_of("new-behaviour")) and any(in_need)

    def _is_blocked(self, case: Case) -> bool:
        """Observe mode lets such a project in, but it vouches for no other."""
        decision = self._policy.decide(case, apply_rules(case))
        return (decision.if_enforced or decision.verdict_without_holds) is Level.BLOCK

    def _unfollowed(self) -> dict[Name, Vouch]:
        """The projects that have more trust to pass on, or more releases in use, than before."""
        sources = {}
        for name in self._cases:
            case = self._with_trust(name)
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
    return not (release.yanked or is_listed(case, release) or any(long_holds(case, release)))


def _may_add_behaviour(case: Case, release: Release) -> bool:
    is_fresh = release in case.releases_under(case.thresholds.fresh_days)
    readings = case.facts.added.get(release.version, ())
    return any(each.acts or (each.unread and is_fresh) for each in readings)


def _has_failed(case: Case) -> bool:
    return case.facts.is_outage or bool(case.project and case.project.details_error)


def _committed(case: Case) -> tuple[float, Location] | None:
    """When git first saw the name, for a young project that was never seen missing."""
    if not case.as_public().is_young or case.facts.past.missing_at is not None:
        return None
    written = (each for each in case.mentions if not each.location.leads_to)
    return earliest_commit(each for each in written if each.url is None)
