"""Since when git has had a line that names a project."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from slopguard.collect.git import read_git
from slopguard.core.model import Import, Location, Mention

_MOST_LINES_DATED = 4
_IGNORE_COMMENT = r"slopguard:\s*ignore"
_COMMIT = re.compile(rb"^\x00(\d+)$", re.MULTILINE)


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
