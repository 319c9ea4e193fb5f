"""Bytes to text, by the call that each format's own tool uses.

Every function here raises Undecodable, which names the cause, for a file that the call refuses.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from importlib.util import decode_source

MAX_FILE_BYTES = 16 * 1024 * 1024

# As far as git looks to call a file binary. A self-extracting script has its payload later.
_HEAD_LENGTH = 8000
# These codecs are for host names, and take quadratic time over a whole file.
_SLOW_CODEC = re.compile(rb"(?i)coding[:=]\s*+[-_.]*+(punycode|idna)")
_CODING_LINE = re.compile(rb"(?:.*+\n)?#.*coding[:=]")


class Undecodable(ValueError):
    """The message is a clause: "it is not valid UTF-8 ..."."""

    def __init__(self, reason: str, advice: str = "save it as UTF-8") -> None:
        super().__init__(f"{reason}; {advice}")


def decode_requirements(data: bytes) -> str:
    """As pip does: by a byte-order mark or a `coding:` line, else as UTF-8, else by the locale."""
    # The library is older than pip's preference for UTF-8, and slow to load.
    if not _CODING_LINE.match(data):
        with suppress(Undecodable):
            return decode_utf8(data)
    from pip_requirements_parser import auto_decode

    _refuse_slow_codec(data)
    return _decode(auto_decode, data)


def decode_python(data: bytes) -> str:
    _refuse_slow_codec(data)
    return _decode(decode_source, data)


def decode_yaml(data: bytes) -> str:
    from yaml.reader import Reader, ReaderError

    try:
        text: str = Reader(data).buffer
    except ReaderError as error:
        raise Undecodable(f"YAML refuses it at offset {error.position}: {error.reason}") from None
    # The reader keeps the byte-order mark, and ends its text with a null.
    return text[:-1].removeprefix("\ufeff")


def decode_utf8(data: bytes) -> str:
    """For TOML, JSON and INI."""
    return _decode(lambda raw: raw.decode("utf-8-sig"), data)


def decode_document(data: bytes) -> str:
    """For prose and scripts, whose tools accept any byte. A stray one hides no name."""
    return _decode(lambda raw: raw.decode("utf-8-sig", "replace"), data)


def _decode(call: Callable[[bytes], str], data: bytes) -> str:
    try:
        text = call(data)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        if error.encoding.startswith("utf"):
            raise Undecodable(f"line {line} is not valid {error.encoding.upper()}") from None
        reason = f"line {line} is not valid in the encoding of its `coding:` line or of the locale"
        raise Undecodable(reason) from None
    except (LookupError, SyntaxError, ValueError) as error:
        raise Undecodable(f"it cannot be decoded ({str(error)[:100]})") from None
    if "\0" in text[:_HEAD_LENGTH]:
        raise Undecodable("it holds null bytes, so it is binary data, or UTF-16 or UTF-32 text")
    return text


def _refuse_slow_codec(data: bytes) -> None:
    for line in data.split(b"\n", 2)[:2]:
        if found := _SLOW_CODEC.search(line):
            raise Undecodable(f"it declares {found[1].decode()}, an encoding for host names")
