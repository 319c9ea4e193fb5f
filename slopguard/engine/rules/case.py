"""One name before the rules."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from slopguard.core.inventory import comes_from_index
from slopguard.core.model import (
    DAY,
    Cooldown,
    Facts,
    Finding,
    Home,
    Level,
    Mention,
    Project,
    Purpose,
    Release,
    Requirement,
    requirements_among,
)
from slopguard.core.settings import Thresholds
from slopguard.core.text import ago, count
from slopguard.core.versions import chosen_release, is_copy, is_rebuild, pinned_version, serves


@dataclass(frozen=True)
class Case:
    facts: Facts
    mentions: tuple[Mention, ...]
    thresholds: Thresholds
    now: float
    purpose: Purpose = Purpose.SCAN
    own: bool = False
    """A manifest of the scanned tree defines a project of this name."""
    trusted_owners: tuple[str, ...] = ()
    surely_private: bool = False
    """The user or a policy calls the name private, and not only the project."""

    @property
    def installing(self) -> bool:
        """An installer is about to contact the indexes that the mentions name."""
        return Purpose.INSTALL in self.purpose

    @property
    def cooldown(self) -> Cooldown | None:
        """The one that the installer obeys."""
        return None if self.purpose & Purpose.UNCOOLED else self.facts.cooldown

    @cached_property
    def indexed(self) -> tuple[Mention, ...]:
        """The mentions that the index's project of this name would answer."""
        return tuple(each for each in self.mentions if comes_from_index(each))

    @cached_property
    def requirements(self) -> list[Requirement]:
        """Those of `indexed` that are no imports."""
        return requirements_among(self.indexed)

    @cached_property
    def public_files(self) -> list[Requirement]:
        """Where an installer asks a public index for a file."""
        return [each for each in requirements_among(self.mentions) if each.is_public_file]

    @property
    def leaks(self) -> list[Requirement]:
        """Those of `public_files` whose name matches `private`."""
        return self.public_files if self.facts.private else []

    @property
    def is_guarded(self) -> bool:
        """Any public file of the name will be judged as such, when it is asked for."""
        return self.installing and not any(each.is_pooled for each in self.requirements)

    @cached_property
    def namesakes(self) -> list[Home]:
        """The private indexes whose project is another than the public one."""
        public, ranked = self.facts.project, self.facts.rank is not None
        return [
            home
            for home in self.facts.homes
            if public and public.releases and (private := home.answer.project)
            if not (is_copy(private, public) or is_rebuild(private, public, ranked=ranked))
        ]

    @cached_property
    def is_private(self) -> bool:
        """Whether a team's own project is meant, and no public one of that name."""
        facts = self.facts
        if facts.private or not facts.homes:
            return facts.private
        if facts.answer is None:
            return True
        is_served = any(serves(each.answer.project, self.indexed) for each in self.namesakes)
        return is_served and self.is_guarded and not self.public_files

    @cached_property
    def project(self) -> Project | None:
        """The reference index's project, if it is the one meant and can be installed."""
        project = self.facts.project
        return project if project and project.releases and not self.is_private else None

    @cached_property
    def age_days(self) -> float | None:
        if self.project is None or self.project.first_upload is None:
            return None
        return (self.now - self.project.first_upload) / DAY

    @property
    def least_age_days(self) -> float:
        """Where the index gives no dates, what the bundled listing proves."""
        return max(0, self.now - (self.facts.public_by or self.now)) / DAY

    @cached_property
    def by_specifier(self) -> dict[str, list[Requirement]]:
        """The mentions that ask for a version. An import asks for none of its own."""
        groups: dict[str, list[Requirement]] = {}
        for requirement in self.requirements:
            groups.setdefault(requirement.specifier, []).append(requirement)
        return groups

    @cached_property
    def chosen(self) -> dict[str, Release | None]:
        """The release that each specifier selects from `project`."""
        project = self.project
        return {
            specifier: chosen_release(project, specifier, self.cooldown) if project else None
            for specifier in {each.specifier for each in self.indexed}
        }

    @cached_property
    def selections(self) -> list[tuple[str, Release, list[Requirement]]]:
        """Each specifier that selects a release, with that release and its requirements."""
        return [
            (specifier, release, requirements)
            for specifier, requirements in self.by_specifier.items()
            if (release := self.chosen[specifier])
        ]

    def is_pinned(self, specifier: str) -> bool:
        """Whether the user or a lock asks for that very release, with all of its files."""
        mentions = self.by_specifier[specifier]
        return bool(pinned_version(specifier)) and not all(each.cooled for each in mentions)

    def candidate_versions(self, specifier: str) -> list[str]:
        """What an installer would take from each index that has the name."""
        releases = []
        if self.project:
            releases.append(chosen_release(self.project, specifier, self.cooldown))
        if self.facts.trusted_project:
            releases.append(chosen_release(self.facts.trusted_project, specifier))
        return list(dict.fromkeys(release.version for release in releases if release))

    @property
    def is_thin(self) -> bool:
        project = self.project
        return (
            project is not None
            and project.upload_weeks <= self.thresholds.thin_weeks
            and len(project.owners or ("unknown",)) <= self.thresholds.thin_owners
        )

    def releases_under(self, days: float) -> list[Release]:
        """Those whose first file is younger than that."""
        since = self.now - days * DAY
        if self.project is None or (self.project.last_upload or 0) <= since:
            return []
        return [release for release in self.project.releases if (release.first_upload or 0) > since]

    def with_facts(self, **changes: Any) -> Case:
        return replace(self, facts=replace(self.facts, **changes))

    def as_public(self) -> Case:
        """The case of the public project that has a private name."""
        if not (self.facts.private or self.facts.homes):
            return self
        return self.with_facts(private=False, homes=())

    def younger_than(self, days: float) -> bool:
        return self.age_days is not None and self.age_days < days

    @property
    def is_young(self) -> bool:
        return self.younger_than(self.thresholds.young_days)

    @property
    def may_be_young(self) -> bool:
        return self.age_days is None or self.is_young

    def untrusted_indexes(self, mention: Mention) -> list[str]:
        return [index for index in mention.indexes if index in self.facts.untrusted]

    def finding(
        self, rule: str, level: Level, message: str, where: Iterable[Mention] | None = None
    ) -> Finding:
        mentions = self.indexed if where is None else where
        return Finding(rule, level, message, tuple(each.location for each in mentions))


def track_record(project: Project, now: float) -> str:
    """For example: "first uploaded 12 days ago, 1 release, 1 owner"."""
    parts = [count(len(project.releases), "release")]
    if project.first_upload is not None:
        parts.insert(0, f"first uploaded {ago(project.first_upload, now)}")
    if project.owners:
        parts.append(count(len(project.owners), "owner"))
    elif project.organisation:
        parts.append("owned by an organisation")
    else:
        parts.append("owners unknown")
    return ", ".join(parts)
