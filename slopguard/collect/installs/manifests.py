"""What a project's manifest and lock ask for, for the first check."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from slopguard.collect.installs.wanted import Wanted
from slopguard.collect.tree.includes import follow
from slopguard.core.model import Problem, Reading, Reference
from slopguard.readers import formats
from slopguard.store.disk import UnreadableError, cause, display, read_regular_file


def wanted_from_files(
    paths: Iterable[Path], environ: Mapping[str, str], *, form: str | None = None
) -> Wanted:
    """A file that does not exist asks for nothing. Without `form`, its name picks the reader."""
    readings = [_read(path, environ, form) for path in paths if path.exists()]
    own = tuple(dict.fromkeys(name for each in readings for name in each.own_projects))
    references = (
        replace(reference, ignores=frozenset())
        for each in readings
        for reference in each.references
        if reference.declares and (reference.name not in own or reference.url)
    )
    problems = tuple(problem for each in readings for problem in each.problems)
    indexes = tuple(dict.fromkeys(index for each in readings for index in each.indexes))
    return Wanted(tuple(references), problems, indexes, own)


def references_in(path: Path, form: str) -> tuple[Reference, ...]:
    """Constraints too. What cannot be read is left out: the installer reports it."""
    return _read(path, {}, form).references


def _read(path: Path, environ: Mapping[str, str], form: str | None) -> Reading:
    try:
        data = read_regular_file(path)
    except (OSError, UnreadableError) as error:
        why = cause(error) if isinstance(error, OSError) else str(error)
        return Reading(problems=(Problem(display(path), 0, f"cannot read it: {why}"),))
    reading = formats.read(display(path), data, form=form, environ=environ)
    return follow(reading, path.parent, within=None, environ=environ)
