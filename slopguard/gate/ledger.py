"""What has passed the gate into a guarded cache, and the eviction of what may no longer pass."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

from slopguard.core import inputs
from slopguard.core.inventory import Inventory
from slopguard.core.model import REFUSED, Level, Name, Package, Purpose, Requirement, is_valid_name
from slopguard.core.versions import ReleaseId
from slopguard.gate.admission import mention_of
from slopguard.installers.plan import Plan
from slopguard.session import Session
from slopguard.store.cache_folders import cache_parents, ledger_of
from slopguard.store.disk import cache_dir, make_private, make_private_folder, remove_tree

IN_CACHE = "<guarded cache>"
"""The location of a release that needs no download."""
_LONGEST_NAME = 255


class CachedRelease(NamedTuple):
    """A release that the installer could take from the guarded cache without any request."""

    name: Name
    version: str
    private: bool = False
    """It was admitted as a team's own project, so it came from no public index."""

    @property
    def id(self) -> ReleaseId:
        return ReleaseId(self.name, self.version)


class Ledger:
    """A file for each release, so that runs need no lock. It holds what the release requires.

    Beside it, an empty file names each archive of the release that has passed.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan, cache = plan, plan.cache
        self._folder, self._expiries = ledger_of(cache), cache / "slopguard-expiries"
        self.reviewed: dict[Name, Package] = {}
        """The verdict on each project's entries at the start of this run."""
        self._at_start: dict[Name, set[CachedRelease]] = {}
        self._archives: dict[CachedRelease, list[str]] = {}
        # A receipt depends on which entries there are, and on no stored page.
        inputs.ignore(f"{self._folder}{os.sep}", f"{cache}{os.sep}slopguard-")
        # In this order: another run makes the ledger first, and fills the cache afterwards.
        if cache.is_dir() and os.listdir(cache) and not self._folder.exists():
            remove_tree(cache)  # Nothing says what it holds.
        # They hold private projects, and the installer notes the addresses of indexes there.
        for folder in (self._folder, cache):
            make_private_folder(folder)
            make_private(folder)
        if self._folder.parent != cache_dir():
            cache_parents().add(self._folder.parent)
        for filename in os.listdir(self._folder):
            name, *rest = filename.split("@")
            if len(rest) not in (2, 3) or not is_valid_name(name):
                continue
            entry = CachedRelease(Name(name), rest[0], rest[1] == "private")
            if len(rest) == 2:
                self._at_start.setdefault(entry.name, set()).add(entry)
            else:
                self._archives.setdefault(entry, []).append(unquote(rest[2]))

    def names(self) -> set[Name]:
        return {name for name, held in self._at_start.items() if held}

    def held(self, name: Name) -> list[CachedRelease]:
        """What earlier runs admitted of this project."""
        return list(self._at_start.get(name, ()))

    def has_passed(self, name: Name) -> bool:
        return name in self.reviewed and self.reviewed[name].verdict is Level.PASS

    def mentions(self, entry: CachedRelease) -> list[Requirement]:
        """One for each file that is known to be cached: a release's files may differ."""
        indexes = tuple(self._plan.request.inventory.indexes)
        mention = mention_of(entry.id, IN_CACHE, indexes)
        # The name may have become private after a public file was admitted.
        mention = replace(mention, is_public_file=not entry.private)
        archives = sorted(self._archives.get(entry, ()))
        return [replace(mention, filename=each) for each in archives] or [mention]

    def add(self, entry: CachedRelease, archive: str = "") -> None:
        self._path(entry).touch()
        if archive:
            self._path(entry, archive).touch()

    def note_requirements(self, release: ReleaseId, lines: Iterable[str]) -> None:
        for private in (False, True):  # The ledger has one of the two.
            path = self._path(CachedRelease(*release, private))
            # Never a new file: that would vouch for a release that has been evicted meanwhile.
            with suppress(OSError), path.open("r+", encoding="utf-8") as file:
                file.write("\n".join(lines) + "\n")

    def requirements(self, entry: CachedRelease) -> list[str]:
        """Empty if its metadata never passed by; one blank line if it requires nothing."""
        with suppress(OSError, ValueError):
            return self._path(entry).read_text(encoding="utf-8").splitlines()
        return []

    def purge(self, session: Session) -> None:
        """Evict from the cache what this run would refuse."""
        cached = self.names()
        unasked = self._plan.unasked(cached)
        refused = self._review(unasked, session) if unasked else []
        if others := cached - unasked:
            # From what is already known: the cache may hold thousands that this run never needs.
            with Session(replace(session.settings, offline=True), Purpose.INSTALL) as offline:
                refused += self._review(others, offline)
        if refused:
            self._plan.evict({entry.name for entry in refused})
            self._plan.forget_files([entry.id for entry in refused])
        for entry in refused:
            self._at_start[entry.name].discard(entry)
            for archive in ("", *self._archives.pop(entry, ())):
                self._path(entry, archive).unlink(missing_ok=True)

    def note_page(self, seconds: int) -> None:
        """The installer has got a page that it may reuse for so long, with no request."""
        inputs.expire(expiry := int(time.time()) + seconds)
        with suppress(OSError):
            if seconds > 0:
                self._expiries.mkdir(exist_ok=True)
                (self._expiries / str(expiry)).touch()

    def pages_fresh_until(self) -> float:
        """When the first of the pages that the installer may be reusing runs out."""
        now, first = time.time(), float("inf")
        for path in self._expiries.glob("*"):
            if path.name.isdecimal() and int(path.name) > now:
                first = min(first, int(path.name))
            else:
                path.unlink(missing_ok=True)
        return first

    def _review(self, names: Iterable[Name], session: Session) -> list[CachedRelease]:
        """Returns the releases that would not be admitted."""
        entries = [entry for name in names for entry in self.held(name)]
        # The team has since taken the name, so the installer must not use the public file.
        replaced = {e.name for e in entries if not e.private and _is_only_private(e.name, session)}
        kept = (entry for entry in entries if entry.name not in replaced)
        packages = session.check(Inventory([m for e in kept for m in self.mentions(e)])).packages
        self.reviewed |= {package.name: package for package in packages}
        refused = {package.name for package in packages if package.verdict in REFUSED}
        return [entry for entry in entries if entry.name in refused or entry.name in replaced]

    def _path(self, entry: CachedRelease, archive: str = "") -> Path:
        name = f"{entry.name}@{entry.version}@{'private' if entry.private else 'public'}"
        if archive:
            name = f"{name}@{quote(archive, safe='')}"[:_LONGEST_NAME]
        return self._folder / name


def _is_only_private(name: Name, session: Session) -> bool:
    return bool(session.homes(name)) and session.answer(name).project is None
