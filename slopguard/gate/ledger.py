"""What has passed the gate: into a guarded cache in any run, and through the proxy in this one."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from slopguard.core import inputs
from slopguard.core.model import Name, Package, is_valid_name
from slopguard.installers.plan import CachedRelease
from slopguard.store.cache_folders import cache_parents, ledger_of
from slopguard.store.disk import cache_dir, make_private, make_private_folder, remove_tree

_LONGEST_NAME = 255


class Ledger:
    """A file for each release, so that runs need no lock. It holds what the release requires.

    Beside it, an empty file names each archive of the release that has passed.
    """

    def __init__(self, cache: Path | None) -> None:
        self._folder = ledger_of(cache) if cache else None
        self.passed: set[Name] = set()
        """The projects whose entries were found sound at the start of this run."""
        self.reviewed: dict[Name, Package] = {}
        """What was made of each project's entries then."""
        self._at_start: dict[Name, set[CachedRelease]] = {}
        self._archives: dict[CachedRelease, list[str]] = {}
        self._expiries = cache / "slopguard-expiries" if cache else None
        if self._folder is None:
            return
        # A receipt depends on which entries there are, and on no stored page.
        inputs.ignore(f"{self._folder}{os.sep}", f"{cache}{os.sep}slopguard-")
        # In this order: another run makes the ledger first, and fills the cache afterwards.
        if cache and cache.is_dir() and os.listdir(cache) and not self._folder.exists():
            remove_tree(cache)  # Nothing says what it holds.
        # They hold private projects, and the installer notes the addresses of indexes there.
        for folder in filter(None, (self._folder, cache)):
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

    def archives(self, entry: CachedRelease) -> list[str]:
        """Which files of it earlier runs admitted, as far as that is known."""
        return sorted(self._archives.get(entry, ()))

    def add(self, entry: CachedRelease, archive: str = "") -> None:
        for path in self._paths([entry]):
            path.touch()
            if archive:
                _beside(path, archive).touch()

    def note_requirements(self, entry: CachedRelease, lines: Iterable[str]) -> None:
        for path in self._paths([entry]):
            # Never a new file: that would vouch for a release that has been evicted meanwhile.
            with suppress(OSError), path.open("r+", encoding="utf-8") as file:
                file.write("\n".join(lines) + "\n")

    def requirements(self, entry: CachedRelease) -> list[str]:
        """Empty if its metadata never passed by; one blank line if it requires nothing."""
        for path in self._paths([entry]):
            with suppress(OSError, ValueError):
                return path.read_text(encoding="utf-8").splitlines()
        return []

    def remove(self, entries: Iterable[CachedRelease]) -> None:
        for entry in entries:
            self._at_start.get(entry.name, set()).discard(entry)
            for path in self._paths([entry]):
                path.unlink(missing_ok=True)
                for archive in self._archives.pop(entry, ()):
                    _beside(path, archive).unlink(missing_ok=True)

    def note_page(self, seconds: int) -> None:
        """The installer has got a page that it may reuse for so long, with no request."""
        inputs.expire(expiry := int(time.time()) + seconds)
        with suppress(OSError):
            if self._expiries and seconds > 0:
                self._expiries.mkdir(exist_ok=True)
                (self._expiries / str(expiry)).touch()

    def pages_fresh_until(self) -> float:
        """When the first of the pages that the installer may be reusing runs out."""
        now, first = time.time(), float("inf")
        for path in self._expiries.glob("*") if self._expiries else ():
            if path.name.isdecimal() and int(path.name) > now:
                first = min(first, int(path.name))
            else:
                path.unlink(missing_ok=True)
        return first

    def _paths(self, entries: Iterable[CachedRelease]) -> list[Path]:
        names = (f"{e.name}@{e.version}@{'private' if e.private else 'public'}" for e in entries)
        return [self._folder / name for name in names] if self._folder else []


def _beside(entry: Path, archive: str) -> Path:
    return entry.with_name(f"{entry.name}@{quote(archive, safe='')}"[:_LONGEST_NAME])


class Traffic:
    """What the installer asked for. Noting it is all that an install without a block pays."""

    def __init__(self) -> None:
        self.pages: dict[Name, dict[str, None]] = {}
        self.files: dict[str, bytes] = {}
        """The admitted addresses, each with its body if that is metadata."""
        self._logins: dict[tuple[str, str], bytes] = {}

    def saw_request(self, url: str, authorization: bytes) -> None:
        self._logins[urlsplit(url)[:2]] = authorization

    def saw_page(self, project: Name, url: str) -> None:
        self.pages.setdefault(project, {})[url] = None

    def saw_file(self, url: str, metadata: bytes) -> None:
        if metadata or url not in self.files:
            self.files[url] = metadata

    def login_for(self, url: str) -> dict[str, str]:
        """The Authorization header that the installer last sent to that scheme and host, if any."""
        login = self._logins.get(urlsplit(url)[:2])
        return {"Authorization": login.decode("latin-1")} if login else {}
