"""What look-ups hand back, and how it is cached. Apart from the client, which loads httpx."""

from __future__ import annotations

import hashlib
import json
import zlib
from collections.abc import Iterable, Mapping
from itertools import repeat
from typing import Any, NamedTuple, Protocol

from slopguard.core.model import Advisory, Metadata, Project, Release
from slopguard.index.discovery import Index
from slopguard.store.cache import CacheEntry

MAX_IN_FLIGHT = 16
TOO_SLOW = "did not answer in time"
BUSY = "was not asked: too many requests are waiting for an index"
BAD_PROVENANCE = "sent provenance that is cut off or malformed"

MIB = 2**20

# Limits on a wheel.
MAX_MEMBERS = 100_000
MAX_DIRECTORY = 16 * MIB
MAX_PATH = 1024
MAX_MEMBER = 16 * MIB
"""Of one that is read; others may have any size."""
MAX_READ = 128 * MIB
"""Of the members that are read together."""
MAX_DOWNLOAD = 50 * MIB
"""Of a whole file, which is fetched only where range requests are refused."""
MAX_METADATA = MIB

FORMAT = 3
"""Part of each key, so entries of any other format are never read and the cache fills again."""
_PLAIN_FIELDS = (
    "name",
    "status",
    "first_upload",
    "last_upload",
    "upload_weeks",
    "organisation",
    "details_error",
    "file_hosts",
)


class Reply(NamedTuple):
    status: int
    url: str
    headers: Mapping[str, str]
    body: bytes


class NoAnswer(Exception):
    """The message goes after the index's label, and quotes nothing that the server sent."""


class TooLarge(NoAnswer):
    pass


def refusal(status: int) -> NoAnswer:
    words = {
        401: "needs credentials, or refused those given",
        403: "refused access",
        407: "is behind a proxy that needs credentials",
        429: "is limiting requests",
    }
    default = "reported an error" if status >= 500 else "gave an unexpected answer"
    return NoAnswer(f"{words.get(status, default)} (HTTP {status})")


class Wheel(Protocol):
    @property
    def version(self) -> str: ...

    @property
    def paths(self) -> frozenset[str]:
        """Its files as installed, relative to site-packages, with `.dist-info` and `.pth`."""

    @property
    def sizes(self) -> Mapping[str, int]: ...

    @property
    def key(self) -> str:
        """A digest of the file and of its index, fit to be a folder's name."""

    @property
    def is_platform(self) -> bool:
        """The release's other wheels may hold other files."""

    @property
    def import_names(self) -> tuple[str, ...] | None:
        """Its `Import-Name` fields (PEP 794); None without any."""

    def read(self, paths: Iterable[str], *, keep: bool = True) -> dict[str, bytes]:
        """Those of the paths that it has. Ask for many at once. Raises WheelError.

        Without `keep`, the caller stores them itself, and the cache does not.
        """


class WheelError(Exception):
    """The wheel cannot tell. The message names the file and the cause."""

    def __init__(self, message: str, *, transient: bool = False, is_refusal: bool = False) -> None:
        super().__init__(message)
        self.transient = transient
        """A network fault, or being offline: another try may succeed."""
        self.is_refusal = is_refusal
        """There is a wheel, but it is damaged, hostile, too large or not served."""


class NoWheelError(WheelError):
    """The project is not blocked, but has only an sdist, or is on no configured index."""


class UnusableError(Exception):
    """Asking again would not help. The message goes after the file's name."""


class Record(NamedTuple):
    project: Project | None
    """None if the index has no such project."""
    checked_at: float
    conditions: dict[str, dict[str, str]]
    """By page, the headers that ask whether it has changed."""


def scope(kind: str, index: Index) -> str:
    # Hashed, since some services put a token in the path.
    return f"{kind}/{FORMAT}/{hashlib.sha256(index.url.encode()).hexdigest()[:32]}"


def compress(value: object) -> bytes:
    """For long lists of files."""
    return zlib.compress(_dump(value), 1)


def decompress(entry: CacheEntry) -> Any:
    return json.loads(zlib.decompress(entry.value))


def encode_record(record: Record) -> CacheEntry:
    project = record.project
    if project is None:
        return CacheEntry(b"null", record.checked_at, "absent")
    value = [
        {field: getattr(project, field) for field in _PLAIN_FIELDS},
        list(zip(*project.releases, strict=True)),  # By column, which loads faster.
        project.owners,
        _flat(project.latest),
        record.conditions,
    ]
    return CacheEntry(_dump(value), record.checked_at, "found")


def decode_record(entry: CacheEntry) -> Record:
    if (value := json.loads(entry.value)) is None:
        return Record(None, entry.stored_at, {})
    plain, columns, owners, latest, conditions = value
    releases: Any = map(tuple.__new__, repeat(Release), zip(*columns, strict=True))
    project = Project(
        releases=tuple(releases),
        owners=None if owners is None else tuple(owners),
        latest=_metadata(latest),
        **plain,
    )
    return Record(project, entry.stored_at, conditions)


def encode_metadata(metadata: Metadata | None, now: float) -> CacheEntry:
    return CacheEntry(_dump(_flat(metadata)), now)


def decode_metadata(entry: CacheEntry) -> Metadata | None:
    return _metadata(json.loads(entry.value))


def encode_advisories(advisories: Iterable[Advisory], now: float) -> CacheEntry:
    return CacheEntry(_dump(list(advisories)), now)


def decode_advisories(entry: CacheEntry) -> tuple[Advisory, ...]:
    return tuple(Advisory(name, tuple(fixed_in)) for name, fixed_in in json.loads(entry.value))


def _dump(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def _flat(metadata: Metadata | None) -> tuple[object, ...] | None:
    """Without the advisories, which expire sooner and so have entries of their own."""
    return metadata and metadata[:-1]


def _metadata(flat: list[Any] | None) -> Metadata | None:
    if flat is None:
        return None
    version, requires, extras, summary, repository, malware_record, lines = flat
    return Metadata(
        version,
        tuple(requires),
        None if extras is None else tuple(extras),
        summary,
        repository,
        malware_record,
        tuple(lines),
    )
