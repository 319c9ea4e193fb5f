"""Options that several commands share."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

import typer

from slopguard.core.errors import UsageError
from slopguard.core.model import Name
from slopguard.report import EXPLANATION_FORMATS, REPORT_FORMATS
from slopguard.store.config import values

ReportFormat = Annotated[
    str, typer.Option("--format", metavar="|".join(REPORT_FORMATS), help="The report's format.")
]
ExplanationFormat = Annotated[
    str, typer.Option("--format", metavar="|".join(EXPLANATION_FORMATS), help="The format.")
]
Output = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write the report to a file.")
]
Offline = Annotated[bool, typer.Option("--offline", help="Use only the cache and bundled data.")]
Strict = Annotated[bool, typer.Option("--strict", help="Turn warnings into blocks.")]
Transitive = Annotated[
    bool | None,
    typer.Option(
        "--transitive/--no-transitive",
        help="Fail unless all dependencies can be checked, or check none of them.",
    ),
]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="List every package.")]
IndexUrl = Annotated[
    str | None, typer.Option("--index-url", metavar="URL", help="The Simple API address to ask.")
]
Baseline = Annotated[
    Path | None,
    typer.Option("--baseline", metavar="FILE", help="Accept the findings that FILE lists."),
]
WriteBaseline = Annotated[
    bool, typer.Option("--write-baseline", help="Accept today's findings from now on.")
]
NoConfig = Annotated[
    bool,
    typer.Option("--no-config", help="Disregard the project's settings, comments and baseline."),
]
ProjectName = Annotated[str, typer.Argument(metavar="NAME", help="A project's name.")]
AutoUpdate = Annotated[
    bool | None,
    typer.Option(
        "--auto-update/--no-auto-update",
        help="Set `auto-update`, which is on by default, in your user-level settings.",
    ),
]


def require_known(what: str, given: Iterable[str], known: Sequence[str]) -> None:
    for name in given:
        if name not in known:
            raise UsageError(values.unknown(what, name, known))


def project_name(spelling: str) -> Name:
    try:
        return values.project_name(spelling)
    except values.InvalidSetting as fault:
        raise UsageError(str(fault)) from None
