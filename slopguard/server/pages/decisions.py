"""The forms that ask for approval, approve, deny and revoke. Each says what it came to."""

from contextlib import suppress

from flask import redirect, request, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy.exc import SQLAlchemyError
from werkzeug.exceptions import BadRequest, Forbidden, TooManyRequests

from slopguard.core.errors import UsageError
from slopguard.core.model import Name
from slopguard.core.text import listed
from slopguard.server import background
from slopguard.server.access import admit_reading, user_name
from slopguard.server.database import decisions
from slopguard.server.database.decisions import AlreadyDecided, DecisionRow
from slopguard.server.deciding import approve, deny, status_of
from slopguard.server.inputs import name_in_address
from slopguard.server.pages import contents, rendering
from slopguard.server.pages.rendering import page, tell
from slopguard.server.team import current_team, log_failure
from slopguard.server.verdicts import Subject, prompt_verdict
from slopguard.store.config.approvals import Unconfirmed

_LONGEST_REASON = 1000


def ask(name: str) -> ResponseReturnValue:
    name = name_in_address(name)
    try:
        reason, version = _reason(), rendering.version()
        asked = decisions.ask(current_team().database, name, version, reason, user_name())
    except UsageError as error:
        return _again("ask", name, 400, str(error))
    except SQLAlchemyError as error:
        return _again("ask", name, 503, log_failure(error))
    label = f"{name} {version}".strip()
    if asked.reason != reason:
        return _again("ask", name, 409, f"You have a request for {label} that is still waiting.")
    if rendering.field("read"):
        with suppress(Forbidden, TooManyRequests):  # The reviewer still has the button.
            admit_reading()
            background.begin(contents.read_and_keep, [Subject.asked_in(asked)])
    tell(f"Your request for {label} is with the reviewers.")
    return redirect(url_for(".package", name=name, version=version or None), 303)


def decide(name: str) -> ResponseReturnValue:
    name = name_in_address(name)
    action, request_id = rendering.field("action"), rendering.number("request_id")
    if action not in ("approve", "deny"):
        raise BadRequest("action: expected approve or deny.")
    try:
        (_approve if action == "approve" else _deny)(name, request_id)
    except AlreadyDecided:
        [first] = decisions.find_requests(current_team().database, id=request_id)
        problem = (
            f"{first.decided_by} has already {first.state} this request: “{first.answer}”. "
            "Yours was not recorded. Send it again to add it as a decision of its own."
        )
        return _again("decide", name, 409, problem)
    except Unconfirmed as error:
        return _again("decide", name, 503, f"{error}. Try again in a moment.", request_id)
    except UsageError as error:
        return _again("decide", name, status_of(error) or 400, str(error), request_id)
    except SQLAlchemyError as error:
        return _again("decide", name, 503, log_failure(error), request_id)
    if waiting := decisions.find_requests(current_team().database, name=name, state="open"):
        versions = dict.fromkeys(each.version or "any version" for each in waiting)
        tell(f"Still waiting: the requests for {listed(list(versions))}.", "warn")
    return _back()


def revoke(decision_id: int) -> ResponseReturnValue:
    database, along = current_team().database, bool(rendering.field("with_dependencies"))
    revoked = decisions.revoke(database, decision_id, user_name(), with_dependencies=along)
    if not revoked:
        tell("That decision was no longer in force.", "warn")
        return _back()
    first = revoked[0]
    what = "approval" if first.kind == "allow" else "denial"
    done = f"Revoked the {what} of {listed([_label(each) for each in revoked])}."
    _tell_effect(done, first, should_refuse=first.kind == "allow")
    alike = decisions.in_force(database, name=first.name, kind=first.kind)
    if others := [f"{_label(e)} by {e.decided_by}" for e in alike if not e.has_expired]:
        tell(f"Another {what} is still in force: {listed(others)}.", "warn")
    if left := [each.name for each in decisions.approved_along(database, [first.id])]:
        tell(f"Its dependencies stay approved until you revoke them: {listed(left)}.", "warn")
    return _back()


def _approve(name: Name, request_id: int | None) -> None:
    approved = approve(
        current_team(),
        user_name(),
        name,
        _reason(),
        versions=rendering.field("versions"),
        rules=rendering.field("rules").replace(",", " ").split(),
        expires=rendering.day("expires"),
        with_dependencies=bool(rendering.field("with_dependencies")),
        request_id=request_id,
    )
    done = f"Approved {listed([_label(each) for each in approved.decisions])}."
    _tell_effect(done, approved.decisions[0], should_refuse=False)
    if refused := [f"{each} ({finding.message})" for each, finding in approved.left_out.items()]:
        tell(f"Not approved: {listed(refused)}", "warn")
    if approved.unread:
        tell(f"The requirements of {listed(approved.unread)} could not be read.", "warn")


def _deny(name: Name, request_id: int | None) -> None:
    versions, expires = rendering.field("versions"), rendering.day("expires")
    team, user = current_team(), user_name()
    made = deny(
        team, user, name, _reason(), versions=versions, expires=expires, request_id=request_id
    )
    done = f"Denied {_label(made)} for the whole team{f', through {expires}' if expires else ''}."
    _tell_effect(done, made, should_refuse=True)


def _tell_effect(done: str, decision: DecisionRow, *, should_refuse: bool) -> None:
    """Another decision, the policy or a malware record may outweigh what was just done."""
    verdict = prompt_verdict(Subject.decided_in(decision))
    if verdict is None:
        tell(done)
    elif bool(verdict.obstacles) == should_refuse and verdict.state != "unknown":
        tell(f"{done} {verdict.headline}.")
    else:
        tell(f"{done} Even so, {verdict.summary}.", "warn")


def _label(decision: DecisionRow) -> str:
    return "".join(Subject.decided_in(decision))


def _reason() -> str:
    reason = rendering.field("reason")
    if not 0 < len(reason) <= _LONGEST_REASON:
        raise UsageError(f"reason: give one, of up to {_LONGEST_REASON:,} characters")
    return reason


def _back() -> ResponseReturnValue:
    return redirect(rendering.within_site(rendering.field("next"), url_for(".queue")), 303)


def _again(
    form: str, name: Name, status: int, problem: str, request_id: int | None = None
) -> ResponseReturnValue:
    """The form as it was filled in. This page needs neither the index nor the database."""
    typed = {key: rendering.field(key) for key in request.form}
    return page(
        "again", status, form=form, name=name, problem=problem, typed=typed, request_id=request_id
    )
