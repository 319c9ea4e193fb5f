"""The requirement lines in a release's metadata."""

import re
from collections.abc import Collection
from functools import lru_cache

from packaging.markers import Marker
from packaging.requirements import Requirement as Pep508Requirement

from slopguard.core.model import Location, Requirement, is_valid_name, normalise

_OPERAND = r"""("[^"]*"|'[^']*'|\w+)"""
_COMPARISON = re.compile(rf"{_OPERAND} (?:[=!<>~]+|in|not in) {_OPERAND}")
_ALWAYS_TRUE = "os_name != ''"


def requirement_in(
    line: str, extras: Collection[str], requirer: str, *, here: bool = False
) -> Requirement | None:
    """None if only another extra needs it or, with `here`, only another platform or Python.

    Raises ValueError for a line that is no requirement.
    """
    return _requirement_in(line, frozenset(extras), requirer, here)


@lru_cache(maxsize=20_000)  # A run reads the same releases again for each name in doubt.
def _requirement_in(
    line: str, extras: frozenset[str], requirer: str, here: bool
) -> Requirement | None:
    try:
        parsed = Pep508Requirement(line)
        holds = _holds_here if here else _holds_somewhere
        is_needed = parsed.marker is None or holds(parsed.marker, extras)
    except RecursionError:
        raise ValueError("the marker is nested too deeply") from None
    if not is_valid_name(parsed.name):
        raise ValueError("the name is not valid")
    if not is_needed:
        return None
    return Requirement(
        normalise(parsed.name),
        Location(f"<required by {requirer}>", 0, 1, "command", text=line),
        str(parsed.specifier),
        parsed.url,
        extras=tuple(sorted(map(normalise, parsed.extras))),
    )


def _holds_somewhere(marker: Marker, extras: Collection[str]) -> bool:
    """Only the extras are tested: a lock holds the requirements of every platform."""

    def keep_extras(comparison: re.Match[str]) -> str:
        return comparison[0] if "extra" in comparison.groups() else _ALWAYS_TRUE

    return _holds_here(Marker(_COMPARISON.sub(keep_extras, str(marker))), extras)


def _holds_here(marker: Marker, extras: Collection[str]) -> bool:
    return any(marker.evaluate({"extra": extra}) for extra in ("", *extras))
