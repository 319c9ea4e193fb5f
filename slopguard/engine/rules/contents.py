"""What a release's wheel is proved to lack."""

from collections.abc import Iterator, Mapping

from slopguard.core.model import Absence, Finding, Level, Location, Name, Reference


def contents(
    name: Name, absences: Mapping[Reference, Absence], faults: Mapping[Reference, str]
) -> Iterator[Finding]:
    """`faults` says why a use's wheel could not be had."""
    places: dict[tuple[str, Level, str], dict[Location, None]] = {}
    for reference, absence in absences.items():
        if reference.name == name:
            places.setdefault(_verdict(reference, absence), {})[reference.location] = None
    for reference, fault in faults.items():
        if reference.name == name:
            message = f"the modules and names of {name} could not be checked: {fault}"
            key = ("unreachable", Level.UNVERIFIED, message)
            places.setdefault(key, {})[reference.location] = None
    for (rule, level, message), locations in places.items():
        yield Finding(rule, level, message, tuple(locations))


def _verdict(reference: Reference, absence: Absence) -> tuple[str, Level, str]:
    release, name = f"{reference.name} {absence.version}", absence.name[:100]
    if not absence.is_module:
        hint = f"; did you mean {absence.nearest}?" if absence.nearest else ""
        hint = f"; it is in {absence.home}" if absence.home else hint
        return "unknown-name", Level.WARN, f"{release} has no {name} in {absence.module}{hint}"
    message = f"{release} has no module {absence.module}.{name}"
    if reference.excuse:
        message += f", but {reference.excuse}"
    if absence.home:
        message += f"; it has {absence.home}.{name}"
    if absence.nearest:
        message += f"; did you mean {absence.module}.{absence.nearest}?"
    return "unknown-module", Level.WARN if reference.excuse else Level.BLOCK, message
