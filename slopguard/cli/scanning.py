"""The work of the `scan` command, apart from its parser, which a commit need not wait for."""

from collections.abc import Callable
from pathlib import Path

from slopguard.cli.destination import destination
from slopguard.cli.output import exit_code, read_stdin
from slopguard.collect import parallel
from slopguard.core.errors import EXIT_OK
from slopguard.core.model import Report
from slopguard.core.progress import progress_bar
from slopguard.core.settings import Settings
from slopguard.evidence.settings import load_settings
from slopguard.report import REPORT_FORMATS, writer_for
from slopguard.session import scanning
from slopguard.session.scanning import DEFAULT_BASELINE, ScanOptions
from slopguard.store.config.loading import start_for


def scan_if_plain(arguments: list[str]) -> int | None:
    """Runs `scan [--known-formats] [--] PATH...`, as hooks write it. None for anything else."""
    is_commit = arguments[:1] == ["--known-formats"]
    paths = arguments[1:] if is_commit else arguments
    if paths[:1] == ["--"]:
        paths = paths[1:]
    elif any(each.startswith("-") for each in paths):
        return None
    return scan_and_report(paths, ScanOptions(is_commit=is_commit), load_settings)


def scan_and_report(
    paths: list[str],
    options: ScanOptions,
    load: Callable[[Path], Settings],
    format: str = "text",
    output: Path | None = None,
    verbose: bool = False,
) -> int:
    """Returns the exit code. `load` gives the settings that apply in a folder."""
    write = writer_for(format, REPORT_FORMATS)
    targets = paths or ["."]
    if options.is_commit:
        targets = scanning.of_known_format(targets)
        if not targets and format == "text" and output is None:
            return EXIT_OK  # A hook stays quiet about a commit of other files.
    options.check()
    new_baseline = options.baseline or (DEFAULT_BASELINE if options.write_baseline else None)
    deliver = destination(output, scanned=targets, inputs=[*paths, new_baseline])
    stdin = read_stdin() if "-" in targets else None
    with progress_bar() as progress, parallel.allowed():
        if not targets:
            report = Report(files=0)
        elif options.since is None and options.policy_from is None:
            settings = load(start_for(targets))
            report = scanning.scan(targets, settings, options, stdin=stdin, progress=progress)
        else:
            from slopguard.session import revisions  # Most scans need no git.

            report = revisions.scan(targets, options, load, stdin=stdin, progress=progress)
    deliver(lambda stream: write(report, stream, verbose=verbose))
    return exit_code(report.verdict)
