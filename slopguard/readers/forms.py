"""The table of formats, and the choice among them.

A format is an entry in FORMS and a module of the same name with the functions of `Reader`.
"""

import re
from collections.abc import Mapping
from importlib import import_module
from types import MappingProxyType
from typing import NamedTuple, Protocol, cast

from slopguard.model import Problem, Reading
from slopguard.readers.decoding import Decoded, decode_requirements
from slopguard.readers.limits import MAX_FILE_BYTES
from slopguard.readers.source import Source


class Reader(Protocol):
    def decode(self, data: bytes) -> Decoded: ...

    def recognises(self, text: str) -> bool:
        """Whether text with no telling file name is in this format."""

    def read(self, source: Source, environ: Mapping[str, str]) -> None:
        """Add what the text holds to `source`."""


class Form(NamedTuple):
    file_name: re.Pattern[str]
    """Matches all of "folder/name", in lower case."""
    manifest: bool
    fence_labels: tuple[str, ...]


_REQUIREMENTS_NAMES = re.compile(
    r"""(?: .*/ (?=.*(?:requirements|constraints|(?<![a-z])reqs(?![a-z])))
          | _?(?:requirements|constraints|reqs)(?:\.d)?/ (?!readme|licen[cs]e|manifest\.in)
        ) .* \.(?:txt|in|pip)""",
    re.VERBOSE,
)

# In the order in which they are tried on text of unknown form.
FORMS = {
    "pyproject": Form(re.compile(r".*/pyproject\.toml"), True, ("toml",)),
    "python": Form(re.compile(r".*\.py[iw]?"), False, ("python", "python3", "py", "pycon")),
    "requirements": Form(_REQUIREMENTS_NAMES, True, ("requirements", "pip-requirements")),
}


def form_of(path: str) -> str | None:
    """The format that a file's name implies; None if it is not picked up from a folder."""
    tail = "/".join(f"/{path}".replace("\\", "/").lower().rsplit("/", 2)[-2:])
    return next((name for name, form in FORMS.items() if form.file_name.fullmatch(tail)), None)


def is_manifest(form: str | None) -> bool:
    return form in FORMS and FORMS[form].manifest


_loaded: dict[str, Reader] = {}


def reader_for(form: str) -> Reader:
    if form not in _loaded:
        if form not in FORMS:
            raise ValueError(f"no such form: {form!r}")
        _loaded[form] = cast(Reader, import_module(f"slopguard.readers.{form}"))
    return _loaded[form]


def read(
    path: str,
    data: bytes,
    *,
    form: str | None = None,
    environ: Mapping[str, str] = MappingProxyType({}),
) -> Reading:
    """Read one file. `path` is shown in locations and, unless `form` is given, picks the reader.

    Values from `environ` end up in names and addresses, so pass it only on behalf of an
    installer that is about to expand them itself.
    """
    if len(data) > MAX_FILE_BYTES:
        message = f"the file is over the limit of {MAX_FILE_BYTES >> 20} MiB and was not read"
        return Reading(problems=(Problem(path, 0, message),))
    form = form or form_of(path)
    decoded = reader_for(form).decode(data) if form else decode_requirements(data)
    source = Source(path, decoded.text)
    if decoded.fault:
        source.problem(None, decoded.fault)
    if form:
        reader_for(form).read(source, environ)
    else:
        from slopguard.readers.sniffing import read_unknown

        read_unknown(source, environ)
    return source.reading()
