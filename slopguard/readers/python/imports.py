"""The imports of Python source, whether or not it parses.

The search goes from one "import" to the next. Only where the words around it form a statement is
the lexer asked whether it is code, so most of a file is never looked at.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from itertools import groupby, islice
from typing import NamedTuple

from slopguard.core.installers import PROGRAMS
from slopguard.core.model import ImportStatement
from slopguard.readers import documents, manifests, python
from slopguard.readers.python.syntax import PythonLexer, matches_in_code, parse
from slopguard.readers.source import MAX_MENTIONS, NO_IGNORES, OverLimit, Source, read_ignores

OPTIONAL = "the import is optional"
TYPING_ONLY = "the import is only for type checking"
PLATFORM_ONLY = "the import depends on the platform or Python version"

_MAX_PROBES = 500
_PROBE = re.compile(r"""(?:importorskip|find_spec)\(\s*+(?:\w++\s*+=\s*+)?["']([\w.]++)["']""")

_GAP = r"(?:[^\S\n]|\\\n)"
# Hyphens are no Python, but models write `import scikit-learn`.
_WORD = r"[^\W\d][\w\-\u0300-\u036f]*+"
_DOTTED = rf"{_WORD}(?:{_GAP}*+\.{_GAP}*+{_WORD})*+"

_KEYWORD = re.compile(r"import(?<!\wimport)\b")
_PLAIN_HEAD = re.compile(r"([ \t]*+)(?:from ([\w.]++) )?")
_PLAIN_STATEMENT = re.compile(
    r"from (?:(\w++)|\.)[\w.]*+ import |import (\w++)[\w.]*+(?: as \w++)? *+[#\n]", re.ASCII
)
# Matched against the reversed text before "import": the only way to look behind without bound.
_BACK_GAP = r"(?:[^\S\n]|\n\\|[\u200b\ufeff])"
_REVERSED_HEAD = (
    rf"(?:{_BACK_GAP}*+((?:[\w.\-\u0300-\u036f]|{_BACK_GAP})+?)(?<!\w)morf)?"
    rf"(?:{_BACK_GAP}++yzal)?"  # Python 3.15's `lazy import`.
    rf"{_BACK_GAP}*(?:[\n;:]|>>>|\Z)"
)
_FROM_MODULE = re.compile(rf"{_GAP}*+({_DOTTED}){_GAP}*+(?=import)")
_MODULE = re.compile(rf"{_GAP}*+({_DOTTED})(?:{_GAP}++as{_GAP}++\w++)?{_GAP}*+(,)?")
_INNER_GAP = r"(?:[\s\\]|#.*+)"
_ALIAS = rf"(?!(?:import|from|def|class)\b)\w++(?:{_INNER_GAP}++as{_INNER_GAP}++\w++)?"
_NAMES = re.compile(
    rf"{_GAP}*+(?:\((?:[\s,\\]++|#.*+|{_ALIAS})*+\)?|(?:[,*]|{_GAP}|(?!import\b)\w++)*+)"
)
_NAME = re.compile(rf"#.*|\bas{_INNER_GAP}++\w*+|(\w++|\*)")
_CLEAN_END = re.compile(r"[^\S\n]*+(?:$|#|;[^\S\n]*+\w)", re.MULTILINE)
_COMMENT = re.compile(r"""(?:[^"'#\n]++|"[^"\n]*+"|'[^'\n]*+')*+(#.*+)?""")
# One for each initial: `re` seeks a fixed first letter faster than `in` seeks a short word.
_INSTALLERS = [
    re.compile(rf"(?:{'|'.join(programs)})(?![a-z])")
    for _, programs in groupby(sorted(PROGRAMS), key=lambda program: program[0])
]
_COLOUR = re.compile(r"\x1b\[[0-9;]*+m")
_GAPS = re.compile(r"[\s\\]+")
_LOOKS_LIKE_CODE = re.compile(
    r"^(?:(?:async )?def |class |[\w.]++(?: = [\w.]++)?\((?![=!~<>]))", re.M
)


class _Statement(NamedTuple):
    start: int
    end: int
    modules: list[tuple[int, int]]
    """Spans; none for a relative import."""
    names: tuple[str, ...]
    nested: bool
    """It may be inside a block."""


def read_python(source: Source) -> None:
    text = source.text
    source.is_python = True
    if (null := text.find("\0")) >= 0:
        source.problem(null, "this is a null byte: the file is damaged, or is not Python source")
    if "\x1b" in text:
        # Code captured from a terminal. Spaces take the codes' place, so that offsets hold.
        text = _COLOUR.sub(lambda code: " " * len(code[0]), text)
    has_comments = "slopguard:" in text
    statements, regions = _find(text) if has_comments or _has_wanted(source, text) else ([], {})
    if "import_module(" in text or "__import__(" in text:
        _add_imports_by_string(text, statements, regions)
    if "sys.path" in text or "site.addsitedir" in text:
        source.import_roots += python.calls.path_edits(text)
    excused: dict[int, str | None] = {}
    wanted = [_modules(source, text, statement) for statement in statements]
    starts = {each.start for each, modules in zip(statements, wanted, strict=True) if modules}
    for start, nested in regions.items():
        if offsets := [offset for offset in nested if offset in starts]:
            excused.update(zip(offsets, python.blocks.excuses(text, start, offsets), strict=True))
    comments = _Comments(source) if has_comments else None
    probes = _Probes(text if starts else "")
    for statement, modules in zip(statements, wanted, strict=True):
        ignores = comments.ignores(statement) if comments else NO_IGNORES
        guard = excused.get(statement.start)
        for module, start, end in modules:
            excuse = guard or probes.excuse(module, start, statement.nested)
            location = source.locate(start, end - start, "import")
            source.imports.append(
                ImportStatement(module, location, statement.names, excuse, ignores)
            )
    _read_requests(source)


def _has_wanted(source: Source, text: str) -> bool:
    """False if every import is plainly one to skip. Then it does not matter which are code."""
    if source.skips is None:
        return True
    for _, head, _ in _candidates(text):
        plain = _PLAIN_STATEMENT.match(text, head)
        if plain is None:
            return True
        top = plain[1] or plain[2]  # None for a relative import.
        if top and not source.skips(top):
            return True
    return False


def _find(text: str) -> tuple[list[_Statement], dict[int, list[int]]]:
    """The import statements, and the nested ones' offsets by a top-level start before them."""
    lexer = PythonLexer(text)
    statements: list[_Statement] = []
    quoted: list[tuple[_Statement, int]] = []
    regions: dict[int, list[int]] = {}
    top_level = 0
    for keyword, head, nested in _candidates(text):
        if len(statements) + len(quoted) > MAX_MENTIONS:
            raise OverLimit(MAX_MENTIONS, "imports")
        if nested and lexer.position < head:
            definition = max(
                text.rfind("\ndef ", lexer.position, head),
                text.rfind("\nclass ", lexer.position, head),
            )
            if definition >= 0 and lexer.in_code(definition + 1):
                top_level = definition + 1
        if not lexer.in_code(head):
            if head == keyword or not lexer.in_code(keyword):
                if text.startswith(('"""', "'''"), lexer.last_token[0]):
                    quoted.append((_statement(text, keyword, head, False), lexer.last_token[1]))
                continue
            head = keyword  # The "from" was the end of a comment.
        statement = _statement(text, keyword, head, nested)
        statements.append(statement)
        if not nested:
            top_level = head
        elif statement.modules:
            regions.setdefault(top_level, []).append(head)
    if quoted and (swallowed := _swallowed(text, quoted)):
        lexer.in_code(len(text))
        if lexer.ended_in_string:
            statements = sorted(statements + swallowed)
    return statements, regions


def _candidates(text: str) -> Iterator[tuple[int, int, bool]]:
    """Each "import" that may be a statement's: its offset, the statement's, and if it is nested."""
    floor = 0
    for found in _KEYWORD.finditer(text):
        keyword = found.start()
        start = text.rfind("\n", floor, keyword) + 1 or floor
        plain = _PLAIN_HEAD.fullmatch(text, start, keyword)
        if plain and text[start - 2 : start] != "\\\n":
            head = plain.end(1)
            yield keyword, head, head > start
        else:
            while start > floor and text[start - 2 : start] == "\\\n":
                start = text.rfind("\n", floor, start - 1) + 1 or floor
            if back := re.match(_REVERSED_HEAD, text[start:keyword][::-1]):
                yield keyword, keyword - back.end(1) - 4 if back[1] else keyword, True
        floor = keyword


def _statement(text: str, keyword: int, head: int, nested: bool) -> _Statement:
    end = keyword + len("import")
    if head == keyword:
        modules = []
        while module := _MODULE.match(text, end):
            modules.append(module.span(1))
            end = module.end()
            if len(modules) > MAX_MENTIONS:
                raise OverLimit(MAX_MENTIONS, "imports")
            if not module[2]:
                break
        return _Statement(head, end, modules, (), nested)
    listed = _NAMES.match(text, end)
    assert listed is not None
    module = _FROM_MODULE.match(text, head + len("from"))
    if module is None:
        return _Statement(head, listed.end(), [], (), nested)
    names = tuple(filter(None, _NAME.findall(listed[0])))
    return _Statement(head, listed.end(), [module.span(1)], names, nested)


def _swallowed(text: str, quoted: list[tuple[_Statement, int]]) -> list[_Statement]:
    """Those in a string that, if a closing quote is missing somewhere, is really code.

    Such a string runs to the end of the file, or is closed by what looks like an opening quote.
    """
    return [
        statement
        for statement, end in quoted
        if _CLEAN_END.match(text, statement.end)
        and (
            end == len(text)
            or text[end].isalnum()
            or text[max(end - 100, 0) : end - 3].rstrip("rbfu").rstrip().endswith((":", "=", "("))
        )
    ]


def _add_imports_by_string(
    text: str, statements: list[_Statement], regions: dict[int, list[int]]
) -> None:
    spans = python.calls.imports_by_string(text)
    if calls := [_Statement(at, end, [(start, end)], (), True) for at, start, end in spans]:
        regions[0] = sorted([*regions.get(0, ()), *(call.start for call in calls)])
        statements += calls
        statements.sort()


def _modules(source: Source, text: str, statement: _Statement) -> list[tuple[str, int, int]]:
    found = []
    for start, end in statement.modules:
        module = _spelling(text[start:end])
        if not (source.skips and source.skips(module.partition(".")[0])):
            found.append((module, start, end))
    return found


def _spelling(module: str) -> str:
    if not module.isascii():
        module = unicodedata.normalize("NFKC", module)
    if module.replace(".", "").isidentifier():
        return module
    return _GAPS.sub("", module).replace("-", "_")


class _Comments:
    """Finds the ignore comments on a statement's lines, reading each comment once."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._line_end = -1
        self._on_line = NO_IGNORES

    def ignores(self, statement: _Statement) -> frozenset[str]:
        rules = NO_IGNORES
        at = statement.start
        while at <= statement.end:
            if at > self._line_end:
                rest = _COMMENT.match(self._source.text, at)
                assert rest is not None
                self._line_end = rest.end()
                self._on_line = read_ignores(self._source, *rest.span(1)) if rest[1] else NO_IGNORES
            rules |= self._on_line
            at = self._line_end + 1
        return rules


class _Probes:
    """The modules that a file asks for before it relies on them, as with `pytest.importorskip`."""

    def __init__(self, text: str) -> None:
        self._first: dict[str, dict[str, int]] = {}
        if "importorskip(" not in text and "util.find_spec(" not in text:
            return
        for call in islice(matches_in_code(_PROBE, text), _MAX_PROBES):
            under_top = self._first.setdefault(call[1].partition(".")[0], {})
            under_top.setdefault(f"{call[1]}.", call.start())

    def excuse(self, module: str, offset: int, nested: bool) -> str | None:
        """An import in a function may run after a call that stands below it."""
        if not self._first:
            return None
        dotted = f"{module}."
        for probed, at in self._first.get(module.partition(".")[0], {}).items():
            if (nested or at < offset) and (dotted.startswith(probed) or probed.startswith(dotted)):
                return OPTIONAL
        return None


def _read_requests(source: Source) -> None:
    """What the file asks to have installed. Few do, so the readers are loaded on a sign of it."""
    text = source.text
    if "/// script" in text:
        manifests.uv.read_script_block(source)
    names_installer = any(each.search(text) for each in _INSTALLERS)
    is_for_nox = "install(" in text and ("session." in text or "nox" in text)
    if names_installer or is_for_nox:
        documents.in_python.read_commands(source)


def recognises(text: str) -> bool:
    if text.startswith("#!") and "python" in text.partition("\n")[0]:
        return True
    statements, _ = _find(text)
    for statement in statements:
        # The word alone imports nothing: in a list of names, it is a project's name.
        imports_something = statement.modules or text.startswith("from", statement.start)
        if imports_something and _CLEAN_END.match(text, statement.end):
            return True
    return _LOOKS_LIKE_CODE.search(text) is not None and parse(text) is not None
