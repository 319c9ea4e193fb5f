"""An organisation's policy: where it comes from, and what it holds."""

from pathlib import Path
from typing import Any

from slopguard.store.config import schema
from slopguard.store.config.files import read_file


def read_policy(path: Path | None) -> dict[str, Any]:
    """A server's policy as a document with the keys of the settings. Raises UsageError."""
    if path is None:
        return {}
    file = read_file(path)
    file.convert(schema.user_settings)
    return dict(file.table)
