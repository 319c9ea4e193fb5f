"""The report formats. A new one is a module and a line here."""

from __future__ import annotations

from collections.abc import Callable
from pkgutil import resolve_name

# Named, not imported, so that a run loads only the one it uses.
REPORT_FORMATS = {
    "text": "slopguard.report.text:write_text",
    "json": "slopguard.report.json:write_json",
}
EXPLANATION_FORMATS = {
    "text": "slopguard.report.explanation:write_explanation",
    "json": "slopguard.report.json:write_explanation_json",
}


def load_writer(target: str) -> Callable[..., None]:
    writer: Callable[..., None] = resolve_name(target)
    return writer
