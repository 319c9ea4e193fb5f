"""What a wheel or an sdist does unasked: at build, at interpreter start, or at import."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from enum import StrEnum
from typing import NamedTuple, Protocol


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
        """It leaves out what it cannot give. A call may be a request, so ask for many at once."""
