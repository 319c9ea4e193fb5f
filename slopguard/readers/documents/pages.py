"""What documentation and chat answers have in common: prose with examples in it."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace

from slopguard.readers.documents.blocks import Block
from slopguard.readers.documents.defined import DefinedModules
from slopguard.readers.documents.examples import read_as, read_block
from slopguard.readers.documents.excerpt import Excerpt
from slopguard.readers.documents.prose import loose_requirements, read_prose, read_whole_imports
from slopguard.readers.documents.words import is_placeholder, is_placeholder_module
from slopguard.readers.source import Source

EXAMPLE = "the import is in an example"

# One character for one, so that columns hold.
_TYPOGRAPHY = str.maketrans(
    "\u00a0\u202f\u2009\u2003\u2002\u3000\u201c\u201d\u201e\u2018\u2019\u2011\u2010\u2212",
    '      """\'\'---',
)
_INVISIBLE = re.compile(
    r"\x1b\[[0-9;]*+m|[\0\u200b\u2060\ufeff\u00ad]|(?<= )[\u2013\u2014](?=[a-zA-Z])"
)


def read_page(source: Source, split: Callable[[Source], Iterable[Block]], *, answer: bool) -> None:
    page = _as_typed(source)
    found = Source(source.path, "")
    defined = DefinedModules(page.text)
    for block in split(page):
        if block.label is None:
            read_prose(block.source, sentences=answer)
            read_whole_imports(block.source, indented=not answer)
            if answer:
                listed = Excerpt(block.source, loose_requirements(block.source))
                read_as("requirements", listed)
                found.absorb(listed)
        else:
            read_block(block, answer=answer)
            defined.add_block(block)
        found.absorb(block.source)
    source.mentions += [
        mention
        for mention in dict.fromkeys(found.mentions)
        if not is_placeholder(mention.name, documentation=not answer)
    ]
    source.includes += dict.fromkeys(found.includes)
    source.python_parts += found.python
    own = defined.names()
    for statement in dict.fromkeys(found.imports):
        module = statement.module
        if module.partition(".")[0] in own or is_placeholder_module(module):
            continue
        if not answer and not statement.excuse:
            statement = replace(statement, excuse=EXAMPLE)
        source.imports.append(statement)
    if answer:
        source.problems += dict.fromkeys(found.problems)


def _as_typed(source: Source) -> Source:
    """Undo what a chat window or a word processor did to the code."""
    if source.text.isascii() and "\x1b" not in source.text and "\0" not in source.text:
        return source
    text = source.text.translate(_TYPOGRAPHY)
    pieces = []
    at = 0
    for found in _INVISIBLE.finditer(text):
        pieces.append((text[at : found.start()], at))
        at = found.end()
        if found[0] in "\u2013\u2014":
            pieces.append(("--" if text[at + 1 : at + 2].isalpha() else "-", found.start()))
    return Excerpt(source, [*pieces, (text[at:], at)])
