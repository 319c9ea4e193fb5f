"""Patterns as git reads them: those of .gitignore, and of the `exclude` setting."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from slopguard.core.errors import UsageError
from slopguard.core.inputs import digest
from slopguard.store.disk import UnreadableError, read_regular_file

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

# Matching backtracks at each `**`, so a scanned file could stall the scan with many.
_MAX_WILDCARDS = 4
_WILDCARD = re.compile(r"\*+")
# In pathspec's regular expression: a `*`, and the fixed text between it and the next in one name.
_BETWEEN_STARS = re.compile(
    r"(?<!\\)\[\^/\]\*((?:\\[^/]|\[\^?+\]?+[^\]]*+\](?!\*)|[^\\/\[()*+?$|])*+)(?=\[\^/\]\*)"
)


class Patterns:
    """Patterns that apply below one folder. Those that cannot be used are passed over."""

    def __init__(self, folder: Path, lines: Iterable[str]) -> None:
        self._folder = folder.as_posix().rstrip("/")
        self._lines = tuple(lines)
        self._specs: dict[tuple[str, ...], GitIgnoreSpec] = {}

    @cached_property
    def digest(self) -> str:
        return digest(ascii((self._folder, self._lines)).encode())[:24]

    @cached_property
    def _clues(self) -> list[tuple[str, str]]:
        """Each usable line, after some text that is in every path that it matches."""
        return [(_fixed_text(line), line) for line in self._lines if _is_usable(line)]

    def decide(self, path: Path | str, is_folder: bool) -> bool | None:
        """True to leave the path out, False where "!" brings it back, None if nothing matches."""
        relative = str(path).replace(os.sep, "/")[len(self._folder) + 1 :]
        # A usual .gitignore has a hundred patterns, and hardly any can match a given path.
        lines = tuple([line for clue, line in self._clues if clue in relative])
        if not lines:
            return None
        if lines not in self._specs:
            from pathspec import GitIgnoreSpec

            self._specs[lines] = GitIgnoreSpec([each for line in lines for each in _compiled(line)])
        return self._specs[lines].check_file(relative + ("/" if is_folder else "")).include


def _fixed_text(line: str) -> str:
    before_sets_and_escapes = re.split(r"[\[\\]", line)[0]
    return max(re.split(r"[*?/!\s]", before_sets_and_escapes), key=len)


@lru_cache(maxsize=4096)
def _compiled(line: str) -> list[Any]:
    from pathspec import GitIgnoreSpec

    patterns: list[Any] = list(GitIgnoreSpec.from_lines([line]).patterns)
    # As in fnmatch: the first place where such text fits is the best, so no other is tried.
    for pattern in patterns:
        if pattern.regex:
            with suppress(re.error):
                direct = _BETWEEN_STARS.sub(r"(?>[^/]*?\1)", pattern.regex.pattern)
                pattern.regex = re.compile(direct)
    return patterns


def leaves_out(stack: tuple[Patterns, ...], path: Path | str, is_folder: bool) -> bool:
    """As in git, the deepest file with a matching pattern decides."""
    for patterns in reversed(stack):
        if (decision := patterns.decide(path, is_folder)) is not None:
            return decision
    return False


def exclusions(root: Path, lines: tuple[str, ...]) -> tuple[Patterns, ...]:
    for line in lines:
        if not _is_usable(line):
            raise UsageError(
                f"exclude: {line!r} is not a valid pattern, "
                f"or has more than {_MAX_WILDCARDS} wildcards"
            )
    return (Patterns(root, lines),) if lines else ()


def ignore_file(folder: Path, name: str = ".gitignore") -> tuple[Patterns, ...]:
    """What cannot be read or used ignores nothing, so a fault only widens the scan."""
    with suppress(UnreadableError, OSError):
        if not (folder / name).is_symlink():  # Git does not follow these either.
            text = read_regular_file(folder / name).decode("utf-8-sig", "surrogateescape")
            lines = (line.rstrip("\r") for line in text.split("\n"))
            rules = [line for line in lines if line and not line.startswith("#")]
            return (Patterns(folder, rules),) if rules else ()
    return ()


def _is_usable(line: str) -> bool:
    if len(_WILDCARD.findall(line)) > _MAX_WILDCARDS:
        return False
    if "\\" not in line and "[" not in line and line.strip("!/ \t"):
        return True
    from pathspec import GitIgnoreSpec

    try:
        with warnings.catch_warnings(action="error"):  # `re` warns of sets such as [[:alpha:]].
            GitIgnoreSpec.from_lines([line])
    except (ValueError, re.error, Warning):
        return False
    return True
