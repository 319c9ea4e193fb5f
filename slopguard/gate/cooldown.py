"""Which of the files that the cooldown holds one command can do without, and what to tell of it."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from slopguard.core.model import Name
from slopguard.core.versions import ReleaseId, pinned_version, satisfies
from slopguard.gate.admission import Holds
from slopguard.gate.traffic import Traffic
from slopguard.index.pages import File, Page
from slopguard.installers.plan import Plan, StateBefore
from slopguard.readers.manifests.metadata import core_metadata, lines_naming, need_in
from slopguard.session import Session

if TYPE_CHECKING:
    from slopguard.gate.forecast import Demands, Forecast, Offer


class WithheldFiles:
    """Thread-safe. Nothing is surveyed or foreseen until a page has a file to hold."""

    def __init__(self, session: Session, plan: Plan, traffic: Traffic) -> None:
        self.by_project: dict[Name, Holds] = {}
        self._session, self._plan, self._taken = session, plan, traffic.releases
        self._lock = threading.RLock()
        self._files: dict[Name, Sequence[File]] = {}
        """Of the pages that have passed."""
        self._offers: dict[Name, Offer] = {}

    def of(self, name: Name) -> Holds:
        return self.by_project.get(name, Holds())

    def saw_page(self, page: Page) -> None:
        self._files[page.name] = page.installable

    def known_specifiers(self, name: Name) -> list[str]:
        """What the command and the metadata so far ask of a project. It costs no forecast."""
        request = self._plan.request
        found = {e.specifier for e in (*request.written, *request.constraints) if e.name == name}
        for text in filter(None, self._taken.copy().values()):
            lines = metadata.requirements if (metadata := core_metadata(text)) else ()
            for line in lines_naming({name}, lines):
                with suppress(ValueError):
                    found |= {need.specifier} if (need := need_in(line)) and need.here else set()
        pins = sorted(filter(pinned_version, found))
        return pins or [",".join(sorted(filter(None, found)))]

    def dispensable(self, page: Page, holds: Holds, version: str) -> set[str]:
        """With `version`, the page is of that release, which the installer has chosen already."""
        from slopguard.gate.forecast import Offer  # Slow to load, and most runs hold nothing.

        with self._lock:
            name, survey, forecast = page.name, self._survey, self._foresee()
            target = survey if forecast.need(name).here else None
            offer = Offer(name, page.installable, holds.until, target)
            for_dependencies = Offer(name, holds.without_firm(), holds.until, target)
            withheld = holds.until.keys() - survey.locked_files
            written = self._demands.written(name)
            for pin in filter(pinned_version, written):
                withheld -= offer.held_of(pin)
            for specifier in offer.together(written) if written else ():
                if not for_dependencies.choose(specifier):
                    withheld -= offer.needed(specifier)
            for present in survey.present.get(name, ()):
                withheld -= offer.needed(f"=={present}")
            for specifier in offer.together(forecast.specifiers(name)):
                # What is installed or locked may serve already, and then nothing fresher is needed.
                if not offer.is_served(specifier, withheld):
                    withheld -= for_dependencies.needed(specifier)
            if version:
                return withheld - offer.needed(f"=={version}")
            self._offers[name] = offer
            return withheld

    def trimmed(self) -> list[ReleaseId]:
        """The releases that have lost their fresh files, and kept the others."""
        return [
            ReleaseId(name, version)
            for name, holds in self.by_project.copy().items()
            for version in holds.versions()
            if holds.trims(version)
        ]

    def summary(self, cached: Iterable[Name], *, failed: bool) -> str:
        """One line on the holds that changed what the installer chose; empty if none did."""
        with self._lock:
            if not (names := sorted(name for name in self._offers if self.of(name).withheld)):
                return ""
            taken = {release.name for release in self._taken.copy()}
            if failed:  # A project of which the installer took nothing is the likeliest cause.
                names.sort(key=taken.__contains__)
            else:  # pip reads its own page only to look for a newer pip.
                used = {*cached, *self._survey.present, *taken}
                names = [name for name in names if name in used]
            forecast = self._foresee()
            missed = {n: self._missed(n, forecast, failed and n not in taken) for n in names}
        if not (files := {name: file for name, file in missed.items() if file}):
            return ""
        line = "held back " + ", ".join(self._describe(*each) for each in files.items())
        if not failed:
            return line if line.endswith(")") and len(files) == 1 else f"{line} (cooldown)"
        name, file = next(iter(files.items()))
        settings = self._session.settings
        step = settings.where_to_ask(name, file.version)
        if file.version in self.of(name).acting:
            return f"{line}; `slopguard check {name}=={file.version}` shows what it adds"
        if settings.floor.local_approvals:
            step = (
                f"run `slopguard allow {name} --versions '=={file.version}' "
                "--rule fresh-release --reason '...'`"
            )
        return f"{line}; if the command needs {name} {file.version}, {step}"

    @cached_property
    def _survey(self) -> StateBefore:
        return self._plan.survey()

    @cached_property
    def _demands(self) -> Demands:
        from slopguard.gate.forecast import Demands

        return Demands(self._session, self._plan.request, self._survey)

    def _foresee(self) -> Forecast:
        return self._demands.foresee(self._files.copy(), self._taken.copy())

    def _missed(self, name: Name, forecast: Forecast, is_suspect: bool) -> File | None:
        """The withheld file that an unguarded installer would have taken."""
        offer, withheld = self._offers[name], self.of(name).withheld
        specifiers = offer.together(forecast.specifiers(name))
        kept = self._survey.present[name] if name in self._survey.kept else ()
        specifiers = [each for each in specifiers if not any(satisfies(v, each) for v in kept)]
        missed = [file for each in specifiers for file in offer.missed(each, withheld)]
        if is_suspect and not missed:  # A range that was not foreseen may ask for any of them.
            missed = [file for file in offer.files if file.filename in withheld]
        return min(missed, key=lambda each: offer.held[each.filename], default=None)

    def _describe(self, name: Name, file: File) -> str:
        holds, release = self.of(name), f"{name} {file.version}"
        what = f"a new file of {release}" if holds.trims(file.version) else release
        return f"{what} {holds.terms_of(file)}"
