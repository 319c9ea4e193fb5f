"""Text whose format only its content can tell, such as standard input."""

import re

from slopguard.core.installers import ANY_PROGRAM
from slopguard.readers.documents.pages import read_answer
from slopguard.readers.formats import reader_for
from slopguard.readers.manifests import pyproject, requirements
from slopguard.readers.python import imports as python
from slopguard.readers.python.syntax import matches_in_code
from slopguard.readers.source import Source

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
