"""Requirement lines with the `{substitutions}` of tox and Hatch."""

import re

from slopguard.core.model import Level
from slopguard.readers import pep508
from slopguard.readers.entries import TOO_LONG, Entry
from slopguard.readers.limits import MAX_LINE_LENGTH
from slopguard.readers.manifests.requirements import LineReader
from slopguard.readers.source import quoted

_ROOT = re.compile(r"\{(?:toxinidir|tox_root|root(?::\w++)*+)\}")
_WITH_DEFAULT = re.compile(r"\{(?:env|matrix):[^{}:]++:([^{}]*+)\}")
_BUILT_HERE = re.compile(r"(?:-e\s*+)?\{(?:distshare|distdir|toxworkdir|work_dir|packages?)\}")
_NAME_BEFORE = re.compile(r"([A-Za-z0-9][\w.-]*+)\s*+(?:[\[<>=!~;]|\{(?:env|matrix):\w*VERSION)")


def add_template(entry: Entry, lines: LineReader) -> None:
    if len(entry.text) > MAX_LINE_LENGTH:
        entry.problem(TOO_LONG)
        return
    text = _ROOT.sub(".", entry.text).replace("{/}", "/")
    text = _WITH_DEFAULT.sub(r"\1", text).strip()
    if not text or _BUILT_HERE.match(text):
        return
    if "{" in text:
        add_partly_known(entry._replace(text=text), quoted(entry.text))
    else:
        lines.read(entry.piece(text))


def add_partly_known(entry: Entry, shown: str) -> None:
    """The name is checked if it is spelled out. If not, a dependency is left unread."""
    if name := _NAME_BEFORE.match(entry.text):
        entry.add_requirement(pep508.Parsed(name[1]))
    else:
        message = f"{shown} is only known when the tool runs, so it was not checked"
        entry.problem(message, level=Level.WARN)
