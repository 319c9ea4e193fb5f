"""What releases do unasked, as read at somebody's request. Every replica shows the same."""

import json
from collections.abc import Collection, Mapping

from sqlalchemy import select

from slopguard.core.behaviour import Behaviour
from slopguard.core.model import Inspection, Name
from slopguard.index.inspection import behaviour_from, reader_version
from slopguard.server.database import Database
from slopguard.server.database.tables import shared

_KIND = "contents "

Readings = Mapping[Inspection, tuple[Behaviour, ...]]


def has_any(database: Database, name: Name) -> bool:
    return bool(database.read(select(shared.c.key).filter_by(kind=_KIND + name).limit(1)))


def find(database: Database, wanted: Collection[Inspection]) -> Readings:
    found = {}
    for each in wanted:
        kind, key = _place(each)
        for (text,) in database.read(select(shared.c.value).filter_by(kind=kind, key=key)):
            state, readings = json.loads(text)
            if state == _state(each):
                found[each] = tuple(map(behaviour_from, readings))
    return found


def keep(database: Database, found: Readings) -> None:
    database.share({_place(each): json.dumps([_state(each), found[each]]) for each in found})


def _place(wanted: Inspection) -> tuple[str, str]:
    """Its kind and its key."""
    key = wanted.release.version + (" added" if wanted.settled else "")
    return _KIND + wanted.project.name, key


def _state(wanted: Inspection) -> list[str]:
    """A reading is of these very files: one more, or a better reader, could show more."""
    releases = filter(None, (wanted.release, wanted.settled))
    return [reader_version(), *(f"{each.digests} {each.name_digests}" for each in releases)]
