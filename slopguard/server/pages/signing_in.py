"""Signing in with a token or through the provider, and signing out."""

from typing import TYPE_CHECKING

from flask import flash, redirect, session, url_for
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import Forbidden, HTTPException, NotFound, Unauthorized

from slopguard.server.access import SIGNED_IN, holder_of, user_of_cookie
from slopguard.server.database import people
from slopguard.server.pages import rendering
from slopguard.server.pages.drafts import DRAFTS
from slopguard.server.pages.rendering import page
from slopguard.server.team import current_team

if TYPE_CHECKING:
    from slopguard.server.provider import Account, Provider


def sign_in_form() -> ResponseReturnValue:
    return _form(_next())


def sign_in() -> ResponseReturnValue:
    try:
        user = holder_of(rendering.field("token"))
    except Unauthorized as error:
        return _form(_next(), 400, f"{error.description}.")
    if user.installs_only:
        return _form(_next(), 403, "That token is for installs only, and cannot sign in.")
    return _enter(people.begin_session(current_team().database, token_id=user.token_id), _next())


def to_provider() -> ResponseReturnValue:
    try:
        callback = url_for(".from_provider", _external=True)
        return redirect(_provider().begin(callback, _next()), 303)
    except HTTPException as error:
        return _form(_next(), error.code or 500, error.description or "")


def from_provider() -> ResponseReturnValue:
    next = url_for(".home")
    try:
        next = _provider().next() or next
        account = _provider().finish()
        _admit(account)
    except HTTPException as error:
        return _form(next, error.code or 500, error.description or "")
    return _enter(people.begin_session(current_team().database, subject=account.subject), next)


def sign_out() -> ResponseReturnValue:
    _leave()
    flash("You have signed out.", "pass")
    return redirect(url_for(".sign_in_form"), 303)


def _provider() -> "Provider":
    provider = current_team().options.provider
    if provider is None:
        raise NotFound("This server has no provider. Sign in with a token.")
    return provider


def _admit(account: "Account") -> None:
    """Records the role that its groups give it now. Raises Forbidden if they give none."""
    database = current_team().database
    is_known = people.is_known(database, account.subject)
    if not is_known and account.role:
        name, holder = _provider().name_of(account), user_of_cookie()
        proven = holder.name if holder and holder.token_id else None
        try:
            people.add_account(database, account.subject, name, proven)
        except people.NameTaken:
            raise Forbidden(
                f"The name {name} belongs to a token or another account here. If it is yours, "
                "sign in with a token of that name, and link your account on the Tokens page."
            ) from None
    if is_known or account.role:
        people.set_role(database, account.subject, account.role)
    if account.role is None:
        groups = dict.fromkeys(group for _, group in _provider().groups)
        raise Forbidden(
            "The provider knows you, but you are in no group that may use this server. "
            f"Ask to be added to one of these: {', '.join(groups)}."
        )


def _form(next: str, status: int = 200, problem: str = "") -> ResponseReturnValue:
    return page(
        "sign_in",
        status,
        next=next,
        problem=problem,
        has_provider=current_team().options.provider is not None,
    )


def _enter(secret: str, next: str) -> ResponseReturnValue:
    drafts = session.get(DRAFTS)
    _leave()
    if drafts:
        session[DRAFTS] = drafts
    session.permanent = True
    session[SIGNED_IN] = secret
    return redirect(next, 303)


def _leave() -> None:
    if SIGNED_IN in session:
        people.end_session(current_team().database, session[SIGNED_IN])
    session.clear()


def _next() -> str:
    return rendering.within_site(rendering.field("next"), url_for(".home"))
