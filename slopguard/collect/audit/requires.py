"""What the releases of one environment require of each other."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from slopguard.core.model import Name, normalise
from slopguard.readers.manifests.metadata import requirement_in

# Parsing every line in full would take longer than the rest of a cached audit.
_START = re.compile(r"([A-Za-z0-9][\w.-]*)\s*(?:\[([^\]]*)\])?")


def required_names(lines: Mapping[Name, Sequence[str]]) -> dict[Name, tuple[Name, ...]]:
    """An extra counts if an installed release asks for it: no record says what the user chose."""
    required: dict[Name, set[Name]] = {name: set() for name in lines}
    extras: dict[Name, set[str]] = defaultdict(set)
    waiting = set(lines)
    while waiting:
        name = waiting.pop()
        for line in lines[name]:
            start = _START.match(line)
            needed = normalise(start[1]) if start else None
            if not start or needed is None or needed not in lines:
                continue
            if _applies(line, extras[name], name):
                required[name].add(needed)
                asked = {normalise(each.strip()) for each in (start[2] or "").split(",") if each}
                if asked - extras[needed]:
                    extras[needed] |= asked
                    waiting.add(needed)
    return {name: tuple(sorted(needed)) for name, needed in required.items()}


def _applies(line: str, extras: set[str], requirer: Name) -> bool:
    if "extra" not in line.partition(";")[2]:
        return True
    try:
        return bool(extras) and requirement_in(line, extras, requirer) is not None
    except ValueError:  # Only the chain is lost: what is installed is judged all the same.
        return False
