"""What the layers above the index may know of a wheel."""

from collections.abc import Iterable, Mapping
from typing import Protocol


class WheelError(Exception):
    """The wheel cannot tell. The message names the file and the cause."""

    def __init__(self, message: str, *, transient: bool = False, is_refusal: bool = False) -> None:
        super().__init__(message)
        self.transient = transient
        """A network fault, or being offline: another try may succeed."""
        self.is_refusal = is_refusal
        """There is a wheel, but it is damaged, hostile, too large or not served."""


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


class NoWheelError(WheelError):
    """The project is not blocked, but has only an sdist, or is on no configured index."""
