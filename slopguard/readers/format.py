"""What a format is: an entry in a table, and a module with a function `read`."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

from slopguard.readers.decoding import decode_utf8
from slopguard.readers.source import Source

NO_FILE_NAME = r"(?!)"
"""For a format that no file's name implies."""


class Reader(Protocol):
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
    """The labels of the Markdown code blocks that hold it."""
    decode: Callable[[bytes], str] = decode_utf8
