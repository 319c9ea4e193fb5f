"""Converters from TOML values to settings. Each raises `InvalidSetting` with the key at fault."""

from collections.abc import Callable, Collection, Mapping
from datetime import UTC, date, datetime
from typing import Any
from urllib.parse import urlsplit

from slopguard.core.errors import UsageError
from slopguard.core.model import Name, is_valid_name, normalise
from slopguard.core.text import printable, redact

Converter = Callable[[Any], Any]
KeyPath = tuple[str | int, ...]


class InvalidSetting(Exception):
    def __init__(self, message: str, path: KeyPath = ()) -> None:
        super().__init__(message)
        self.path = path


def shown(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, dict | list):
        return "a table" if isinstance(value, dict) else "a list"
    words = printable(redact(str(value)))[:80]
    return f'"{words}"' if isinstance(value, str) else words


def expected(what: str, value: object) -> InvalidSetting:
    return InvalidSetting(f"expected {what}, found {shown(value)}")


def unknown(what: str, word: str, known: Collection[str]) -> str:
    from difflib import get_close_matches

    nearest = get_close_matches(word[:80].lower(), known, n=1, cutoff=0)
    hint = f'; the nearest known one is "{nearest[0]}"' if nearest else ""
    return f"unknown {what} {shown(word)}{hint}"


def _under(key: str | int, convert: Converter, value: object) -> Any:
    try:
        return convert(value)
    except InvalidSetting as fault:
        raise InvalidSetting(str(fault), (key, *fault.path)) from None


def given(origin: str, convert: Converter, value: object) -> Any:
    """Convert the value of a flag or a variable. Raises UsageError."""
    try:
        return convert(value)
    except InvalidSetting as fault:
        raise UsageError(f"{origin}: {fault}") from None


def boolean(value: object) -> bool:
    if not isinstance(value, bool):
        raise expected("true or false", value)
    return value


def text(value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise expected("some text", value)
    return value


def count(value: object) -> int:
    if type(value) is not int or not 0 <= value <= 1_000_000:
        raise expected("a whole number from 0 to 1000000", value)
    return value


def duration(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= 1_000_000:
        raise expected("a number from 0 to 1000000", value)
    return float(value)


def positive_duration(value: object) -> float:
    if value == 0:
        raise expected("a number above 0", value)
    return duration(value)


def day(value: object) -> date:
    if isinstance(value, date) and not isinstance(value, datetime):
        return value
    try:
        return date.fromisoformat(str(value))
    except ValueError:
        raise expected("a date such as 2030-01-31", value) from None


def moment(value: object) -> float:
    try:
        time = datetime.fromisoformat(str(value))
        return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        raise expected("a time such as 2030-01-31T12:00:00Z", value) from None


def project_name(value: object) -> Name:
    if not isinstance(value, str) or not is_valid_name(value):
        raise expected("a project name", value)
    return normalise(value)


def owner(value: object) -> str:
    kind, _, name = text(value).partition(":")
    if kind.strip().lower() not in ("org", "user") or not name.strip():
        raise InvalidSetting(
            f'expected "org:NAME" or "user:NAME", found {shown(value)}; '
            "a bare name may stand only in the user-level slopguard.toml"
        )
    return f"{kind.strip().lower()}:{name.strip()}"


def any_owner(value: object) -> str:
    """At user level, a bare name stands for both the user and the organisation."""
    return owner(value) if ":" in text(value) else text(value)


def name_pattern(value: object) -> str:
    # Separators inside a character class are ranges.
    pattern = text(value)
    return pattern.lower().replace("_", "-") if "[" in pattern else normalise(pattern)


def module_name(value: object) -> str:
    if not isinstance(value, str) or not all(part.isidentifier() for part in value.split(".")):
        raise expected("a module name", value)
    return value


def specifier(value: object) -> str:
    if not isinstance(value, str):
        raise expected("a version specifier", value)
    if value:
        from packaging.specifiers import InvalidSpecifier, SpecifierSet

        try:
            SpecifierSet(value)
        except InvalidSpecifier:
            raise expected('a version specifier such as ">=1.2,<2"', value) from None
    return value


def address(value: object) -> str:
    url = text(value).strip()
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    except ValueError:
        pass
    # Not echoed: a password cannot be found, to mask it, in an address that does not parse.
    raise InvalidSetting("expected an http or https address, such as https://index.example/simple/")


def server_address(value: object) -> str:
    url = address(value)
    parts = urlsplit(url)
    if "@" in parts.netloc or parts.query or parts.fragment:
        message = "expected the server's address alone; its token is a setting of its own"
        raise InvalidSetting(message)
    return url.rstrip("/")


def token(value: object) -> str:
    word = value.strip() if isinstance(value, str) else ""
    if not word or not word.isascii() or not word.isprintable() or " " in word:
        raise InvalidSetting("expected a token, as `slopguard server token create` prints it")
    return word


def one_of(what: str, known: Collection[str]) -> Converter:
    def convert(value: object) -> str:
        word = text(value)
        if word not in known:
            raise InvalidSetting(unknown(what, word, known))
        return word

    return convert


def list_of(item: Converter) -> Converter:
    def convert(value: object) -> tuple[Any, ...]:
        if not isinstance(value, list):
            raise expected("a list", value)
        return tuple(_under(place, item, entry) for place, entry in enumerate(value))

    return convert


def map_of(key: Converter, item: Converter) -> Converter:
    def convert(value: object) -> dict[Any, Any]:
        if not isinstance(value, dict):
            raise expected("a table", value)
        return {_under(name, key, name): _under(name, item, entry) for name, entry in value.items()}

    return convert


def table_of(keys: Mapping[str, Converter], required: Collection[str] = ()) -> Converter:
    """A table with fixed keys, which come back in snake case."""

    def convert(value: object) -> dict[str, Any]:
        if not isinstance(value, dict):
            raise expected("a table", value)
        for key in value:
            if key not in keys:
                raise InvalidSetting(unknown("key", key, keys), (key,))
        for key in required:
            if key not in value:
                raise InvalidSetting(f'"{key}" is missing')
        return {key.replace("-", "_"): _under(key, keys[key], item) for key, item in value.items()}

    return convert
