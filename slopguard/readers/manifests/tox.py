"""tox.ini, and tox's TOML form in tox.toml or [tool.tox]."""

import re
from collections.abc import Iterator, Mapping

from slopguard.readers.documents.excerpt import Piece
from slopguard.readers.entries import Entry
from slopguard.readers.manifests.ini import Sections, cut, read_ini, split
from slopguard.readers.manifests.origins import one_install, undeclared
from slopguard.readers.manifests.requirements import LineReader
from slopguard.readers.manifests.tasks import characters, read_arguments, read_task
from slopguard.readers.manifests.templates import add_template
from slopguard.readers.source import Source
from slopguard.readers.toml_document import TomlDocument
from slopguard.readers.toml_positions import KeyPath

# `py3{11,12}-!lint, docs: `, or tox 3's `:index-name:`. The colon of an address is neither.
_CONDITION = re.compile(r"(?:(?:[\w.!, -]|\{[\w.!, -]*+\})++:(?![/\\])|:\w++:)\s*+")
_COMMANDS = ("commands_pre", "commands", "commands_post")
# Stricter, since a command has spaces and colons of its own.
_COMMAND_CONDITION = re.compile(r"(?:[\w.!{}-]|, ?)++ ?:\s++")
_REFERENCE = re.compile(r"\{\[([^\]{}]++)\]([\w-]++)\}")
_INDEX_VARIABLE = re.compile(r"(?:PIP|UV)_(?:(?:EXTRA_)?INDEX_URL|FIND_LINKS)\s*+=\s*+(\S++)")


def read(source: Source, environ: Mapping[str, str]) -> None:
    if source.path.lower().endswith(".toml"):
        document = TomlDocument(source)
        with document.reading():
            read_tables(document, ())
    else:
        read_sections(source, read_ini(source))


def read_sections(source: Source, sections: Sections) -> None:
    reader = LineReader()
    seen: set[tuple[str, str]] = set()
    with undeclared(source):
        for core in ("tox", "tox:tox"):
            for line in _lines(sections, core, "requires", seen):
                add_template(line, reader)
    for name, section in sections.items():
        if name.startswith(("testenv", "pkgenv")):
            with one_install(source):
                for line in _lines(sections, name, "deps", seen):
                    add_template(line, reader)
                for line in section.get("setenv", []) + section.get("set_env", []):
                    source.indexes += _INDEX_VARIABLE.findall(line.text)
                for key in _COMMANDS:
                    read_task(source, _script(section.get(key, [])))


def _script(lines: list[Entry]) -> Iterator[Piece]:
    for line in lines:
        condition = _COMMAND_CONDITION.match(line.text)
        yield from characters(cut(line, condition.end() if condition else 0))
        yield "\n", line.offset_of(len(line.text))


def _lines(
    sections: Sections, section: str, key: str, seen: set[tuple[str, str]]
) -> Iterator[Entry]:
    """Those of a setting and of the ones that it refers to, whatever their conditions."""
    pending = [(section, key)]
    for place in pending:
        if place in seen:
            continue
        seen.add(place)
        for line in sections.get(place[0], {}).get(place[1], ()):
            if not line.text.startswith(("-", "file:")) and (found := _CONDITION.match(line.text)):
                line = cut(line, found.end())
            line = line._replace(text=line.text.removesuffix("\\").rstrip())
            mentions = _REFERENCE.findall(line.text)
            if mentions and not _REFERENCE.sub("", line.text).strip():
                pending += [(it.lower(), of.lower().replace("-", "_")) for it, of in mentions]
            elif line.text:
                yield line


def read_tables(document: TomlDocument, tox: KeyPath = ("tool", "tox")) -> None:
    source = document.source
    reader = LineReader()
    with undeclared(source):
        for entry in document.entries((*tox, "requires")):
            add_template(entry, reader)
    bases = [(*tox, "env_run_base"), (*tox, "env_pkg_base")]
    for environment in bases + document.children((*tox, "env")):
        with one_install(source):
            for item in _strings_under(document, (*environment, "deps")):
                if line := document.entry(item):
                    for each in split(line, "\n"):
                        add_template(each, reader)
            for key in _COMMANDS:
                if isinstance(document.peek(*environment, key), list):
                    for command in document.items((*environment, key)):
                        if isinstance(document.peek(*command), list):
                            read_arguments(document, command)
    legacy = (*tox, "legacy_tox_ini")
    if isinstance(document.peek(*legacy), str):
        start, end = document.positions.values[legacy]
        ini = source.part(source.text.find("\n", start, end) + 1 or end - 3, end - 3)
        read_sections(ini, read_ini(ini))
        source.absorb(ini)


def _strings_under(document: TomlDocument, path: KeyPath) -> Iterator[KeyPath]:
    """A table among them stands for another setting, which is read anyway, or for a choice."""
    value = document.peek(*path)
    if isinstance(value, list):
        for item in document.items(path):
            yield from _strings_under(document, item)
    elif isinstance(value, dict):
        for key in ("then", "else", "default"):
            yield from _strings_under(document, (*path, key))
    else:
        yield path
