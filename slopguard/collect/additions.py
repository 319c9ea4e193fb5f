"""What an agent's edit adds to its project."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from textwrap import dedent

from slopguard.collect.files import Draft, on_disk
from slopguard.collect.imports import Resolver
from slopguard.collect.project import ProjectTree, Recogniser
from slopguard.collect.recognition import format_of_file
from slopguard.collect.requirement_sets import changed_sets, requirement_sets
from slopguard.core.inventory import Inventory
from slopguard.core.model import (
    Import,
    Level,
    Mention,
    Name,
    Problem,
    Reading,
    Requirement,
    is_guess,
)
from slopguard.core.settings import Settings
from slopguard.core.stdlib import is_stdlib
from slopguard.readers import formats
from slopguard.store.disk import display, find_root, real_path

_RESOLVER_SETTING = (
    r"(?m)^.*(?:prerelease|resolution|exclude|override|binary|no-build|requires-d).*"
)


class Edit:
    """One file, before and after an agent's edit."""

    def __init__(self, path: Path, draft: Draft) -> None:
        self.path, self.draft = real_path(path.parent) / path.name, draft
        before, after = on_disk(path) or "", draft.text(path)
        text = after or f"{before}\n{dedent(draft.fragments.get(path, ''))}".lstrip()
        self._format = Recogniser(draft).format_of(self.path, _encoded(text))
        if origin := draft.origins.get(path):
            moved = on_disk(origin) or ""
            if format_of_file(origin, _encoded(moved)) == self._format:
                before = moved
        if self._format == "requirements" and format_of_file(path, _encoded(before)) == "notes":
            before = ""  # Its words were not judged while it was prose.
        self._is_unknown = False
        """The edit does not fit its manifest, so the result cannot be told."""
        if path in draft.fragments:
            self._is_unknown = self._format != "requirements" and formats.is_manifest(self._format)
            after = None if self._is_unknown else f"{before}\n{dedent(draft.fragments[path])}"
        self.before, self.after = before, after or ""
        self._old = self._new = Reading()
        if self._format and after:
            self._old, self._new = self.read(before), self.read(after)

    def read(self, text: str, *, deep: bool = False) -> Reading:
        if not text:
            return Reading()
        return formats.read(display(self.path), _encoded(text), format=self._format, deep=deep)

    def may_add(self) -> bool:
        """Needs no settings, so that a fault in them does not touch an edit that adds nothing."""
        if self._is_unknown or not _mentions(self._new) <= _mentions(self._old):
            return True
        if self._format != "pyproject":
            return self._new.options != self._old.options
        before, after = (re.findall(_RESOLVER_SETTING, t) for t in (self.before, self.after))
        return before != after

    def may_add_calls(self) -> bool:
        is_foreign = any(not is_stdlib(e.module.partition(".")[0]) for e in self._new.imports)
        return is_foreign and self.after != self.before

    def with_drafted_modules(self, settings: Settings) -> Settings:
        return replace(settings, first_party=(*settings.first_party, *self._drafted_modules()))

    def _drafted_modules(self) -> Iterator[str]:
        """Those that are created along with this file, and so are not yet on the disk."""
        for path in self.draft.texts.keys() - self.draft.removed - {real_path(self.path)}:
            shared = next((top for top in self.path.parents if top in path.parents), None)
            if shared and path.suffix == ".py":
                first, *rest = path.with_suffix("").relative_to(shared).parts
                yield rest[0] if first == "src" and rest else first

    def added(self, settings: Settings) -> Inventory:
        root = find_root(self.path)
        tree = ProjectTree(root, settings, draft=self.draft)
        if tree.excludes(self.path):
            return Inventory()
        if self._is_unknown:
            return Inventory(problems=[Problem(display(self.path), 0, "the edit does not fit")])
        folder, place = self.path.parent, real_path(self.path)
        saved = ProjectTree(root, settings)
        earlier = saved.complete(self._old, folder, place)
        later = tree.complete(self._new, folder, place)
        resolver = Resolver(tree, self.with_drafted_modules(settings))
        old = [*earlier.reading.mentions, *resolver.mentions(earlier)]
        new = [*later.reading.mentions, *resolver.mentions(later)]
        manifests = [each.reading for each in tree.manifests_above(folder)]
        own = {name for each in (later.reading, *manifests) for name in each.own_projects}
        local = {name for each in (later.reading, *manifests) for name in each.local_projects}
        mentions = [r for r in _newcomers(old, new) if r.url or r.name not in own | local]
        places = {each.location for each in mentions}
        if any(map(is_guess, mentions)):
            # As in a scan, the wheel of any declared project may provide the import.
            others = (each.reading for each in tree.all_manifests if each.real != place)
            manifests = [later.reading, *others, *manifests]
        known = {problem.message for problem in self._old.problems}
        problems = [
            problem
            for problem in self._new.problems
            if problem.message not in known
            and (problem.level is not Level.WARN or problem.rule == "foreign-source")
        ]
        declared = (each for manifest in manifests for each in manifest.mentions if each.declares)
        sets = requirement_sets(tree, [later]) if settings.resolves else []
        return Inventory(
            mentions,
            problems,
            to_resolve=list(changed_sets(sets, requirement_sets(saved, [earlier]))) if sets else [],
            context=[each for each in declared if each.location not in places],
            own=own,
            indexes=list(_indexes(later.reading) - _indexes(earlier.reading)),
        )


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")


def _mentions(reading: Reading) -> set[object]:
    imports = (each for each in reading.imports if not is_stdlib(each.module.partition(".")[0]))
    return {
        *((_request(each), each.ignores, each.options) for each in reading.mentions),
        *((each.module, each.names, each.excuse, each.ignores) for each in imports),
        *((each.target, each.constraint) for each in reading.includes),
        *(each.message for each in reading.problems),
        *_indexes(reading),
    }


def _request(each: Mention) -> tuple[object, ...]:
    extras = each.extras if isinstance(each, Requirement) else None
    return each.name, each.specifier, each.url, extras


def _indexes(reading: Reading) -> set[str]:
    return {*reading.indexes, *(index for each in reading.mentions for index in each.indexes)}


def _newcomers(old: list[Mention], new: list[Mention]) -> list[Mention]:
    """A line that gains an ignore comment counts as new, and is judged without it."""
    known = {(_request(each), _is_excused(each)) for each in old}
    quieted: dict[Name, frozenset[str]] = {}
    for each in old:
        quieted[each.name] = quieted.get(each.name, frozenset()) | each.ignores
    return [
        replace(each, ignores=each.ignores & allowed)
        for each in new
        if not each.ignores <= (allowed := quieted.get(each.name, frozenset()))
        or known.isdisjoint({(_request(each), _is_excused(each)), (_request(each), False)})
    ]


def _is_excused(mention: Mention) -> bool:
    return isinstance(mention, Import) and bool(mention.excuse)
