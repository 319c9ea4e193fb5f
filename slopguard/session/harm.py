"""Known harm among releases that are already there, told from this machine's records alone."""

from collections.abc import Collection
from dataclasses import replace

from slopguard.core.inventory import Inventory
from slopguard.core.model import Name, Purpose, Report
from slopguard.core.settings import Settings
from slopguard.installers.runtime import Runtime
from slopguard.session import Session

_SIGNS = (b'"quarantined"', b'"MAL-')
_PURPOSE = Purpose.INSTALL | Purpose.PRESENT


def known_harm(runtime: Runtime, settings: Settings) -> tuple[Report, dict[Name, str]]:
    """Only the findings of known harm, and the version that each project is at."""
    with Session(replace(settings, offline=True), _PURPOSE) as session:
        suspects = _suspects(runtime, session)
        if not suspects:
            return Report(), {}
        needs_index = any(map(session.is_private, suspects))
    releases = runtime.releases(suspects)
    # Only a private index can tell that a record concerns another project of the same name.
    offline = settings.offline or not needs_index
    with Session(replace(settings, offline=offline), _PURPOSE) as session:
        report = session.check(Inventory([*releases]))
    versions = {each.name: each.specifier.removeprefix("==") for each in reversed(releases)}
    return Report(tuple(each for each in report.packages if each.findings)), versions


def _suspects(runtime: Runtime, session: Session) -> Collection[Name]:
    """Judging every name would cost more than the program's own start."""
    names, listings = runtime.names(), session.scope.listings
    suspects = {name for name in names if listings.denials(name) or listings.malware(name)}
    keys = {"project": names, "release": [f"{p.name} {p.version}" for p in runtime.installed]}
    for index in (session.indexes.reference, *session.indexes.trusted):
        for kind, wanted in keys.items():
            entries = session.evidence.lookups.stored.get(index, kind, wanted)
            marked = (key for key, each in entries.items() if any(s in each.value for s in _SIGNS))
            suspects.update(Name(key.partition(" ")[0]) for key in marked)
    return suspects
