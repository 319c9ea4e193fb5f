"""The commands that judge code or names: scan, check and explain."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, TextIO

import typer

from slopguard.cli import options
from slopguard.cli.destination import destination
from slopguard.cli.output import exit_code, read_stdin
from slopguard.cli.scanning import scan_and_report
from slopguard.core.errors import UsageError
from slopguard.core.model import Explanation, Level, Name, worst
from slopguard.core.progress import progress_bar
from slopguard.core.versions import plain_version
from slopguard.evidence.settings import load_settings
from slopguard.report import EXPLANATION_FORMATS, REPORT_FORMATS, writer_for
from slopguard.report.wording import Pen
from slopguard.session import Session, scanning
from slopguard.session.scanning import ScanOptions
from slopguard.store.baseline import is_place_for_baseline
from slopguard.store.config.values import shown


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
        bool, typer.Option("--deep", help="Check modules, names and calls against the real wheels.")
    ] = False,
    transitive: options.Transitive = None,
    known_formats: Annotated[
        bool, typer.Option("--known-formats", help="Skip files that a folder scan would not read.")
    ] = False,
    since: Annotated[
        str | None, typer.Option(metavar="REV", help="Report only what was added since REV.")
    ] = None,
    baseline: options.Baseline = None,
    write_baseline: options.WriteBaseline = False,
    policy_from: Annotated[
        str | None,
        typer.Option(metavar="REV", help="Take settings, ignore comments and baseline from REV."),
    ] = None,
    no_config: options.NoConfig = False,
) -> None:
    """Check the requirements and imports of files and folders."""
    if write_baseline and baseline is None and paths:
        # In `--write-baseline FILE`, the file arrives among the paths.
        named = next(filter(is_place_for_baseline, paths), None)
        if named:
            baseline = Path(named)
            paths = [each for each in paths if each != named]
    scan_options = ScanOptions(
        since, baseline, write_baseline, policy_from, no_config, known_formats
    )
    load = partial(
        load_settings,
        index_url=index_url,
        offline=offline,
        strict=strict,
        deep=deep,
        transitive=transitive,
        project=not no_config,
    )
    raise typer.Exit(scan_and_report(paths or [], scan_options, load, format, output, verbose))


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
    transitive: options.Transitive = None,
) -> None:
    """Check package names."""
    write = writer_for(format, REPORT_FORMATS)
    deliver = destination(output, inputs=["-"] if "-" in requirements else ())
    settings = load_settings(
        index_url=index_url, offline=offline, strict=strict, transitive=transitive
    )
    stdin = read_stdin() if "-" in requirements else None
    with progress_bar() as progress:
        report = scanning.check(requirements, settings, stdin=stdin, progress=progress)
    deliver(lambda stream: write(report, stream, verbose=verbose))
    raise typer.Exit(exit_code(report.verdict))


def explain(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="A project's name, or NAME==VERSION.")
    ],
    contents: Annotated[
        bool, typer.Option("--contents", help="Fetch the release, and list what it does unasked.")
    ] = False,
    format: options.ExplanationFormat = "text",
    output: options.Output = None,
    offline: options.Offline = False,
    strict: options.Strict = False,
    index_url: options.IndexUrl = None,
) -> None:
    """Show all the evidence on one project."""
    project, specifier = _release(name)
    write = writer_for(format, EXPLANATION_FORMATS)
    deliver = destination(output)
    settings = load_settings(index_url=index_url, offline=offline, strict=strict)
    with progress_bar() as progress, Session(settings, progress=progress) as session:
        explanation = session.explain(project, specifier, contents=contents)

    def write_for_its_reader(stream: TextIO) -> None:
        is_for_a_model = contents and not Pen.of(stream).for_a_person
        write(_without_claims(explanation) if is_for_a_model else explanation, stream)

    deliver(write_for_its_reader)
    reading = explanation.contents
    is_unread = reading and not any(each.is_read for each in reading.whole)
    least = Level.UNVERIFIED if is_unread else Level.PASS
    raise typer.Exit(exit_code(worst([explanation.package.verdict, least])))


def _without_claims(explanation: Explanation) -> Explanation:
    """The summary and the link are the uploader's words, as the code is."""
    answer, project = explanation.answer, explanation.answer.project
    if project:
        answer = answer._replace(project=project._replace(latest=None))
    return replace(explanation, answer=answer)


def _release(argument: str) -> tuple[Name, str]:
    """The name, and a specifier if a version is given."""
    name, is_pinned, version = map(str.strip, argument.partition("=="))
    if is_pinned and not plain_version(version):
        raise UsageError(f"expected a version after ==, such as 1.2.0, found {shown(version)}")
    return options.project_name(name), is_pinned and f"=={plain_version(version)}"
