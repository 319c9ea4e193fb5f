"""The code in a transcript of an interactive session, without the prompts and the output."""

import re
from collections.abc import Iterator

from slopguard.readers.python.syntax import matches_in_code, parse
from slopguard.readers.source import Excerpt, Piece, Source, after, cut, lines_of

_PROMPT = re.compile(r"^[ \t]*+(?:>>>|In \[\d++\]:)(?: |$)", re.MULTILINE)
_CONTINUATION = re.compile(r"[ \t]*+\.\.\.:?(?: |$)")
_FAILURE = re.compile(r"[ \t]*+(?:Traceback \(most|[\w.]*Error\b(?::| ++Traceback))")


def typed_code(source: Source) -> list[Source]:
    """Each statement apart, after any code above the first prompt. Other text is given whole."""
    first = next(matches_in_code(_PROMPT, source.text), None)  # Not in a docstring.
    if first is None:
        return [source]
    above, rest = cut(source, 0, first.start()), cut(source, first.start(), len(source.text))
    typed: list[Source] = [Excerpt(rest, each) for each in _statements(rest)]
    return [above, *typed] if parse(above.text) else typed


def transcript_in(text: Source) -> list[Source]:
    """In text of no known language: all that follows the first prompt, if there is one."""
    first = _PROMPT.search(text.text) if ">>>" in text.text else None
    return [cut(text, first.start(), len(text.text))] if first else []


def _statements(source: Source) -> Iterator[list[Piece]]:
    """Without those that are shown to fail, since the author knows of that."""
    statement: list[Piece] = []
    has_output = False
    for line in lines_of(source):
        if prompt := _PROMPT.match(line[0]):
            if statement:
                yield statement
            statement, has_output = [after(line, prompt.end())], False
        elif statement and not has_output and (prompt := _CONTINUATION.match(line[0])):
            statement.append(after(line, prompt.end()))
        elif _FAILURE.match(line[0]):
            statement = []
        else:
            has_output = True
    if statement:
        yield statement
