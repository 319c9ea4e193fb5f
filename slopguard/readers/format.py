"""What a format is: an entry in a table, and a module with the functions of `Reader`."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

from slopguard.readers.decoding import Decoded
from slopguard.readers.source import Source


class Reader(Protocol):
    def decode(self, data: bytes) -> Decoded: ...

    def read(self, source: Source, environ: Mapping[str, str]) -> None:
        """Add what the text holds to `source`."""


class Format(NamedTuple):
    module: str
    """Under `slopguard.readers`; loaded on first use."""
    file_name: str
    """A regular expression for all of "folder/name", in lower case."""
    manifest: bool = False
    """It declares the dependencies of the folder that it is in."""
    fence_labels: tuple[str, ...] = ()
