"""Python text for the checker of calls, and what the checker finds in it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from slopguard.core.model import Import, Location, Name
from slopguard.core.values import value


@value
class Code:
    """A Python file, or the Python parts of a notebook or a document, one after another."""

    path: str
    """As reports show it."""
    place: tuple[str, ...]
    """Its path from the project's root, which says how other files import it."""
    text: str
    lines: tuple[Location, ...] = ()
    """Where each line begins in its document; empty for a file that is all Python."""
    old_lines: frozenset[str] = frozenset()
    """Stripped lines that were there before a change, and so are not reported."""
    trusted_lines: frozenset[str] | None = None
    """The only stripped lines whose ignore comments count; None if all do."""

    @property
    def stripped_lines(self) -> frozenset[str]:
        return frozenset(map(str.strip, self.text.split("\n")))

    @property
    def is_unchanged(self) -> bool:
        return bool(self.old_lines) and self.stripped_lines <= self.old_lines

    def locate(self, line: int, column: int, length: int, text: str) -> Location:
        """`line` counts from 1, and `column` from 0. `text` is that line."""
        if not self.lines:
            return Location(self.path, line, column + 1, "import", length, text)
        start = self.lines[line - 1]
        return replace(start, column=start.column + column, length=length)


@value
class Program:
    """The code of one project."""

    reported: tuple[Code, ...]
    imports: tuple[Import, ...] = ()
    """Those of the reported code, guesses aside, even where only additions are judged."""
    others: Callable[[], Sequence[Code]] = tuple
    """Reads the project's other files, which tell the types of what the reported ones import."""
    python: str = ""
    """The version that its dependencies' markers are held against."""

    def changed(self, change: Callable[[Code], Code]) -> "Program":
        return replace(self, reported=tuple(map(change, self.reported)))


class Misuse(NamedTuple):
    """A call or an attribute that a wheel's class or function does not take or have.

    Every word that comes from the wheel is a plain identifier.
    """

    rule: str
    project: Name
    version: str
    owner: str
    """The class, or the callable: "DataFrame", "DataFrame.to_csv"."""
    names: tuple[str, ...]
    """The attribute, the keyword, or the parameters that are missing; none for too many."""
    signature: str = ""
    nearest: tuple[str, ...] = ()
    """The real members that are most like the attribute."""
    guess: str | None = None
    """By spelling alone."""
    remark: str = ""
    """From the table of removals."""
