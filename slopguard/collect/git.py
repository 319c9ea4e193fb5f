"""Asks git about a repository that is not trusted: what it ignores, and how old a line is."""

from __future__ import annotations

import os
import re
import subprocess
import warnings
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from slopguard.core.errors import UsageError
from slopguard.core.model import Import, Location, Mention
from slopguard.core.programs import real_program
from slopguard.store.disk import UnreadableError, read_regular_file

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

# A repository's own configuration can name programs to run and hosts to fetch objects from.
HARMLESS = (
    "core.fsmonitor=false",
    f"core.hooksPath={os.devnull}",
    "log.showSignature=false",
    "core.quotePath=false",
)
# Set inside a git hook, these would point every command at the hook's repository.
OF_THE_CALLER = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR")

# Matching backtracks at each `**`, so a scanned file could stall the scan with many.
_MAX_WILDCARDS = 4
_WILDCARD = re.compile(r"\*+")
# In pathspec's regular expression: a `*`, and the fixed text between it and the next in one name.
_BETWEEN_STARS = re.compile(
    r"(?<!\\)\[\^/\]\*((?:\\[^/]|\[\^?+\]?+[^\]]*+\](?!\*)|[^\\/\[()*+?$|])*+)(?=\[\^/\]\*)"
)

_MOST_LINES_DATED = 4
_IGNORE_COMMENT = r"slopguard:\s*ignore"
_COMMIT = re.compile(rb"^\x00(\d+)$", re.MULTILINE)


def find_git() -> str | None:
    """Never one that the working folder, which may be the scanned one, supplies."""
    folders = filter(os.path.isabs, os.get_exec_path())
    return real_program("git", {**os.environ, "PATH": os.pathsep.join(folders) or os.devnull})


def read_git(folder: Path, *arguments: str, timeout: float = 10.0) -> bytes | None:
    """The output of a command that only reads, or None if it fails or git is missing."""
    if (program := find_git()) is None:
        return None
    environment = {key: value for key, value in os.environ.items() if key not in OF_THE_CALLER}
    environment |= {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1", "GIT_OPTIONAL_LOCKS": "0"}
    options = [word for setting in HARMLESS for word in ("-c", setting)]
    try:
        return subprocess.run(
            [program, "--no-pager", "--literal-pathspecs", *options, *arguments],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=timeout,
            check=True,
        ).stdout
    except (OSError, ValueError, subprocess.SubprocessError):
        return None


class Patterns:
    """Patterns that apply below one folder. Those that cannot be used are passed over."""

    def __init__(self, folder: Path, lines: Iterable[str]) -> None:
        self._folder = folder.as_posix().rstrip("/")
        self._lines = tuple(lines)
        self._specs: dict[tuple[str, ...], GitIgnoreSpec] = {}

    @cached_property
    def digest(self) -> str:
        import hashlib

        return hashlib.sha256(ascii((self._folder, self._lines)).encode()).hexdigest()[:24]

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


def earliest_commit(mentions: Iterable[Mention]) -> tuple[float, Location] | None:
    """An uncommitted line gives no date. In a shallow clone, the line may be older still."""
    # Each line costs two git processes, so only a few are dated, declarations first.
    chosen = sorted(mentions, key=lambda each: isinstance(each, Import))[:_MOST_LINES_DATED]
    dated = [(time, each.location) for each in chosen if (time := _date_of(each)) is not None]
    return min(dated, key=lambda each: each[0], default=None)


def earliest_ignore_comment(mentions: Iterable[Mention]) -> float | None:
    """A time by which one of the lines had its comment that ignores every rule."""
    times = []
    for mention in [each for each in mentions if "*" in each.ignores][:_MOST_LINES_DATED]:
        times.append(_date_of(mention, _IGNORE_COMMENT))
        with suppress(OSError, ValueError):
            times.append(Path(mention.location.path).stat().st_mtime)
    return min(filter(None, times), default=None)


def _date_of(mention: Mention, also: str = "") -> float | None:
    """Since when the line has had the name, and text that matches the pattern `also`."""
    location = mention.location
    path = Path(location.path).absolute()
    if location.path.startswith("<") or not location.text.strip():
        return None
    # HEAD, not the work tree, which git would pass through the repository's filters.
    committed = read_git(path.parent, "cat-file", "blob", f"HEAD:./{path.name}")
    line = _find_line(committed or b"", location)
    if line is None:
        return None
    log = read_git(
        path.parent,
        *("log", "--no-ext-diff", "--no-textconv", "--no-color", "--no-notes", "--text"),
        *("--format=%x00%at", f"-L{line},{line}:./{path.name}", "HEAD"),
    )
    return _since(log or b"", mention, also)


def _find_line(committed: bytes, location: Location) -> int | None:
    wanted = location.text.strip()
    same = [
        number
        for number, line in enumerate(committed.split(b"\n"), 1)
        if wanted in _as_text(line) and _as_text(line).startswith((wanted, '"'))
    ]
    return min(same, key=lambda number: abs(number - location.line), default=None)


def _as_text(line: bytes) -> str:
    # Names are ASCII, so dropping the rest also reads UTF-16 and byte-order marks.
    return line.replace(b"\0", b"").decode("utf-8-sig", "ignore").strip()


def _since(log: bytes, mention: Mention, also: str) -> float | None:
    """Go back through the line's changes, such as version bumps, while it asks for the name."""
    asks = _request_for(mention)
    since = None
    _, *parts = _COMMIT.split(log)
    for time, patch in zip(parts[::2], parts[1::2], strict=True):
        hunk = patch.partition(b"\n@@")[2].split(b"\n")[1:]
        lines = (_as_text(line[1:]) for line in hunk if line[:1] in (b"+", b" "))
        asking = (line for line in lines if asks.search(line) and not line.startswith("#"))
        if not any(re.search(also, line) for line in asking):
            break
        since = float(time)
    return since


def _request_for(mention: Mention) -> re.Pattern[str]:
    if isinstance(mention, Import):
        top = re.escape(mention.module.partition(".")[0])
        return re.compile(rf"(?<![\w.]){top}(?!\w)")
    name = mention.name.replace("-", "[-_.]++")
    # A link or a path named something else: the project before it was published.
    link = r"""(?:\[[^\]]{0,200}\])?\s*+(?:@|=\s*+\{.{0,200}\b(?:git|path|url)\b)"""
    return re.compile(rf"(?<![\w./-])(?<!egg=){name}(?![\w./-])(?!{link})", re.IGNORECASE)
