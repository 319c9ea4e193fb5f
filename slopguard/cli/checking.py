"""The arguments of scan, check and explain."""

from typing import Annotated

import typer

from slopguard.cli import options, verdicts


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
    known_formats: Annotated[
        bool, typer.Option("--known-formats", help="Skip files that a folder scan would not read.")
    ] = False,
) -> None:
    """Check the requirements and imports of files and folders."""
    code = verdicts.scan(
        paths,
        form=form,
        output=output,
        offline=offline,
        strict=strict,
        index_url=index_url,
        verbose=verbose,
        known_formats=known_formats,
    )
    raise typer.Exit(code)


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
    code = verdicts.check(
        requirements,
        form=form,
        output=output,
        offline=offline,
        strict=strict,
        index_url=index_url,
        verbose=verbose,
    )
    raise typer.Exit(code)


def explain(
    name: options.ProjectName,
    form: options.ExplanationFormat = "text",
    output: options.Output = None,
    offline: options.Offline = False,
    strict: options.Strict = False,
    index_url: options.IndexUrl = None,
) -> None:
    """Show all the evidence on one project."""
    code = verdicts.explain(
        options.project_name(name),
        form=form,
        output=output,
        offline=offline,
        strict=strict,
        index_url=index_url,
    )
    raise typer.Exit(code)
