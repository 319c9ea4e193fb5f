"""Documents that list installed releases: SBOMs and pip's lists. Their content tells the format."""

import json
import re
from collections.abc import Callable
from typing import Any

from slopguard.audit import sboms
from slopguard.audit.documents import DamagedDocument, ReleaseList, tables
from slopguard.audit.releases import (
    MANAGERS,
    InstalledPackages,
    Provenance,
    address_origin,
    base_name,
    direct_origin,
    local_origin,
    origin_by_place,
)
from slopguard.core.model import Name, Problem, Requirement, is_valid_name, normalise
from slopguard.core.versions import claim_for, claims_of
from slopguard.readers import entries
from slopguard.readers.entries import Entry
from slopguard.readers.manifests.origins import strings, text_of
from slopguard.readers.manifests.requirements import add_line, logical_lines
from slopguard.readers.source import MAX_MENTIONS, OverLimit

_FROZEN = re.compile(r"[\w.-]++(?:\[[^\]]*+\])?(?:\s*+===?\s*+\w|\s++@\s++[\w+]++:)|-e\s++\S")
_NAME_AT = re.compile(r"([\w.-]++)(?:\[[^\]]*+\])?\s*+@")
_PIN = re.compile(r"===?([^,*]++)")
# pip's comment: "# Editable install with no version control (app==1.0)".
_EDITABLE = re.compile(r"^# Editable [^(\n]*+\(([\w.-]++)===?([^)\n]*+)\)\n(?:#.*+\n)*+", re.M)
_EGG = re.compile(r"[#&]egg=([\w.-]++)")
_HEAD_LENGTH = 100_000

_NAME_PLACE = r'"name"\s*+:\s*+"([^"]*+)'
_TABLE_HEAD = re.compile(r"^(Package +Version\b.*+)\r?\n-++ [- ]++\r?$", re.MULTILINE)
_HEADING = re.compile(r"[A-Z]\w*+(?: [a-z]++)*+")
_COLUMNS = ("installer", "location", "editable_project_location")
_ROW = re.compile(r"(\S++) ++(\d\S*+)(?: .*+)?")

MAX_DOCUMENT_BYTES = 64 * 1024 * 1024
"""More than a manifest may have: the SBOM of an image lists its every file."""

_UNKNOWN = (
    "this is not a CycloneDX document (JSON or XML), an SPDX document (JSON or tag-value), "
    "or the output of `pip list`, `pip inspect` or `pip freeze`"
)

# Marks, not parses: a document that is cut short is still told, and reported as damaged.
_SBOM = re.compile(
    r'"(?:bomFormat\\?"\s*+:\s*+\\?"CycloneDX|bom-ref")'
    r'|"(?:spdxVersion|SPDXID|spdxId|payloadType)\\?"\s*+:'
)
_INSPECTION = re.compile(r'"installed"\s*+:\s*+\[\s*+(?:\]|\{\s*+"metadata)')


def is_listing(data: bytes) -> bool:
    """Whether it is in one of the formats, whole or damaged."""
    return _reader_for(_text(data[:MAX_DOCUMENT_BYTES])) is not None


def read(label: str, data: bytes) -> InstalledPackages:
    """`label` is the path that locations show. What cannot be read is among the problems."""
    if len(data) > MAX_DOCUMENT_BYTES:
        message = f"the file is over the limit of {MAX_DOCUMENT_BYTES >> 20} MiB and was not read"
        return InstalledPackages(problems=[Problem(label, 0, message)])
    document = ReleaseList(label, _text(data))
    try:
        reader = _reader_for(document.text) or _refuse
        reader(document)
    except DamagedDocument as fault:
        document.source.problems.append(Problem(label, fault.line, str(fault), column=fault.column))
    except OverLimit as limit:
        document.source.problem(None, str(limit))
    return document.finish()


def _text(data: bytes) -> str:
    # PowerShell redirects to UTF-16. A stray byte, as in a description, hides no name.
    return data.decode(json.detect_encoding(data), "replace")


def _reader_for(text: str) -> Callable[[ReleaseList], None] | None:
    if re.match(r"\s*+\{", text) and _INSPECTION.search(text):
        return _read_inspection
    if re.match(r"\s*+(?:\[\s*+)?\{", text) and _SBOM.search(text):
        return sboms.read_json
    if re.match(r"\s*+\{", text):
        return None
    if re.match(r'\s*+\[\s*+(?:\]|\{\s*+"(?:name|version|editable_project_location)")', text):
        return _read_json_list
    if re.match(r"\s*+<", text):
        return sboms.read_cyclonedx_xml if "cyclonedx.org/schema/bom" in text else None
    if re.search(r"^SPDXVersion:", text, re.MULTILINE):
        return sboms.read_spdx_tags
    if _TABLE_HEAD.search(text, 0, 4000):
        return _read_table
    return _read_freeze if _is_freeze(text) else None


def _refuse(document: ReleaseList) -> None:
    if not document.text.strip():
        raise DamagedDocument("the file is empty")
    if re.match(r'\s*+(?:\{|\[\s*+[\[{"])', document.text):
        document.json()  # If it is damaged, that is the better message.
    raise DamagedDocument(_UNKNOWN)


def _is_freeze(text: str) -> bool:
    """A bare word does not count: it may be anything, such as a folder in a list for `watch`."""
    lines = (line.strip() for line in text[:_HEAD_LENGTH].splitlines())
    entries = [line for line in lines if line and not line.startswith(("#", "--"))]
    frozen = sum(_FROZEN.match(line) is not None for line in entries)
    return frozen > 0 and 2 * frozen >= len(entries)


def _read_freeze(document: ReleaseList) -> None:
    source = document.source
    comments = {each.end(): (each[1], each[2]) for each in _EDITABLE.finditer(source.text)}
    for number, line in enumerate(logical_lines(source, {})):
        if number == MAX_MENTIONS:
            raise OverLimit(MAX_MENTIONS, "requirements and options")
        add_line(line)
        offset, is_editable = line.offset_of(0), line.text.startswith(("-e", "--editable"))
        if source.mentions:
            _add_named(document, source.mentions.pop(), offset, is_editable)
        elif source.local_paths:
            path = source.local_paths.pop()
            name, version = comments.get(offset) or _release_of(line, path)
            origin: Provenance = "editable" if is_editable else local_origin(path)
            document.add(name, version, offset, origin)
        elif source.includes:
            source.includes.clear()
            document.problem(offset, "an audit follows no included file; `slopguard scan` does")
        source.mentions.clear()


def _add_named(document: ReleaseList, found: Requirement, offset: int, is_editable: bool) -> None:
    pin = _PIN.fullmatch(found.specifier)
    if is_editable:
        document.add(found.name, "", offset, "editable")
    elif found.url:
        version = _version_in(found.url, found.name)
        document.add(found.name, version, offset, *address_origin(found.url))
    else:
        document.add(found.name, pin[1] if pin else "", offset)
        if not pin:
            document.problem(offset, "this gives no installed version; only the name was checked")


def _release_of(line: Entry, path: str) -> tuple[str, str]:
    if named := _NAME_AT.match(line.text) or _EGG.search(path):
        return named[1], _version_in(path, normalise(named[1]))
    name = base_name(path)
    # uv names no editable project. It is only counted, so its folder's name will do.
    return next(iter(claims_of(name)), (name if is_valid_name(name) else "unnamed", ""))


def _version_in(address: str, name: Name) -> str:
    claim = claim_for(name, base_name(address))
    return claim.version if claim else ""


def _read_json_list(document: ReleaseList) -> None:
    for entry in tables({"the list": document.json()}, "the list"):
        name = text_of(entry, "name")
        origin = _listed_origin(entry)
        document.add(name, text_of(entry, "version"), document.offset_of(_NAME_PLACE, name), origin)


def _read_inspection(document: ReleaseList) -> None:
    for entry in tables(document.json(), "installed"):
        metadata = entry.get("metadata")
        name = text_of(metadata, "name")
        origin, url = direct_origin(entry.get("direct_url"))
        owner = _installed_by(text_of(entry, "installer"), text_of(entry, "metadata_location"))
        if owner and (owner != "unknown" or origin == "index"):
            origin, url = owner, None
        requires = _required(metadata.get("requires_dist")) if isinstance(metadata, dict) else ()
        offset = document.offset_of(_NAME_PLACE, name)
        document.add(name, text_of(metadata, "version"), offset, origin, url, requires)


def _read_table(document: ReleaseList) -> None:
    head = _TABLE_HEAD.search(document.text)
    assert head
    # By each column's key in the JSON form.
    starts = {e[0].lower().replace(" ", "_"): e.start() for e in _HEADING.finditer(head[1])}

    def cell(row: str, heading: str) -> str:
        start = starts.get(heading, len(row))
        return row[start : min((n for n in starts.values() if n > start), default=None)].strip()

    for line in re.compile(r"\S.*+").finditer(document.text, head.end()):
        if row := _ROW.fullmatch(line[0]):
            origin = _listed_origin({key: cell(row[0], key) for key in _COLUMNS})
            document.add(row[1], row[2], line.start(), origin)
        elif not line[0].startswith("[notice]"):
            document.problem(line.start(), "this is not a name and a version; it was not checked")


def _listed_origin(entry: dict[str, Any]) -> Provenance:
    if text_of(entry, "editable_project_location"):
        return "editable"
    # `pip list -v` gives the record's folder. One that names no installer is an egg-info.
    record = f"{text_of(entry, 'location')}/any.egg-info"
    return _installed_by(text_of(entry, "installer"), record) or "index"


def _installed_by(installer: str, path: str) -> Provenance | None:
    installer = installer.strip().lower()
    return MANAGERS.get(installer) if installer else origin_by_place(path)


def _required(lines: Any) -> tuple[str, ...]:
    """Without those of extras: nothing records which extras were asked for."""
    always = (each for each in strings(lines) if "extra" not in each.partition(";")[2])
    return tuple(found[1] for each in always if (found := entries.recognise_name(each)))
