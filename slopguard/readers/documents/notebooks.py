"""Jupyter notebooks, cell by cell."""

import json
import re
from typing import Any

from slopguard.core.model import Level
from slopguard.readers.documents import in_python, install_lines, scripts
from slopguard.readers.documents.examples import read_as
from slopguard.readers.documents.install_lines import read_script
from slopguard.readers.documents.pages import is_placeholder, modules_in, read_markdown
from slopguard.readers.formats import format_of
from slopguard.readers.python import imports as python
from slopguard.readers.source import MAX_LINES, OverLimit, Source, cut

_CELL_MAGIC = re.compile(r"(?:[ \t]*+(?:#.*+)?\n)*+[ \t]*+%%(\w++|!)(.*+)\n?")
_SHELLS = ("bash", "sh", "zsh", "shell", "system", "sx", "!", "cmd", "powershell")
_OTHER_LANGUAGES = frozenset(
    {"html", "javascript", "js", "latex", "markdown", "svg", "sql", "bigquery", "r", "ruby"}
    | {"perl", "julia", "scala", "java", "script", "cython", "groovy", "kotlin"}
)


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
