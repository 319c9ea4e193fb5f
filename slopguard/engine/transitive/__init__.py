"""The stage of a check that judges what the requirements would pull in, along with the rest."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from slopguard.core.inventory import Inventory, RequirementSet, requirer_chains
from slopguard.core.model import (
    REFUSED,
    Level,
    Location,
    Mention,
    Name,
    Problem,
    Purpose,
    Requirement,
    changed,
    declarations_among,
    requirements_among,
)
from slopguard.core.rules import Trait, has_trait
from slopguard.core.text import chain_of, listed, printable
from slopguard.core.versions import pinned_version, satisfies
from slopguard.engine.judging import Judge, Judged
from slopguard.engine.transitive import results
from slopguard.engine.transitive.results import Choice, Resolution, ResolvedSet, pinned_mention

_FEW_SETS = 2
_OVERRIDES = ("override-dependencies", "override-version")
# For one project, and for several.
_UNREAD = ("what {} requires was not checked", "what {} require was not checked")
_UNANSWERED = ("the dependency {} was not checked", "the dependencies {} were not checked")

_NOT_TURNED_OFF = "A project's `transitive = false` does not hide known harm."
_NOT_DROPPED = "The project's settings for uv do not hide known harm that pip would install."


def judge_with_dependencies(
    inventory: Inventory, judge: Judge
) -> tuple[Inventory, dict[Name, Judged]]:
    """A cached result is tried first, and checked against the verdicts that are needed anyway."""
    sets = list(_sets_to_resolve(inventory, only_harm=judge.settings.transitive is False))
    keys = [results.key_of(each, sorted(inventory.own), judge) for each in sets]
    wanted = dict(zip(keys, sets, strict=True))
    known = results.load(keys, judge)

    def judge_all() -> tuple[_Dependencies, dict[Name, Judged]]:
        found = _Dependencies(inventory, judge)
        for key, each in zip(keys, sets, strict=True):
            for resolution in known[key].resolutions if key in known else ():
                found.add(each, resolution)
        named = inventory.mentions
        if judge.policy.purpose & Purpose.UNCOOLED:
            named = [taken for each in named for taken in found.as_taken(each)]
        mentions = [*named, *found.mentions]
        return found, judge.mentions(replace(inventory, mentions=mentions))

    # This also looks up all that the user wrote, side by side and before any deadline has passed.
    if known or len(wanted) != 1 or judge.settings.deadline:
        found, judged = judge_all()
        known = {key: each for key, each in known.items() if each.holds(wanted[key], judged, judge)}
        if len(known) == len(wanted):
            return found.completed(judged)
    known |= _resolve({k: each for k, each in wanted.items() if k not in known}, inventory, judge)
    found, judged = judge_all()
    return found.completed(judged)


def _sets_to_resolve(inventory: Inventory, *, only_harm: bool) -> Iterator[RequirementSet]:
    """Those that the report bears on, with the comments that count in this run."""
    reported = {each.location: each for each in requirements_among(inventory.mentions)}
    for wanted in inventory.to_resolve:
        lines = wanted.requirements
        if not (wanted.is_all_new or any(each.location in reported for each in lines)):
            continue
        lines = tuple(_as_reported(each, reported.get(each.location, each)) for each in lines)
        if only_harm or wanted.only_harm:
            wanted = wanted._replace(only_harm=True)
            lines = tuple(replace(each, ignores=results.ALL_BUT_HARM) for each in lines)
        wanted = wanted._replace(requirements=lines)
        if declarations_among(lines) and not _is_locked(wanted):
            yield wanted


def _as_reported(line: Requirement, reported: Requirement) -> Requirement:
    """Another file may have made it a constraint, and its comment may not count."""
    return changed(line, declares=line.declares and reported.declares, ignores=reported.ignores)


def _is_locked(wanted: RequirementSet) -> bool:
    """Whether the lock plainly satisfies the set. Only metadata tells what an extra adds."""
    versions = dict(wanted.locked)
    if wanted.is_all_new and any(each.location.kind == "command" for each in wanted.requirements):
        return False  # Only resolving ties an installer's argument to its locked release.
    if wanted.has_option("stale-lock", "constraint-dependencies", *_OVERRIDES):
        return False
    return all(
        not each.extras and (each.url or satisfies(versions[each.name], each.specifier))
        if each.name in versions
        else not each.declares
        for each in wanted.requirements
    )


def _resolve(
    sets: Mapping[str, RequirementSet], inventory: Inventory, judge: Judge
) -> dict[str, ResolvedSet]:
    # Loading the resolver takes longer than all else in a cached scan.
    from slopguard.engine.transitive.offers import Releases
    from slopguard.engine.transitive.resolution import read_ahead, resolve

    run = requirements_among([*inventory.mentions, *inventory.context])
    releases = Releases(judge, run, inventory.own)
    if len(sets) > _FEW_SETS:
        read_ahead(sets.values(), releases, judge.settings)
    resolved = {key: resolve(each, releases, judge.settings) for key, each in sets.items()}
    results.save(resolved, judge)
    return resolved


class _Dependencies:
    """Turns resolutions into mentions to judge, and into problems where they fall short."""

    def __init__(self, inventory: Inventory, judge: Judge) -> None:
        self.mentions: dict[Requirement, None] = {}
        self._inventory, self._judge = inventory, judge
        self._is_demanded = judge.settings.transitive is True
        self._reported = {each.location for each in inventory.mentions}
        self._unread: dict[Requirement, str] = {}
        self._failures: list[tuple[list[Requirement], str]] = []
        self._pythons: dict[str, None] = {}
        self._choices: dict[Requirement, list[Choice]] = {}

    def add(self, wanted: RequirementSet, found: Resolution) -> None:
        ways = dict(self._ways(wanted, found))
        built = _built(wanted, found)
        for choice in found.chosen:
            if choice.name in ways:
                self._add_choice(choice, *ways[choice.name], wanted, choice.name in built)
        roots = wanted.requirements
        chosen = {each.name: each for each in found.chosen if each.version and not found.failure}
        for line in declarations_among(roots):
            if line.name in chosen and not pinned_version(line.specifier):
                self._choices.setdefault(line, []).append(chosen[line.name])
        passed_over = [
            pinned_mention(each.name, each.version, roots[each.root], each.chain, each.url)
            for each in found.passed_over
            if roots[each.root].name in ways and (each.chain or each.version)
        ]
        if passed_over:
            groups = {each.name: (each,) for each in passed_over}
            judged = self._judge.names(groups, [*roots, *self.mentions], self._inventory.own)
            for each in passed_over:
                verdict = judged[each.name].decision.verdict_without_holds
                if found.failure or each.specifier or verdict in REFUSED:
                    self.mentions[each] = None
        if wanted.only_harm:
            return
        python = wanted.python
        if found.failure:
            blamed = [roots[at] for at in found.conflicting] or declarations_among(roots)[:1]
            message = f"the dependencies for Python {python.version} were not all checked"
            self._failures.append((blamed, f"{message}: {found.failure}"))
        else:
            self._pythons[f"Python {python.version} ({python.origin})"] = None

    def as_taken(self, line: Mention) -> Iterator[Mention]:
        """Narrows a line to the release that the installer takes, where that is not its newest."""
        if not isinstance(line, Requirement) or line not in self._choices:
            yield line
            return
        for choice in self._choices[line]:
            if choice.is_kept or choice.is_other_release:
                specifier = f"=={choice.version}"
                yield replace(line, specifier=specifier, is_locked=True, cooled=not choice.is_kept)
            else:
                yield line

    def _add_choice(
        self,
        choice: Choice,
        root: Requirement,
        chain: tuple[Name, ...],
        wanted: RequirementSet,
        is_built: bool,
    ) -> None:
        is_new = not choice.is_kept and bool(chain or choice.is_other_release or is_built)
        doubt = choice.doubt
        if choice.is_refused and not choice.is_kept:
            doubt = "it was refused while its requirers were being resolved"
        # Whatever made the lock has built the sdist, or read the address.
        is_answered = choice.is_kept or choice.name in wanted.compiled
        if is_answered and (choice.must_be_built or not choice.version):
            doubt = ""
        # The rules speak of these two, and a comment quiets what cannot be read.
        is_told = doubt in (results.ELSEWHERE, results.FROM_ADDRESS)
        if not self._is_demanded and (is_told or "*" in root.ignores):
            doubt = ""
        if wanted.only_harm:
            doubt = ""
        if is_new or doubt:
            mention = pinned_mention(choice.name, choice.version, root, chain, choice.url)
            if is_new:
                self.mentions[replace(mention, is_built=True) if is_built else mention] = None
            if doubt:
                self._unread[mention] = doubt

    def _ways(
        self, wanted: RequirementSet, found: Resolution
    ) -> Iterator[tuple[Name, tuple[Requirement, tuple[Name, ...]]]]:
        """The projects that a reported line bears on, each with its line and its chain."""
        lines, chosen = wanted.requirements, {each.name: each for each in found.chosen}
        new = [e for e in lines if wanted.is_all_new or e.location in self._reported]
        roots = {
            e.name: lines[e.root] for e in (*chosen.values(), *found.passed_over) if not e.chain
        }
        roots |= {e.name: e for e in reversed(new) if e.declares and e.name in roots}
        requires = {name: each.requires for name, each in chosen.items()}
        affected = {each.name for each in new} & chosen.keys()
        # A new line may also have moved a release that is locked, and requires it.
        affected |= {e.name for e in found.chosen if not e.is_kept} if wanted.locked else set()
        waiting = list(affected)
        while waiting:
            below = set(requires.get(waiting.pop(), ())) - affected
            affected |= below
            waiting += below
        from_new = requirer_chains(
            {name: requires.get(name, ()) for name in affected}, affected & roots.keys()
        )
        from_any = requirer_chains(requires, roots)
        for name in affected & chosen.keys():
            for chain in (from_new.get(name), from_any.get(name), tuple(chosen[name].chain)):
                if chain is not None and (root := roots.get((*chain, name)[0])):
                    yield name, (root, chain)
                    break

    def completed(self, judged: dict[Name, Judged]) -> tuple[Inventory, dict[Name, Judged]]:
        inventory, level = self._inventory, Level.UNVERIFIED if self._is_demanded else Level.WARN
        judged = self._drop_harmless(judged)
        refused = {name for name, each in judged.items() if each.verdict in REFUSED}
        # A refused project needs no second message.
        unread = {each: why for each, why in self._unread.items() if each.name not in refused}
        unanswered = {} if self._is_demanded else self._unanswered(judged)
        problems = [
            *self._grouped(unread, _UNREAD, level),
            *self._grouped(unanswered, _UNANSWERED, level),
        ]
        for blamed, message in self._failures:
            if self._is_demanded or refused.isdisjoint(each.name for each in blamed):
                line = next((e for e in blamed if e.location in self._reported), blamed[0])
                problems.append(_problem(line.location, message, level))
        dropped = {each.name for each in unanswered}
        judged = {name: each for name, each in judged.items() if name not in dropped}
        mentions = [each for each in self.mentions if each.name not in dropped]
        is_told = self._is_demanded or any(judged[e.name].verdict in REFUSED for e in mentions)
        notes = [f"Dependencies were resolved for {each}." for each in self._pythons if is_told]
        if {e.name for e in mentions} - {e.name for e in mentions if not _is_harm_only(e)}:
            is_off = self._judge.settings.transitive is False
            notes.append(_NOT_TURNED_OFF if is_off else _NOT_DROPPED)
        completed = replace(
            inventory,
            context=[*inventory.context, *mentions],  # `deep` then reads the resolved releases.
            problems=inventory.problems + problems,
            notes=notes + inventory.notes,
        )
        return completed, judged

    def _drop_harmless(self, judged: dict[Name, Judged]) -> dict[Name, Judged]:
        """Forgets what was met only in a search for known harm, and has none."""
        harmless = [
            each
            for each in filter(_is_harm_only, self.mentions)
            if not has_trait(judged[each.name].decision.findings, Trait.KNOWN_HARM)
        ]
        for each in harmless:
            del self.mentions[each]
        dropped = {each.name for each in harmless}
        dropped -= {each.name for each in (*self._inventory.mentions, *self.mentions)}
        return {name: each for name, each in judged.items() if name not in dropped}

    def _unanswered(self, judged: Mapping[Name, Judged]) -> dict[Requirement, str]:
        """The dependencies on which the index is silent, and that the user does not name."""
        named = {each.name for each in self._inventory.mentions}
        return {
            each: results.outage_in(judged[each.name].case.facts) or "its index gave no answer"
            for each in self.mentions
            if each.name not in named and judged[each.name].verdict is Level.UNVERIFIED
            if not any(finding.readings for finding in judged[each.name].decision.findings)
        }

    def _grouped(
        self, causes: Mapping[Requirement, str], sentences: tuple[str, str], level: Level
    ) -> Iterator[Problem]:
        """One warning for each cause, so that an outage does not fill the report."""
        groups: dict[object, list[Requirement]] = {}
        for mention, why in causes.items():
            groups.setdefault(mention if self._is_demanded else why, []).append(mention)
        for first, *others in groups.values():
            names = list(dict.fromkeys(each.name for each in (first, *others)))
            message = sentences[len(names) > 1].format(listed(names, most=3))
            if first.chain and len(names) == 1:
                message += f" ({chain_of((*first.chain, first.name))})"
            yield _problem(first.location, f"{message}: {causes[first]}", level)


def _built(wanted: RequirementSet, found: Resolution) -> set[Name]:
    """The projects of which the installer is told to take the sdist."""
    if not wanted.has_option("no-binary", "no-binary-package"):
        return set()
    from slopguard.engine.transitive.strategy import Strategy  # Slow to load, and seldom wanted.

    strategy = Strategy(wanted.options, wanted.python.version)
    return {each.name for each in found.chosen if each.version and strategy.builds(each.name)}


def _is_harm_only(mention: Requirement) -> bool:
    return mention.ignores == results.ALL_BUT_HARM


def _problem(at: Location, message: str, level: Level) -> Problem:
    shown = printable(message)
    return Problem(at.path, at.line, shown, level, at.column, at.text, "unresolved", at.cell)
