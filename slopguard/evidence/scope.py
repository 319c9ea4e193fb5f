"""A run's scope, and which of its names may be disclosed to the reference index."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence

from slopguard.core.inventory import Groups
from slopguard.core.model import (
    Answer,
    Home,
    Mention,
    Name,
    Outcome,
    Past,
    Purpose,
    is_confidential,
    matches_any,
    requirements_among,
)
from slopguard.core.settings import Settings
from slopguard.core.versions import copied_releases, serves, versions_of
from slopguard.evidence.auto_update import keep_current
from slopguard.evidence.listings import Listings
from slopguard.index.discovery import Index, Indexes, canonical
from slopguard.index.lookups import Lookups
from slopguard.store.catalogue import catalogue, public_by

# Any mirror has these, and a private index has few copies of them, or none.
_ON_EVERY_MIRROR = (Name("requests"), Name("certifi"), Name("sampleproject"))

Heard = Sequence[tuple[Index, Answer]]
"""What the trusted indexes say of one name."""
_Observe = Callable[[str, Mapping[Name, Answer]], dict[Name, Past]]


class Scope:
    """What one run brings to its questions. Runs with different scopes may share an `Evidence`."""

    def __init__(self, settings: Settings, purpose: Purpose = Purpose.SCAN) -> None:
        """Waits for malware records if there are none."""
        self.settings = settings
        self.installing = Purpose.INSTALL in purpose
        """An installer is about to ask the index itself, so answers must be fresher."""
        self.listings = Listings(settings, keep_current(settings))
        catalogue().reload_ranks()
        self.started = time.time()
        self.miss_seconds = 0.0
        """An index that lacked a project or a release so shortly before is not asked again."""
        self.has_reused_miss = False

    def is_private(self, name: Name) -> bool:
        return matches_any(name, self.settings.private)

    def may_disclose(self, name: Name) -> bool:
        """Whether the reference index may be asked about the name."""
        return self.settings.check_confusion or not self.is_private(name)


class Disclosure:
    """Tells mirrors from private indexes, and so public names from those that may be secret."""

    def __init__(
        self,
        indexes: Indexes,
        lookups: Lookups,
        observe: _Observe,
        was_on: Callable[[Index, Name], bool],
    ) -> None:
        self._indexes, self._lookups, self._observe = indexes, lookups, observe
        self.was_on = was_on
        """Whether the private index may have had a project of this name."""

    def disclosable(self, groups: Groups, heard: Mapping[Name, Heard], scope: Scope) -> Groups:
        """Without the names that may be a team's secret."""
        if scope.settings.check_confusion:
            return groups
        secrets = {
            name: Answer(Outcome.UNKNOWN)
            for name, mentions in groups.items()
            if self._may_be_secret(name, mentions, heard.get(name, ()), scope)
            and not is_listed(name)
        }
        pasts = self._observe(self._indexes.reference.url, secrets) if secrets else {}
        return {
            name: mentions
            for name, mentions in groups.items()
            if scope.may_disclose(name) and (name not in pasts or pasts[name].held_since)
        }

    def _may_be_secret(
        self, name: Name, mentions: Sequence[Mention], heard: Heard, scope: Scope
    ) -> bool:
        required = requirements_among(mentions)
        if any(each.is_public_file or each.is_pooled for each in required):
            return False  # The installer itself asks the public index.
        homes = self.homes(heard)
        own = [each.answer.project for each in homes if each.answer.project]
        versions = set[str]().union(*map(versions_of, own))
        if any(each.project and versions_of(each.project) - versions for _, each in heard):
            return False  # A mirror has it, so it may be a squat.
        if own:
            urls = {each.url for each in homes}
            locked = [each for each in required if each.location.kind == "lock"]
            elsewhere = [each for each in locked if not _is_only_on(urls, each)]
            return any(serves(each, elsewhere) for each in own)
        if mentions and all(map(is_confidential, mentions)):
            return True
        # A private index that gives no answer may have it, unless patterns say what is private.
        failed = [index for index, each in heard if each.outcome is Outcome.UNKNOWN]
        if scope.settings.trusted_private:
            failed = [index for index in failed if self.was_on(index, name)]
        has_failed = any(index.url not in self._indexes.mirrors for index in failed)
        return has_failed and not scope.settings.offline

    def is_mirror(self, index: Index) -> bool:
        """Whether a trusted index passes public projects on, whatever else it holds."""
        reference = self._indexes.reference
        if index.url in self._indexes.mirrors or index.url == reference.url:
            return True
        answers = self._lookups.projects(index, _ON_EVERY_MIRROR)
        kept = {name: each.project for name, each in answers.items() if each.project}
        if len(kept) == len(_ON_EVERY_MIRROR):
            return True
        return any(
            2 * copied_releases(kept[name], each.project) > len(each.project.releases)
            for name, each in self._lookups.projects(reference, kept).items()
            if each.project
        )

    def homes(self, heard: Heard) -> tuple[Home, ...]:
        """The private indexes that have the project."""
        return tuple(
            Home(index.label, index.url, answer)
            for index, answer in heard
            if answer.project and answer.project.releases
            if index in self._indexes.trusted and not self.is_mirror(index)
        )

    def is_mirror_ahead(self, heard: Heard, public: Answer | None) -> bool:
        """Whether a mirror has a release that the reference index's cached page lacks."""
        if public is None or public.reason:
            return False
        known = versions_of(public.project) if public.project else set()
        return any(
            each.project.releases[-1].version.partition("+")[0] not in known
            and self.is_mirror(index)
            for index, each in heard
            if each.project and each.project.releases
        )

    def may_mirror(self, index: Index, past: Past) -> bool:
        """Whether it may hold a copy of a public project. Any may, if the name was once public."""
        if index.url in self._indexes.declared or index.is_local:
            return False
        return past.held_since is not None or self.is_mirror(index)


def is_listed(name: Name) -> bool:
    """Whether the bundled data shows that the name is public knowledge."""
    return catalogue().rank(name) is not None or public_by(name) is not None


def _is_only_on(urls: Collection[str], mention: Mention) -> bool:
    return bool(mention.indexes) and all(canonical(each) in urls for each in mention.indexes)
