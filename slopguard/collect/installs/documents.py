"""An installer's TOML files, which may have any shape."""

from pathlib import Path
from typing import Any

from slopguard.collect.tree.files import Files
from slopguard.core.errors import UsageError
from slopguard.store.disk import UnreadableError

Document = dict[str, Any]
MANIFEST = "pyproject.toml"


def load_document(files: Files, path: Path) -> Document:
    """Empty if it is absent."""
    try:
        return files.toml(path) if files.is_file(path) else {}
    except UnreadableError as error:
        raise UsageError(f"cannot read {path}: {error}") from None


def peek_document(files: Files, path: Path) -> Document:
    """Empty if it is broken too: its reader or the installer says so."""
    try:
        return load_document(files, path)
    except UsageError:
        return {}


def dig(document: Any, *keys: str) -> Any:
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def table(document: Any, *keys: str) -> Document:
    value = dig(document, *keys)
    return value if isinstance(value, dict) else {}


def items(document: Document, key: str, kind: type = str) -> list[Any]:
    value = document.get(key)
    return [item for item in value if isinstance(item, kind)] if isinstance(value, list) else []


def folders_with(files: Files, name: str, start: Path) -> list[Path]:
    """From `start` upwards."""
    return [folder for folder in (start, *start.parents) if files.is_file(folder / name)]


def find_project(files: Files, start: Path, manifest: str = MANIFEST) -> Path:
    return next(iter(folders_with(files, manifest, start)), start)
