"""What was probably meant. A wheel's author wrote these names, so only identifiers pass."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from rapidfuzz import fuzz, process
from rapidfuzz.distance import OSA

from slopguard.core.wheel import WheelError
from slopguard.evidence.contents.modules import Modules, Path
from slopguard.evidence.contents.proof import Prover

_MAX_SEARCHED = 48
_LONGEST = 80
_NEAREST = 6


class Likely(NamedTuple):
    members: tuple[str, ...]
    """The real ones that share most with the name."""
    slip: str | None
    """The one that it may be a misspelling of."""


def likely(name: str, members: Iterable[str]) -> Likely:
    fit = sorted({n for n in members if is_plain([n]) and (name[0] == "_" or n[0] != "_")})
    alike = process.extract(name, fit, scorer=fuzz.WRatio, processor=str.lower, limit=_NEAREST)
    slip = process.extractOne(
        name, fit, scorer=OSA.normalized_similarity, processor=str.lower, score_cutoff=0.7
    )
    return Likely(tuple(each for each, _, _ in alike), slip[0] if slip else None)


def members(prover: Prover, module: Path, *, as_module: bool) -> set[str]:
    names = set(prover.modules.children.get(module, ()))
    return names if as_module else names | prover.namespace(module).names.keys()


def home(modules: Modules, module: Path, name: str, *, as_module: bool) -> str | None:
    """The public module that has the name: the shallowest, of a bounded search."""
    public = [
        each
        for each, files in modules.files.items()
        if files and each[0] == module[0] and is_plain(each) and _is_public(each)
    ]
    public.sort(key=lambda each: (len(each), each))
    if not as_module:
        by_name = sorted(public, key=lambda each: each[-1].replace("_", "") not in name.lower())
        with suppress(WheelError):  # The finding stands without a hint.
            if found := _defining(modules, by_name[:_MAX_SEARCHED], name):
                return ".".join(found)
    return next((".".join(each[:-1]) for each in public if each[1:][-1:] == (name,)), None)


def _defining(modules: Modules, candidates: list[Path], name: str) -> Path | None:
    owners = {path: each for each in candidates for path in modules.sources(each)}
    mentioning = {owners[path] for path, text in modules.texts([*owners]) if name.encode() in text}
    for module in sorted(mentioning, key=lambda each: (len(each), each)):
        for outline in modules.outlines(module):
            is_offered = module in modules.children and outline.aliases.get(name, "")[:1] == "."
            if is_offered or name in outline.defined or name in outline.exports:
                return module
    return None


def is_plain(parts: Iterable[str]) -> bool:
    words = list(parts)
    return len(".".join(words)) <= _LONGEST and all(w.isascii() and w.isidentifier() for w in words)


def _is_public(module: Path) -> bool:
    return not any(part.startswith("_") or part in ("tests", "test") for part in module[1:])
