"""Whether a name outside `private` means the public project, though a private index may have it.

The rule `dependency-confusion` decides, on the facts that the gate gives it too.
"""

from dataclasses import replace

from slopguard.core.model import Answer, Home, Name, Outcome, Project, Purpose, TrustLink
from slopguard.core.versions import ReleaseId
from slopguard.engine.judging import Judged
from slopguard.gate.admission import mention_of
from slopguard.index.discovery import Index
from slopguard.server.database.history import TeamHistory
from slopguard.server.team import Team
from slopguard.session import Session

_RULE = "dependency-confusion"


def is_public_project(team: Team, index: Index, held: Project) -> bool:
    """Whether what a trusted index holds is a part of the public project, or a build of it."""
    session, name = team.session(Purpose.INSTALL), held.name
    if session.is_mirror(index):
        return False  # It passes the public releases on itself.
    if not session.homes(name):
        session.evidence.refresh(index, [name], session.scope)
    answer = Answer(Outcome.FOUND, held, session.scope.started)
    if judged := _as_public_file(session, name, Home(index.label, index.url, answer)):
        is_approved = any(_RULE in each.rules for each in judged.decision.approvals)
        if is_approved or not any(each.rule == _RULE for each in judged.raised):
            return True
    # For a replica that first meets the name while this index is down.
    TeamHistory(team.database).links(index.url).add({(name, TrustLink(name, ""))})
    return False


def can_pass_over(team: Team, index: Index, name: Name, reason: str) -> bool:
    """Whether the public index may serve the name while a trusted one gives no answer."""
    session, unknown = team.session(Purpose.INSTALL), Answer(Outcome.UNKNOWN, reason=reason)
    if team.evidence.disclosure.was_on(index, name):
        return False
    if session.settings.trusted_private:
        return True  # The team has said which names are its own.
    judged = _as_public_file(session, name, Home(index.label, index.url, unknown))
    return bool(judged and not any(each.rule in (_RULE, "unreachable") for each in judged.raised))


def _as_public_file(session: Session, name: Name, home: Home) -> Judged | None:
    """None if there is no public project, or if the name may not be disclosed to find out."""
    public = session.answer(name).project
    if not (public and public.releases):
        return None
    mention = replace(mention_of(ReleaseId(name, ""), name), is_public_file=True, homes=(home,))
    return session.judge.decide(session.judge.cases({name: (mention,)})[name])
