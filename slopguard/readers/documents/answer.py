"""A chat answer: all that it tells its reader to install or import."""

from collections.abc import Mapping

from slopguard.readers.documents.blocks import markdown_blocks
from slopguard.readers.documents.pages import read_page
from slopguard.readers.source import Source


def read(source: Source, environ: Mapping[str, str]) -> None:
    read_page(source, markdown_blocks, answer=True)


def read_advice(source: Source) -> None:
    """For pasted code with no fence: the commands in its comments and the sentences around it."""
    page = Source(source.path, source.text)
    read(page, {})
    known = {mention.location for mention in source.mentions}
    source.mentions += [each for each in page.mentions if each.location not in known]
    source.includes += [each for each in page.includes if each not in source.includes[:100]]
