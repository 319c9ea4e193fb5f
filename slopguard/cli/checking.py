"""The commands that give a verdict: scan, check and explain."""

import sys
from typing import Annotated, NoReturn

import typer

from slopguard.cli import options
from slopguard.cli.output import deliver
from slopguard.cli.progress import progress_bar
from slopguard.config.loading import load_settings, start_for
from slopguard.errors import EXIT_BLOCKED, EXIT_OK, EXIT_UNVERIFIED, UsageError
from slopguard.model import Level
from slopguard.report.formats import EXPLANATION_FORMATS, REPORT_FORMATS

_EXIT_CODES = {Level.BLOCK: EXIT_BLOCKED, Level.UNVERIFIED: EXIT_UNVERIFIED}


def scan(
    paths: Annotated[
        list[str] | None,
        typer.Argument(metavar="[PATH]...", help="Files, folders (default .) or - for stdin."),
    ] = None,
    form: options.ReportFormat = "text",
    output: options.Output = None,
    offline: options.Offline = False,
    strict: options.Strict = False,
    index_url: options.IndexUrl = None,
    verbose: options.Verbose = False,
) -> None:
    """Check the requirements and imports of files and folders."""
    from slopguard import scanning

    write = options.writer_for(form, REPORT_FORMATS)
    targets = paths or ["."]
    start = start_for(targets)
    settings = load_settings(start, index_url=index_url, offline=offline, strict=strict)
    stdin = _read_stdin() if "-" in targets else None
    with progress_bar() as progress:
        report = scanning.scan(targets, settings, stdin=stdin, progress=progress)
    deliver(lambda stream: write(report, stream, verbose=verbose), output)
    _finish(report.verdict)


def check(
    requirements: Annotated[
        list[str],
        typer.Argument(metavar="REQUIREMENT...", help="As for pip; - reads one a line from stdin."),
    ],
    form: options.ReportFormat = "text",
    output: options.Output = None,
    offline: options.Offline = False,
    strict: options.Strict = False,
    index_url: options.IndexUrl = None,
    verbose: options.Verbose = False,
) -> None:
    """Check package names."""
    from slopguard import scanning

    write = options.writer_for(form, REPORT_FORMATS)
    settings = load_settings(index_url=index_url, offline=offline, strict=strict)
    wanted = [item for word in requirements for item in (_stdin_lines() if word == "-" else [word])]
    with progress_bar() as progress:
        report = scanning.check(wanted, settings, progress=progress)
    deliver(lambda stream: write(report, stream, verbose=verbose), output)
    _finish(report.verdict)


def explain(
    name: options.ProjectName,
    form: options.ExplanationFormat = "text",
    output: options.Output = None,
    offline: options.Offline = False,
    strict: options.Strict = False,
    index_url: options.IndexUrl = None,
) -> None:
    """Show all the evidence on one project."""
    from slopguard.engine import Engine

    write = options.writer_for(form, EXPLANATION_FORMATS)
    project = options.project_name(name)
    settings = load_settings(index_url=index_url, offline=offline, strict=strict)
    with progress_bar() as progress, Engine(settings, progress=progress) as engine:
        explanation = engine.explain(project)
    deliver(lambda stream: write(explanation, stream), output)
    _finish(explanation.package.verdict)


def _finish(verdict: Level) -> NoReturn:
    raise typer.Exit(_EXIT_CODES.get(verdict, EXIT_OK))


def _read_stdin() -> bytes:
    if sys.stdin is None:
        raise UsageError("standard input is closed")
    try:
        return sys.stdin.buffer.read()
    except OSError as error:
        raise UsageError(f"standard input cannot be read: {error.strerror}") from None


def _stdin_lines() -> list[str]:
    data = _read_stdin()
    encoding = "utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
    lines = (
        f" {line}".replace("\t", " ") for line in data.decode(encoding, "replace").splitlines()
    )
    return [wanted for line in lines if (wanted := line.partition(" #")[0].strip())]
