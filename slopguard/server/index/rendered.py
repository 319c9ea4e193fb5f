"""Keeps each project's page as it is sent, for as long as its verdicts cannot have changed."""

import hashlib
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache

from cachetools import LRUCache

from slopguard.core.model import DAY, Name, Project, Purpose
from slopguard.gate.admission import Holds
from slopguard.gate.caching import SharedCache
from slopguard.gate.forecast import Offer
from slopguard.index.packed import turn_to_render
from slopguard.index.pages import Page
from slopguard.server.database import decisions, events, needs
from slopguard.server.index.admission import ServerAdmission, install_id, lacks_trust
from slopguard.server.index.offering import as_served
from slopguard.server.index.refusals import installer, reason_of, site
from slopguard.server.index.upstream import RETRY_SECONDS, UpstreamIndexes
from slopguard.server.team import Team
from slopguard.session import Session

_MOST_BYTES = 32 << 20
_BYTES_PER_PAGE = 1200

_Variant = tuple[Name, str, str, str]
"""The project, the media type, the installer, and the address in links."""


@dataclass(slots=True)
class Rendered:
    body: bytes
    etag: str
    expires: float
    exists: bool
    has_files: bool
    has_holds: bool
    served: set[str]
    """The versions that were judged in full."""
    names: Sequence[Name]
    """The project, and those that vouch for it."""
    rulings: object
    """The decisions and records on these names."""
    stamp: object
    """Of all decisions and records, when `rulings` was last found to hold."""
    standing: object
    """What the reference index said of the project. None if it was not asked."""
    stale: str


class RenderedPages:
    def __init__(self, team: Team, upstream: UpstreamIndexes) -> None:
        self._team, self._upstream = team, upstream
        store = LRUCache[object, Rendered](_MOST_BYTES, lambda p: len(p.body) + _BYTES_PER_PAGE)
        self._pages = SharedCache[Rendered](store)
        self._session_at = lru_cache(1)(lambda _stamp: team.session(Purpose.INSTALL))

    def current(self, name: Name, form: str) -> Rendered:
        """Raises Outage."""
        database, variant = self._team.database, (name, form, installer(), site())
        plain = self._pages.peek((*variant, ()))
        # Only a page that holds something back depends on who asks.
        if plain and plain.has_holds:
            revision, needed = needs.find(database, install_id(), name)
        else:
            revision, needed = decisions.revision(database), None
        stamp = (revision, self._team.sources.stamp())
        page = self._current(variant, stamp, ())
        if page.has_holds and needed is None:
            _, needed = needs.find(database, install_id(), name)
        if page.has_holds and needed:
            return self._current(variant, stamp, tuple(each.specifier for each in needed))
        return page

    def watch(self, name: Name) -> Callable[[], bool]:
        """Tells, without waiting, whether the records and the index's word are still as now."""
        lookups, index = self._team.evidence.lookups, self._team.evidence.indexes.reference

        def state() -> object:
            answer = lookups.in_memory(index, name)
            standing = answer and (answer.checked_at, answer.outcome)
            return standing, self._team.sources.stamp()

        before = state()
        return lambda: state() == before

    def _current(self, variant: _Variant, stamp: object, needed: tuple[str, ...]) -> Rendered:
        (name, form, *_), key = variant, (*variant, needed)
        kept = self._pages.peek(key)
        if kept and self._still_holds(kept, name, stamp):
            return kept

        def render(_: object) -> Rendered:
            return self._render(name, form, stamp, needed)

        page = self._pages.get(key, render, lambda each: each is not kept)
        if page.stamp == stamp:
            return page
        # Another request began to render it, perhaps before a decision.
        return self._pages.get(key, render, lambda each: each is not page)

    def _still_holds(self, page: Rendered, name: Name, stamp: object) -> bool:
        if time.time() >= page.expires:
            return False
        if page.stamp != stamp:
            if page.rulings != _rulings(self._session_at(stamp), page.names):
                return False
            # An approval may have come and gone, and have left a release in a cache.
            if not events.fetched_versions(self._team.database, name) <= page.served:
                return False
            page.stamp = stamp
        return page.standing is None or page.standing == self._standing(name)

    def _standing(self, name: Name) -> object:
        """From memory. A file's verdict follows the same record, whenever that is renewed."""
        evidence = self._team.evidence
        project = evidence.lookups.projects(evidence.indexes.reference, [name])[name].project
        return _standing_of(project) if project else ()

    def _render(self, name: Name, form: str, stamp: object, needed: Sequence[str]) -> Rendered:
        admission = ServerAdmission(self._team, self._upstream)
        session = admission.session
        session.prefetch([name])
        listing = self._upstream.listing(name, session.is_private(name))
        # Read before the verdicts, so that a change meanwhile makes the page stale.
        is_public = bool(listing.files and not listing.private and session.answer(name).project)
        standing = self._standing(name) if is_public else None
        rulings = _rulings(session, [name])
        served = events.fetched_versions(self._team.database, name)
        admission.note_page(listing)
        with turn_to_render(listing.page):
            holds = admission.holds(listing)
            findings = admission.refusals(listing, holds, served) if listing.files else {}
            refusals = {
                version: reason_of(found)
                for version, found in findings.items()
                if any(each.rule != "unreachable" for each in found)
            }
            offered = _with_needed(name, holds, needed, refusals)
            page = Page(name, holds.files or listing.page.files, listing.page.status)
            body = as_served(page, offered, refusals, installer()).render(form)
            has_holds, hold_ends = any(map(holds.hides, holds.versions())), holds.until.values()
            del holds, offered, page  # Before the next large page is unpacked.
        vouching = sorted({link.name for link in session.evidence.links.above([name])})
        now = time.time()
        # An approval's last day ends at midnight.
        ends = [listing.expires, (now // DAY + 1) * DAY, *hold_ends]
        if refusals.keys() != findings.keys() or any(map(lacks_trust, findings.values())):
            ends.append(now + RETRY_SECONDS)  # An outage may end, or a requirer turn up.
        return Rendered(
            body,
            hashlib.sha256(body).hexdigest()[:32],
            expires=min(ends),
            exists=listing.index is not None,
            has_files=bool(listing.files),
            has_holds=has_holds,
            served=served,
            names=[name, *vouching],
            rulings=rulings + _rulings(session, vouching),
            stamp=stamp,
            standing=standing,
            stale=listing.stale,
        )


def _with_needed(
    name: Name, holds: Holds, specifiers: Sequence[str], refused: Collection[str]
) -> Holds:
    """Without the holds on what a dependency needs. A refused release then gets to say why."""
    files = [f for f in holds.files if f.version not in holds.firm or f.version in refused]
    offer = Offer(name, files, holds.until, None)
    needed = {filename for each in specifiers for filename in offer.needed(each)}
    return holds._replace(withheld=holds.withheld - needed)


def _rulings(session: Session, names: Sequence[Name]) -> list[object]:
    listings, approvals = session.scope.listings, session.settings.approvals
    return [
        (listings.malware(name), listings.denials(name), [e for e in approvals if e.name == name])
        for name in names
    ]


def _standing_of(project: Project) -> object:
    record = project.latest and project.latest.malware_record
    return project.status, project.owners, project.organisation, project.first_upload, record
