"""What the TOML locks share: a quick way through their bulk, versions, and one entry."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

from slopguard.core.model import normalise
from slopguard.readers.manifests.origins import Origin, add_named, text_of
from slopguard.readers.source import Source, quoted
from slopguard.readers.toml_document import TomlDocument
from slopguard.readers.toml_positions import KeyPath

# Most of a lock is lines that add nothing here, and parsing them would take most of the time.
# Only lines exactly as the tools write them are passed over; any other is parsed.
_STRING = r'"[^"\\\n]*+"'
_REST = (
    rf'(?:, (?:hash|hashes|size|upload[-_]time) = (?:{_STRING}|[\w:.+-]++|\{{ \w++ = "\w*+" \}}))*+'
    r" ?\},\n"
)
_FOLDERS = r"(?:[\w.+-]*+/)*+"
_FILE_END = rf'[\w.+!-]*+"{_REST}'
_BULK = re.compile(
    # After one file, the others with the same host and project.
    rf'\n( ++\{{ ?url = "(https?://[\w.:-]++/){_FOLDERS}([\w.]++-\d){_FILE_END})'
    rf'(?: ++\{{ ?url = "\2{_FOLDERS}\3{_FILE_END})++'
    rf"|\n(files = \[\n)(?: ++\{{file = {_STRING}{_REST})++"
    rf"|\n((?:dependencies|requires-dist) = \[\n)(?: ++\{{ name = {_STRING}"
    rf"(?:, \w++ = (?:{_STRING}|\[{_STRING}\]))*+ \}},\n)++"
)
_ORIGIN = re.compile(r"([a-z][a-z0-9+]*+://)(?:[^/?#\\@]*+@)*+([^/?#\\]*+)", re.IGNORECASE)


@contextmanager
def open_lock(source: Source) -> Iterator[TomlDocument]:
    slim = source.part(0, len(source.text))
    slim.text = _BULK.sub(_blank_lines, slim.text)
    document = TomlDocument(slim)
    with document.reading():
        yield document
    source.absorb(slim)


def _blank_lines(bulk: re.Match[str]) -> str:
    return "\n" + (bulk[1] or bulk[4] or bulk[5]) + "\n" * (bulk[0].count("\n") - 2)


def unknown_version(version: object, known: Iterable[int]) -> str | None:
    if str(version).partition(".")[0] in map(str, known):
        return None
    stated = "is not stated" if version in (None, "") else f"{quoted(str(version))} is unknown"
    return f"the lock's version {stated}, so some entries may be unchecked"


def check_version(document: TomlDocument, path: KeyPath, known: Iterable[int]) -> None:
    if message := unknown_version(document.peek(*path), known):
        document.source.problem(document.positions.offset(path), message)


def packages(document: TomlDocument, key: str) -> Iterator[tuple[KeyPath, dict[str, Any]]]:
    for path in document.items((key,)):
        if (table := document.get(path, dict)) is not None:
            yield path, table


def file_urls(table: dict[str, Any], *keys: str) -> list[str]:
    values = [table.get(key) for key in keys]
    files = [each for value in values for each in (value if isinstance(value, list) else [value])]
    return [url for each in files if (url := text_of(each, "url"))]


def add_locked(
    document: TomlDocument, path: KeyPath, origin: Origin, files: Iterable[str] = ()
) -> None:
    source = document.source
    name = document.entry((*path, "name"))
    if name is None:
        if document.peek(*path, "name") is None:
            document.problem(path, "has no name, so it was not checked")
        return
    version = document.get((*path, "version"), str)
    mention = add_named(name._replace(kind="lock"), f"=={version}" if version else "", origin)
    if mention is None or mention.url:
        return
    # The installer fetches these addresses, whatever the entry says of its name and its index.
    urls = list(files)
    hosts = dict.fromkeys(filter(None, map(_host, urls)))
    for index in origin.indexes:
        hosts.pop(_host(index), None)
    source.mentions[-1] = replace(mention, file_hosts=tuple(hosts))
    if stray := next((url for url in urls if not _is_file_of(mention.name, url)), None):
        source.mentions.append(replace(mention, url=stray, specifier="", indexes=()))


def _host(url: str) -> str:
    found = _ORIGIN.match(url.strip())
    return (found[1] + found[2]).lower() if found else ""


def _is_file_of(name: str, url: str) -> bool:
    file = normalise(unquote(url.partition("#")[0].partition("?")[0].rpartition("/")[2]))
    return file.startswith(f"{name}-") and file[len(name) + 1 :].removeprefix("v")[:1].isdigit()
