"""The environments and tasks of tox, Hatch and PDM."""

import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Any

from slopguard.core.model import Level, Name, normalise
from slopguard.readers.documents.install_lines import INDEX_VARIABLE, INSTALLER, read_script
from slopguard.readers.entries import TOO_LONG, Entry, Parsed
from slopguard.readers.ini import Sections, read_ini
from slopguard.readers.manifests.origins import (
    Origin,
    add_named,
    as_specifier,
    one_install,
    redirect,
    strings,
    text_of,
    undeclared,
)
from slopguard.readers.manifests.requirements import add_line
from slopguard.readers.source import (
    MAX_LINE_LENGTH,
    UNKNOWN,
    Excerpt,
    Piece,
    Source,
    command_line,
    quoted,
    substitute,
)
from slopguard.readers.toml import KeyPath, TomlDocument

_FIELD = re.compile(r"\$?\{(?:[^{}\n]|\{[^{}\n]*+\})*+\}")
_IGNORE_FAILURE = re.compile(r"^[ \t]*+[-!] ?(?=[a-z$])", re.MULTILINE)
_COMMAND_KEY = re.compile(
    r"(?:extra-)?scripts|tasks|(?:pre|post)-install-commands|before-(?:all|build|test)|test-command"
)

_ROOT = re.compile(r"\{(?:toxinidir|tox_root|root(?::\w++)*+)\}")
_WITH_DEFAULT = re.compile(r"\{(?:env|matrix):[^{}:]++:([^{}]*+)\}")
_BUILT_HERE = re.compile(r"(?:-e\s*+)?\{(?:distshare|distdir|toxworkdir|work_dir|packages?)\}")
_NAME_BEFORE = re.compile(r"([A-Za-z0-9][\w.-]*+)\s*+(?:[\[<>=!~;]|\{(?:env|matrix):\w*VERSION)")

# `py3{11,12}-!lint, docs: `, or tox 3's `:index-name:`. The colon of an address is neither.
_TOX_CONDITION = re.compile(r"(?:(?:[\w.!, -]|\{[\w.!, -]*+\})++:(?![/\\])|:\w++:)\s*+")
_TOX_COMMANDS = ("commands_pre", "commands", "commands_post")
# Stricter, since a command has spaces and colons of its own.
_TOX_COMMAND_CONDITION = re.compile(r"(?:[\w.!{}-]|, ?)++ ?:\s++")
_TOX_REFERENCE = re.compile(r"\{\[([^\]{}]++)\]([\w-]++)\}")
_TOX_INDEXES = re.compile(rf"(?:{INDEX_VARIABLE.pattern})\s*+=\s*+(\S++)")

_HATCH_LISTS = ("dependencies", "extra-dependencies")

_PDM = ("tool", "pdm")


def read_tasks(document: TomlDocument, path: KeyPath, *, is_command: bool = False) -> None:
    """Every command in the tables under `path`."""
    value = document.peek(*path)
    if isinstance(value, dict):
        for key in (key for key in value if key not in ("help", "description", "env", "tools")):
            if key == "test-requires":
                _read_test_requirements(document, (*path, key))
            is_under = is_command or _COMMAND_KEY.fullmatch(key) is not None
            read_tasks(document, (*path, key), is_command=is_under)
    elif isinstance(value, list) and is_command and path[-1] == "cmd":
        _read_word_list(document, path)
    elif isinstance(value, list):
        for item in document.items(path):
            read_tasks(document, item, is_command=is_command)
    elif is_command and (entry := document.entry_if_string(path)) and INSTALLER.search(entry.text):
        _read_task(document.source, entry.characters())


def _read_test_requirements(document: TomlDocument, path: KeyPath) -> None:
    """cibuildwheel gives these to pip: an array of arguments, or one string of them."""
    if entry := document.entry_if_string(path):
        _read_task(document.source, [("pip install ", entry.offset_of(0)), *entry.characters()])
    elif isinstance(document.peek(*path), list):
        words = [(each.text, each.offset_of(0)) for each in document.entries(path)]
        _read_task(document.source, command_line([("pip", 0), ("install", 0), *words]))


def _read_task(source: Source, pieces: Iterable[Piece]) -> None:
    filled = substitute(Excerpt(source, pieces), _FIELD, UNKNOWN)
    read_script(substitute(filled, _IGNORE_FAILURE, ""), into=source)


def _read_word_list(document: TomlDocument, path: KeyPath) -> None:
    """A command given as an array of words."""
    items = filter(None, map(document.entry_if_string, document.items(path)))
    words = [(each.text, each.offset_of(0)) for each in items]
    if any(INSTALLER.search(text) for text, _ in words):
        _read_task(document.source, command_line(word for word in words if word[0] != "-"))


def add_partly_known(entry: Entry, shown: str) -> None:
    """The name is checked if it is spelled out. If not, a dependency is left unread."""
    if name := _NAME_BEFORE.match(entry.text):
        entry.add_requirement(Parsed(name[1]))
    else:
        message = f"{shown} is only known when the tool runs, so it was not checked"
        entry.problem(message, level=Level.WARN)


def read_tox(source: Source) -> None:
    if source.path.lower().endswith(".toml"):
        with TomlDocument(source).reading() as document:
            read_tox_tables(document, ())
    else:
        read_tox_sections(source, read_ini(source))


def read_tox_sections(source: Source, sections: Sections) -> None:
    seen: set[tuple[str, str]] = set()
    with undeclared(source):
        for core in ("tox", "tox:tox"):
            for line in _tox_lines(sections, core, "requires", seen):
                _add_template(line)
    for name, section in sections.items():
        if name.startswith(("testenv", "pkgenv")):
            with one_install(source):
                for line in _tox_lines(sections, name, "deps", seen):
                    _add_template(line)
                for line in section.get("setenv", []) + section.get("set_env", []):
                    source.indexes += _TOX_INDEXES.findall(line.text)
                for key in _TOX_COMMANDS:
                    _read_task(source, _tox_script(section.get(key, [])))


def _tox_lines(
    sections: Sections, section: str, key: str, seen: set[tuple[str, str]]
) -> Iterator[Entry]:
    """Those of a setting and of the ones that it refers to, whatever their conditions."""
    pending = [(section, key)]
    for place in pending:
        if place in seen:
            continue
        seen.add(place)
        for line in sections.get(place[0], {}).get(place[1], ()):
            if not line.text.startswith(("-", "file:")) and (
                found := _TOX_CONDITION.match(line.text)
            ):
                line = line.cut(found.end())
            line = line._replace(text=line.text.removesuffix("\\").rstrip())
            mentions = _TOX_REFERENCE.findall(line.text)
            if mentions and not _TOX_REFERENCE.sub("", line.text).strip():
                pending += [(it.lower(), of.lower().replace("-", "_")) for it, of in mentions]
            elif line.text:
                yield line


def _add_template(entry: Entry) -> None:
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
        add_line(entry.piece(text))


def _tox_script(lines: list[Entry]) -> Iterator[Piece]:
    for line in lines:
        condition = _TOX_COMMAND_CONDITION.match(line.text)
        yield from line.cut(condition.end() if condition else 0).characters()
        yield "\n", line.offset_of(len(line.text))


def read_tox_tables(document: TomlDocument, tox: KeyPath = ("tool", "tox")) -> None:
    source = document.source
    with undeclared(source):
        for entry in document.entries((*tox, "requires")):
            _add_template(entry)
    bases = [(*tox, "env_run_base"), (*tox, "env_pkg_base")]
    for environment in bases + document.children((*tox, "env")):
        with one_install(source):
            for item in _strings_under(document, (*environment, "deps")):
                if line := document.entry(item):
                    for each in line.split("\n"):
                        _add_template(each)
            for key in _TOX_COMMANDS:
                if isinstance(document.peek(*environment, key), list):
                    for command in document.items((*environment, key)):
                        if isinstance(document.peek(*command), list):
                            _read_word_list(document, command)
    legacy = (*tox, "legacy_tox_ini")
    if isinstance(document.peek(*legacy), str):
        start, end = document.positions.values[legacy]
        ini = source.part(source.text.find("\n", start, end) + 1 or end - 3, end - 3)
        read_tox_sections(ini, read_ini(ini))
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


def read_hatch(source: Source) -> None:
    with TomlDocument(source).reading() as document:
        read_hatch_tables(document, ())
        read_tasks(document, ())


def read_hatch_tables(document: TomlDocument, hatch: KeyPath = ("tool", "hatch")) -> None:
    for environment in document.children((*hatch, "envs")):
        with one_install(document.source):
            for path in _hatch_dependencies(document, environment):
                if entry := document.entry(path):
                    _add_template(entry)
            for variable in document.children((*environment, "env-vars")):
                if INDEX_VARIABLE.fullmatch(str(variable[-1])):
                    document.source.indexes += (document.get(variable, str) or "").split()
    build = (*hatch, "build")
    targets = [build, *document.children((*build, "targets"))]
    hooks = [hook for target in targets for hook in document.children((*target, "hooks"))]
    for path in [(*hatch, "env", "requires"), *((*it, "dependencies") for it in targets + hooks)]:
        for entry in document.entries(path):
            _add_template(entry)
    files = (*hatch, "metadata", "hooks", "requirements_txt")
    for path in [(*files, "files"), *document.children((*files, "optional-dependencies"))]:
        for entry in document.entries(path):
            entry.include()


def _hatch_dependencies(document: TomlDocument, environment: KeyPath) -> Iterator[KeyPath]:
    for key in _HATCH_LISTS:
        yield from document.items((*environment, key))
    for kind in document.children((*environment, "overrides")):
        for condition in document.children(kind):
            for key in (*_HATCH_LISTS, *(f"set-{each}" for each in _HATCH_LISTS)):
                for item in document.items((*condition, key)):
                    yield (*item, "value") if text_of(document.peek(*item), "value") else item


def read_pdm_tables(document: TomlDocument) -> None:
    source = document.source
    for group in document.children((*_PDM, "dev-dependencies")):
        for entry in document.entries(group):
            add_line(entry)
    with undeclared(source):
        for path in document.children((*_PDM, "resolution", "overrides")):
            value = document.get(path, str) or ""
            origin = Origin(url=value if "://" in value else None)
            add_named(document.key(path), as_specifier(value), origin)
    if indexes := document.tables((*_PDM, "source")):
        names = {mention.name for mention in source.mentions}
        redirect(source, {name: [_pdm_origin(name, indexes)] for name in names})


def _pdm_origin(name: Name, indexes: list[dict[str, Any]]) -> Origin:
    def lists(index: dict[str, Any], key: str) -> bool:
        return any(fnmatchcase(name, normalise(glob)) for glob in strings(index.get(key)))

    chosen = [index for index in indexes if lists(index, "include_packages")] or [
        index for index in indexes if not lists(index, "exclude_packages")
    ]
    return Origin(tuple(url for index in chosen if (url := text_of(index, "url"))))
