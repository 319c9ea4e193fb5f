"""What the stored malware records and the user's deny lists say about a name."""

from __future__ import annotations

import json
import time
import zlib

from slopguard.core.model import DAY, Listing, Name, Problem, Release, is_valid_name
from slopguard.core.settings import Settings
from slopguard.core.text import count
from slopguard.store.catalogue import catalogue
from slopguard.store.config import deny_lists
from slopguard.store.config.files import is_address
from slopguard.store.datasets import MALWARE, RANKS, Dataset, Unreadable

LISTS_STALE_DAYS = 14
RANKS_STALE_DAYS = 180
# Records that are refreshed each day are never this old.
_CURRENT_DAYS = 2
# A release that is younger than this may be reported any hour.
_REPORTED_WITHIN_DAYS = 14
_FEW_LOOK_UPS = 40

UPDATE_ADVICE = "run `slopguard data update`."


class Listings:
    """Thread-safe, and never uses the network. Ask for problems after the names."""

    def __init__(self, settings: Settings, fault: str = "") -> None:
        self._addresses = [each for each in settings.deny_lists if is_address(each)]
        self._problems: dict[Dataset, Problem] = {}
        self._records: dict[Dataset, float] = {}
        for dataset in record_sets(settings):
            try:
                if about := dataset.about():
                    self._records[dataset] = about.dated
            except Unreadable as damage:
                self._unreadable(dataset, damage)
        self._names: dict[Dataset, set[str]] = {}
        self._look_ups = 0
        self._records_dated = max(self._records.values(), default=None)
        self.fault = fault
        """What went wrong in keeping the records current."""

        lists = [deny_lists.load(source) for source in dict.fromkeys(settings.deny_lists)]
        self._list_problems = [problem for each in lists for problem in each.problems]
        self._denials: dict[Name, dict[Listing, None]] = {}
        for denial in (*settings.deny, *(denial for each in lists for denial in each.denials)):
            specifiers = (denial.versions,) if denial.versions else ()
            listing = Listing(denial.source, specifiers, denial.reason)
            self._denials.setdefault(denial.name, {})[listing] = None

    def malware(self, name: Name) -> tuple[Listing, ...]:
        found: dict[Listing, None] = {}
        for dataset in self._records if is_valid_name(name) else ():
            try:
                stored = dataset.get(name) if self._may_hold(dataset, name) else None
            except Unreadable as damage:
                self._unreadable(dataset, damage)
                continue
            for record, specifiers in json.loads(stored) if stored else ():
                found[Listing(record, tuple(specifiers))] = None
        return tuple(found)

    def _may_hold(self, dataset: Dataset, name: Name) -> bool:
        """Each look-up opens the file, so a large run reads all the names once instead."""
        self._look_ups += 1
        if self._look_ups <= _FEW_LOOK_UPS:
            return True
        if dataset not in self._names:
            self._names[dataset] = dataset.all_keys()
        return name in self._names[dataset]

    def would_know_of(self, release: Release) -> bool:
        """Whether the records are so recent that they would list the release if it were malware."""
        dated = self._records_dated
        if dated is None or time.time() - dated > _CURRENT_DAYS * DAY:
            return False
        return (release.last_upload or 0) < dated - _REPORTED_WITHIN_DAYS * DAY

    def denials(self, name: Name) -> tuple[Listing, ...]:
        return tuple(self._denials.get(name, ()))

    def problems(self) -> tuple[Problem, ...]:
        problems = [*self._list_problems, *self._problems.values()]
        if fault := catalogue().ranks_fault:
            problems.append(_problem(Dataset(RANKS), "download ranks", fault))
        return tuple(problems)

    def notes(self, *, ranks_matter: bool = True) -> tuple[str, ...]:
        """At most one sentence. The ranks' age is left out unless they matter to the reader."""
        clauses = []
        if self.fault:
            rest = "the last copy" if self._records else "only the index's own advisories"
            clauses.append(f"malware records {self.fault}, so this run used {rest}")
        elif self._records_dated is None and not self._problems:
            clauses.append("malware records were never fetched")
        now = time.time()
        ranked_at = catalogue().ranked_at if ranks_matter else None
        for subject, dated, limit in (
            ("malware records are", self._records_dated, LISTS_STALE_DAYS),
            ("download ranks are", ranked_at, RANKS_STALE_DAYS),
            ("a deny list is", self._oldest_list(), LISTS_STALE_DAYS),
        ):
            if dated is not None and now - dated > limit * DAY:
                clauses.append(f"{subject} {count(int((now - dated) // DAY), 'day')} old")
        text = ", and ".join(clauses)
        return (f"{text[0].upper()}{text[1:]}: {UPDATE_ADVICE}",) if text else ()

    def _oldest_list(self) -> float | None:
        # One that cannot be read is already a problem.
        copies = (deny_lists.stored_copy(each).about_if_readable() for each in self._addresses)
        return min((about.dated for about in copies if about), default=None)

    def _unreadable(self, dataset: Dataset, damage: Unreadable) -> None:
        self._problems[dataset] = _problem(dataset, "malware records", str(damage))


def team_records(address: str) -> Dataset:
    """Stored apart from the user's own, so that joining or leaving a team loses no records."""
    return Dataset(f"{MALWARE}-{zlib.crc32(address.encode(errors='replace')):08x}")


def team_server(settings: Settings) -> str | None:
    """The address of the server that supplied the policy. None on the server itself."""
    return settings.server_url if settings.server_url in settings.floor.policies else None


def record_sets(settings: Settings) -> list[Dataset]:
    server = team_server(settings)
    return [team_records(server), Dataset(MALWARE)] if server else [Dataset(MALWARE)]


def _problem(dataset: Dataset, what: str, fault: str) -> Problem:
    message = f"cannot read the stored {what} ({fault}); run `slopguard data update`"
    return Problem(str(dataset.path), 0, message)
