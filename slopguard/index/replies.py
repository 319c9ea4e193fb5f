"""What look-ups hand back, and their limits. Apart from the client, which loads httpx."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, Protocol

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
