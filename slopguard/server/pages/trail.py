"""Who approved, denied, revoked or dismissed what, and who made each token."""

from flask.typing import ResponseReturnValue
from werkzeug.exceptions import BadRequest

from slopguard.server.database.trail import Action, find
from slopguard.server.pages import rendering
from slopguard.server.pages.rendering import page
from slopguard.server.team import current_team

_PAGE = 50
_FILTERS = ("name", "user", "action")
# The tone of each badge, and its words.
_ACTIONS: dict[Action, tuple[str, str]] = {
    "approved": ("pass", "Approved"),
    "denied": ("block", "Denied"),
    "approval-revoked": ("warn", "Approval revoked"),
    "denial-revoked": ("warn", "Denial revoked"),
    "token-created": ("", "Token made"),
    "token-revoked": ("warn", "Token revoked"),
    "alert-dismissed": ("", "Alert dismissed"),
}


def trail() -> ResponseReturnValue:
    typed = {key: rendering.field(key) for key in _FILTERS if rendering.field(key)}
    if typed.get("action") not in (None, *_ACTIONS):
        raise BadRequest(f"action: expected one of {', '.join(_ACTIONS)}.")
    before = rendering.number("before")
    found = find(current_team().database, **typed, limit=_PAGE + 1, before=before)
    return page(
        "trail",
        actions=_ACTIONS,
        typed=typed,
        entries=found[:_PAGE],
        older=found[_PAGE - 1].id if len(found) > _PAGE else None,
        is_first_page=before is None,
    )
