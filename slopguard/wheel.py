"""What the layers above the index may know of a wheel."""

from collections.abc import Iterable
from typing import Protocol


class WheelError(Exception):
    """The wheel cannot tell. The message names the file and the cause."""

    def __init__(self, message: str, *, passing: bool = False) -> None:
        super().__init__(message)
        self.passing = passing
        """A network fault, or being offline: another try may succeed."""


class Wheel(Protocol):
    @property
    def version(self) -> str: ...

    @property
    def paths(self) -> frozenset[str]:
        """Its files as installed, relative to site-packages, with `.dist-info` and `.pth`."""

    @property
    def is_platform(self) -> bool:
        """The release's other wheels may hold other files."""

    @property
    def import_names(self) -> tuple[str, ...] | None:
        """Its `Import-Name` fields (PEP 794); None without any. Raises WheelError."""

    def read(self, paths: Iterable[str]) -> dict[str, bytes]:
        """Those of the paths that it has. Ask for many at once. Raises WheelError."""
