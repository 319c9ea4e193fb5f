"""INI text as configparser reads it, with positions, and carrying on past a bad line."""

import re

from slopguard.readers.entries import Entry
from slopguard.readers.ignores import NO_IGNORES, read_ignores
from slopguard.readers.source import Source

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
            value += _entry(source, start, text)
        elif header := _HEADER.match(text):
            section, value = sections.setdefault(header[1].strip().lower(), {}), None
        elif section is not None and (key := _KEY.match(text)) and not _is_requirement(key, text):
            indent = len(line[1])
            value = section.setdefault(key[1].strip().lower().replace("-", "_"), [])
            value += _entry(source, start + key.end(), text[key.end() :])
        else:
            if not broken:
                reason = "this line is no section, no setting and not indented under one"
                source.problem(start, f"invalid INI, so some entries may be unchecked: {reason}")
            broken = True
    return sections


def _is_requirement(key: re.Match[str], text: str) -> bool:
    """`name>=1` that lost its indentation would pass for a setting, and go unchecked."""
    return key[1].endswith(("<", ">", "~", "!")) or text.startswith("==", key.end(1))


def _entry(source: Source, start: int, text: str) -> list[Entry]:
    ignores = NO_IGNORES
    if comment := _COMMENT.search(text):
        if "slopguard" in text:
            ignores = read_ignores(source, start + comment.start(), start + len(text))
        text = text[: comment.start()]
    text = text.rstrip()
    return [Entry(source, text, lambda at: start + at, ignores=ignores)] if text else []


def split(entry: Entry, separator: str) -> list[Entry]:
    """The parts, stripped, that are not empty."""
    parts = []
    at = 0
    for part in entry.text.split(separator):
        if text := part.strip():
            start = at + len(part) - len(part.lstrip())
            parts.append(cut(entry, start, start + len(text)))
        at += len(part) + len(separator)
    return parts


def cut(entry: Entry, start: int, end: int | None = None) -> Entry:
    return entry._replace(
        text=entry.text[start:end], offset_of=lambda at: entry.offset_of(start + at)
    )
