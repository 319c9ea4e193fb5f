"""What the stored malware records and the user's deny lists say about a name."""

from __future__ import annotations

import json
import time
from contextlib import suppress

from slopguard.core.model import DAY, Listing, Name, Problem, is_valid_name
from slopguard.core.phrases import count
from slopguard.core.settings import Settings
from slopguard.store.catalogue import catalogue
from slopguard.store.config import deny_lists
from slopguard.store.config.sources import is_address
from slopguard.store.datasets import MALWARE, RANKS, Dataset, Unreadable

LISTS_STALE_DAYS = 14
RANKS_STALE_DAYS = 180

UPDATE_ADVICE = "run `slopguard data update`."


class Listings:
    """Thread-safe, and never uses the network. Ask for problems after the names."""

    def __init__(self, settings: Settings) -> None:
        self._addresses = [each for each in settings.deny_lists if is_address(each)]
        self._problems: dict[str, Problem] = {}
        self._records = Dataset(MALWARE)
        self._records_dated: float | None = None
        try:
            if about := self._records.about():
                self._records_dated = about.dated
        except Unreadable as fault:
            self._unreadable(fault)

        lists = [deny_lists.load(source) for source in dict.fromkeys(settings.deny_lists)]
        self._list_problems = [problem for each in lists for problem in each.problems]
        self._denials: dict[Name, dict[Listing, None]] = {}
        for denial in (*settings.deny, *(denial for each in lists for denial in each.denials)):
            specifiers = (denial.versions,) if denial.versions else ()
            listing = Listing(denial.source, specifiers, denial.reason)
            self._denials.setdefault(denial.name, {})[listing] = None

    def malware(self, name: Name) -> tuple[Listing, ...]:
        if self._records_dated is None or not is_valid_name(name):
            return ()
        try:
            stored = self._records.get(name)
        except Unreadable as fault:
            self._unreadable(fault)
            return ()
        records = json.loads(stored) if stored else ()
        return tuple(Listing(record, tuple(specifiers)) for record, specifiers in records)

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
        if self._records_dated is None and not self._problems:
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
        dates = []
        for address in self._addresses:
            with suppress(Unreadable):  # Already a problem.
                if about := deny_lists.stored_copy(address).about():
                    dates.append(about.dated)
        return min(dates, default=None)

    def _unreadable(self, fault: Unreadable) -> None:
        self._problems[MALWARE] = _problem(self._records, "malware records", str(fault))


def _problem(dataset: Dataset, what: str, fault: str) -> Problem:
    message = f"cannot read the stored {what} ({fault}); run `slopguard data update`"
    return Problem(str(dataset.path), 0, message)
