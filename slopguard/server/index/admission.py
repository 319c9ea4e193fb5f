"""Admission for one request to the index: its verdict, its record, and the reply that refuses."""

import hashlib
import json
import threading
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from http import HTTPStatus
from textwrap import shorten

from flask import Response, request

from slopguard.core.model import (
    DAY,
    REFUSED,
    Finding,
    Name,
    Outcome,
    Problem,
    Purpose,
    Report,
    Requirement,
    TrustLink,
    observed_in,
    rules_to_record,
)
from slopguard.core.text import printable
from slopguard.core.versions import ReleaseId, pinned_version, satisfies
from slopguard.engine.rules.releases import backports_of
from slopguard.gate.admission import Admission, Holds, mention_of
from slopguard.gate.forecast import Offer
from slopguard.index.graph import Graph
from slopguard.index.pages import File, Page
from slopguard.report.wording import lines_in_question
from slopguard.server.access import user_name
from slopguard.server.database import events
from slopguard.server.database.events import EventRow, Filter
from slopguard.server.database.history import Leads
from slopguard.server.index.upstream import RETRY_SECONDS, Outage, UpstreamIndexes, UpstreamPage
from slopguard.server.team import Team, current_team
from slopguard.session.approving import indexed_metadata, public_projects
from slopguard.store.history import index_key

# One user's requests within this time count as one install.
_INSTALL_SECONDS = 300
_MOST_RECENT = 50
_LONGEST_REASON = 600
_PLACE = "<index>"
# SQLite's own lock is polled for, which is slow when many threads want it.
_recording = threading.Lock()


class ServerAdmission(Admission):
    """It sees no command, and knows only what the team's index has served before."""

    def __init__(self, team: Team, upstream: UpstreamIndexes) -> None:
        super().__init__(team.session(Purpose.INSTALL))
        self._database, self._upstream = team.database, upstream

    def holds(self, listing: UpstreamPage, version: str = "") -> Holds:
        """With `version`, of that release's files alone. Raises Outage."""
        session, page = self.session, listing.page
        if not (listing.files and session.settings.cooldown and self._is_public(listing)):
            return Holds()
        if version:
            page = Page(page.name, (file for file in page.files if file.version == version))
        is_on_mirror = listing.index != session.indexes.reference
        if page.last_upload is None or is_on_mirror:
            if session.answer(page.name).outcome is Outcome.UNKNOWN:
                session.evidence.forget_failures(RETRY_SECONDS)
            answer = session.answer(page.name)
            if answer.outcome is Outcome.UNKNOWN and page.last_upload is None:
                raise Outage(answer.reason)  # Else the page would be kept with nothing held.
            if answer.project is None:
                return Holds()  # The team's own project.
        return self.page(page, partial(self._upstream.dates, page.name), version)

    def judge_file(self, listing: UpstreamPage, file: File) -> Report:
        """A refusal is recorded here, and a pass once the file is on its way."""
        release = ReleaseId(listing.page.name, file.version)
        mention = replace(
            mention_of(release, _PLACE),
            filename=file.filename,
            is_public_file=self._is_public(listing),
        )
        holds = self.holds(listing, file.version)
        # pip takes a yanked release for a dependency's pin too.
        if file.version in holds.firm and (chain := self._pinned_by(mention)):
            mention = replace(mention, chain=chain, cooled=True)
        return self._judge(release, holds.noted_on(mention, file.filename))

    def judge_empty(self, name: Name) -> Report:
        """Of a name that has no files: it is missing, or quarantined."""
        if self.session.answer(name).project:
            self.session.refresh(name)
        release = ReleaseId(name, "")
        return self._judge(release, mention_of(release, _PLACE))

    def note_requirements(self, release: ReleaseId, required: Iterable[Name]) -> None:
        """Of a public release that was served. It may vouch for them, on any replica."""
        self._served.add({(name, TrustLink(*release)) for name in required})

    def record(self, release: ReleaseId, report: Report) -> None:
        """Once for an install, however many requests it makes, and to whichever replicas."""
        (name, version), user, now = release, user_name(), time.time()
        level, rules = report.verdict, rules_to_record(_findings(report))
        same = Filter(name, version, user, source="index", since=now - _INSTALL_SECONDS)
        last = next(iter(events.find(self._database, same, limit=1)), None)
        if last and (last.verdict, tuple(last.rules)) == (level, rules):
            return
        # Requests that come at the same moment make the same key.
        parts = (user, name, version, level, last and last.id, now // _INSTALL_SECONDS)
        key = hashlib.sha256(repr(parts).encode()).hexdigest()
        reasons = (why for each in report.packages for why in (*each.approval_reasons, *each.fixes))
        approval = "; ".join(reasons)
        event = EventRow(key, now, user, name, version, level.value, rules, approval=approval)
        with _recording:
            events.record(self._database, [event])

    def _judge(self, release: ReleaseId, mention: Requirement) -> Report:
        report = self.file([mention])
        # Where there is no file to serve, observe mode has no later chance to record it.
        is_missing = not release.version and observed_in(_findings(report)) == "would-refuse"
        if report.verdict in REFUSED or is_missing:
            self.record(release, report)
        return report

    def _is_public(self, listing: UpstreamPage) -> bool:
        # Under `private`, only trusted indexes were asked, and the team's own first.
        return bool(listing.index and not listing.private and self.session.is_mirror(listing.index))

    def _dispensable(self, page: Page, holds: Holds, version: str) -> set[str]:
        # Where every release is fresh, there is none to fall back on.
        offer = Offer(page.name, holds.without_firm(), holds.until, None)
        return holds.until.keys() - offer.needed("")

    def _pinned_by(self, mention: Requirement) -> tuple[Name, ...]:
        """A project that has been served and pins the release. If none does, the user has."""
        requirers = self._find_requirers([mention])
        projects = public_projects(self.session, (each.name for each in requirers))
        served = [(e.name, e.specifier.removeprefix("==")) for e in requirers if e.name in projects]
        version = mention.specifier.removeprefix("==")
        graph = Graph(partial(indexed_metadata, self.session), universal=True)
        for key, metadata in self.session.evidence.metadata(projects, served).items():
            release, extras = ReleaseId(*key), metadata.extras if metadata else None
            for need in graph.requires(release, extras or ()).needs:
                is_pin = need.name == mention.name and pinned_version(need.specifier)
                if is_pin and satisfies(version, need.specifier):
                    return (release.name,)
        return ()

    def _specifiers(self, name: Name) -> list[str]:
        """The newest release, and each recent backport, which heads a line of its own."""
        project = self.session.answer(name).project
        since = time.time() - self.session.settings.thresholds.behaviour_days * DAY
        backports = backports_of(project) if project else ()
        recent = (each for each in backports if (each.first_upload or 0) > since)
        return ["", *sorted(f"<={each.version}" for each in recent)]

    def _find_requirers(self, mentions: Sequence[Requirement]) -> list[Requirement]:
        # An outage that has ended must not go on refusing installs.
        self.session.evidence.forget_failures(RETRY_SECONDS)
        names = {each.name for each in mentions}
        # A lock is fetched in any order, so the middle of a chain may not have come by yet.
        theirs = Filter(user=user_name(), source="index", since=time.time() - _INSTALL_SECONDS)
        recent = events.find(self._database, theirs, limit=_MOST_RECENT)
        releases = {(each.name, each.version) for each in recent if each.verdict in events.ADMITTED}
        releases |= {(each.name, each.version) for each in self._served.above(names)}
        return [
            mention_of(ReleaseId(Name(name), version), _PLACE)
            for name, version in sorted(releases)
            if version and name not in names
        ]

    @cached_property
    def _served(self) -> Leads:
        return Leads(self._database, f"served {index_key(self.session.indexes.reference.url)}")


def is_outage(report: Report) -> bool:
    return {each.rule for each in _findings(report) if each.level in REFUSED} == {"unreachable"}


def refused(
    release: ReleaseId, report: Report, status: HTTPStatus = HTTPStatus.FORBIDDEN
) -> Response:
    refusals = (each for each in _findings(report) if each.level in REFUSED)
    reason = "; ".join(f"[{each.rule}] {each.message}{_first_line(each)}" for each in refusals)
    if is_outage(report):
        return unavailable(reason)
    root = current_team().options.public_url or request.url_root
    title = f"slopguard refused {release.name} {release.version}".strip()
    reason = shorten(reason, _LONGEST_REASON, placeholder=" ...").rstrip(".")
    page = f"{root.rstrip('/')}/packages/{release.name}"
    return problem(status, title, f"{reason}. See why, or ask for approval, at {page}")


def unavailable(reason: str) -> Response:
    return problem(HTTPStatus.SERVICE_UNAVAILABLE, "slopguard has no answer now", reason)


def problem(status: HTTPStatus, title: str, detail: str) -> Response:
    """Installers show the reason phrase, and uv the body too."""
    detail = printable(" ".join(detail.split()))
    body = json.dumps({"title": title, "status": status.value, "detail": detail})
    phrase = f"{title}: {detail}".encode("ascii", "replace").decode()
    return Response(body, f"{status.value} {phrase}", content_type="application/problem+json")


def _first_line(finding: Finding | Problem) -> str:
    lines = lines_in_question(finding) if isinstance(finding, Finding) else []
    return f" ({lines[0]})" if lines else ""


def _findings(report: Report) -> list[Finding | Problem]:
    return [*(each for package in report.packages for each in package.findings), *report.problems]
