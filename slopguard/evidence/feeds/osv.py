"""Reads the malware records from a zip of OSV records. Nothing is unpacked to disk."""

from __future__ import annotations

import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from packaging.version import InvalidVersion, Version

from slopguard.core.model import Name, is_valid_name, normalise
from slopguard.evidence.feeds.hijacks import reports_malware, without_open_ends
from slopguard.evidence.feeds.shapes import WrongShape, field, load_json, time_field
from slopguard.store.config.sources import MEGABYTE, Unusable

MAX_BYTES = 512 * MEGABYTE
MAX_RECORD_BYTES = 8 * MEGABYTE
MAX_UNPACKED_BYTES = 1024 * MEGABYTE
MAX_DIRECTORY_BYTES = 32 * MEGABYTE

_MEMBER = re.compile(r"(?:MAL|PYSEC)-[\w.-]{1,60}\.json", re.ASCII)
_ID = re.compile(r"(?:MAL|PYSEC)-[\w.-]{1,60}", re.ASCII)
_EVERY_VERSION = ""
# At one version, a range that is fixed there ends before the next one begins.
_EVENTS = ("fixed", "introduced", "last_affected")


class Records(NamedTuple):
    by_name: dict[Name, dict[str, list[str]]]
    """Each record's id and specifiers; none means every version."""
    dated: float
    """When the newest was last changed."""


class _BoundedFile(io.BufferedReader):
    """zipfile loads the whole directory in one read, and builds an object for each entry."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size is not None and size > MAX_DIRECTORY_BYTES:
            raise Unusable("holds too many files")
        return super().read(size)


def read_records(path: Path) -> Records:
    by_name: dict[Name, dict[str, list[str]]] = {}
    dated = 0.0
    for member, data in _members(path):
        if member.startswith("PYSEC-"):
            # Nearly all are of vulnerabilities, and a bad one must not cost the malware records.
            with suppress(WrongShape, Unusable):
                if reports_malware(record := load_json(data)):
                    _add(record, by_name, without_open_ends)
            continue
        try:
            record = load_json(data)
            dated = max(dated, time_field(record, "modified"))
            _add(record, by_name, list)
        except WrongShape as fault:
            raise Unusable(f"holds a bad record, {member}: {fault}") from None
    return Records(by_name, dated)


def _add(
    record: dict[str, Any],
    by_name: dict[Name, dict[str, list[str]]],
    narrowed: Callable[[list[str]], list[str]],
) -> None:
    identifier = field(record, "id", str)
    if not _ID.fullmatch(identifier) or field(record, "withdrawn", str, ""):
        return
    for name, specifiers in _affected(record).items():
        whole = not specifiers or _EVERY_VERSION in specifiers
        by_name.setdefault(name, {})[identifier] = [] if whole else narrowed(specifiers)


def _members(path: Path) -> Iterator[tuple[str, bytes]]:
    try:
        with _BoundedFile(io.FileIO(path)) as file, zipfile.ZipFile(file) as archive:
            named = ((each.filename.rpartition("/")[2], each) for each in archive.infolist())
            wanted = [(name, each) for name, each in named if _MEMBER.fullmatch(name)]
            if sum(each.file_size for _, each in wanted) > MAX_UNPACKED_BYTES:
                raise Unusable(f"unpacks to more than {MAX_UNPACKED_BYTES // MEGABYTE} MB")
            for name, member in wanted:
                if member.file_size > MAX_RECORD_BYTES:
                    raise Unusable(f"holds a record of over {MAX_RECORD_BYTES // MEGABYTE} MB")
                # zipfile puts no bound on what the other methods inflate.
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise Unusable("is compressed by a method other than deflate")
                with archive.open(member) as stream:
                    yield name, stream.read(member.file_size + 1)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise Unusable(f"is not a whole, readable zip file ({str(error)[:100]})") from None


def _affected(record: dict[str, Any]) -> dict[Name, list[str]]:
    found: dict[Name, dict[str, None]] = {}
    for entry in field(record, "affected", list, []):
        package = field(entry, "package", dict, {})
        if package.get("ecosystem") != "PyPI":
            continue
        if is_valid_name(spelling := field(package, "name", str)):
            found.setdefault(normalise(spelling), {}).update(dict.fromkeys(_specifiers(entry)))
    return {name: list(specifiers) for name, specifiers in found.items()}


def _specifiers(entry: dict[str, Any]) -> Iterator[str]:
    listed = field(entry, "versions", list, [])
    yield from map(_pin, listed)
    for span in field(entry, "ranges", list, []):
        if field(span, "type", str, "ECOSYSTEM") == "GIT":
            continue
        try:
            yield from _intervals(field(span, "events", list))
        except InvalidVersion:
            # The bounds cannot be ordered. A list of versions then says best what is meant.
            if not listed:
                yield _EVERY_VERSION


def _pin(version: object) -> str:
    if not isinstance(version, str):
        raise WrongShape('expected "versions" to hold text')
    try:
        return f"=={Version(version)}"
    except ValueError:
        return f"==={version}"


def _intervals(events: list[Any]) -> list[str]:
    """Events may come in any order."""
    bounds: list[tuple[Version, int]] = []
    limits: list[str] = []
    is_open = False
    for event in events:
        for order, kind in enumerate(_EVENTS):
            text = field(event, kind, str, "")
            if (kind, text) == ("introduced", "0"):  # Before every version, even 0.dev0.
                is_open = True
            elif text:
                bounds.append((_public(text), order))
        if limit := field(event, "limit", str, ""):
            limits.append(limit)
    if not is_open and all(_EVENTS[order] != "introduced" for _, order in bounds):
        raise WrongShape('expected a range to have an "introduced" event')

    intervals: list[list[str]] = [[]] if is_open else []
    for version, order in sorted(bounds):
        kind = _EVENTS[order]
        if kind == "introduced" and not is_open:
            intervals.append([f">={version}"])
        elif kind != "introduced" and is_open:
            intervals[-1].append(_below(version) if kind == "fixed" else f"<={version}")
        is_open = kind == "introduced"
    ceiling = [_below(max(map(_public, limits)))] if limits and "*" not in limits else []
    return [",".join(clauses + ceiling) for clauses in intervals]


def _public(text: str) -> Version:
    try:
        return Version(Version(text).public)
    except ValueError:
        raise InvalidVersion(text) from None


def _below(version: Version) -> str:
    # `<2.0` would leave out 2.0rc1, which OSV counts as before the fix.
    return f"<={version},!={version}"
