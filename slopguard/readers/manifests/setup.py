"""setup.cfg, and setup.py, which is read and never run."""

import ast
import posixpath
import re
from collections.abc import Iterable

from slopguard.core.model import Level, is_valid_name, normalise
from slopguard.readers.entries import Entry, add_standard
from slopguard.readers.ini import Sections, read_ini
from slopguard.readers.manifests.setup_values import GAP, Evaluator, TooComplex, Value
from slopguard.readers.manifests.task_runners import add_partly_known, read_tox_sections
from slopguard.readers.python import imports as python
from slopguard.readers.python.syntax import PARSE_ERRORS, NodeOffsets, last_word, syntax_tree
from slopguard.readers.source import MAX_SETUP_LENGTH, OverLimit, Source, ignores_after, quoted

_CFG_LISTS = ("install_requires", "setup_requires", "tests_require")
_INTERPOLATION = re.compile(r"%\([\w.-]++\)s")
_MARKER = re.compile(r"""["'(]|(?:python|sys|os|platform|implementation)[_.]\w++\s*+[=!<>~in]""")

_SETUP_LISTS = (*_CFG_LISTS, "extras_require")
_LIST_NAME = re.compile("|".join(_SETUP_LISTS))
_PRINT_STATEMENT = re.compile(r"""\bprint(?= ++[\w"'])""")
_LITERAL_LIST = re.compile(
    rf"""(?:{_LIST_NAME.pattern})\s*+=\s*+[\[(]((?:[\s,]++|#.*+|"[^"\n]*+"|'[^'\n]*+')*+)"""
)
_LITERAL = re.compile(r"""#.*+|"([^"\n]*+)"|'([^'\n]*+)'""")
_OPENING_QUOTE = re.compile(r"""[a-zA-Z]{0,2}(?:"{3}|'{3}|["'])""")


def read_setup_cfg(source: Source) -> None:
    sections = read_ini(source)
    options = sections.get("options", {})
    for name in sections.get("metadata", {}).get("name", ()):
        if is_valid_name(name.text):
            source.own_projects.append(normalise(name.text))
    extras = sections.get("options.extras_require", {})
    for lines in [*(options.get(key, []) for key in _CFG_LISTS), *extras.values()]:
        _read_list(lines)
    if "tox:tox" in sections:
        read_tox_sections(source, sections)
    _read_roots(source, sections)
    source.drop_own_projects()


def _read_list(lines: list[Entry]) -> None:
    if lines and lines[0].text.startswith("file:"):
        for line in [lines[0].cut(len("file:")), *lines[1:]]:
            for file in line.split(","):
                file.include()
        return
    for line in lines:
        if _INTERPOLATION.fullmatch(line.text):
            continue  # Another list of the same section, which is read anyway.
        # A value on one line is a list with semicolons, unless a marker follows.
        parts = list(line.split(";"))
        listed = len(lines) == 1 and not any(_MARKER.match(part.text) for part in parts)
        for part in parts if listed else [line]:
            add_standard(part)


def _read_roots(source: Source, sections: Sections) -> None:
    for line in sections.get("options", {}).get("package_dir", ()):
        for pair in line.text.split(","):
            package, _, folder = pair.rpartition("=")
            source.import_roots.append(_package_root(package.strip(), folder.strip()))
    for section, key in (("options.packages.find", "where"), ("tool:pytest", "pythonpath")):
        for line in sections.get(section, {}).get(key, ()):
            source.import_roots += map(posixpath.normpath, line.text.split())


def _package_root(package: str, folder: str) -> str:
    """The import root that one pair of `package_dir` implies."""
    folder = posixpath.normpath(folder)
    for _ in package.split(".") if package else ():
        folder = posixpath.dirname(folder)
    return folder or "."


def read_setup_py(source: Source) -> None:
    python.read_python(source)
    if len(source.text) > MAX_SETUP_LENGTH:
        raise OverLimit(MAX_SETUP_LENGTH, "characters for a setup.py")
    try:
        tree = syntax_tree(_PRINT_STATEMENT.sub("_   =", source.text))
    except PARSE_ERRORS as error:
        _recover(source, error)
    else:
        _Setup(source, tree).read()
    source.drop_own_projects()
    source.mentions[:] = dict.fromkeys(source.mentions)


def _recover(source: Source, error: Exception) -> None:
    text = source.text
    if not _LIST_NAME.search(text):
        return
    at, reason = 0, "it is nested too deeply"
    if isinstance(error, SyntaxError):
        at = min(source.offset_at(error.lineno or 1, max(error.offset or 1, 1)), len(text))
        reason = error.msg
    shown = quoted(reason, limit=200)[1:-1]
    source.problem(at, f"invalid Python, so some dependencies may be unchecked: {shown}")
    known = len(source.problems)
    for listed in _LITERAL_LIST.finditer(text):
        for literal in _LITERAL.finditer(text, *listed.span(1)):
            if group := literal.lastindex:
                add_standard(Entry.aligned(source, literal[group], *literal.span(group)))
    del source.problems[known:]


class _Setup:
    def __init__(self, source: Source, tree: ast.Module) -> None:
        self._source = source
        self._tree = tree
        self._evaluator = Evaluator(tree)
        self._offsets = NodeOffsets(source.text)
        self._done: set[Value] = set()

    def read(self) -> None:
        for call in ast.walk(self._tree):
            if isinstance(call, ast.Call) and last_word(call.func) == "setup":
                for keyword in (*_SETUP_LISTS, "name", "package_dir", "packages"):
                    try:
                        self._read_argument(call, keyword)
                    except (TooComplex, RecursionError):
                        if keyword in _SETUP_LISTS:
                            self._unread(call, keyword)

    def _read_argument(self, call: ast.Call, keyword: str) -> None:
        values = self._evaluator.argument(call, keyword)
        if keyword in _SETUP_LISTS:
            self._add(values, keyword)
            return
        for value in values:
            if not value.text or GAP in value.text:
                continue
            if keyword == "name" and is_valid_name(value.text):
                self._source.own_projects.append(normalise(value.text))
            elif keyword == "package_dir" and value.keys:
                self._source.import_roots.append(_package_root(value.keys[0], value.text))
            elif keyword == "packages" and value.kind == "folder":
                self._source.import_roots.append(posixpath.normpath(value.text))

    def _add(self, values: Iterable[Value], keyword: str) -> None:
        gaps = []
        for value in values:
            value = value._replace(keys=(), listed=False)
            if value in self._done:
                continue
            self._done.add(value)
            # A table of dependencies, read whole, often has the one for `python_requires` too.
            if re.match(r"python\s*+[<>=~!]", value.text):
                continue
            file = value.text.rpartition(f"{GAP}/")[2]
            if value.kind == "file" and GAP not in file:
                self._entry(value)._replace(text=file).include()
            elif value.kind == "file" or value.text.startswith(GAP):
                gaps.append(value.node)
            else:
                self._add_text(value, keyword)
        if gaps:
            self._unread(gaps[0], keyword)

    def _add_text(self, value: Value, keyword: str) -> None:
        for line in self._entry(value).split("\n"):
            line = line._replace(text=line.text.partition(" #")[0])
            for entry in line.split(" ") if value.kind == "words" else [line]:
                if GAP in entry.text:
                    add_partly_known(entry, f"part of '{keyword}'")
                elif not entry.text.startswith("#"):
                    add_standard(entry)

    def _unread(self, node: ast.expr, keyword: str) -> None:
        at = self._offsets.of(node.lineno, node.col_offset)
        if "*" not in ignores_after(self._source, at):
            message = f"part of '{keyword}' is only known by running setup.py, and was not checked"
            self._source.problem(at, message, Level.WARN)

    def _entry(self, value: Value) -> Entry:
        node, source = value.node, self._source
        start = self._offsets.of(node.lineno, node.col_offset)
        end = self._offsets.of(node.end_lineno or node.lineno, node.end_col_offset or 0)
        quote = _OPENING_QUOTE.match(source.text, start)
        entry = Entry.aligned(source, value.text, quote.end() if quote else start, end)
        return entry._replace(ignores=ignores_after(source, end))
