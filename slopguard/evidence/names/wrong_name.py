"""Whether a name is really that of an import, a command or the standard library."""

from __future__ import annotations

from functools import cache

from slopguard.core.model import Name, WrongName, normalise
from slopguard.core.stdlib import project_spellings
from slopguard.evidence.names.mix_ups import ALIASES, COMMANDS, MIX_UPS, NAMESAKES
from slopguard.store.catalogue import catalogue


def find_wrong_name(name: Name) -> WrongName | None:
    if meant := MIX_UPS.get(name):
        return WrongName("mix-up", meant)
    if meant := NAMESAKES.get(name):
        return WrongName("namesake", meant)
    data = catalogue()
    rank = data.rank(name)
    # A ranked project with a standard module's name is a backport.
    if rank is None and name in _standard_names():
        return WrongName("standard-library", None)
    if name in ALIASES:
        return None
    if meant := COMMANDS.get(name):
        return WrongName("command", meant)
    providers = [each for each in data.importable_as(name) if normalise(each.module) == name]
    if not providers or any(each.project == name for each in providers):
        return None
    best = providers[0]
    if best.rank is None or (rank is not None and (rank < best.rank or _provides_itself(name))):
        return None
    return WrongName("import", best.project)


def _provides_itself(name: Name) -> bool:
    return any(normalise(module) == name for module in catalogue().modules_of(name))


@cache
def _standard_names() -> frozenset[str]:
    return project_spellings()
