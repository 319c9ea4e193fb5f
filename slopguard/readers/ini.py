"""INI with positions, as tox and setuptools write it."""

import re

from slopguard.readers.entries import Entry
from slopguard.readers.source import NO_IGNORES, Source, read_ignores

Sections = dict[str, dict[str, list[Entry]]]
"""By section and key, the lines of a value."""

_LINE = re.compile(r"^([^\S\n]*+)([^\s#;].*+)", re.MULTILINE)
_HEADER = re.compile(r"\[([^\]]++)\]")
_KEY = re.compile(r"([^=:]++)[=:]\s*+")
_COMMENT = re.compile(r"(?<!\S)#")


def read_ini(source: Source) -> Sections:
    """Keys come in lower case, with `_` for `-`."""
    sections: Sections = {}
    section: dict[str, list[Entry]] | None = None
    value: list[Entry] | None = None
    indent = 0
    broken = False
    for line in _LINE.finditer(source.text):
        start, text = line.start(2), line[2]
        if value is not None and len(line[1]) > indent:
            value += _value(source, start, text)
        elif header := _HEADER.match(text):
            section, value = sections.setdefault(header[1].strip().lower(), {}), None
        elif section is not None and (key := _KEY.match(text)) and not _is_requirement(key, text):
            indent = len(line[1])
            value = section.setdefault(key[1].strip().lower().replace("-", "_"), [])
            value += _value(source, start + key.end(), text[key.end() :])
        else:
            if not broken:
                reason = "this line is no section, no setting and not indented under one"
                source.problem(start, f"invalid INI, so some entries may be unchecked: {reason}")
            broken = True
    return sections


def _value(source: Source, start: int, text: str) -> list[Entry]:
    ignores = NO_IGNORES
    if comment := _COMMENT.search(text):
        if "slopguard" in text:
            ignores = read_ignores(source, start + comment.start(), start + len(text))
        text = text[: comment.start()]
    text = text.rstrip()
    return [Entry(source, text, lambda at: start + at, ignores=ignores)] if text else []


def _is_requirement(key: re.Match[str], text: str) -> bool:
    """`name>=1` that lost its indentation would pass for a setting, and go unchecked."""
    return key[1].endswith(("<", ">", "~", "!")) or text.startswith("==", key.end(1))
