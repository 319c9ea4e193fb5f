"""What a release's wheel is proved to lack."""

from collections.abc import Iterator, Mapping

from slopguard.core.model import Absence, Finding, Level, Location, Name, Use


def contents(
    name: Name, absences: Mapping[Use, Absence], faults: Mapping[Use, str]
) -> Iterator[Finding]:
    """`faults` says why a use's wheel could not be had."""
    places: dict[tuple[str, Level, str], dict[Location, None]] = {}
    for use, absence in absences.items():
        if use.name == name:
            places.setdefault(_verdict(use, absence), {})[use.location] = None
    for use, fault in faults.items():
        if use.name == name:
            message = f"the modules and names of {name} could not be checked: {fault}"
            key = ("unreachable", Level.UNVERIFIED, message)
            places.setdefault(key, {})[use.location] = None
    for (rule, level, message), locations in places.items():
        yield Finding(rule, level, message, tuple(locations))


def _verdict(use: Use, absence: Absence) -> tuple[str, Level, str]:
    release, name = f"{use.name} {absence.version}", absence.name[:100]
    if not absence.is_module:
        hint = f"; did you mean {absence.nearest}?" if absence.nearest else ""
        hint = f"; it is in {absence.home}" if absence.home else hint
        return "unknown-name", Level.WARN, f"{release} has no {name} in {absence.module}{hint}"
    message = f"{release} has no module {absence.module}.{name}"
    if use.excuse:
        message += f", but {use.excuse}"
    if absence.home:
        message += f"; it has {absence.home}.{name}"
    if absence.nearest:
        message += f"; did you mean {absence.module}.{absence.nearest}?"
    return "unknown-module", Level.WARN if use.excuse else Level.BLOCK, message
