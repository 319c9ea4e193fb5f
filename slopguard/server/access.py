"""Who is asking, whether they may, and how often."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import cache
from typing import Literal, NamedTuple, TypeVar

from flask import Flask, current_app, g, request, session
from sqlalchemy.exc import SQLAlchemyError
from throttled import MemoryStore, Throttled, per_duration
from werkzeug.exceptions import (
    BadRequest,
    Forbidden,
    TooManyRequests,
    Unauthorized,
)

from slopguard.core.text import moment
from slopguard.server.database import people, tokens
from slopguard.server.database.people import User
from slopguard.server.database.tokens import ANONYMOUS, Role, Token
from slopguard.server.team import current_team

_MOST_CALLERS = 10_000


View = TypeVar("View", bound=Callable[..., object])
Need = Role | Literal["nobody", "installer"]
"""An installer is a developer, or anybody at all if anonymous installs are on."""

SIGNED_IN = "session"
"""The key, in a browser's signed cookie, of its session's secret."""


class Rate(NamedTuple):
    what: str
    burst: int
    """How many may come at once."""
    per_minute: int


INSTALLS = Rate("requests to the index", 20_000, 120_000)
READS = Rate("requests", 2000, 6000)
WRITES = Rate("writes and checks", 300, 300)
READINGS = Rate("requests to read a release", 20, 10)
FAILURES = Rate("wrong tokens", 30, 30)
DRAFTS = Rate("forms from ended sessions", 60, 60)
_USES = Rate("records of a token's use", 1, 1)
_LAST_USE_SECONDS = 300


def add_to(app: Flask) -> None:
    app.extensions["limiter_for"] = cache(_new_limiter)
    app.before_request(_check_access)


def needs(role: Need) -> Callable[[View], View]:
    def mark(view: View) -> View:
        vars(view)["needs"] = role
        return view

    return mark


def current_user() -> User | None:
    user: User | None = g.get("user")
    return user


def has_role(role: Role) -> bool:
    user = current_user()
    return user is not None and user.role.includes(role)


def is_signed_in() -> bool:
    """In a browser. A program, or a model behind one, sends a token with each request."""
    return current_user() is not None and request.authorization is None


def admit_reading() -> None:
    """Raises unless a person may have a release's files fetched now."""
    if not is_signed_in():
        raise Forbidden("only somebody who has signed in can have a release read")
    _count(READINGS, user_name())


def user_name() -> str:
    user = current_user()
    return user.name if user else ANONYMOUS


def whose_records(asked_for: str | None) -> str | None:
    """The user to filter by, or None for everybody. A developer sees only their own records."""
    if has_role(Role.REVIEWER):
        return asked_for
    if asked_for not in (None, user_name()):
        raise Forbidden("user: only a reviewer may see the records of others")
    return user_name()


def install_counter() -> Callable[[], bool]:
    """Counts a further request to the index by this caller, outside a view. False if too many."""
    limiter, caller = current_app.extensions["limiter_for"](INSTALLS), str(_counted_as())
    return lambda: not limiter.limit(caller).limited


def _counted_as() -> object:
    user = current_user()
    return (user.token_id, user.name) if user else request.remote_addr


def admit_draft() -> None:
    _count(DRAFTS, request.remote_addr)


def holder_of(secret: str) -> User:
    """Raises Unauthorized, or TooManyRequests if its address has sent too many wrong tokens."""
    token = tokens.by_secret(current_team().database, secret)
    if token is None:
        # Counted only after the look-up, so that a valid token is never locked out.
        _count(FAILURES, request.remote_addr)
        raise Unauthorized("slopguard needs a valid token: this one is not known, or was revoked")
    if token.has_expired():
        when = moment(token.expires_at or 0)
        raise Unauthorized(f"slopguard needs a valid token: this one expired on {when}")
    _note_use(token)
    return User(token.name, token.role, token.id, token.installs_only, token.expires_at)


def user_of_cookie() -> User | None:
    secret = session.get(SIGNED_IN)
    return people.user_of_session(current_team().database, secret) if secret else None


def _note_use(token: Token) -> None:
    """At most one write in five minutes, which a burst of requests does not repeat."""
    if time.time() - (token.last_used_at or 0) > _LAST_USE_SECONDS:
        # A database that cannot be written to is no reason to refuse a request.
        with suppress(TooManyRequests, SQLAlchemyError):
            _count(_USES, token.id)
            tokens.note_use(current_team().database, token)


def _check_access() -> None:
    """Runs before every request. A route that states no need is for admins."""
    # Werkzeug fails on reading such a header.
    if not request.headers.get("Authorization", "").isascii():
        raise BadRequest("Authorization: a token holds only ASCII characters")
    view = current_app.view_functions.get(request.endpoint or "")
    # An address that leads nowhere gets its 404, and no prompt for a password.
    need: Need = getattr(view, "needs", Role.ADMIN) if view else "nobody"
    if need == "nobody":
        return
    user = g.user = _identify()
    rate = READS if request.method in ("GET", "HEAD", "OPTIONS") else WRITES
    if need == "installer":
        rate = INSTALLS
        is_open = current_team().options.anonymous_installs
        if is_open and request.authorization is None:
            _count(rate, _counted_as())
            return
        need = Role.DEVELOPER
    if user is None:
        raise Unauthorized("slopguard needs a valid token")
    _count(rate, _counted_as())
    if user.installs_only and request.blueprint == "pages":
        raise Forbidden("this token is for installs only, and does not open the pages")
    if not user.role.includes(Role(need)):
        raise Forbidden(f"this needs the role {need}, and you have the role {user.role}")


def _identify() -> User | None:
    if (given := request.authorization) is not None:
        token = given.token if given.type == "bearer" else given.password
        # An installer's first request has no password, and is no wrong guess.
        return holder_of(token) if token else None
    # Only pages take the cookie, since only their forms are protected against other sites.
    return user_of_cookie() if request.blueprint == "pages" else None


def _new_limiter(rate: Rate) -> Throttled:
    # GCRA is a token bucket that refills smoothly; the library's own does so once a second.
    quota = per_duration(timedelta(minutes=1), rate.per_minute, rate.burst)
    store = MemoryStore(options={"MAX_SIZE": _MOST_CALLERS})
    return Throttled(using="gcra", quota=quota, store=store)


def _count(rate: Rate, caller: object) -> None:
    """Raises TooManyRequests if this request is one too many."""
    result = current_app.extensions["limiter_for"](rate).limit(str(caller))
    if result.limited:
        raise TooManyRequests(
            f"slopguard takes {rate.burst:,} {rate.what} at once, "
            f"and then {rate.per_minute:,} a minute",
            retry_after=math.ceil(result.state.retry_after),
        )
