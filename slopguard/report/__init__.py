"""The report formats. A new one is a module and a line here."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from slopguard import report
from slopguard.core import submodules_on_demand
from slopguard.core.errors import UsageError
from slopguard.store.config.values import shown

# A run loads only the format that it writes.
if TYPE_CHECKING:
    from slopguard.report import explanation as explanation
    from slopguard.report import github as github
    from slopguard.report import html as html
    from slopguard.report import json as json
    from slopguard.report import markdown as markdown
    from slopguard.report import sarif as sarif
    from slopguard.report import text as text
else:
    __getattr__ = submodules_on_demand(__name__)

Writer = Callable[..., None]

REPORT_FORMATS: dict[str, Callable[[], Writer]] = {
    "text": lambda: report.text.write_text,
    "json": lambda: report.json.write_json,
    "sarif": lambda: report.sarif.write_sarif,
    "github": lambda: report.github.write_annotations,
    "markdown": lambda: report.markdown.write_markdown,
    "html": lambda: report.html.write_html,
}
EXPLANATION_FORMATS: dict[str, Callable[[], Writer]] = {
    "text": lambda: report.explanation.write_explanation,
    "json": lambda: report.json.write_explanation_json,
}


def writer_for(word: str, formats: Mapping[str, Callable[[], Writer]]) -> Writer:
    if word not in formats:
        *others, last = formats
        raise UsageError(f"--format: expected {', '.join(others)} or {last}, found {shown(word)}")
    return formats[word]()
