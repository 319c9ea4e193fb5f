"""The table of formats, and the reading of one file by it."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, lru_cache
from types import MappingProxyType
from typing import NamedTuple

from slopguard.core.model import Level, Problem, Reading
from slopguard.core.text import printable
from slopguard.readers import documents, manifests, python
from slopguard.readers.decoding import (
    MAX_FILE_BYTES,
    Undecodable,
    decode_document,
    decode_python,
    decode_requirements,
    decode_utf8,
    decode_yaml,
)
from slopguard.readers.source import (
    MAX_INDEXES,
    MAX_LINES,
    TOO_LARGE,
    TOO_MANY_INDEXES,
    UNKNOWN,
    OverLimit,
    Source,
    substitute,
)

Reader = Callable[[Source], None]
"""Adds what it finds in the text to the source."""

_JINJA_TAG = re.compile(r"(?<!\$)\{\{[^{}\n]*+\}\}|\{%[^{}]*%\}|\{#[^{}]*#\}")

_CI_NAMES = (
    r"(?:workflows|\.circleci|\.buildkite|\.woodpecker|\.?(?:azure-pipelines|gitlab)|\.?ci)/.*\.ya?ml"
    r"|[^/]*+/(?:action|.*\.?gitlab-ci|\.?azure-pipelines.*|\.travis|\.?appveyor|bitbucket-pipelines"
    r"|\.drone|\.woodpecker|buildkite|\.?readthedocs|buildspec(?:[._-].*)?"
    r"|(?:docker-)?compose(?:[.-].*)?|taskfile)\.ya?ml"
)
_MCP_NAMES = (
    r"[^/]*+/(?:(?:.*[._-])?mcp(?:[._-](?:config|settings|servers))?|claude_desktop_config"
    r"|gemini-extension|opencode)\.jsonc?"
    r"|\.(?:claude|gemini|vscode|zed)/settings(?:\.local)?\.json|\.codex/config\.toml"
)

_DOCUMENTATION_PATHS = (
    r"(?s)(?:.*/)?(?:(?:docs?|documentation|wiki|skills|\.[\w-]++)/.*|(?:readme|change|history|news"
    r"|contributing|install|agents|claude|gemini|skill|index|usage|security)[^/]*+)"
)

_REQUIREMENTS_NAMES = (
    # Also "requirement" and the usual misspellings, such as "requirments".
    r"(?:[^/]*+/(?=.*(?:req[eiqru]{2,6}me?a?n?t|constraints|(?<![a-z])reqs(?![a-z])))"
    r"|_?(?:requirements?|constraints|reqs)(?:\.d)?/(?!readme|licen[cs]e|manifest\.in))"
    r".*\.(?:txt|in|pip)"
)
_LONGEST_TAIL = 2 * 255 + 1
_LINE_ENDS = "\n\v\f\x1c\x1d\x1e\x85\u2028\u2029"
# Not documentation, which tells of many ways to install that the project itself does not take.
_WITH_COMMANDS = (
    *(None, "answer", "shell", "dockerfile", "workflow", "makefile", "justfile"),
    *("devcontainer", "mcp", "mise", "tox", "pixi", "pyproject", "hatch"),
)
_JINJA = re.compile(r"\{[{%#]")


class Format(NamedTuple):
    reader: Callable[[], Reader]
    """Called on first use, which loads the reader's module."""
    file_name: str = r"(?!)"
    """A regular expression for all of "folder/name", in lower case. The default matches none."""
    manifest: bool = False
    """It declares the dependencies of the folder that it is in."""
    decode: Callable[[bytes], str] = decode_utf8


# The first whose name matches is taken, so setup.py comes before other Python files.
FORMATS = {
    "uv-lock": Format(
        lambda: manifests.locks.read_uv_lock, r"[^/]*+/(?:uv|.*\.py)\.lock", manifest=True
    ),
    "poetry-lock": Format(
        lambda: manifests.locks.read_poetry_lock, r".*/poetry\.lock", manifest=True
    ),
    "pdm-lock": Format(
        lambda: manifests.locks.read_pdm_lock, r".*/pdm(?:\.[\w-]++)?\.lock", manifest=True
    ),
    "pylock": Format(
        lambda: manifests.locks.read_pylock, r".*/pylock(?:\.[^./]++)?\.toml", manifest=True
    ),
    "pipfile": Format(lambda: manifests.pipfile.read_pipfile, r".*/pipfile", manifest=True),
    "pipfile-lock": Format(
        lambda: manifests.pipfile.read_pipfile_lock, r".*/pipfile\.lock", manifest=True
    ),
    "setup-py": Format(
        lambda: manifests.setup.read_setup_py, r".*/setup\.py", manifest=True, decode=decode_python
    ),
    "setup-cfg": Format(lambda: manifests.setup.read_setup_cfg, r".*/setup\.cfg", manifest=True),
    "hatch": Format(lambda: manifests.task_runners.read_hatch, r".*/hatch\.toml", manifest=True),
    "tox": Format(lambda: manifests.task_runners.read_tox, r".*/tox\.(?:ini|toml)", manifest=True),
    "pixi": Format(lambda: manifests.conda.read_pixi, r".*/pixi\.toml", manifest=True),
    "pixi-lock": Format(
        lambda: manifests.conda.read_pixi_lock, r".*/pixi\.lock", manifest=True, decode=decode_yaml
    ),
    "langgraph": Format(
        lambda: manifests.applications.read_langgraph,
        r"[^/]*+/(?:.*[._-])?langgraph(?:[._-].*)?\.json",
        manifest=True,
    ),
    "home-assistant": Format(lambda: manifests.applications.read_home_assistant, manifest=True),
    "conda-lock": Format(
        lambda: manifests.conda.read_conda_lock,
        r"(?!workflows/)[^/]*+/(?:.*[._-])?conda-lock\.ya?ml",
        manifest=True,
        decode=decode_yaml,
    ),
    "conda": Format(
        lambda: manifests.conda.read_environment,
        r"(?!workflows/)[^/]*+/(?:[^/]*[-_.])?(?:environment|conda|env)(?:[-_.][^/]*)?\.ya?ml",
        manifest=True,
        decode=decode_yaml,
    ),
    "conda-list": Format(
        lambda: manifests.conda.read_conda_list, manifest=True, decode=decode_requirements
    ),
    "mise": Format(
        lambda: manifests.applications.read_mise,
        r"[^/]*+/(?:\.?(?:mise|rtx)(?:\.[\w-]++){0,2}\.(?:toml|lock)|\.tool-versions)"
        r"|\.?mise/config(?:\.[\w-]++){0,2}\.toml",
    ),
    "pre-commit": Format(
        lambda: manifests.applications.read_pre_commit,
        r".*/\.pre-commit-(?:config|hooks)\.ya?ml",
        decode=decode_yaml,
    ),
    "pyproject": Format(
        lambda: manifests.pyproject.read_pyproject, r".*/pyproject\.toml", manifest=True
    ),
    "python": Format(lambda: python.imports.read_python, r".*\.py[iw]?", decode=decode_python),
    "requirements": Format(
        lambda: manifests.requirements.read_requirements,
        _REQUIREMENTS_NAMES,
        manifest=True,
        decode=decode_requirements,
    ),
    "notebook": Format(lambda: documents.notebooks.read_notebook, r".*\.ipynb"),
    "markdown": Format(
        lambda: documents.pages.read_markdown,
        r".*\.(?:md|mdx|mdc|markdown|qmd)|.*/(?:\.(?:cursor|windsurf|cline)rules|llms\.txt)",
        decode=decode_document,
    ),
    "rest": Format(lambda: documents.pages.read_rest, r".*\.(?:rst|rest)", decode=decode_document),
    "shell": Format(
        lambda: documents.scripts.read_shell,
        r".*\.(?:sh|bash|zsh|ksh|ps1|psm1|bat|cmd)",
        decode=decode_document,
    ),
    "workflow": Format(
        lambda: documents.configuration.read_workflow, _CI_NAMES, decode=decode_yaml
    ),
    "dockerfile": Format(
        lambda: documents.scripts.read_dockerfile,
        r"[^/]*+/(?:.*\.)?(?:docker|container)file(?:[._-](?!.*dockerignore).*)?",
        decode=decode_document,
    ),
    "makefile": Format(
        lambda: documents.scripts.read_makefile,
        r".*/(?:gnu)?makefile|.*\.mk",
        decode=decode_document,
    ),
    "justfile": Format(
        lambda: documents.scripts.read_justfile,
        r".*/\.?justfile|.*\.just(?:file)?",
        decode=decode_document,
    ),
    "devcontainer": Format(
        lambda: documents.configuration.read_devcontainer, r".*/\.?devcontainer\.jsonc?"
    ),
    "notes": Format(lambda: documents.pages.read_notes, decode=decode_requirements),
    "system-list": Format(
        lambda: documents.install_lines.read_system_list, decode=decode_requirements
    ),
    "mcp": Format(lambda: documents.configuration.read_mcp, _MCP_NAMES),
    "answer": Format(lambda: documents.pages.read_answer, decode=decode_document),
}
_NAMES = tuple(FORMATS)
# Standard input, or a file whose name says nothing. It is most often a list of requirements.
_UNKNOWN = Format(lambda: documents.unknown.read_unknown, decode=decode_requirements)


def read(
    path: str,
    data: bytes,
    *,
    format: str | None = None,
    environ: Mapping[str, str] = MappingProxyType({}),
    deep: bool = False,
    skips: Callable[[str], bool] | None = None,
) -> Reading:
    """Read one file. `path` is shown in locations and, unless `format` is given, picks the reader.

    Values from `environ` end up in names and addresses, so pass it only on behalf of an
    installer that is about to expand them itself. Imports may be left out if `skips` is
    true for their top-level module.
    """
    if len(data) > MAX_FILE_BYTES:
        return Reading(problems=(Problem(path, 0, TOO_LARGE),))
    format = format or format_of(path)
    try:
        text = decode(data, format)
    except Undecodable as error:
        return Reading(problems=(Problem(path, 0, printable(f"cannot read this file: {error}")),))
    return read_text(path, text, format, environ=environ, deep=deep, skips=skips)


def read_text(
    path: str,
    text: str,
    format: str | None,
    *,
    environ: Mapping[str, str] = MappingProxyType({}),
    deep: bool = False,
    skips: Callable[[str], bool] | None = None,
) -> Reading:
    """As `read`, for text that is already decoded. With no format, the text itself decides."""
    source = Source(path, text)
    source.environ, source.skips = environ, skips if format == "python" else None
    try:
        _read(source, format, deep)
        if is_manifest(format) and _JINJA.search(text) and (plain := _as_template(source, format)):
            return plain
    except OverLimit as limit:
        source.problem(None, str(limit))
    if any(len(each.indexes) > MAX_INDEXES for each in source.mentions):
        source.problem(None, TOO_MANY_INDEXES)
        source.mentions[:] = [
            replace(each, indexes=each.indexes[:MAX_INDEXES]) for each in source.mentions
        ]
    return source.reading()


def _read(source: Source, format: str | None, deep: bool) -> None:
    is_long = len(source.text) > MAX_LINES and format not in ("python", "notebook")
    if is_long and sum(map(source.text.count, _LINE_ENDS)) > MAX_LINES:
        raise OverLimit(MAX_LINES, "lines")
    reader_for(format)(source)
    if format in _WITH_COMMANDS:
        documents.install_lines.note_other_managers(source)
    if deep and source.imports:
        parts = [code for part in source.python for code in python.transcripts.typed_code(part)]
        source.imports = python.uses.with_uses(source.imports, parts)
        if not source.path.endswith(".py"):
            source.code = tuple(python.uses.code_lines(parts))


def _as_template(source: Source, format: str | None) -> Reading | None:
    """Reads a manifest again without its Jinja tags. None unless a tag made it unreadable."""
    faults = [(each.line, each.text) for each in source.problems if each.rule == "unreadable"]
    faults += [(each.location.line, each.location.text) for each in source.includes]
    line = min((number for number, text in faults if _has_tag(text)), default=None)
    if line is None:
        return None
    plain = substitute(source, _JINJA_TAG, lambda tag: UNKNOWN if tag[0][1] == "{" else "")
    plain.environ = source.environ
    reader_for(format)(plain)
    # The lines of a requirements file stand alone, so a fault on one with no tag is a real one.
    plain.problems[:] = [
        each
        for each in plain.problems
        if each.rule != "unreadable" or (format == "requirements" and not _has_tag(each.text))
    ]
    message = "this file is a template, so only its plain entries were checked"
    plain.problems.append(Problem(source.path, line, message, Level.WARN))
    plain.includes[:] = [each._replace(optional=True) for each in plain.includes]
    return plain.reading()


def _has_tag(line: str) -> bool:
    code = line.partition(" #")[0]
    return _JINJA_TAG.search(code) is not None or code.lstrip().startswith(("{%", "{#"))


def is_documentation(path: str) -> bool:
    """Tells a project's own Markdown file from a saved answer, by its path from the root."""
    return re.fullmatch(_DOCUMENTATION_PATHS, path.replace("\\", "/").lower()) is not None


def format_of(path: str) -> str | None:
    """The format that a file's name implies; None if it is not picked up from a folder."""
    tail = "/".join(f"/{path}".replace("\\", "/").lower().rsplit("/", 2)[-2:])
    # No file system allows more, and the patterns are not linear.
    if len(tail) > _LONGEST_TAIL:
        return None
    return _format_of_tail(tail)


@lru_cache(maxsize=1024)  # Large trees repeat themselves, as in their folders of translations.
def _format_of_tail(tail: str) -> str | None:
    found = _file_names().fullmatch(tail)
    if found is None or found.lastgroup is None:
        return None
    return _NAMES[int(found.lastgroup.removeprefix("f"))]


@cache
def _file_names() -> re.Pattern[str]:
    """One pattern for all formats. The group "f3" matches the names of the fourth."""
    formats = enumerate(FORMATS.values())
    choices = "|".join(f"(?P<f{number}>{format.file_name})" for number, format in formats)
    return re.compile(choices, re.DOTALL)  # A file name may hold a line break.


def is_manifest(format: str | None) -> bool:
    return format in FORMATS and FORMATS[format].manifest


def is_lock(format: str | None) -> bool:
    return format is not None and format.endswith("lock")


@cache
def reader_for(format: str | None) -> Reader:
    return _entry(format).reader()


def _entry(format: str | None) -> Format:
    if format is None:
        return _UNKNOWN
    if format not in FORMATS:
        raise ValueError(f"no such format: {format!r}")
    return FORMATS[format]


def decode(data: bytes, format: str | None) -> str:
    """Raises Undecodable."""
    return _entry(format).decode(data)
