"""What a release does unasked: the panel on its page and its card, and the button that reads it."""

from collections.abc import Collection
from functools import partial
from typing import NamedTuple

from flask import redirect, url_for
from flask.typing import ResponseReturnValue

from slopguard.core.behaviour import ReleaseReading
from slopguard.core.model import Inspection, Name
from slopguard.engine.contents import contents_of
from slopguard.report.contents import ContentsList, list_of
from slopguard.server.access import admit_reading, is_signed_in
from slopguard.server.database import readings
from slopguard.server.inputs import name_in_address
from slopguard.server.pages import rendering
from slopguard.server.team import current_team
from slopguard.server.verdicts import Subject


class ContentsPanel(NamedTuple):
    name: Name
    version: str
    """As it was asked for. Empty for the release that an install would take."""
    found: ContentsList | None = None
    may_read: bool = True
    """Whether a request could show more than is shown."""


def kept_reading(subject: Subject) -> ReleaseReading:
    """What somebody has had read already. Showing a page fetches no file for it."""
    team = current_team()
    return contents_of(*subject, team.session().judge, partial(readings.find, team.database))


def panel_of(name: Name, version: str, reading: ReleaseReading | None) -> ContentsPanel:
    if not (reading and (reading.whole or reading.refusal)):
        return ContentsPanel(name, version)
    found = list_of(reading, for_a_person=is_signed_in())
    has_failed = not all(each.is_read for each in (*reading.whole, *reading.added))
    return ContentsPanel(name, version, found, may_read=has_failed)


def read_and_keep(subject: Subject) -> ReleaseReading:
    """Only for a request that `admit_reading` has let through."""
    team = current_team()

    def fetch_and_keep(wanted: Collection[Inspection]) -> readings.Readings:
        found = team.evidence.behaviour(wanted)
        earlier = readings.find(team.database, wanted)
        # An outage must not wipe out what an earlier request has read.
        better = (e for e in found if e not in earlier or all(one.is_read for one in found[e]))
        readings.keep(team.database, {each: found[each] for each in better})
        return found

    session = team.session()
    team.evidence.forget_failures(0)  # Somebody tries again when an outage has ended.
    session.refresh(subject.name)  # It may have been quarantined since.
    return contents_of(*subject, session.judge, fetch_and_keep)


def read(name: str) -> ResponseReturnValue:
    name = name_in_address(name)
    admit_reading()
    version = rendering.version()
    reading = read_and_keep(Subject.of(name, version))
    panel = url_for(".package", name=name, version=version, _anchor="contents")
    back = rendering.within_site(rendering.field("next"), panel)
    if reading.refusal:
        rendering.tell(list_of(reading, for_a_person=True).headline, "warn")
        back = back.partition("#")[0]  # The message is at the top.
    return redirect(back, 303)
