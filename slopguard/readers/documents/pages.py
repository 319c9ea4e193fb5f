"""Documentation, notebooks and chat answers: prose with code in it."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from slopguard.core.installers import ANY_PROGRAM, STEMS
from slopguard.core.model import Level
from slopguard.readers.documents import in_python, install_lines, scripts
from slopguard.readers.documents.blocks import (
    Block,
    loose_requirements,
    markdown_blocks,
    read_prose,
    read_whole_imports,
    rest_blocks,
)
from slopguard.readers.documents.examples import (
    FILE_NAME,
    PLAIN_LABELS,
    PYTHON_LABELS,
    read_as,
    read_block,
)
from slopguard.readers.documents.install_lines import INSTALLER, read_script
from slopguard.readers.entries import add_pip_style
from slopguard.readers.formats import format_of, reader_for
from slopguard.readers.heads import is_certain_entry
from slopguard.readers.manifests import pyproject, requirements
from slopguard.readers.manifests.requirements import logical_lines
from slopguard.readers.python import imports as python
from slopguard.readers.python.syntax import matches_in_code
from slopguard.readers.source import MAX_LINES, Excerpt, OverLimit, Source, cut, substitute

_TREE_FOLDER = re.compile(r"(?:[\u251c\u2514]\u2500*+|[|`+]--) *+(\w++)/|^[ \t]*+(\w++)/ *+$", re.M)
_FILE_TITLE = re.compile(
    r"^[\s#*`_>\d.)(-]*+(?:(?:file(?:name)?|create|in|save as)\b[\s:*`]*+)?([\w./-]+\.py)\b"
    r"|[\u251c\u2514|`+][\u2500-]++ *+([\w./-]+\.py)\b",
    re.IGNORECASE,
)
_SAYS_TO_SAVE = re.compile(r"(?i)\b(?:save|create|put|cat|called|named|file)\b")
_WARNS_AGAINST = re.compile(r"(?i)\b(?:not|never|avoid|rename|shadow\w*+|conflict\w*+)\b|n't\b")
# Projects go by such names too: discord.py, web3.py.
_LIBRARY = re.compile(
    r"(?i)\binstall(?:ing)? [`*]*+[\w.-]+\.py\b"
    r"|(?<![\w.-])[\w.-]+\.py[`*]*+ (?:library|package|framework|wrapper|sdk|is an?)\b"
)

_EXAMPLE = "the import is in an example"

# One character for one, so that columns hold.
_TYPOGRAPHY = str.maketrans(
    "\u00a0\u202f\u2009\u2003\u2002\u3000\u201c\u201d\u201e\u2018\u2019\u2011\u2010\u2212",
    '      """\'\'---',
)
_INVISIBLE = re.compile(
    r"\x1b\[[0-9;]*+m|[\0\u200b\u2060\ufeff\u00ad]|(?<= )[\u2013\u2014](?=[a-zA-Z-])"
)

_FENCE = re.compile(r"^[ \t>]*+(`{3,}+|~{3,}+)[ \t]*+([\w+-]*+)[^`\n]*+$", re.MULTILINE)
_FORMAT_SIGNS = {
    "notebook": r'\A\s*+\{(?=[\s\S]*"(?:cell_type|nbformat)"\s*+:)',
    "devcontainer": r'\A(?://.*+|\s)*+\{(?=[\s\S]*"(?:postCreate|onCreate|postStart)Command"\s*+:)',
    "langgraph": r'\A\s*+\{(?=[\s\S]*"graphs"\s*+:)(?=[\s\S]*"dependencies"\s*+:)',
    "home-assistant": r'\A\s*+\{(?=[\s\S]*"domain"\s*+:)(?=[\s\S]*"requirements"\s*+:)',
    "mcp": r'\A\s*+\{(?=[\s\S]*"command"\s*+:)(?=[\s\S]*"(?:mcpServers|servers|args)")',
    "shell": r"\A#!.*\b(?:ba|z|k|da)?sh\b",
    "dockerfile": r"\A(?:[ \t]*+(?:#.*+|ARG .*+)?\n)*+FROM \S++(?: \S++){0,3} *+$",
    "conda": r"\A(?:(?:#.*+)?\n)*+(?:name|channels|dependencies):(?=[\s\S]*^ *+- pip:)",
    "pixi": r"\A(?![\s\S]*^\[tool\.pixi)[\s\S]*^\[(?:[\w-]++\.)*+pypi-dependencies\]",
    "pipfile": r"^\[(?:dev-)?packages\]$",
    "workflow": r"^(?:jobs|steps|stages|runs): *+$",
}
_COMMAND = re.compile(rf"\b(?:{ANY_PROGRAM})[\d.]*+ ++(?:install|add)\b|^uvx ", re.M)
_SENTENCE = re.compile(
    r"(?<![^\W\d_])[^\W\d_]++[,:]?(?: [^\W\d_]++[,:]?){2}|[^\W\d_]{2}[.!?]\s*+\Z"
)
_DATA = re.compile(r'\s*+(?:[{<]|\[[\s"{\[]|import .* from [\'"])')

_NONSENSE = ("foo", "bar", "baz", "foobar", "spam", "eggs", "example")
# As in `mkdocs-foo-plugin`. The others are words of real names too, such as `progress-bar`.
_NONSENSE_PARTS = frozenset(("foo", "baz", "foobar"))
_THING = r"(?:package|pkg|library|lib|module|project|dependency|dep|plugin|tool|app|extension)s?"
_OWNER = r"(?:your|my|some|the|this|that|another|other|any|a|new|example|sample|desired|missing)"
_PLACEHOLDER_PACKAGE = re.compile(
    rf"(?:{_OWNER}-?){{1,2}}(?:(?:python|private|cool|awesome|custom)-?)?{_THING}"
    r"(?:-?name)?(?:-?\d|-[a-c])?"
    r"(?:-here)?|(?:package|pkg|library|module|project|dependency|plugin|tool)s?"
    r"(?:-?names?)?(?:-?\d|-?[a-cxyz]|-here)?|(?:lib|app)-name|name(?:-of-.*)?|your-.*"
    rf"|my-.*-{_THING}|x{{3,}}|xyz|[xyz]"
)
_PLACEHOLDER_MODULE = re.compile(
    rf"{_OWNER}_?(?:{_THING}|site|script|code|file|models?)(?:_?name)?\d?|your_\w*|my_\w*"
    r"|(?:package|module|project|app)_?name"
)

_CELL_MAGIC = re.compile(r"(?:[ \t]*+(?:#.*+)?\n)*+[ \t]*+%%(\w++|!)(.*+)\n?")
_SHELLS = ("bash", "sh", "zsh", "shell", "system", "sx", "!", "cmd", "powershell")
_OTHER_LANGUAGES = frozenset(
    {"html", "javascript", "js", "latex", "markdown", "svg", "sql", "bigquery", "r", "ruby"}
    | {"perl", "julia", "scala", "java", "script", "cython", "groovy", "kotlin"}
)


def read_markdown(source: Source) -> None:
    if _may_name_packages(source.text):
        _read_page(source, markdown_blocks, answer=False)


def _may_name_packages(text: str) -> bool:
    words = ("import", *STEMS, "require", "dependenc")
    lowered = text.lower()
    return any(word in lowered for word in words)


def _read_page(source: Source, split: Callable[[Source], Iterable[Block]], *, answer: bool) -> None:
    page = _as_typed(source)
    found = Source(source.path, "")
    defined = _DefinedModules(page.text)
    for block in split(page):
        if block.label is None:
            read_prose(block.source, sentences=answer)
            read_whole_imports(block.source, indented=not answer)
            if answer:
                listed = Excerpt(block.source, loose_requirements(block.source))
                read_as("requirements", listed)
                found.absorb(listed)
        else:
            read_block(block, answer=answer)
            defined.add_block(block)
        found.absorb(block.source)
    source.mentions += [
        mention
        for mention in dict.fromkeys(found.mentions)
        if not is_placeholder(mention.name, documentation=not answer)
    ]
    source.includes += dict.fromkeys(found.includes)
    source.python_parts += found.python
    own = defined.names()
    for statement in dict.fromkeys(found.imports):
        module = statement.module
        if module.partition(".")[0] in own or _is_placeholder_module(module):
            continue
        if not answer and not statement.excuse:
            statement = statement._replace(excuse=_EXAMPLE)
        source.imports.append(statement)
    if answer:
        source.problems += dict.fromkeys(found.problems)


def _as_typed(source: Source) -> Source:
    """Undo what a chat window or a word processor did to the code."""
    if source.text.isascii() and "\x1b" not in source.text and "\0" not in source.text:
        return source
    plain = Excerpt(source, [(source.text.translate(_TYPOGRAPHY), 0)])

    def typed(found: re.Match[str]) -> str:
        if found[0] not in "\u2013\u2014":
            return ""
        following = plain.text[found.end() : found.end() + 2]
        return "--" if len(following) == 2 and following.isalpha() else "-"

    return substitute(plain, _INVISIBLE, typed)


class _DefinedModules:
    """The modules that a page has its reader create. Importing one names no project."""

    def __init__(self, text: str) -> None:
        lines = (line for line in text.split("\n") if ".py" in line and len(line) < 400)
        self._mentions = Counter(module for line in lines for module in _defined_by(line))
        self._certain = {name for pair in _TREE_FOLDER.findall(text) for name in pair}

    def add_block(self, block: Block) -> None:
        """Once it is read. A file that imports the module it is named for does not define it."""
        text, label = block.source.text, block.label or ""
        imported = {each.module.partition(".")[0] for each in block.source.imports}
        for title in (block.heading, text.lstrip().partition("\n")[0][:400]):
            self._mentions.subtract(
                name for name in _defined_by(title) if name in imported and f"{name}/" not in title
            )
        is_code = label in PLAIN_LABELS and not INSTALLER.match(text.lstrip("$ \n"))
        if text.strip() and (is_code or label in PYTHON_LABELS or label.endswith(".py")):
            self._certain.update(
                name
                for name in modules_in(block.heading)
                if name not in imported or f"{name}/" in block.heading
            )

    def names(self) -> set[str]:
        return self._certain | set(+self._mentions)


def _defined_by(line: str) -> Iterator[str]:
    if title := _FILE_TITLE.search(_LIBRARY.sub("", line)):
        yield from modules_in(title[1] or title[2])
    elif _SAYS_TO_SAVE.search(line) and 'File "' not in line and not _WARNS_AGAINST.search(line):
        yield from modules_in(line)


def _is_placeholder_module(module: str) -> bool:
    return _PLACEHOLDER_MODULE.fullmatch(module.partition(".")[0].lower()) is not None


def read_rest(source: Source) -> None:
    if _may_name_packages(source.text):
        _read_page(source, rest_blocks, answer=False)


def read_answer(source: Source) -> None:
    _read_page(source, markdown_blocks, answer=True)


def modules_in(text: str) -> Iterator[str]:
    """The top-level names under which the Python files in a text could be imported."""
    for name in FILE_NAME.findall(_LIBRARY.sub("", text)):
        path = name.rstrip(".")
        if path.endswith(".py") and not path.startswith("/") and "site-packages" not in path:
            yield from path.removesuffix(".py").split("/")


def read_notes(source: Source) -> None:
    read_rest(source)
    known = {each.location.line for each in source.mentions}
    pinned = source.part(0, len(source.text))
    for line in logical_lines(pinned, {}):
        # "Python>=3.9" says what to run it on.
        is_package = not line.text.lower().startswith(("-", "python>", "python=", "python "))
        if is_package and is_certain_entry(line.text):
            add_pip_style(line)
    source.mentions += [each for each in pinned.mentions if each.location.line not in known]


def read_unknown(source: Source) -> None:
    text = source.text
    if not text.strip():
        source.problem(None, "there is nothing to check: the input is empty")
    elif "\0" in text:
        source.problem(None, "this is binary data, not text; it was not checked")
    elif format := _sniff(text):
        reader_for(format)(source)
        if format == "python" and _COMMAND.search(text):
            _read_advice(source)
    else:
        source.problem(None, "cannot tell what kind of text this is; it was not checked")


def _sniff(text: str) -> str | None:
    if _is_fenced(text):
        return "answer"
    for format, sign in _FORMAT_SIGNS.items():
        if re.search(sign, text, re.MULTILINE):
            return format
    if pyproject.recognises(text):
        return "pyproject"
    has_command = _COMMAND.search(text) is not None
    if python.recognises(text):
        return "python"
    lines = [line.partition("#")[0] for line in text.split("\n")]
    if any(map(_COMMAND.search, lines)):
        return "answer"
    is_all_comments = has_command and not "".join(lines).strip()
    if requirements.recognises(text) and not is_all_comments:
        return "requirements"
    if has_command or (_SENTENCE.search(text[:5000]) and not _DATA.match(text)):
        return "answer"
    return None


def _is_fenced(text: str) -> bool:
    """Fences inside a docstring make no Markdown, nor does a heading underlined with tildes."""
    return any(fence[1][0] == "`" or fence[2] for fence in matches_in_code(_FENCE, text))


def _read_advice(source: Source) -> None:
    """For pasted code with no fence: the commands in its comments and the sentences around it."""
    page = Source(source.path, source.text)
    read_answer(page)
    known = {mention.location for mention in source.mentions}
    source.mentions += [each for each in page.mentions if each.location not in known]
    source.includes += [each for each in page.includes if each not in source.includes[:100]]


def is_placeholder(name: str, *, documentation: bool = False) -> bool:
    if documentation and (name in _NONSENSE or not _NONSENSE_PARTS.isdisjoint(name.split("-"))):
        return True
    return _PLACEHOLDER_PACKAGE.fullmatch(name) is not None


def read_notebook(source: Source) -> None:
    if not source.text.strip():
        return
    if source.text.startswith("version https://"):
        source.problem(None, "this is a Git LFS pointer; the notebook was not checked", Level.WARN)
        return
    try:
        notebook = json.loads(source.text, strict=False)
    except json.JSONDecodeError as error:
        source.problem(error.pos, f"this notebook is not valid JSON: {error.msg}")
        return
    except (RecursionError, ValueError):
        source.problem(None, "this notebook's JSON is too deep or its numbers too long to read")
        return
    cells = _cells(notebook)
    if cells is None:
        source.problem(None, "this is JSON, but no notebook: it has no list of cells")
        return
    written: set[str] = set()
    lines = 0
    for number, cell in enumerate(cells, start=1):
        text = _text(cell)
        part = Source(source.path, text or "", cell=number)
        if (lines := lines + 1 + part.text.count("\n")) > MAX_LINES:
            raise OverLimit(MAX_LINES, "lines")
        if text is None:
            part.problem(0, "this cell has no source text")
        elif cell.get("cell_type") == "markdown":
            read_markdown(part)
        elif cell.get("cell_type") == "code":
            _read_code(part, _language(notebook, cell), written)
            install_lines.note_other_managers(part)
        source.absorb(part)
    source.mentions[:] = [r for r in source.mentions if not is_placeholder(r.name)]
    source.imports[:] = [i for i in source.imports if i.module.partition(".")[0] not in written]


def _get(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _cells(notebook: Any) -> list[Any] | None:
    if isinstance(cells := _get(notebook, "cells"), list):
        return cells
    if isinstance(sheets := _get(notebook, "worksheets"), list):  # Format 3.
        lists = [_get(sheet, "cells") for sheet in sheets]
        return [cell for cells in lists if isinstance(cells, list) for cell in cells]
    return None


def _text(cell: Any) -> str | None:
    if not isinstance(cell, dict):
        return None
    text = cell.get("source", cell.get("input", ""))
    if isinstance(text, list) and all(isinstance(line, str) for line in text):
        return "".join(text)
    return text if isinstance(text, str) else None


def _language(notebook: Any, cell: Any) -> str:
    named = (
        _get(cell, "metadata", "vscode", "languageId")
        or _get(notebook, "metadata", "kernelspec", "language")
        or _get(notebook, "metadata", "language_info", "name")
    )
    return str(named or "python").lower()


def _read_code(cell: Source, language: str, written: set[str]) -> None:
    magic = _CELL_MAGIC.match(cell.text)
    name, arguments = (magic[1].lower(), magic[2].split()) if magic else ("", [])
    if name == "script" and arguments:
        name = arguments[0].rpartition("/")[2]
    body = cut(cell, magic.end() if magic else 0, len(cell.text))
    if name in ("writefile", "file"):
        target = arguments[-1].strip("\"'") if arguments else ""
        written.update(modules_in(target.removeprefix("/")))
        if format := format_of(target):
            read_as(format, body)
    elif name in _SHELLS or language in (*_SHELLS, "shellscript"):
        read_script(body, scripts.dialect_of(name or language))
    elif name in _OTHER_LANGUAGES:
        return
    elif "python" in language or "python" in name or language in ("pyspark", "sage"):
        python.read_python(body)
    else:
        in_python.read_commands(body)
    cell.absorb(body)
