"""Names that a change declares to be the tree's own. Readers then take them for local."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from slopguard.collect.changes.earlier import Earlier
from slopguard.collect.scanning import Inventory
from slopguard.collect.tree.walk import form_in
from slopguard.core.model import Location, Name, Package, Reference, Report, worst
from slopguard.core.phrases import listed
from slopguard.readers import formats
from slopguard.store.disk import UnreadableError, display, read_regular_file


def new_claims(found: Inventory, earlier: Earlier) -> list[Reference]:
    """As references, so that whatever the index holds under such a name is judged."""
    known = earlier.found.own | _claims(earlier.found.files).keys()
    return [
        Reference(name, location, declares=False)
        for name, location in _claims(found.files).items()
        if name not in known
    ]


def without_unpublished(report: Report, claims: Sequence[Reference]) -> Report:
    """A new project that the index does not have is no fault, but the reviewer should know."""
    if not claims:
        return report
    places = {each.name: each.location for each in claims}

    def settled(package: Package) -> Package:
        only_claimed = (places.get(package.name),)
        findings = tuple(
            each
            for each in package.findings
            if each.rule not in ("not-found", "unpinned") or each.locations != only_claimed
        )
        return replace(package, findings=findings, verdict=worst(f.level for f in findings))

    packages = tuple(
        each
        for each in map(settled, report.packages)
        if each.findings or each.locations != (places.get(each.name),)
    )
    note = f"Newly claimed as this tree's own, so judged like any name: {listed(sorted(places))}."
    return replace(report, packages=packages, notes=(*report.notes, note))


def _claims(files: Iterable[Path]) -> dict[Name, Location]:
    claims: dict[Name, Location] = {}
    for path in sorted(files):
        form = form_in(path.parent, path.name)
        if form in ("pyproject", "setup-py", "setup-cfg"):
            with suppress(UnreadableError):
                data = read_regular_file(path)
                reading = formats.read(display(path), data, form=form)
                for name in (*reading.own_projects, *reading.local_projects):
                    claims.setdefault(name, _first_mention(name, path, data))
    return claims


def _first_mention(name: Name, path: Path, data: bytes) -> Location:
    spelling = "[-_.]++".join(map(re.escape, name.split("-")))
    mention = re.compile(rf"(?<![\w.-]){spelling}(?![\w.-])", re.IGNORECASE)
    for number, line in enumerate(data.decode(errors="replace").split("\n"), 1):
        if found := mention.search(line):
            column, length = found.start() + 1, len(found[0])
            return Location(display(path), number, column, "requirement", length, line.rstrip())
    return Location(display(path), 1, 1, "requirement")
