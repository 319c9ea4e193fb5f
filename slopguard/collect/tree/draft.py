"""The files as they will be once the agent has acted. Nothing is written."""

import os
from pathlib import Path

from slopguard.readers.decoding import Undecodable, decode_document, decode_requirements
from slopguard.store.disk import UnreadableError, read_regular_file

# PowerShell writes these as UTF-16, and their tools read that.
_MAY_BE_UTF_16 = (".txt", ".in", ".pip", ".ps1")


def locate(folder: Path, written: str) -> Path:
    return Path(os.path.abspath(folder / os.path.expanduser(written.replace("\0", ""))))


def real(path: Path) -> Path:
    return Path(os.path.realpath(path))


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
    def __init__(self) -> None:
        self.texts: dict[Path, str | None] = {}
        """By real path. None where the content cannot be told."""
        self.named: dict[Path, None] = {}
        """The paths as they were given, links unresolved."""
        self.removed: set[Path] = set()
        self.origins: dict[Path, Path] = {}
        """What each copied or moved file was before."""
        self.fragments: dict[Path, str] = {}
        """The new text of edits that do not fit their file. Some agents apply those loosely."""

    def text(self, path: Path) -> str | None:
        path = real(path)
        return self.texts[path] if path in self.texts else on_disk(path)

    def has(self, path: Path) -> bool:
        path = real(path)
        return path not in self.removed and (path in self.texts or os.path.isfile(path))

    def write(self, path: Path, text: str | None) -> None:
        self.named[path] = None
        self.texts[real(path)] = text and text.replace("\r\n", "\n")
        self.removed.discard(real(path))

    def append(self, path: Path, text: str | None) -> None:
        before = self.text(path)
        self.write(path, None if before is None or text is None else before + text)

    def remove(self, path: Path) -> None:
        self.write(path, "")
        self.removed.add(real(path))

    def misfit(self, path: Path, fragment: str) -> None:
        self.write(path, None)
        self.fragments[path] = self.fragments.get(path, "") + fragment + "\n"

    def below(self, folder: Path) -> list[Path]:
        """The unsaved files under a folder, relative to it."""
        here = real(folder)
        kept = self.texts.keys() - self.removed
        return [path.relative_to(here) for path in kept if here in path.parents]

    def copy(self) -> "Draft":
        other = Draft()
        other.texts, other.removed = dict(self.texts), set(self.removed)
        return other
