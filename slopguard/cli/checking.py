"""The arguments of scan, check and explain."""

from pathlib import Path
from typing import Annotated

import typer

from slopguard.cli import options, verdicts


def scan(
    paths: Annotated[
        list[str] | None,
        typer.Argument(metavar="[PATH]...", help="Files, folders (default .) or - for stdin."),
    ] = None,
    format: options.ReportFormat = "text",
    output: options.Output = None,
    offline: options.Offline = False,
    strict: options.Strict = False,
    index_url: options.IndexUrl = None,
    verbose: options.Verbose = False,
    deep: Annotated[
        bool, typer.Option("--deep", help="Check submodules and names against the real wheels.")
    ] = False,
    known_formats: Annotated[
        bool, typer.Option("--known-formats", help="Skip files that a folder scan would not read.")
    ] = False,
    since: Annotated[
        str | None, typer.Option(metavar="REV", help="Report only what was added since REV.")
    ] = None,
    baseline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Accept the findings that FILE lists.")
    ] = None,
    write_baseline: Annotated[
        bool, typer.Option("--write-baseline", help="Accept today's findings from now on.")
    ] = False,
    policy_from: Annotated[
        str | None,
        typer.Option(metavar="REV", help="Take settings, ignore comments and baseline from REV."),
    ] = None,
    no_config: Annotated[
        bool,
        typer.Option(
            "--no-config", help="Disregard the project's settings, comments and baseline."
        ),
    ] = False,
) -> None:
    """Check the requirements and imports of files and folders."""
    code = verdicts.scan(
        paths,
        format=format,
        output=output,
        offline=offline,
        strict=strict,
        index_url=index_url,
        verbose=verbose,
        deep=deep,
        known_formats=known_formats,
        since=since,
        baseline=baseline,
        write_baseline=write_baseline,
        policy_from=policy_from,
        no_config=no_config,
    )
    raise typer.Exit(code)


def check(
    requirements: Annotated[
        list[str],
        typer.Argument(metavar="REQUIREMENT...", help="As for pip; - reads one a line from stdin."),
    ],
    format: options.ReportFormat = "text",
    output: options.Output = None,
    offline: options.Offline = False,
    strict: options.Strict = False,
    index_url: options.IndexUrl = None,
    verbose: options.Verbose = False,
) -> None:
    """Check package names."""
    code = verdicts.check(
        requirements,
        format=format,
        output=output,
        offline=offline,
        strict=strict,
        index_url=index_url,
        verbose=verbose,
    )
    raise typer.Exit(code)


def explain(
    name: options.ProjectName,
    format: options.ExplanationFormat = "text",
    output: options.Output = None,
    offline: options.Offline = False,
    strict: options.Strict = False,
    index_url: options.IndexUrl = None,
) -> None:
    """Show all the evidence on one project."""
    code = verdicts.explain(
        options.project_name(name),
        format=format,
        output=output,
        offline=offline,
        strict=strict,
        index_url=index_url,
    )
    raise typer.Exit(code)
