"""What a project's manifest and lock ask for, for the first check."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from slopguard.collect.installs.wanted import Wanted
from slopguard.collect.tree.includes import follow
from slopguard.core.model import Problem, Reading, Requirement
from slopguard.readers import formats
from slopguard.store.disk import UnreadableError, cause, display, read_regular_file


def wanted_from_files(
    paths: Iterable[Path], environ: Mapping[str, str], *, format: str | None = None
) -> Wanted:
    """A file that does not exist asks for nothing. Without `format`, its name picks the reader."""
    readings = [_read(path, environ, format) for path in paths if path.exists()]
    own = tuple(dict.fromkeys(name for each in readings for name in each.own_projects))
    mentions = (
        replace(mention, ignores=frozenset())
        for each in readings
        for mention in each.mentions
        if mention.declares and (mention.name not in own or mention.url)
    )
    problems = tuple(problem for each in readings for problem in each.problems)
    indexes = tuple(dict.fromkeys(index for each in readings for index in each.indexes))
    return Wanted(tuple(mentions), problems, indexes, own)


def requirements_in(path: Path, format: str) -> tuple[Requirement, ...]:
    """Constraints too. What cannot be read is left out: the installer reports it."""
    return _read(path, {}, format).mentions


def _read(path: Path, environ: Mapping[str, str], format: str | None) -> Reading:
    try:
        data = read_regular_file(path)
    except (OSError, UnreadableError) as error:
        why = cause(error) if isinstance(error, OSError) else str(error)
        return Reading(problems=(Problem(display(path), 0, f"cannot read it: {why}"),))
    reading = formats.read(display(path), data, format=format, environ=environ)
    return follow(reading, path.parent, within=None, environ=environ)
