"""A browser trades a token for a signed cookie, which holds only the token's number."""

import time
from datetime import timedelta

from flask import flash, redirect, request, session, url_for
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import Unauthorized

from slopguard.server.access import SIGNED_IN, current_user, holder_of, needs
from slopguard.server.database.tokens import Role
from slopguard.server.pages import forms
from slopguard.server.pages.rendering import page

LIFETIME = timedelta(hours=12)
ENDS_AT = "ends_at"


def end_old_session() -> None:
    """The cookie's own age would not do, since every message for the user renews it."""
    if SIGNED_IN in session and session.get(ENDS_AT, 0) < time.time():
        session.clear()
        if current_user() and request.authorization is None:
            raise Unauthorized("your session has ended; sign in again")


@needs("nobody")
def sign_in_form() -> ResponseReturnValue:
    return page("sign_in", next=_next(), problem="")


@needs("nobody")
def sign_in() -> ResponseReturnValue:
    user = holder_of(forms.field("token"))
    if user is None:
        problem = "That token is not known here, or has been revoked."
        return page("sign_in", 400, next=_next(), problem=problem)
    session.clear()
    session.permanent = True
    session[SIGNED_IN] = user.token_id
    session[ENDS_AT] = time.time() + LIFETIME.total_seconds()
    return redirect(_next(), 303)


@needs(Role.DEVELOPER)
def sign_out() -> ResponseReturnValue:
    session.clear()
    flash("You have signed out.", "pass")
    return redirect(url_for(".sign_in_form"), 303)


def _next() -> str:
    return forms.within_site(forms.field("next"), url_for(".home"))
