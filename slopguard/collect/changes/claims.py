"""Names that a change declares to be the tree's own. Readers then take them for local."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from slopguard.collect.changes.earlier import Earlier
from slopguard.collect.tree.recognition import format_in
from slopguard.core.inventory import Inventory
from slopguard.core.model import Location, Name, Requirement
from slopguard.readers import formats
from slopguard.store.disk import UnreadableError, display, read_regular_file


def new_claims(found: Inventory, earlier: Earlier) -> list[Requirement]:
    """As mentions, so that whatever the index holds under such a name is judged."""
    known = earlier.found.own | _claims(earlier.found.files).keys()
    return [
        Requirement(name, location, declares=False, is_claim=True)
        for name, location in _claims(found.files).items()
        if name not in known
    ]


def _claims(files: Iterable[Path]) -> dict[Name, Location]:
    claims: dict[Name, Location] = {}
    for path in sorted(files):
        format = format_in(path.parent, path.name)
        if format in ("pyproject", "setup-py", "setup-cfg"):
            with suppress(UnreadableError):
                data = read_regular_file(path)
                reading = formats.read(display(path), data, format=format)
                for name in (*reading.own_projects, *reading.local_projects):
                    claims.setdefault(name, _first_mention(name, path, data))
    return claims


def _first_mention(name: Name, path: Path, data: bytes) -> Location:
    spelling = "[-_.]++".join(map(re.escape, name.split("-")))
    pattern = re.compile(rf"(?<![\w.-]){spelling}(?![\w.-])", re.IGNORECASE)
    for number, line in enumerate(data.decode(errors="replace").split("\n"), 1):
        if found := pattern.search(line):
            column, length = found.start() + 1, len(found[0])
            return Location(display(path), number, column, "requirement", length, line.rstrip())
    return Location(display(path), 1, 1, "requirement")
