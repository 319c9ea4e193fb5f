"""Reads an installer's TOML files, which may have any shape."""

import os
import tomllib
from pathlib import Path
from typing import Any

from slopguard.core.errors import UsageError


def load_table(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None


def dig(table: Any, *keys: str) -> Any:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table


def tables(value: Any) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def find_project(start: Path) -> Path:
    start = Path(os.path.abspath(start))
    return next((p for p in (start, *start.parents) if (p / "pyproject.toml").exists()), start)
