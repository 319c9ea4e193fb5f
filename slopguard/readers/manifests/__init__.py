"""Files that declare or lock dependencies, other than pyproject.toml and requirements files."""

from slopguard.readers.form import Form

FORMS: dict[str, Form] = {}
