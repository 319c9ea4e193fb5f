"""Who is asking, and whether they may. Every route states the role that it needs."""

from collections.abc import Callable
from typing import Literal, TypeVar

from flask import current_app, g, request, session
from werkzeug.exceptions import BadRequest, Forbidden, Unauthorized

from slopguard.server import limits
from slopguard.server.database import tokens
from slopguard.server.database.tokens import ANONYMOUS, Role, User
from slopguard.server.team import current_team

View = TypeVar("View", bound=Callable[..., object])
Need = Role | Literal["nobody", "installer"]
"""An installer is a developer, or anybody at all if anonymous installs are on."""

SIGNED_IN = "token_id"
"""The key, in a browser's signed cookie, of the token that it signed in with."""


def needs(role: Need) -> Callable[[View], View]:
    def mark(view: View) -> View:
        vars(view)["needs"] = role
        return view

    return mark


def current_user() -> User | None:
    user: User | None = g.get("user")
    return user


def user_name() -> str:
    user = current_user()
    return user.name if user else ANONYMOUS


def whose_records(asked_for: str | None) -> str | None:
    """The user to filter by, or None for everybody. A developer sees only their own records."""
    user = current_user()
    if user and user.role.includes(Role.REVIEWER):
        return asked_for
    if asked_for not in (None, user_name()):
        raise Forbidden("user: only a reviewer may see the records of others")
    return user_name()


def check_access() -> None:
    """Runs before every request. A route that states no need is for admins."""
    # Werkzeug fails on reading such a header.
    if not request.headers.get("Authorization", "").isascii():
        raise BadRequest("Authorization: a token holds only ASCII characters")
    view = current_app.view_functions.get(request.endpoint or "")
    # An address that leads nowhere says so only to somebody who is known.
    need: Need = getattr(view, "needs", Role.ADMIN) if view else Role.DEVELOPER
    if need == "nobody":
        return
    user = g.user = _identify()
    rate = limits.READS if request.method in ("GET", "HEAD", "OPTIONS") else limits.WRITES
    if need == "installer":
        rate = limits.INSTALLS
        is_open = current_team().options.anonymous_installs
        if is_open and request.authorization is None:
            limits.count(rate, request.remote_addr)
            return
        need = Role.DEVELOPER
    if user is None:
        raise Unauthorized("slopguard needs a valid token")
    limits.count(rate, user.token_id)
    if not user.role.includes(Role(need)):
        raise Forbidden(f"this needs the role {need}, and your token has the role {user.role}")


def holder_of(token: str) -> User | None:
    """Raises TooManyRequests for a wrong token, if its address has sent too many."""
    user = tokens.holder_of(current_team().database, token)
    if user is None:
        limits.count_wrong_token()
    return user


def _identify() -> User | None:
    database, given = current_team().database, request.authorization
    if given is not None:
        token = given.token if given.type == "bearer" else given.password
        # An installer's first request has no password, and is no wrong guess.
        return holder_of(token) if token else None
    # Only pages take the cookie, since only their forms are protected against other sites.
    if request.blueprint == "pages" and SIGNED_IN in session:
        return tokens.user_with_id(database, session[SIGNED_IN])
    return None
