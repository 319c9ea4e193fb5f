"""The evidence that is sought only for names under suspicion, since it costs more requests."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

from slopguard.facts.gatherer import Gatherer
from slopguard.model import (
    DAY,
    Answer,
    Facts,
    Inquiry,
    Location,
    Name,
    Outcome,
    Project,
    Reference,
    Release,
    Requirer,
)
from slopguard.names.catalogue import catalogue
from slopguard.settings import Thresholds
from slopguard.sources import comes_from_index
from slopguard.versions import chosen_release, covers


class Inquirer:
    def __init__(self, gatherer: Gatherer, thresholds: Thresholds, now: float) -> None:
        self._gatherer = gatherer
        self._limits = thresholds
        self._now = now

    def inquire(
        self,
        suspects: Sequence[Facts],
        references: Mapping[Name, Sequence[Reference]],
        context: Iterable[Reference],
    ) -> dict[Name, Inquiry]:
        from slopguard.names.relatives import relatives

        run = [*chain.from_iterable(references.values()), *context]
        kin = {facts.name: relatives(facts.name) for facts in suspects}
        specifiers: dict[Name, set[str]] = {}
        for each in filter(comes_from_index, run):
            specifiers.setdefault(each.name, set()).add(each.specifier)
        for name in chain.from_iterable(kin.values()):
            specifiers.setdefault(name, set()).add("")
        answers = self._gatherer.ask_reference(filter(self._is_top_ranked, specifiers))
        established = self._established(answers.values())
        failed = {
            name
            for name, answer in answers.items()
            if answer.outcome is Outcome.UNKNOWN
            or (answer.project and answer.project.details_error)
        }
        requirers = self._requirers(established, specifiers)
        return {
            facts.name: Inquiry(
                relatives=tuple(established[n] for n in kin[facts.name] if n in established),
                requirers=tuple(requirers.get(facts.name, ())),
                unanswered=tuple(name for name in kin[facts.name] if name in failed),
                committed=self._committed(facts, references[facts.name]),
            )
            for facts in suspects
        }

    def _is_top_ranked(self, name: Name) -> bool:
        rank = catalogue().rank(name)
        return rank is not None and rank <= self._limits.established_rank

    def _established(self, answers: Iterable[Answer]) -> dict[Name, Project]:
        projects = (answer.project for answer in answers)
        return {
            project.name: project
            for project in projects
            if project
            and project.status != "quarantined"
            and (
                # Rank alone vouches on an index without dates.
                project.first_upload is None
                or self._now - project.first_upload > self._limits.young_days * DAY
            )
        }

    def _requirers(
        self, established: Mapping[Name, Project], specifiers: Mapping[Name, set[str]]
    ) -> dict[Name, list[Requirer]]:
        """Who requires what, as the index says: a lock file could claim anything."""
        releases = {
            (name, release.version): release.first_upload
            for name, project in established.items()
            for release in self._releases_in_use(project, specifiers[name])
            if release.first_upload is not None and self._is_sound(name, release)
        }
        found: dict[Name, list[Requirer]] = {}
        for (name, version), metadata in self._gatherer.metadata(established, releases).items():
            for required in metadata.requires if metadata else ():
                if required != name:
                    requirer = Requirer(name, version, releases[name, version])
                    found.setdefault(required, []).append(requirer)
        return found

    def _is_sound(self, name: Name, release: Release) -> bool:
        """A hijacked release is how an attacker's dependency gets required."""
        listings = self._gatherer.listings
        return not release.yanked and not any(
            covers(listing, release.version)
            for listing in (*listings.malware(name), *listings.denials(name))
        )

    def _releases_in_use(self, project: Project, specifiers: set[str]) -> list[Release]:
        chosen = [release for each in specifiers if (release := chosen_release(project, each))]
        settled_before = self._now - self._limits.fresh_requirer_days * DAY
        if any((release.first_upload or 0) > settled_before for release in chosen):
            # A project that releases every week would otherwise never vouch firmly.
            settled = (
                release
                for release in reversed(project.releases)
                if not release.yanked and (release.first_upload or self._now) <= settled_before
            )
            if earlier := next(settled, None):
                chosen.append(earlier)
        return chosen

    def _committed(
        self, facts: Facts, references: Sequence[Reference]
    ) -> tuple[float, Location] | None:
        born = facts.project.first_upload if facts.project else None
        if (
            born is None
            or self._now - born >= self._limits.young_days * DAY
            or facts.past.missing_at is not None
        ):
            return None
        from slopguard.tree.line_dates import earliest_commit

        return earliest_commit(each for each in references if each.url is None)
