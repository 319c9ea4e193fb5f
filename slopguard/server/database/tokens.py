"""Who may use the server. Only a token's hash is stored."""

import hashlib
import re
import secrets
import time
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated

from sqlalchemy import select

from slopguard.core.errors import UsageError
from slopguard.server.database import Database
from slopguard.server.database.tables import INTERNAL, Timestamp, tokens

ANONYMOUS = "anonymous"
_NAME = re.compile(r"\w[\w.@+ -]{0,99}")


class Role(StrEnum):
    """Each may do all that the one before may."""

    DEVELOPER = "developer"
    REVIEWER = "reviewer"
    ADMIN = "admin"

    def includes(self, other: "Role") -> bool:
        return list(Role).index(self) >= list(Role).index(other)


@dataclass(frozen=True, slots=True)
class User:
    token_id: Annotated[int, INTERNAL]
    name: str
    role: Role
    created_at: Timestamp


def create(database: Database, name: str, role: Role) -> str:
    """The token, which cannot be shown again."""
    if not _NAME.fullmatch(name) or name == ANONYMOUS:
        raise UsageError(
            f"a token's name is up to 100 letters, digits, spaces and .@+-_, and is not {ANONYMOUS}"
        )
    token = f"sg_{secrets.token_hex(24)}"
    row = {"name": name, "role": role.value, "digest": _digest(token), "created_at": time.time()}
    with database.writing() as connection:
        connection.execute(tokens.insert().values(row))
    return token


def revoke(database: Database, name: str) -> bool:
    """False if nobody of that name has a token."""
    live = tokens.update().where(tokens.c.name == name, tokens.c.revoked_at.is_(None))
    with database.writing() as connection:
        return connection.execute(live.values(revoked_at=time.time())).rowcount > 0


def users(database: Database, **equal: object) -> list[User]:
    """Those whose token is in force. `equal` gives values for columns, such as `id=1`."""
    query = select(tokens).filter_by(revoked_at=None, **equal).order_by(tokens.c.name)
    return [User(row.id, row.name, Role(row.role), row.created_at) for row in database.read(query)]


def holder_of(database: Database, token: str) -> User | None:
    return next(iter(users(database, digest=_digest(token))), None)


def _digest(token: str) -> str:
    # A token is 192 random bits, so a slow hash would add nothing.
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
