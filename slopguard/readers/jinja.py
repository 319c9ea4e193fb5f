"""A manifest that is a Jinja template, as cookiecutter and Copier keep them."""

import re
from collections.abc import Callable
from dataclasses import replace

from slopguard.core.model import Level, Problem, Reading
from slopguard.readers.documents.excerpt import UNKNOWN, substitute
from slopguard.readers.source import Source

_TAG = re.compile(r"(?<!\$)\{\{[^{}\n]*+\}\}|\{%[^{}]*%\}|\{#[^{}]*#\}")
_MESSAGE = "this file is a template, so only its plain entries were checked"


def reread(source: Source, read: Callable[[Source], None], *, by_line: bool) -> Reading | None:
    """None unless a tag is what made `source` unreadable.

    With `by_line`, the format's lines stand alone, so a fault on one with no tag is a real one.
    """
    faults = [(each.line, each.text) for each in source.problems if each.rule == "unreadable"]
    faults += [(each.location.line, each.location.text) for each in source.includes]
    line = min((number for number, text in faults if _has_tag(text)), default=None)
    if line is None:
        return None
    plain = substitute(source, _TAG, lambda tag: UNKNOWN if tag[0][1] == "{" else "")
    read(plain)
    plain.problems[:] = [
        each
        for each in plain.problems
        if each.rule != "unreadable" or (by_line and not _has_tag(each.text))
    ]
    plain.problems.append(Problem(source.path, line, _MESSAGE, Level.WARN))
    plain.includes[:] = [replace(each, optional=True) for each in plain.includes]
    return plain.reading()


def _has_tag(line: str) -> bool:
    code = line.partition(" #")[0]
    return _TAG.search(code) is not None or code.lstrip().startswith(("{%", "{#"))
