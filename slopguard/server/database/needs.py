"""What the releases that an installer is resolving right now ask of their dependencies.

An installer does not say why it wants a page, and may ask another replica for it.
"""

import time
from collections.abc import Mapping
from typing import NamedTuple

from sqlalchemy import ColumnElement, and_, bindparam, select

from slopguard.core.model import Name
from slopguard.core.versions import ReleaseId
from slopguard.server.database import Database
from slopguard.server.database.decisions import REVISION, revision_in
from slopguard.server.database.tables import shared

_KEPT_SECONDS = 120
# The key is "INSTALL DEPENDENCY REQUIRER VERSION", and the value "EXPIRY SPECIFIER".
_IS_NEED = shared.c.kind == "need"
_NEEDS = shared.alias("needs")
_OF_NAME = REVISION.add_columns(_NEEDS.c.key, _NEEDS.c.value).outerjoin_from(
    shared,
    _NEEDS,
    and_(
        _NEEDS.c.kind == "need",
        _NEEDS.c.key.like(bindparam("pattern")),
        _NEEDS.c.value > bindparam("now"),
    ),
)


class Needed(NamedTuple):
    requirer: Name
    specifier: str


def note(
    database: Database, install_id: str, requirer: ReleaseId, specifiers: Mapping[Name, str]
) -> None:
    now = int(time.time())
    expiry = now + _KEPT_SECONDS
    rows = {
        ("need", _key(install_id, e, requirer)): f"{expiry} {specifiers[e]}" for e in specifiers
    }
    database.share(rows)
    _delete(database, shared.c.value < str(now))


def find(database: Database, install_id: str, name: Name) -> tuple[str, list[Needed]]:
    """With the decisions' revision, so that a cached page takes one query."""
    values = {"pattern": f"{install_id} {name} %", "now": str(int(time.time()))}
    rows = database.read(_OF_NAME, values)
    found = (Needed(key.split()[2], value.partition(" ")[2]) for *_, key, value in rows if key)
    return revision_in(rows), sorted(found)


def forget(database: Database, install_id: str) -> None:
    """A refusal has ended its install."""
    _delete(database, shared.c.key.startswith(f"{install_id} "))


def forget_of(database: Database, install_id: str, requirer: ReleaseId) -> None:
    """It is being downloaded, so its dependencies have been chosen."""
    _delete(database, shared.c.key.like(_key(install_id, Name("%"), requirer)))


def _key(install_id: str, name: Name, requirer: ReleaseId) -> str:
    return f"{install_id} {name} {requirer.name} {requirer.version}"


def _delete(database: Database, condition: ColumnElement[bool]) -> None:
    keys = select(shared.c.key).where(_IS_NEED, condition)
    if database.read(keys.limit(1)):
        # Waiting for a row could deadlock with a request that is noting several.
        free = keys.with_for_update(skip_locked=True).correlate(None)
        database.write(shared.delete().where(_IS_NEED, shared.c.key.in_(free)))
