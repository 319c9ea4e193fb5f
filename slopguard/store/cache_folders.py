"""The cached folders beside cache.db: where they are, and how to remove only what is ours."""

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from slopguard.core.errors import UsageError
from slopguard.core.installers import CACHE_OWNERS
from slopguard.store.disk import (
    cache_dir,
    cause,
    clones_dir,
    data_dir,
    make_private_folder,
    remove_tree,
    served_files_dir,
    served_pages_dir,
    wheel_texts_dir,
)

_OWN_ENTRY = r"[0-9a-f]{16,}(?:\.\w+)?|tmp\w+\.partial|draft-\w{8,16}"


class Places:
    """Folders noted for a later clean-up. Each has a small file, so that runs need no lock."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def add(self, place: Path) -> None:
        """A place that cannot be noted is only missed by a later clean-up."""
        name = os.fsencode(place)
        record = self.folder / hashlib.sha256(name).hexdigest()[:16]
        with suppress(OSError):
            if not record.exists():
                make_private_folder(self.folder)
                record.write_bytes(name)

    def existing(self) -> list[Path]:
        places = []
        for record in self.folder.glob("*"):
            with suppress(OSError):
                places.append(Path(os.fsdecode(record.read_bytes())))
        return sorted(each for each in places if each.is_absolute() and os.path.isdir(each))


def repositories() -> Places:
    """Those that `init` has set up."""
    return Places(data_dir() / "repositories")


def cache_parents() -> Places:
    """The installers' own cache folders that hold a guarded cache."""
    return Places(cache_dir() / "cache-parents")


class CacheFolder(NamedTuple):
    holds: str
    path: Path

    @property
    def size(self) -> int:
        total = 0
        for folder, _, names in os.walk(self.path):
            for name in names:
                with suppress(OSError):
                    total += os.lstat(os.path.join(folder, name)).st_size
        return total


def ledger_of(guarded_cache: Path) -> Path:
    """Not inside the cache, where an installer's pruning would remove it alone."""
    return guarded_cache.with_name(f"{guarded_cache.name}.ledger")


def receipts_dir() -> Path:
    return cache_dir() / "receipts"


def cache_folders() -> list[CacheFolder]:
    found = []
    noted = cache_parents().existing()
    for name in CACHE_OWNERS:
        chosen = os.environ.get(f"{name.upper().replace('-', '_')}_CACHE_DIR")
        parents = [cache_dir(), *noted, *([Path(chosen).expanduser()] if chosen else [])]
        for path in dict.fromkeys(parent.absolute() / f"slopguard-{name}" for parent in parents):
            if os.path.isdir(path) or os.path.isdir(ledger_of(path)):
                found.append(CacheFolder(name, path))
    others = {"wheels": wheel_texts_dir(), "clones": clones_dir(), "receipts": receipts_dir()}
    others |= {"served files": served_files_dir(), "served pages": served_pages_dir()}
    return found + [CacheFolder(*each) for each in others.items() if own_entries(each[1])]


def clear_folder(cache: CacheFolder) -> None:
    if cache.holds not in CACHE_OWNERS:
        remove_own_entries(cache.path)
        return
    # The ledger last: it must list whatever the cache still holds.
    remove_path(cache.path)
    remove_path(ledger_of(cache.path))


def own_entries(folder: Path, names: str = _OWN_ENTRY) -> list[Path]:
    """Only slopguard's entries: under SLOPGUARD_HOME, the folder may hold others' files too."""
    return [entry for entry in folder.glob("*") if re.fullmatch(names, entry.name)]


def remove_own_entries(folder: Path, names: str = _OWN_ENTRY) -> None:
    for entry in own_entries(folder, names):
        remove_path(entry)
    with suppress(OSError):
        folder.rmdir()


def remove_path(path: Path) -> None:
    """A link goes, and what it leads to stays."""
    try:
        if path.is_dir() and not path.is_symlink():
            remove_tree(path)
        elif os.path.lexists(path):
            path.unlink()
    except OSError as error:
        raise UsageError(f"{path}: cannot be removed: {cause(error)}") from None
