"""Changes one name in a file's bytes, and nothing else."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from slopguard import readers
from slopguard.errors import UsageError
from slopguard.fix.replacements import Replacement
from slopguard.model import Location, Name, Reading, normalise
from slopguard.readers.decoding import decode_requirements
from slopguard.store.atomic import write_atomically
from slopguard.tree.files import UnreadableError, read_regular_file
from slopguard.tree.walk import form_of_script

# A name is ASCII, so it has one of these forms in any encoding that a reader accepts.
_WIDTHS = ("ascii", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
_MOST_TRIES = 200
_HASHES = re.compile(r"(?:[^\n]*\\\n)*?[^\n]*?--hash\b")


@dataclass
class Edit:
    """One file, as it was read and as it would be."""

    path: str
    before: bytes
    after: bytes
    made: list[Replacement] = field(default_factory=list)

    @classmethod
    def open(cls, path: str) -> Edit:
        """Raises UnreadableError."""
        data = read_regular_file(Path(path))
        return cls(path, data, data)

    def add(self, replacement: Replacement) -> str | None:
        """Make the change, or say why not. Later places must come first, so that none moves."""
        old, at = replacement.reference.name, replacement.reference.location
        spelling = at.text[at.column - 1 :][: at.length]
        if normalise(spelling) != old:
            return "the name is not written out there"
        if not at.cell and _HASHES.match("\n".join(_lines(self.after)[at.line - 1 :][:500])):
            return (
                "its hashes are of the other project's files: mend the source, then compile again"
            )
        # The file is read again after each try, so every format checks its own result.
        forms = (readers.form_of(self.path), form_of_script(Path(self.path)), "requirements")
        for form in dict.fromkeys(forms):
            reading = readers.read(self.path, self.after, form=form)
            if not _names(reading, old, at):
                continue
            for data in _substitutions(self.after, spelling, replacement.name, at):
                changed = readers.read(self.path, data, form=form)
                if _names(changed, replacement.name, at):
                    if len(changed.problems) > len(reading.problems):
                        return (
                            f"the file would no longer be valid; is {replacement.name} there too?"
                        )
                    self.after = data
                    self.made.append(replacement)
                    return None
        return "the name cannot be replaced there on its own"

    def diff(self) -> Iterator[str]:
        before, after = _lines(self.before), _lines(self.after)
        return difflib.unified_diff(before, after, f"a/{self.path}", f"b/{self.path}", lineterm="")

    def write(self) -> None:
        try:
            unchanged = read_regular_file(Path(self.path)) == self.before
        except UnreadableError:
            unchanged = False
        if not unchanged:
            raise UsageError(f"{self.path}: it has changed since it was read, so it was left alone")
        write_atomically(Path(self.path), self.after)


def _lines(data: bytes) -> list[str]:
    return re.split(r"\r\n?|\n", decode_requirements(data).text.removesuffix("\n").rstrip("\r"))


def _names(reading: Reading, name: Name, at: Location) -> bool:
    return any(
        (each.name, each.location.cell, each.location.line, each.location.column)
        == (name, at.cell, at.line, at.column)
        for each in reading.references
    )


def _substitutions(data: bytes, old: str, new: str, at: Location) -> Iterator[bytes]:
    """The data with one occurrence replaced, the likeliest first."""
    earlier = "\n".join([*_lines(data)[: at.line - 1], at.text[: at.column - 1]]).count(old)
    for width in _WIDTHS:
        needle = old.encode(width)
        starts = [found.start() for found in re.finditer(re.escape(needle), data)]
        for start in [*starts[earlier:], *starts[:earlier]][:_MOST_TRIES]:
            yield data[:start] + new.encode(width) + data[start + len(needle) :]
