"""People who sign in: the provider's accounts, browsers' sessions, and forms that wait for one."""

import secrets
import time
import unicodedata
from typing import NamedTuple

from sqlalchemy import Connection, func, select, union
from sqlalchemy.exc import IntegrityError

from slopguard.server.database import Database
from slopguard.server.database.tables import drafts, people, sessions, tokens
from slopguard.server.database.tokens import Role, digest_of, in_force, revoke_where

SESSION_SECONDS = 12 * 3600
BY_PROVIDER = "(provider)"
"""Who revoked a token whose holder lost a group. No user can have this name."""
_MAX_DRAFTS = 1000


class User(NamedTuple):
    name: str
    role: Role
    token_id: int | None = None
    """None for somebody who signed in through the provider."""
    installs_only: bool = False
    expires_at: float | None = None
    """Of the token."""


class Draft(NamedTuple):
    """A form that was sent after its session had ended."""

    action: str
    came_from: str
    fields: list[tuple[str, str]]


class NameTaken(Exception):
    pass


def other_reviewers_exist(database: Database, name: str) -> bool:
    """Whether anybody else could decide on a request."""
    deciding = [role.value for role in Role if role.includes(Role.REVIEWER)]
    holders = select(tokens.c.name).where(tokens.c.role.in_(deciding), in_force())
    accounts = select(people.c.name).where(people.c.role.in_(deciding))
    return any(row.name != name for row in database.read(union(holders, accounts)))


def is_known(database: Database, subject: str) -> bool:
    """An account keeps its first name, whatever the provider calls it later."""
    return database.count(people, subject=subject) > 0


def add_account(database: Database, subject: str, name: str, proven: str | None) -> None:
    """Raises NameTaken if a token or an account has ever had that name, in any case of letters.

    `proven` is the name of the token that this browser signed in with, which it may take over.
    """
    try:
        with database.writing("access") as connection:
            if proven is not None and _folded(proven) == _folded(name):
                name = proven
                connection.execute(people.delete().filter_by(name=name))
            elif _is_taken(connection, name):
                raise NameTaken
            connection.execute(people.insert().values(subject=subject, name=name))
    except IntegrityError:  # Another replica was first.
        raise NameTaken from None


def set_role(database: Database, subject: str, role: Role | None) -> None:
    """If it is lower than before, the tokens that could do more are revoked."""
    with database.writing("access") as connection:
        before = connection.execute(select(people).filter_by(subject=subject)).one()
        connection.execute(people.update().filter_by(subject=subject).values(role=role))
        lost = [each.value for each in Role if not (role and role.includes(each))]
        if before.role in lost:
            revoke_where(connection, before.name, BY_PROVIDER, tokens.c.role.in_(lost))
        if role is None:
            connection.execute(sessions.delete().filter_by(subject=subject))


def begin_session(
    database: Database, *, token_id: int | None = None, subject: str | None = None
) -> str:
    """The secret for the browser's cookie."""
    secret, now = secrets.token_hex(24), time.time()
    row = {"digest": digest_of(secret), "token_id": token_id, "subject": subject}
    with database.writing() as connection:
        connection.execute(sessions.delete().where(sessions.c.ends_at <= now))
        connection.execute(sessions.insert().values(**row, ends_at=now + SESSION_SECONDS))
    return secret


def end_session(database: Database, secret: str) -> None:
    database.write(sessions.delete().filter_by(digest=digest_of(secret)))


def user_of_session(database: Database, secret: str) -> User | None:
    name, role = (func.coalesce(tokens.c[key], people.c[key]) for key in ("name", "role"))
    query = (
        select(name, role, tokens.c.id)
        .select_from(sessions)
        .outerjoin(tokens, (tokens.c.id == sessions.c.token_id) & in_force())
        .outerjoin(people, people.c.subject == sessions.c.subject)
        .where(sessions.c.digest == digest_of(secret), sessions.c.ends_at > time.time())
        .where(role.is_not(None))
    )
    return next((User(row[0], Role(row[1]), row[2]) for row in database.read(query)), None)


def keep_draft(database: Database, draft: Draft) -> str:
    """Its key. Anybody can leave one, so only the newest are kept."""
    key, now = secrets.token_hex(16), time.time()
    newest = select(drafts.c.key).order_by(drafts.c.kept_at.desc()).limit(_MAX_DRAFTS)
    is_old = drafts.c.key.not_in(newest) | (drafts.c.kept_at < now - SESSION_SECONDS)
    with database.writing() as connection:
        connection.execute(drafts.insert().values(key=key, form=draft, kept_at=now))
        connection.execute(drafts.delete().where(is_old))
    return key


def find_draft(database: Database, key: str) -> Draft | None:
    rows = database.read(select(drafts.c.form).filter_by(key=key))
    return Draft(*rows[0].form) if rows else None


def drop_draft(database: Database, key: str) -> None:
    database.write(drafts.delete().filter_by(key=key))


def _is_taken(connection: Connection, name: str) -> bool:
    # A revoked token counts too: its requests and installs are still under its name.
    names = connection.execute(union(select(tokens.c.name), select(people.c.name))).scalars()
    return _folded(name) in map(_folded, names)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()
