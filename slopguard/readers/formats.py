"""The table of formats, and the choice among them."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial
from importlib import import_module
from types import MappingProxyType
from typing import cast

from slopguard.core.model import Problem, Reading
from slopguard.readers import documents, manifests
from slopguard.readers.decoding import decode_requirements
from slopguard.readers.format import Form, Reader
from slopguard.readers.limits import (
    MAX_FILE_BYTES,
    MAX_INDEXES,
    MAX_LINES,
    TOO_LARGE,
    TOO_MANY_INDEXES,
    OverLimit,
)
from slopguard.readers.source import Source

_REQUIREMENTS_NAMES = (
    r"(?:[^/]*+/(?=.*(?:requirements|constraints|(?<![a-z])reqs(?![a-z])))"
    r"|_?(?:requirements|constraints|reqs)(?:\.d)?/(?!readme|licen[cs]e|manifest\.in))"
    r".*\.(?:txt|in|pip)"
)
_LONGEST_TAIL = 2 * 255 + 1
_LINE_ENDS = "\n\v\f\x1c\x1d\x1e\x85\u2028\u2029"
_JINJA = re.compile(r"\{[{%#]")

# The first whose name matches is taken, so setup.py comes before other Python files.
FORMS = {
    **manifests.FORMS,
    "pyproject": Form("manifests.pyproject", r".*/pyproject\.toml", True, ("toml",)),
    "python": Form("python.imports", r".*\.py[iw]?", False, ("python", "python3", "py", "pycon")),
    "requirements": Form(
        "manifests.requirements", _REQUIREMENTS_NAMES, True, ("requirements", "pip-requirements")
    ),
    **documents.FORMS,
}


def form_of(path: str) -> str | None:
    """The format that a file's name implies; None if it is not picked up from a folder."""
    tail = "/".join(f"/{path}".replace("\\", "/").lower().rsplit("/", 2)[-2:])
    # No file system allows more, and the patterns are not linear.
    found = _file_names().fullmatch(tail) if len(tail) <= _LONGEST_TAIL else None
    return _NAMES[int(found.lastgroup[1:])] if found and found.lastgroup else None


_NAMES = tuple(FORMS)


@cache
def _file_names() -> re.Pattern[str]:
    forms = enumerate(FORMS.values())
    choices = "|".join(f"(?P<f{number}>{form.file_name})" for number, form in forms)
    return re.compile(choices, re.DOTALL)  # A file name may hold a line break.


def is_manifest(form: str | None) -> bool:
    return form in FORMS and FORMS[form].manifest


_loaded: dict[str, Reader] = {}


def reader_for(form: str) -> Reader:
    if form not in _loaded:
        if form not in FORMS:
            raise ValueError(f"no such form: {form!r}")
        _loaded[form] = cast(Reader, import_module(f"slopguard.readers.{FORMS[form].module}"))
    return _loaded[form]


def read(
    path: str,
    data: bytes,
    *,
    form: str | None = None,
    environ: Mapping[str, str] = MappingProxyType({}),
    deep: bool = False,
    stdlib: bool = True,
) -> Reading:
    """Read one file. `path` is shown in locations and, unless `form` is given, picks the reader.

    Values from `environ` end up in names and addresses, so pass it only on behalf of an
    installer that is about to expand them itself. Without `stdlib`, imports of the standard
    library may be left out.
    """
    if len(data) > MAX_FILE_BYTES:
        return Reading(problems=(Problem(path, 0, TOO_LARGE),))
    form = form or form_of(path)
    decoded = reader_for(form).decode(data) if form else decode_requirements(data)
    source = Source(path, decoded.text)
    source.wants_stdlib = stdlib or deep or form != "python"
    if decoded.fault:
        source.problem(None, decoded.fault)
    try:
        return _read(source, form, environ, deep)
    except OverLimit as limit:
        source.problem(None, str(limit))
        return _finish(source)


def _finish(source: Source) -> Reading:
    if any(len(each.indexes) > MAX_INDEXES for each in source.references):
        source.problem(None, TOO_MANY_INDEXES)
        source.references[:] = [
            replace(each, indexes=each.indexes[:MAX_INDEXES]) for each in source.references
        ]
    return source.reading()


def _read(source: Source, form: str | None, environ: Mapping[str, str], deep: bool) -> Reading:
    is_long = len(source.text) > MAX_LINES and form not in ("python", "notebook")
    if is_long and sum(map(source.text.count, _LINE_ENDS)) > MAX_LINES:
        raise OverLimit(MAX_LINES, "lines")
    if form:
        reader_for(form).read(source, environ)
    else:
        from slopguard.readers.sniffing import read_unknown

        read_unknown(source, environ)
    if deep and source.imports:
        from slopguard.readers.python.uses import with_uses

        source.imports = with_uses(source.imports, source.python)
    if form and is_manifest(form) and _JINJA.search(source.text):
        from slopguard.readers.jinja import reread

        again = partial(reader_for(form).read, environ=environ)
        return reread(source, again, by_line=form == "requirements") or _finish(source)
    return _finish(source)
