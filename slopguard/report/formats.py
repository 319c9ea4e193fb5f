"""The report formats. A new one is a module and a line here."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pkgutil import resolve_name

from slopguard.core.errors import UsageError
from slopguard.store.config.values import shown

# Named, not imported, so that a run loads only the one it uses.
REPORT_FORMATS = {
    "text": "slopguard.report.text:write_text",
    "json": "slopguard.report.json:write_json",
    "sarif": "slopguard.report.sarif:write_sarif",
    "github": "slopguard.report.github:write_annotations",
    "markdown": "slopguard.report.markdown:write_markdown",
    "html": "slopguard.report.html:write_html",
}
EXPLANATION_FORMATS = {
    "text": "slopguard.report.explanation:write_explanation",
    "json": "slopguard.report.json:write_explanation_json",
}


def writer_for(word: str, formats: Mapping[str, str]) -> Callable[..., None]:
    if word not in formats:
        *others, last = formats
        raise UsageError(f"--format: expected {', '.join(others)} or {last}, found {shown(word)}")
    writer: Callable[..., None] = resolve_name(formats[word])
    return writer
