"""Checks on downloaded JSON."""

from __future__ import annotations

import json
from datetime import UTC, datetime
from typing import Any

_KINDS = {dict: "an object", list: "a list", str: "text", int: "a whole number"}


class WrongShape(ValueError):
    """The message names the field."""


def load_json(data: bytes) -> Any:
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        raise WrongShape(f"not valid JSON ({error})") from None


def field(holder: object, key: str, kind: type, default: Any = None) -> Any:
    """Required, unless there is a default, which also stands for null."""
    if not isinstance(holder, dict):
        raise WrongShape(f'expected an object with "{key}"')
    value = default if holder.get(key) is None else holder[key]
    if not isinstance(value, kind):
        raise WrongShape(f'expected "{key}" to be {_KINDS[kind]}')
    return value


def time_field(holder: object, key: str) -> float:
    text = field(holder, key, str)
    try:
        moment = datetime.fromisoformat(text)
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except (ValueError, OverflowError):
        raise WrongShape(f'expected "{key}" to be a date and time') from None
