"""The page on which people make tokens for their own installs, and admins manage everybody's."""

from collections.abc import Callable

from flask import flash, redirect, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import BadRequest, Forbidden, NotFound

from slopguard.core.errors import UsageError
from slopguard.server.access import current_user, has_role, user_name
from slopguard.server.database import tokens
from slopguard.server.database.tokens import MAX_PERSONAL_DAYS, OVERLAP_HOURS, Role, Token
from slopguard.server.pages import rendering
from slopguard.server.team import current_team


def token_list() -> ResponseReturnValue:
    return _page()


def add_own_token() -> ResponseReturnValue:
    label, days = rendering.field("label"), rendering.number("days") or 0
    return _made(lambda: tokens.create_personal(current_team().database, user_name(), label, days))


def add_token() -> ResponseReturnValue:
    access = rendering.field("access")
    if access not in ("installs", *Role):
        raise BadRequest("access: expected installs or a role.")
    return _made(
        lambda: tokens.create(
            current_team().database,
            rendering.field("name"),
            Role.DEVELOPER if access == "installs" else Role(access),
            label=rendering.field("label"),
            installs_only=access == "installs",
            days=rendering.number("days"),
            for_person=bool(rendering.field("for_person")),
            by=user_name(),
        )
    )


def rotate_token(token_id: int) -> ResponseReturnValue:
    old = _token(token_id)
    if not (old.personal or has_role(Role.ADMIN)):
        raise Forbidden("Only an admin can rotate a token that you did not make yourself.")
    return _made(
        lambda: tokens.rotate(current_team().database, old.name, old.id, by=user_name())[1]
    )


def revoke_token(token_id: int) -> ResponseReturnValue:
    token = _token(token_id)
    tokens.revoke(current_team().database, token.name, token.id, user_name())
    flash("The token is revoked.", "pass")
    return redirect(url_for(".token_list"), 303)


def _token(token_id: int) -> Token:
    whose = {} if has_role(Role.ADMIN) else {"name": user_name()}
    if not (found := tokens.find(current_team().database, id=token_id, **whose)):
        raise NotFound("You have no such token. It may have been revoked already.")
    return found[0]


def _made(make: Callable[[], str]) -> ResponseReturnValue:
    """The answer itself shows the secret: a redirect would have to store it."""
    try:
        return _page(201, secret=make())
    except UsageError as error:
        return _page(400, problem=str(error))


def _page(status: int = 200, secret: str = "", problem: str = "") -> ResponseReturnValue:
    team, name, is_admin = current_team(), user_name(), has_role(Role.ADMIN)
    user = current_user()
    found = tokens.find(team.database, **({} if is_admin else {"name": name}))
    is_for_others = request.endpoint == "pages.add_token"
    typed = {key: rendering.field(key) for key in request.form if problem}
    return rendering.page(
        "tokens",
        status,
        secret=secret,
        netrc=rendering.netrc_line(secret),
        problem=problem,
        own=[each for each in found if each.name == name],
        others=[each for each in found if each.name != name],
        is_admin=is_admin,
        own_typed={} if is_for_others else typed,
        others_typed=typed if is_for_others else {},
        may_link=team.options.provider and user and user.token_id,
        max_days=MAX_PERSONAL_DAYS,
        overlap_hours=OVERLAP_HOURS,
    )
