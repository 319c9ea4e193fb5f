"""Takes away the effect of ignore comments that the trusted side did not write."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from slopguard.collect.changes.earlier import Earlier, accessed_path, fingerprint, terms_of
from slopguard.collect.tree.recognition import format_of_file
from slopguard.core.code import Code, Program
from slopguard.core.inventory import Inventory
from slopguard.core.model import Import, Mention, Problem, Requirement
from slopguard.readers import formats
from slopguard.readers.decoding import Undecodable
from slopguard.store.disk import UnreadableError, display, read_regular_file

_MARKER, _DEFACED = "slopguard:", "slopguard_"


def without_comments(found: Inventory) -> Inventory:
    return replace(
        found,
        mentions=[replace(each, ignores=frozenset()) for each in found.mentions],
        programs=_trusting(found, {}),
        problems=[*found.problems, *(each for path in found.files for each in _quieted(path))],
    )


def with_earlier_comments(found: Inventory, earlier: Earlier) -> Inventory:
    """Each old comment quiets one line: in its own file, asking for just what it did."""
    granted: dict[object, list[frozenset[str]]] = {}
    for old in earlier.found.mentions:
        if old.ignores:
            key = _line_of(old, earlier.shown_today(old.location.path))
            granted.setdefault(key, []).append(old.ignores)
    mentions = []
    for each in found.mentions:
        left = granted.get(_line_of(each, each.location.path)) if each.ignores else None
        mentions.append(replace(each, ignores=left.pop(0) if left else frozenset()))
    problems = list(found.problems)
    for path in found.files:
        if quieted := list(_quieted(path)):
            problems += _not_quieted_before(quieted, path, earlier)
    before = (code for program in earlier.found.programs for code in program.reported)
    programs = _trusting(found, {earlier.shown_today(code.path): code for code in before})
    return replace(found, mentions=mentions, problems=problems, programs=programs)


def _trusting(found: Inventory, before: Mapping[str, Code]) -> list[Program]:
    def restricted(code: Code) -> Code:
        old = before.get(code.path)
        return replace(code, trusted_lines=old.stripped_lines if old else frozenset())

    return [program.changed(restricted) for program in found.programs]


def _line_of(mention: Mention, path: str) -> object:
    details: object = None
    if isinstance(mention, Import):
        details = mention.module, mention.excuse is None, accessed_path(mention)
    elif isinstance(mention, Requirement):
        details = frozenset(mention.extras), mention.declares
    return path, mention.location.kind, mention.name, terms_of(mention), details


def _not_quieted_before(quieted: list[Problem], path: Path, earlier: Earlier) -> list[Problem]:
    twin = earlier.snapshot.twin(path)
    if twin not in earlier.found.files:
        return quieted
    if fingerprint(twin) == fingerprint(path):
        return []
    before = {(each.message, *each.text.split()) for each in _quieted(twin)}
    return [each for each in quieted if (each.message, *each.text.split()) not in before]


def _quieted(path: Path) -> Iterator[Problem]:
    """Readers drop the problems that a comment covers; a second reading brings them back."""
    with suppress(UnreadableError, Undecodable):  # The first reading reports these.
        format = format_of_file(path)
        text = formats.decode(read_regular_file(path), format)
        if _MARKER not in text:
            return
        name = display(path)
        said = {(p.cell, p.line) for p in formats.read_text(name, text, format).problems}
        for problem in formats.read_text(name, text.replace(_MARKER, _DEFACED), format).problems:
            if (problem.cell, problem.line) not in said:
                yield replace(problem, text=problem.text.replace(_DEFACED, _MARKER))
