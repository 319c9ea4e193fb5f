"""One requirement string: its parts, or what is wrong with it and which name it still shows."""

import re
from typing import NamedTuple

from slopguard.core.model import is_valid_name
from slopguard.readers.source import quoted

# The plain forms below are a strict subset of what packaging accepts. They spare nearly every
# run its import.
_NAME = r"[A-Za-z0-9][A-Za-z0-9._-]*+(?<![._-])"
_RELEASE = r"[0-9]{1,20}+(?:\.[0-9]{1,20}+)*+"
_SUFFIXES = r"(?:(?:a|b|rc)[0-9]{1,20})?(?:\.post[0-9]{1,20})?(?:\.dev[0-9]{1,20})?"
_CLAUSE = (
    rf"(?:[=!]=[ ]*+{_RELEASE}\.\*"
    rf"|(?:[=!<>]=|[<>]|~=(?=[ ]*+[0-9]++\.[0-9]))[ ]*+{_RELEASE}{_SUFFIXES})[ ]*+"
)
_TEST = (
    r"(?:python_(?:full_)?version|os_name|sys_platform|implementation_name|extra"
    r"|platform_(?:machine|system|python_implementation))"
    r"""[ ]*+(?:[=!<>]=|[<>])[ ]*+(?:'[\w.* -]*+'|"[\w.* -]*+")"""
)
_PLAIN = re.compile(
    rf"({_NAME})[ ]*+(?:\[({_NAME}(?:,[ ]*+{_NAME})*+)\][ ]*+)?"
    rf"({_CLAUSE}(?:,[ ]*+{_CLAUSE})*+)?"
    rf"(?:;[ ]*+{_TEST}(?:[ ]++(?:and|or)[ ]++{_TEST})*+)?",
    re.ASCII,
)

# A name counts as recognisable if what follows could belong to a requirement, not to a sentence.
_LEADING_NAME = re.compile(
    rf"""[\s"'`*\u2018-\u201f\u2022\u200b-\u200f\u2060\ufeff-]*+({_NAME})"""
    r"""(?=[\u200b-\u200f\u2060\ufeff]*+(?:\s*+(?:$|[\[(=<>!~^;,@#\u2260\u2264\u2265])"""
    r"""|["'`\u2018-\u201f](?!\w)|\s++(?:v?[0-9]|[-\u2013\u2014\\]|//)))"""
)
_ODD_CHARACTER = re.compile(r"[^\t -~]")
_SINGLE_EQUALS = re.compile(r"(?<![=<>!~])=(?![=<>])")
_INSTALL_COMMAND = re.compile(r"\bpip3? install\b")


class Parsed(NamedTuple):
    name: str
    """As written."""
    specifier: str = ""
    extras: tuple[str, ...] = ()
    url: str | None = None


class Invalid(ValueError):
    """Says why a requirement or an option cannot be read."""

    def __init__(self, reason: str, offset: int = 0) -> None:
        super().__init__(reason)
        self.offset = offset


def parse_plain(text: str) -> Parsed | None:
    plain = _PLAIN.fullmatch(text)
    if plain is None:
        return None
    name, extras, specifier = plain.groups("")
    listed = tuple(sorted(set(extras.replace(" ", "").split(",")))) if extras else ()
    return Parsed(name, specifier.replace(" ", ""), listed)


def parse(text: str) -> Parsed:
    requirement = parse_plain(text) or _parse_fully(text)
    if not is_valid_name(requirement.name):
        raise Invalid(f"{quoted(requirement.name)} is not a valid project name")
    return requirement


def _parse_fully(text: str) -> Parsed:
    from packaging import requirements

    try:
        parsed = requirements.Requirement(text)
        specifier = str(parsed.specifier)
    except RecursionError:
        raise Invalid("its marker is nested too deeply") from None
    except (ValueError, SyntaxError) as error:
        raise _diagnose(text, error) from None
    return Parsed(parsed.name, specifier, tuple(sorted(parsed.extras)), parsed.url)


def check_marker(text: str, start: int) -> None:
    from packaging.markers import Marker

    try:
        Marker(text[start:].strip())
    except RecursionError:
        raise Invalid("its marker is nested too deeply", start) from None
    except (ValueError, SyntaxError) as error:
        fault = _diagnose(text[start:], error, marker=True)
        raise Invalid(str(fault), start + fault.offset) from None


def odd_character(text: str) -> Invalid | None:
    """Names the first character that a word processor or a web page may have slipped in."""
    odd = _ODD_CHARACTER.search(text)
    if odd is None:
        return None
    import unicodedata

    name = unicodedata.name(odd[0], "a control character").lower()
    reason = f"it holds U+{ord(odd[0]):04X} ({name}); retype that in plain ASCII"
    return Invalid(reason, odd.start())


def _diagnose(text: str, error: Exception, *, marker: bool = False) -> Invalid:
    if odd := odd_character(text):
        return odd
    if _INSTALL_COMMAND.search(text):
        return Invalid("it is a command; list only the packages, one a line")
    if not marker and (equals := _SINGLE_EQUALS.search(text.partition("@")[0])):
        return Invalid("'=' is not an operator; write '=='", equals.start())
    offset = getattr(error.__cause__, "span", (0, 0))[0]
    reason = str(error).partition("\n")[0]
    return Invalid(quoted(reason[:1].lower() + reason[1:], limit=200)[1:-1], offset)


def recognise_name(text: str) -> re.Match[str] | None:
    """In an invalid requirement, the name that was evidently meant, as group 1."""
    found = _LEADING_NAME.match(text)
    return found if found and is_valid_name(found[1]) else None
