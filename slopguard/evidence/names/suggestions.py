"""The projects that were probably meant by a name. Whether they are vouched for is not asked."""

from __future__ import annotations

from collections.abc import Iterator

from slopguard.core.model import Name
from slopguard.evidence.names.lookalike import lookalikes
from slopguard.evidence.names.shared_words import by_shared_words
from slopguard.evidence.names.wrong_name import find_wrong_name
from slopguard.store.catalogue import catalogue

_MOST = 3
_RUNNER_UP = 5  # A second look-alike is offered if it ranks at most this many times worse.


def suggest(name: Name, module: str | None = None) -> tuple[Name, ...]:
    """Ranked projects, best first; none unless the evidence is good."""
    if catalogue().is_generic(module or name):
        return ()
    for candidates in _candidates(name, module):
        meant = (_put_right(each) for each in candidates)
        if found := tuple(dict.fromkeys(each for each in meant if each and each != name)):
            return found[:_MOST]
    return ()


def _candidates(name: Name, module: str | None) -> Iterator[list[Name]]:
    """Each kind of evidence in turn, the strongest first."""
    data = catalogue()
    if module:
        yield [each.project for each in data.providers(module) if each.rank is not None]
    wrong = find_wrong_name(name)
    if wrong and wrong.meant is None:
        return  # The standard library needs no project.
    if wrong and wrong.meant:
        yield [wrong.meant]
    providers = [each.project for each in data.importable_as(name)]
    if providers[:1] != [name]:
        yield providers
    similar = lookalikes(name)
    yield [each.target for each in similar if each.rank <= similar[0].rank * _RUNNER_UP]
    if data.rank(name) is None:
        yield by_shared_words(name)


def _put_right(candidate: Name) -> Name | None:
    """A wrong name may be ranked, since so many install it by mistake."""
    wrong = find_wrong_name(candidate)
    meant = wrong.meant if wrong else candidate
    return meant if meant and catalogue().rank(meant) is not None else None
