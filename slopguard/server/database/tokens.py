"""Tokens: who holds them, what they may do, and until when. Only a token's hash is stored."""

import hashlib
import re
import secrets
import time
from dataclasses import dataclass, fields
from enum import StrEnum
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, select

from slopguard.core.errors import UsageError
from slopguard.core.model import DAY
from slopguard.server.database import Database
from slopguard.server.database.tables import Timestamp, people, sessions, tokens

ANONYMOUS = "anonymous"
NAME_RULE = f"up to 100 letters, digits, spaces and .@+-_', and is not {ANONYMOUS}"
MAX_LABEL = 100
MAX_DAYS = 3650
MAX_PERSONAL_DAYS = 90
"""A provider does not say when somebody leaves, so their own tokens have to run out."""
OVERLAP_HOURS = 24
_MAX_PERSONAL = 20
_NAME = re.compile(r"\w[\w.@+' -]{0,99}")


class Role(StrEnum):
    """Each may do all that the one before may."""

    DEVELOPER = "developer"
    REVIEWER = "reviewer"
    ADMIN = "admin"

    def includes(self, other: "Role") -> bool:
        return list(Role).index(self) >= list(Role).index(other)


@dataclass(frozen=True, slots=True)
class Token:
    id: int
    name: str
    role: Role
    label: str
    installs_only: bool
    personal: bool
    created_by: str
    created_at: Timestamp
    expires_at: Timestamp | None
    rotated_at: Timestamp | None
    last_used_at: Timestamp | None

    def has_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= time.time()


class NoSuchToken(UsageError):
    pass


_UNREVOKED = select(*(tokens.c[each.name] for each in fields(Token))).filter_by(revoked_at=None)
# Built once, since every request to the index runs it.
_BY_DIGEST = _UNREVOKED.where(tokens.c.digest == bindparam("digest"))


def is_valid_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name)) and name != ANONYMOUS


def digest_of(secret: str) -> str:
    # A secret is 192 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def in_force() -> ColumnElement[bool]:
    is_current = tokens.c.expires_at.is_(None) | (tokens.c.expires_at > time.time())
    return tokens.c.revoked_at.is_(None) & is_current


def find(database: Database, **equal: object) -> list[Token]:
    """All but the revoked ones. `equal` gives values for columns, such as `id=1`."""
    query = _UNREVOKED.filter_by(**equal).order_by(tokens.c.name, tokens.c.id)
    return [_token(row) for row in database.read(query)]


def by_secret(database: Database, secret: str) -> Token | None:
    """It may have expired."""
    rows = database.read(_BY_DIGEST, {"digest": digest_of(secret)})
    return _token(rows[0]) if rows else None


def note_use(database: Database, token: Token) -> None:
    database.write(tokens.update().filter_by(id=token.id).values(last_used_at=time.time()))


def create(
    database: Database,
    name: str,
    role: Role,
    *,
    label: str = "",
    installs_only: bool = False,
    days: int | None = None,
    for_person: bool = False,
    by: str = "",
) -> str:
    """The secret, which cannot be shown again. `by` is empty for the command line."""
    if not is_valid_name(name):
        raise UsageError(f"name: a token's name is {NAME_RULE}")
    if days is not None and not 1 <= days <= MAX_DAYS:
        raise UsageError(f"days: expected a number from 1 to {MAX_DAYS}")
    if installs_only and role is not Role.DEVELOPER:
        raise UsageError("role: a token for installs only has the role developer")
    # Otherwise, somebody could take a job's name at the provider before the job gets its token.
    if not for_person and database.count(people, name=name):
        raise UsageError(
            f"name: {name} signs in through the provider. Choose another name, or say that the "
            "token is for that person (--for-person, or for_person in the API)"
        )
    terms = {"role": role.value, "label": label, "installs_only": installs_only}
    with database.writing("access") as connection:
        return _insert(connection, name, by, None if days is None else days * DAY, **terms)


def create_personal(database: Database, name: str, label: str, days: int) -> str:
    """One that somebody makes for their own installs."""
    if not 1 <= days <= MAX_PERSONAL_DAYS:
        raise UsageError(f"days: a token of your own lasts from 1 to {MAX_PERSONAL_DAYS} days")
    own = find(database, name=name, personal=True, rotated_at=None)
    if sum(not each.has_expired() for each in own) >= _MAX_PERSONAL:
        raise UsageError(f"You have {_MAX_PERSONAL} tokens already. Revoke one first.")
    terms = {"role": Role.DEVELOPER.value, "label": label, "installs_only": True}
    with database.writing("access") as connection:
        return _insert(connection, name, name, days * DAY, personal=True, **terms)


def rotate(
    database: Database,
    name: str,
    id: int | None = None,
    overlap_hours: float = OVERLAP_HOURS,
    by: str = "",
) -> tuple[Token, str]:
    """The old token, and the secret of a new one with the same terms and length of life."""
    chosen = {"personal": False} if id is None else {"id": id}
    found = find(database, name=name, rotated_at=None, **chosen)
    if len(found) > 1:
        ids = ", ".join(str(each.id) for each in found)
        raise UsageError(f"id: {name} has several tokens; give one of the ids {ids}")
    missing = NoSuchToken(f"{name} has no such token, or it has been rotated already")
    if not found:
        raise missing
    old, now = found[0], time.time()
    ends = min(now + overlap_hours * 3600, old.expires_at or float("inf"))
    lifetime = None if old.expires_at is None else old.expires_at - old.created_at
    terms = {key: getattr(old, key) for key in ("label", "installs_only", "personal")}
    unchanged = tokens.update().filter_by(id=old.id, rotated_at=None, revoked_at=None)
    with database.writing("access") as connection:
        if not connection.execute(unchanged.values(rotated_at=now, expires_at=ends)).rowcount:
            raise missing
        return old, _insert(connection, name, by, lifetime, role=old.role.value, **terms)


def revoke(database: Database, name: str, id: int | None = None, by: str = "") -> bool:
    """One token, or without `id` all the access of that name. False if there was none."""
    with database.writing("access") as connection:
        if id is not None:
            revoked = revoke_where(connection, name, by, tokens.c.id == id)
            if revoked:
                _end_personal_with_access(connection, name, by)
            return revoked
        person = people.c.name == name, people.c.role.is_not(None)
        subjects = select(people.c.subject).where(*person)
        connection.execute(sessions.delete().where(sessions.c.subject.in_(subjects)))
        had_role = connection.execute(people.update().where(*person).values(role=None)).rowcount
        return revoke_where(connection, name, by) or had_role > 0


def revoke_where(connection: Connection, name: str, by: str, *which: ColumnElement[bool]) -> bool:
    chosen = tokens.update().filter_by(name=name, revoked_at=None).where(*which)
    return connection.execute(chosen.values(revoked_at=time.time(), revoked_by=by)).rowcount > 0


def _end_personal_with_access(connection: Connection, name: str, by: str) -> None:
    if ends := _access_ends(connection, name):
        own = tokens.update().filter_by(name=name, personal=True)
        connection.execute(own.where(tokens.c.expires_at > ends).values(expires_at=ends))
    else:
        revoke_where(connection, name, by, tokens.c.personal)


def _access_ends(connection: Connection, name: str) -> float:
    """Until when that name can sign in: 0 if it cannot, and infinity if no end is known."""
    if connection.execute(select(people.c.role).filter_by(name=name)).scalar():
        return float("inf")
    query = select(tokens.c.expires_at).filter_by(name=name, installs_only=False).where(in_force())
    return max((each or float("inf") for each in connection.execute(query).scalars()), default=0)


def _insert(
    connection: Connection, name: str, by: str, lifetime: float | None, **terms: Any
) -> str:
    label = terms["label"]
    if len(label) > MAX_LABEL or not label.isprintable():
        raise UsageError(f"label: is up to {MAX_LABEL} characters, on one line")
    secret, now = f"sg_{secrets.token_hex(24)}", time.time()
    expires_at = None if lifetime is None else now + lifetime
    if terms.get("personal"):
        expires_at = min(expires_at or now, _access_ends(connection, name))
        if not expires_at:
            raise UsageError(f"name: {name} can no longer sign in, and so gets no personal token")
    row = {"name": name, "digest": digest_of(secret), "created_by": by, "created_at": now}
    connection.execute(tokens.insert().values(**row, expires_at=expires_at, **terms))
    return secret


def _token(row: Any) -> Token:
    return Token(row.id, row.name, Role(row.role), *row[3:])
