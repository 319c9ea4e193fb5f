"""The Python parts of a notebook or a document, as the lines of one program."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from slopguard.core.model import Location
from slopguard.readers.python.syntax import parse
from slopguard.readers.source import Source

_MAGIC = re.compile(r"^([ \t]*+)(?:(\w++ ?= ?)[%!]|[%!](?!=)).*+", re.MULTILINE)


def without_magics(text: str) -> str:
    return _MAGIC.sub(lambda found: found[1] + (f"{found[2]}..." if found[2] else "pass"), text)


def code_lines(parts: Sequence[Source]) -> Iterator[tuple[str, Location]]:
    """Each with where it begins. A part that does not parse would spoil those after it."""
    for part in parts:
        text = next((each for each in (part.text, without_magics(part.text)) if parse(each)), "")
        offset = 0
        for written, line in zip(part.text.split("\n"), text.split("\n"), strict=False):
            # A prompt or a margin may have been cut from the front of the line.
            indent = len(written) - len(written.lstrip())
            start = part.locate(offset + indent, 0, "import")
            yield line, replace(start, column=start.column - indent)
            offset += len(written) + 1
