"""Prose in a file that is named like requirements: a page, whose pinned lines count too."""

from collections.abc import Mapping

from slopguard.readers.documents import rest
from slopguard.readers.entries import add_pip_style
from slopguard.readers.heads import is_certain_entry
from slopguard.readers.manifests.pip_lines import logical_lines
from slopguard.readers.source import Source


def read(source: Source, environ: Mapping[str, str]) -> None:
    rest.read(source, environ)
    known = {each.location.line for each in source.mentions}
    pinned = source.part(0, len(source.text))
    for line in logical_lines(pinned, {}):
        # "Python>=3.9" says what to run it on.
        is_package = not line.text.lower().startswith(("-", "python>", "python=", "python "))
        if is_package and is_certain_entry(line.text):
            add_pip_style(line)
    source.mentions += [each for each in pinned.mentions if each.location.line not in known]
