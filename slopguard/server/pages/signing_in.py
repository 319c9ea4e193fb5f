"""Signing in with a token, and signing out."""

from flask import flash, redirect, session, url_for
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import Unauthorized

from slopguard.server.access import SIGNED_IN, holder_of, needs
from slopguard.server.database import people
from slopguard.server.database.tokens import Role
from slopguard.server.pages import rendering
from slopguard.server.pages.rendering import page
from slopguard.server.team import current_team


@needs("nobody")
def sign_in_form() -> ResponseReturnValue:
    return _form(_next())


@needs("nobody")
def sign_in() -> ResponseReturnValue:
    try:
        user = holder_of(rendering.field("token"))
    except Unauthorized as error:
        return _form(_next(), 400, f"{error.description}.")
    if user.installs_only:
        return _form(_next(), 403, "That token is for installs only, and cannot sign in.")
    return _enter(people.begin_session(current_team().database, token_id=user.token_id), _next())


@needs(Role.DEVELOPER)
def sign_out() -> ResponseReturnValue:
    _leave()
    flash("You have signed out.", "pass")
    return redirect(url_for(".sign_in_form"), 303)


def _form(next: str, status: int = 200, problem: str = "") -> ResponseReturnValue:
    return page("sign_in", status, next=next, problem=problem)


def _enter(secret: str, next: str) -> ResponseReturnValue:
    _leave()
    session.permanent = True
    session[SIGNED_IN] = secret
    return redirect(next, 303)


def _leave() -> None:
    if SIGNED_IN in session:
        people.end_session(current_team().database, session[SIGNED_IN])
    session.clear()


def _next() -> str:
    return rendering.within_site(rendering.field("next"), url_for(".home"))
