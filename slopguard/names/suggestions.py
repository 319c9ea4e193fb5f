"""The projects that were probably meant by a name. Whether they are vouched for is not asked."""

from __future__ import annotations

from slopguard.model import Name
from slopguard.names.catalogue import catalogue
from slopguard.names.lookalike import lookalikes

_MOST = 3
_RUNNER_UP = 5  # A second look-alike is offered if it ranks at most this many times worse.


def suggest(name: Name, module: str | None = None) -> tuple[Name, ...]:
    """Ranked projects, best first; none unless the evidence is good."""
    data = catalogue()
    if data.is_generic(module or name):
        return ()
    providers = (data.providers(module) if module else ()) or data.importable_as(name)
    meant = [each.project for each in providers if each.rank is not None]
    if meant and meant[0] != name:
        return tuple(dict.fromkeys(each for each in meant if each != name))[:_MOST]
    similar = lookalikes(name)
    return tuple(each.target for each in similar if each.rank <= similar[0].rank * _RUNNER_UP)[
        :_MOST
    ]
