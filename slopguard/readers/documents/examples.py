"""Reads one code block of a document, by its label, its heading or its looks."""

import re
from collections.abc import Iterator

from slopguard.readers.documents import blocks, configuration, scripts
from slopguard.readers.documents.blocks import Block
from slopguard.readers.documents.install_lines import INSTALLER, read_script
from slopguard.readers.formats import format_of, is_manifest, reader_for
from slopguard.readers.manifests import pyproject
from slopguard.readers.python import imports as python
from slopguard.readers.source import Excerpt, Piece, Source, cut, lines_of, substitute

_HERE_DOCUMENT = re.compile(r"""(?<!<)<<-? ?(["']?)([A-Za-z_]\w*+)\1""")
_WRITTEN_FILE = re.compile(r"""(?:>|\btee (?:-a )?) *+["']?([\w./-]++)""")
_RUNS_PYTHON = re.compile(r"\bpython[\d.]*+ ")
_INLINE_CODE = re.compile(r"""\bpython[\d.]*+ -c (?:"([^"]*+)"|'([^']*+)')""")
_ECHO = re.compile(r"""\b(?:echo(?: -e)?|printf) (?:"([^"]*+)"|'([^']*+)'|([\w.=-]++)) *+>?(?=>)""")
_ESCAPED_LINE_END = re.compile(r"\\n")

FILE_NAME = re.compile(r"(?<![\w./-])[\w./-]++")

_SHELL_LABELS = frozenset(
    {"sh", "bash", "zsh", "fish", "shell", "console", "terminal", "shell-session", "shellsession"}
    | {"sh-session", "shell-script", "shellscript", "commandline", "cli", "bash-session"}
)
PYTHON_LABELS = ("python", "python3", "python2", "py", "py3", "pycon", "ipython", "ipython3", "pyi")
PLAIN_LABELS = ("", "text", "txt", "plaintext", "plain", "pip", "none", "default", "code")
_SETTINGS_LABELS = ("toml", "ini", "cfg", "yaml", "yml", "json", "jsonc", "json5")
# Other labels, such as "dockerfile", are read as a file's name.
_FORMAT_LABELS = {
    "yaml": "workflow",
    "yml": "workflow",
    "docker": "dockerfile",
    "make": "makefile",
    "just": "justfile",
}
_DOCKERFILE = re.compile(r"^(?:FROM|RUN) \S", re.MULTILINE)
_WORKFLOW = re.compile(r"^[ \t]*+(?:- )?(?:run|script|steps):", re.MULTILINE)
_CONDA = re.compile(r"^[ \t]*+- pip:", re.MULTILINE)
_PIPFILE = re.compile(r"^\[(?:dev-)?packages\]", re.MULTILINE)
_PYTHON_PROMPT = re.compile(r"^[ \t]*+(?:>>>|\.\.\.:?|In \[\d++\]:)(?: |$)", re.MULTILINE)
_REQUIREMENT = re.compile(r"[A-Za-z0-9][\w.-]*+(?:\[[\w, .-]*+\])? *+(?:([=~<>!]=|[<>]) *+\d.*+)?")
_LISTS_PACKAGES = re.compile(r"(?i)\b(?:requirements|dependencies|packages)\W*+$")
_DIFF_MARGIN = re.compile(r"^(?:(?:-|\+\+\+|@@|diff |index ).*+|\+ ?(?=\S)|[+ ])", re.MULTILINE)
_BARE_DEPENDENCIES = re.compile(r"(?:\s++|#.*+)*+dependencies *+= *+\[")
_COMMENT = re.compile(r"(?<!\S)#.*+")


def read_block(block: Block, *, answer: bool) -> None:
    source, label = block.source, block.label or ""
    if not source.text.strip():
        return
    if label in ("diff", "patch"):
        added = substitute(source, _DIFF_MARGIN, "")
        read_block(Block(added, "", block.heading), answer=answer)
        source.absorb(added)
    elif format := _manifest_format(block, answer):
        read_as(format, source)
    elif answer and label in ("toml", *PLAIN_LABELS) and _BARE_DEPENDENCIES.match(source.text):
        table = Excerpt(source, [("[project]\n", 0), (source.text, 0)])
        read_as("pyproject", table)
        source.absorb(table)
    elif label in PYTHON_LABELS or label.endswith(".py"):
        _read_python(source, answer)
    elif label in _SHELL_LABELS or scripts.dialect_of(label) != "posix":
        _read_shell(source, label, answer)
    elif label in PLAIN_LABELS:
        _read_unlabelled(source, answer)
    elif (format := _FORMAT_LABELS.get(label) or format_of(label)) and not is_manifest(format):
        read_as(format, source)
    if label in ("json", "jsonc", "json5", "toml"):
        configuration.read_mcp(source)


def _manifest_format(block: Block, answer: bool) -> str | None:
    text, label = block.source.text, block.label or ""
    first = text.lstrip().partition("\n")[0][:200]
    titles = [first] if first.startswith("#") else []
    names = [
        name.rstrip(".") for t in (*titles, block.heading) for name in FILE_NAME.findall(t)[::-1]
    ]
    for format in filter(None, map(format_of, names)):
        if is_manifest(format) and _fits(format, label, text):
            return format
    if label in ("requirements", "pip-requirements"):
        return "requirements"
    if label in ("toml", *PLAIN_LABELS):
        if pyproject.recognises(text):
            return "pyproject"
        if _PIPFILE.search(text):
            return format_of("Pipfile")
    if label in ("yaml", "yml", *PLAIN_LABELS) and _CONDA.search(text):
        return format_of("environment.yml")
    if label in PYTHON_LABELS and "install_requires" in text and "setup(" in text:
        return format_of("setup.py")
    if answer and label in PLAIN_LABELS:
        entries = [_REQUIREMENT.fullmatch(line) for line in _entries(text)]
        pinned = any(entry and entry[1] for entry in entries)
        if all(entries) and (pinned or label == "pip" or _LISTS_PACKAGES.search(block.heading)):
            return "requirements"
    return None


def _fits(format: str, label: str, text: str) -> bool:
    """A heading may name a file and yet be followed by the command that uses it."""
    if format == "requirements":
        entries = _entries(text)
        typical = sum(bool(_REQUIREMENT.fullmatch(line)) or "://" in line for line in entries)
        commands = any(" " in line and INSTALLER.match(line) for line in entries if "=" not in line)
        return label not in ("json", "yaml", "yml") and not commands and 2 * typical > len(entries)
    if format == format_of("setup.py"):
        return "setup(" in text
    if label in _SETTINGS_LABELS:
        return (format != "pyproject" or label == "toml") and not _WORKFLOW.search(text)
    return label in PLAIN_LABELS and text.lstrip().startswith(("[", "name:"))


def _entries(text: str) -> list[str]:
    lines = (line.strip() for line in _COMMENT.sub("", text).split("\n"))
    return [line for line in lines if line and not line.startswith("-")]


def _read_python(source: Source, answer: bool) -> None:
    code = source
    if ">>>" in source.text or "In [" in source.text:
        code = substitute(source, _PYTHON_PROMPT, "")
    python.read_python(code)
    if code is not source:
        source.absorb(code)
        source.is_python = True  # Only the prompts tell `deep` the code from the output.
    if answer:
        # "Install it with: pip install x", in a comment or an error message, is advice too.
        blocks.read_prose(source, sentences=True)
    else:
        _read_comments(source, sentences=False)


def _read_comments(source: Source, *, sentences: bool) -> None:
    if INSTALLER.search(source.text):
        found = _COMMENT.finditer(source.text)
        comments = Excerpt(source, ((f"{each[0][1:]}\n", each.start() + 1) for each in found))
        blocks.read_prose(comments, sentences=sentences)
        source.absorb(comments)


def _read_shell(source: Source, label: str, answer: bool) -> None:
    if ">>> " in source.text:
        blocks.read_whole_imports(source)
    if answer:
        for format, written in _embedded_files(source):
            read_as(format, written)
            source.absorb(written)
    if not INSTALLER.search(source.text):
        return
    typed = scripts.without_prompts(source, root_prompts=label == "console")
    read_script(typed, scripts.dialect_of(label), prose=True, into=source)
    if answer:
        _read_comments(source, sentences=True)


def _embedded_files(source: Source) -> Iterator[tuple[str, Source]]:
    """The files and the code that a shell text writes or runs, each with its format."""
    for code in _INLINE_CODE.finditer(source.text):
        yield "python", cut(source, *code.span(code.lastindex or 0))
    for echo in _ECHO.finditer(source.text):
        target = _WRITTEN_FILE.match(source.text, echo.end())
        if target and format_of(target[1]) == "requirements" and "$" not in echo[0]:
            written = cut(source, *echo.span(echo.lastindex or 0))
            yield "requirements", substitute(written, _ESCAPED_LINE_END, "\n")
    lines = lines_of(source)
    for line, _ in lines:
        if marker := _HERE_DOCUMENT.search(line):
            body = Excerpt(source, _until(lines, marker[2]))
            target = _WRITTEN_FILE.search(line)
            format = "python" if _RUNS_PYTHON.search(line) else target and format_of(target[1])
            if format and (is_manifest(format) or format in ("python", "dockerfile", "shell")):
                yield format, body


def _until(lines: Iterator[Piece], marker: str) -> Iterator[Piece]:
    for line in lines:
        if line[0].strip() == marker:
            return
        yield line


def _read_unlabelled(source: Source, answer: bool) -> None:
    text = source.text
    if _DOCKERFILE.search(text):
        read_as("dockerfile", source)
    elif _WORKFLOW.search(text):
        read_as("workflow", source)
    elif '"command"' in text:
        configuration.read_mcp(source)
    else:
        blocks.read_whole_imports(source)
        if source.imports and answer:
            blocks.read_prose(source, sentences=True)
        else:
            _read_shell(source, "", answer)


def read_as(format: str, source: Source) -> None:
    """Add what a file inside a document refers to. It defines nothing outside itself."""
    if format in ("markdown", "rest", "notebook", "answer"):
        return
    part = Excerpt(source, [(source.text, 0)])
    reader_for(format)(part)
    source.mentions += part.mentions
    source.imports += part.imports
    source.python_parts += part.python
    source.problems += part.problems
    source.includes += [include._replace(optional=True) for include in part.includes]
