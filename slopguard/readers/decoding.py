"""Bytes to text, as the tool that owns each format would do it. Never raises."""

import codecs
import re
from typing import NamedTuple

# UTF-32 comes first: its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
)
_PIP_CODING = re.compile(rb"(?:[^\n]*+\n)??#[^\n]*?coding[:=][^\S\n]*+([-\w.]+)")
_PYTHON_CODING = re.compile(
    rb"(?:[ \t\f]*+(?:#[^\r\n]*+)?(?:\r\n?|\n))??[ \t\f]*+#[^\r\n]*?coding[:=][ \t]*+([-\w.]+)"
)
_EDITOR_SUFFIX = re.compile(r"-(?:unix|dos|mac)$")
_QUADRATIC_CODECS = ("punycode", "idna")


class Decoded(NamedTuple):
    text: str
    fault: str | None = None
    """Why the text may not be what the file's own tool would see."""


def decode_requirements(data: bytes) -> Decoded:
    return _decode(data, _PIP_CODING)


def decode_python(data: bytes) -> Decoded:
    return _decode(data, _PYTHON_CODING)


def decode_toml(data: bytes) -> Decoded:
    return _decode(data, None)


def _decode(data: bytes, declaration: re.Pattern[bytes] | None) -> Decoded:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            text, fault = _decode_as(data[len(mark) :], encoding)
            return Decoded(text.lstrip("\ufeff"), fault)
    if declaration and (declared := declaration.match(data)):
        return _decode_as(data, _EDITOR_SUFFIX.sub("", declared[1].decode()))
    if data[1:4:2] == b"\0\0" and all(data[0:4:2]):
        return _decode_as(data, "utf-16-le")
    if data[0:4:2] == b"\0\0" and all(data[1:4:2]):
        return _decode_as(data, "utf-16-be")
    return Decoded(_undeclared(data))


def _decode_as(data: bytes, encoding: str) -> Decoded:
    try:
        codec = codecs.lookup(encoding).name
        if codec in _QUADRATIC_CODECS:
            raise LookupError(codec)
        try:
            return Decoded(data.decode(codec))
        except UnicodeDecodeError as error:
            if codec in ("utf-8", "ascii"):
                # A stray byte hides no ASCII; one inside a name is reported where it stands.
                return Decoded(_undeclared(data))
            fault = f"byte {error.start + 1} is not valid {codec}, so the file may be misread"
            return Decoded(data.decode(codec, "replace"), fault)
    except (LookupError, ValueError):
        fault = f"the declared encoding '{encoding[:40]}' is not usable; read as UTF-8 instead"
        return Decoded(_undeclared(data), fault)


def _undeclared(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        import locale

        try:
            return data.decode(locale.getencoding())  # What pip falls back to.
        except (UnicodeDecodeError, LookupError):
            return data.decode("cp1252", "replace")
