"""The disk, with unsaved text over it. Only regular files within one folder are read."""

import os
import stat
from functools import lru_cache
from glob import glob
from pathlib import Path
from typing import Any, NamedTuple

from slopguard.readers.decoding import (
    Undecodable,
    decode_document,
    decode_requirements,
    decode_utf8,
)
from slopguard.store.disk import (
    OUTSIDE,
    UnreadableError,
    display,
    is_inside,
    read_regular_file,
    real_path,
)

# PowerShell writes these as UTF-16, and their tools read that.
_MAY_BE_UTF_16 = (".txt", ".in", ".pip", ".ps1")


def locate(folder: Path, written: str) -> Path:
    return Path(os.path.abspath(folder / os.path.expanduser(written.replace("\0", ""))))


@lru_cache(maxsize=8192)
def folder_path(folder: str) -> Path:
    """One object for each folder, since paths are slow to make, to hash and to compare."""
    return Path(folder)


def parent_of(path: Path) -> Path:
    folder = str(path).rpartition(os.sep)[0]
    # Near the top, the separator may be part of the folder's name.
    return folder_path(folder) if len(path.parts) > 2 else path.parent


def on_disk(path: Path) -> str | None:
    """Empty if it is absent; None if it cannot be read."""
    if not os.path.exists(path):
        return ""
    decode = decode_requirements if path.suffix.lower() in _MAY_BE_UTF_16 else decode_document
    try:
        return decode(read_regular_file(path)).replace("\r\n", "\n")
    except (UnreadableError, Undecodable):
        return None


class Draft:
    """The files that an agent is about to write, move or remove."""

    def __init__(self) -> None:
        self.texts: dict[Path, str | None] = {}
        """By real path. None where the content cannot be told."""
        self.named: dict[Path, None] = {}
        """The paths as they were given, links unresolved."""
        self.removed: set[Path] = set()
        self.origins: dict[Path, Path] = {}
        """What each copied or moved file was before."""
        self.fragments: dict[Path, str] = {}
        """The new text of edits whose old text is not in the file. Some agents still apply them."""

    def text(self, path: Path) -> str | None:
        path = real_path(path)
        return self.texts[path] if path in self.texts else on_disk(path)

    def has(self, path: Path) -> bool:
        path = real_path(path)
        return path not in self.removed and (path in self.texts or os.path.isfile(path))

    def write(self, path: Path, text: str | None) -> None:
        self.named[path] = None
        self.texts[real_path(path)] = text and text.replace("\r\n", "\n")
        self.removed.discard(real_path(path))

    def append(self, path: Path, text: str | None) -> None:
        before = self.text(path)
        self.write(path, None if before is None or text is None else before + text)

    def remove(self, path: Path) -> None:
        self.write(path, "")
        self.removed.add(real_path(path))

    def misfit(self, path: Path, fragment: str) -> None:
        self.write(path, None)
        self.fragments[path] = self.fragments.get(path, "") + fragment + "\n"

    def below(self, folder: Path) -> list[Path]:
        """The unsaved files under a folder, relative to it."""
        here = real_path(folder)
        kept = self.texts.keys() - self.removed
        return [path.relative_to(here) for path in kept if here in path.parents]

    def copy(self) -> "Draft":
        other = Draft()
        other.texts, other.removed = dict(self.texts), set(self.removed)
        return other


class _KnownFolder(NamedTuple):
    real: Path
    is_own: bool
    """It is resolved already, and within the fence."""
    shown: str
    """What goes before a file's name in a report."""


class Files:
    """Reads nothing beyond the fence, which is the folder `within`."""

    def __init__(self, within: Path | None = None, draft: Draft | None = None) -> None:
        self._within = real_path(within) if within else None
        self._draft = draft or Draft()
        self._documents: dict[Path, dict[str, Any]] = {}
        self._folders: dict[str, _KnownFolder] = {}
        self._statuses: dict[str, os.stat_result] = {}
        """Of regular files that `locate` found to be where they seem."""
        self._names: dict[Path, list[str]] = {}

    @property
    def fence(self) -> Path | None:
        return self._within

    def locate(self, path: Path) -> Path:
        """Resolve a path, or raise UnreadableError if it is beyond the fence."""
        if "\0" in str(path):
            raise UnreadableError("it is not a valid path")
        if self._is_plain(str(path)):
            return path
        if self._is_on_another_drive(str(path)):
            raise UnreadableError(OUTSIDE)
        try:
            real = self._resolve(path)
        except (ValueError, OSError) as error:
            raise UnreadableError("it is not a valid path") from error
        if self._within and not is_inside(real, self._within):
            raise UnreadableError(OUTSIDE)
        return real

    def _is_on_another_drive(self, path: str) -> bool:
        r"""On Windows, merely resolving \\host\share contacts that host."""
        drive = os.path.splitdrive(path)[0]
        return self._within is not None and drive.lower() != self._within.drive.lower()

    def _is_plain(self, path: str) -> bool:
        """Resolving costs a system call for each part, and most files share their folder."""
        if path in self._statuses:
            return True
        folder, _, name = path.rpartition(os.sep)
        if not folder or name.lower() == ".git" or self._is_on_another_drive(path):
            return False
        try:
            if self._folder(folder).is_own and stat.S_ISREG((status := os.lstat(path)).st_mode):
                self._statuses[path] = status
        except (ValueError, OSError):
            return False
        return path in self._statuses

    def _folder(self, path: str) -> _KnownFolder:
        if path not in self._folders:
            above, _, name = path.rpartition(os.sep)
            parent = self._folders.get(above) if name not in ("", ".", "..") else None
            # On Windows, a junction is no link, and a folder has several names.
            if parent is None or os.name == "nt" or os.path.islink(path):
                known = self._described(path, real_path(Path(path)))
            elif parent.is_own and name.lower() != ".git" and not parent.shown.endswith("../"):
                known = _KnownFolder(parent.real / name, True, f"{parent.shown}{name}/")
            else:
                known = self._described(path, parent.real / name)
            self._folders[path] = known
        return self._folders[path]

    def _described(self, path: str, real: Path) -> _KnownFolder:
        is_own = str(real) == path and (not self._within or is_inside(real, self._within))
        return _KnownFolder(real, is_own, f"{display(real)}/".removeprefix("./") if is_own else "")

    def _resolve(self, path: Path) -> Path:
        if path.name in ("", "..") or os.name == "nt" or os.path.islink(path):
            return real_path(path)
        return self._folder(str(path.parent)).real / path.name

    def names_in(self, folder: Path) -> list[str]:
        """Empty if the folder cannot be listed."""
        if folder not in self._names:
            try:
                self._names[folder] = sorted(os.listdir(self.locate(folder)))
            except (OSError, UnreadableError):
                self._names[folder] = []
            if self._draft.texts:
                added = {path.parts[0] for path in self._draft.below(folder)}
                self._names[folder] = sorted(added.union(self._names[folder]))
        return self._names[folder]

    def glob(self, folder: Path, pattern: str) -> list[Path]:
        found = glob(pattern, root_dir=folder, recursive=True)
        depth = len(Path(pattern).parts)
        for path in self._draft.below(folder):
            if len(path.parts) == depth and path.match(pattern):
                found.append(str(path))
        paths = {Path(os.path.normpath(folder / each)) for each in found}
        return sorted(filter(self.is_file, paths))

    def is_file(self, path: Path) -> bool:
        return self._draft.has(path) if self._draft.texts else os.path.isfile(path)

    def is_older(self, path: Path, other: Path) -> bool:
        if real_path(path) in self._draft.texts:
            return False
        try:
            return os.path.getmtime(path) <= os.path.getmtime(other)
        except OSError:
            return False

    def data(self, path: Path) -> bytes:
        """Raises UnreadableError."""
        if not self._draft.texts or real_path(path) not in self._draft.texts:
            return read_regular_file(path)
        text = self._draft.text(path)
        if text is None or not self._draft.has(path):
            raise UnreadableError("it is about to be replaced")
        return text.encode(errors="replace")

    def unsaved(self, path: Path) -> bytes | None:
        """None unless the file is about to be written."""
        text = self._draft.texts.get(real_path(path)) if self._draft.texts else None
        return None if text is None else text.encode(errors="replace")

    def toml(self, path: Path) -> dict[str, Any]:
        """Raises UnreadableError."""
        import tomllib  # A hook's command that installs nothing does without.

        if path not in self._documents:
            try:
                self._documents[path] = tomllib.loads(decode_utf8(self.data(path)))
            except (ValueError, RecursionError) as error:
                raise UnreadableError(f"it is not valid TOML: {error}") from None
        return self._documents[path]

    def status(self, path: str) -> os.stat_result | None:
        """Of a regular file on the disk that is where it seems."""
        return self._statuses[path] if self._is_plain(path) else None

    def shown(self, real: Path) -> str:
        """As reports show it."""
        if (path := str(real)) not in self._statuses:
            return display(real)
        folder, _, name = path.rpartition(os.sep)
        return self._folders[folder].shown + name
