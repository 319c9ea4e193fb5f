"""Reads the everyday forms of scan and check, since loading typer takes longer than they do.

Anything else, help and mistakes included, is left to typer.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

_SWITCHES = {"--offline": "offline", "--strict": "strict", "--verbose": "verbose", "-v": "verbose"}
_SCAN_SWITCHES = {"--known-formats": "known_formats", "--deep": "deep"}
_VALUED = {"--format": "format", "--index-url": "index_url", "--output": "output", "-o": "output"}


def parse(command: str, arguments: Sequence[str]) -> tuple[list[str], dict[str, Any]] | None:
    """The operands and the options, or None if the form is not an everyday one."""
    operands: list[str] = []
    options: dict[str, Any] = {}
    words = iter(arguments)
    for word in words:
        flag, equals, value = word.partition("=") if word.startswith("--") else (word, "", "")
        if word == "--":
            operands += words
        elif word == "-" or not word.startswith("-"):
            operands.append(word)
        elif word in _SWITCHES:
            options[_SWITCHES[word]] = True
        elif word in _SCAN_SWITCHES and command == "scan":
            options[_SCAN_SWITCHES[word]] = True
        elif flag in _VALUED and (value := value if equals else next(words, "")):
            options[_VALUED[flag]] = Path(value) if _VALUED[flag] == "output" else value
        else:
            return None
    return (operands, options) if operands or command == "scan" else None
