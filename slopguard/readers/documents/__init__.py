"""Files that hold install commands or examples among other things."""

from slopguard.readers.form import Form

FORMS: dict[str, Form] = {}
