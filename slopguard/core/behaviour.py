"""What a wheel or an sdist does unasked: at build, at interpreter start, or at import."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from enum import StrEnum
from typing import NamedTuple, Protocol

# A longer path could spell out a sentence.
_LONGEST_PATH, _MOST_WORDS = 64, 6
_PLAIN_PATH, _WORD = r"\w[\w./+-]*", r"[A-Z]?[a-z]+|[A-Z]+"


class Trigger(StrEnum):
    BUILD = "build"
    START = "interpreter start"
    IMPORT = "import"


class Effect(StrEnum):
    """Each value completes a sentence that begins with a file's name."""

    DOWNLOAD_AND_RUN = "downloads something and runs it"
    DECODED_CODE = "executes decoded text"
    COMPUTED_CODE = "executes computed code"
    PROCESS = "starts a process"
    NETWORK = "uses the network"
    # These show in the list of files, or in a manifest, and have no trigger.
    NATIVE_CODE = "is native code"
    PROGRAM = "is a bundled program"
    BUILD_BACKEND = "names a new build backend"
    NO_WHEEL = "must be built, as the release has no wheel"


class Act(NamedTuple):
    """The uploader wrote `path` and `text`: make them printable, and give neither to a model."""

    effect: Effect
    path: str
    line: int = 0
    text: str = ""
    """The source line, cut short."""
    trigger: Trigger | None = None
    start: str = ""
    """Where the unasked code that leads here begins, as "path:line", if that is elsewhere."""


class Unread(NamedTuple):
    """A part that may hide an act. An empty `path` stands for the whole archive."""

    path: str
    why: str


class Behaviour(NamedTuple):
    """Of one archive. With `since`, only what it adds to that version, or leaves in doubt."""

    filename: str
    acts: tuple[Act, ...] = ()
    """The gravest first."""
    unread: tuple[Unread, ...] = ()
    since: str = ""

    @property
    def is_read(self) -> bool:
        """At least in part."""
        return bool(self.acts) or all(part.path for part in self.unread)


class ReleaseReading(NamedTuple):
    """What a person is shown of one release. With no `whole` and no `refusal`, nobody has asked."""

    name: str
    version: str = ""
    refusal: str = ""
    """Why no file may be fetched."""
    whole: tuple[Behaviour, ...] = ()
    added: tuple[Behaviour, ...] = ()
    is_recent: bool = False
    other_files: int = 0
    newer: str = ""
    """A version that would have been chosen but for the cooldown."""


class Member(NamedTuple):
    size: int
    digest: str
    """Equal for members of equal content."""
    is_executable: bool = False


class Contents(Protocol):
    """An archive, as the reader of behaviour sees it."""

    @property
    def filename(self) -> str: ...

    @property
    def members(self) -> Mapping[str, Member]:
        """A wheel's by the path at which each is installed; an sdist's without the top folder."""

    def read(self, paths: Collection[str]) -> Mapping[str, bytes]:
        """It leaves out what it cannot give. For anything but code, a call may be a request."""


def plain_path(path: str) -> str:
    """As much of the end of an uploader's path as a model may read."""
    parts = path.split("/")
    for kept in range(min(len(parts), _MOST_WORDS), 0, -1):
        end = "/".join(parts[-kept:])
        is_plain = len(end) <= _LONGEST_PATH and re.fullmatch(_PLAIN_PATH, end, re.ASCII)
        if is_plain and len(re.findall(_WORD, end)) <= _MOST_WORDS:
            return end if kept == len(parts) else f".../{end}"
    return "(a file with an odd name)"


def describe(act: Act, shown: Callable[[str], str] = plain_path) -> str:
    """Such as "setup.py:3 starts a process at build". It quotes no code, so a model may read it.

    `shown` words each path. Give another only where the reader is known to be a person.
    """
    place = shown(act.path) if act.path else "the archive"
    words = f"{place}:{act.line} {act.effect}" if act.line else f"{place} {act.effect}"
    if act.trigger:
        words += f" at {act.trigger}"
    if act.start:
        path, _, line = act.start.rpartition(":")
        start = f"{shown(path)}:{line}" if line.isdecimal() else shown(act.start)
        words += f", by way of {start}"
    return words
