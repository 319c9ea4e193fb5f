"""The audit command, and its search for one release."""

import os
from functools import partial
from pathlib import Path
from typing import Annotated, TextIO

import typer

from slopguard import audit as auditing
from slopguard.audit import NOT_JUDGED, default_target, with_chains
from slopguard.audit.lists import MAX_DOCUMENT_BYTES
from slopguard.audit.releases import InstalledPackages, InstalledRelease
from slopguard.cli import options
from slopguard.cli.destination import destination
from slopguard.cli.output import exit_code, read_stdin
from slopguard.core.errors import EXIT_BLOCKED, EXIT_OK, EXIT_UNVERIFIED, UsageError
from slopguard.core.model import Level, Name, Report, place_order
from slopguard.core.progress import progress_bar
from slopguard.core.settings import Settings
from slopguard.core.text import chain_of, count
from slopguard.core.versions import satisfies
from slopguard.engine.baseline import Baseline
from slopguard.evidence.settings import load_settings
from slopguard.readers.manifests.metadata import Need, need_in
from slopguard.report import REPORT_FORMATS, writer_for
from slopguard.report.json import write_document
from slopguard.report.wording import clean, position, write_lines
from slopguard.session.scanning import DEFAULT_BASELINE, ScanOptions

_Match = tuple[InstalledRelease, tuple[Name, ...]]
"""A release, and the chain of requirements that ends in it."""


def audit(
    targets: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[TARGET]...",
            help="Environments, folders of them, image archives, SBOMs or pip's lists; - for "
            "stdin. By default the active environment, else .venv.",
        ),
    ] = None,
    format: options.ReportFormat = "text",
    output: options.Output = None,
    offline: options.Offline = False,
    strict: options.Strict = False,
    index_url: options.IndexUrl = None,
    verbose: options.Verbose = False,
    find: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME==VERSION", help="Only list where this is, with no network."),
    ] = None,
    baseline: options.Baseline = None,
    write_baseline: options.WriteBaseline = False,
    policy_from: Annotated[
        str | None, typer.Option(metavar="REV", help="Take the project's settings from REV.")
    ] = None,
    no_config: options.NoConfig = False,
) -> None:
    """Check what is installed, without running any of it."""
    if find:
        raise typer.Exit(_find(find, targets, format, output))
    write = writer_for(format, REPORT_FORMATS)
    chosen = ScanOptions(None, baseline, write_baseline, policy_from, no_config)
    chosen.check()
    new_baseline = baseline or (DEFAULT_BASELINE if write_baseline else None)
    deliver = destination(output, inputs=[*(targets or ()), new_baseline])
    # The working folder's: settings inside a target cannot be trusted.
    load = partial(
        load_settings, index_url=index_url, offline=offline, strict=strict, project=not no_config
    )

    def check(settings: Settings, accepted: Baseline | None = None) -> Report:
        installed = _read(targets)
        with progress_bar() as progress:
            return auditing.audit(installed, settings, chosen, baseline=accepted, progress=progress)

    if policy_from is None:
        report = check(load())
    else:
        from slopguard.session.revisions import check_under  # Most audits need no git.

        report = check_under(chosen, policy_from, load, check)
    deliver(lambda stream: write(report, stream, verbose=verbose))
    raise typer.Exit(exit_code(report.verdict))


def _find(releases: list[str], targets: list[str] | None, format: str, output: Path | None) -> int:
    writers = {"text": _write_text, "json": _write_json}
    options.require_known("format for --find", [format], list(writers))
    wanted = [_sought(each) for each in releases]
    deliver = destination(output, inputs=targets or ())
    installed = _read(targets)
    matches = [
        (release, (*chain, release.name) if chain else ())
        for release, chain in with_chains(installed.releases)
        if any(_is_match(release, each) for each in wanted)
    ]
    matches.sort(key=lambda match: place_order(match[0].location))
    deliver(partial(writers[format], matches, installed))
    if matches:
        return EXIT_BLOCKED
    is_whole = all(each.level is Level.WARN for each in installed.problems)
    return EXIT_OK if is_whole else EXIT_UNVERIFIED


def _read(targets: list[str] | None) -> InstalledPackages:
    targets = targets or [default_target(os.environ)]
    stdin = read_stdin(MAX_DOCUMENT_BYTES) if "-" in targets else None
    return auditing.read_targets(targets, stdin)


def _sought(text: str) -> Need:
    try:
        found = need_in(text)
    except ValueError:
        found = None
    if found is None or found.url:
        raise UsageError(f"--find: expected NAME, NAME==VERSION or a range, not {text!r}")
    return found


def _is_match(release: InstalledRelease, wanted: Need) -> bool:
    """A release of unknown version may be the one, so it is listed."""
    if release.name != wanted.name:
        return False
    return not release.version or satisfies(release.version, wanted.specifier)


def _write_text(matches: list[_Match], installed: InstalledPackages, stream: TextIO) -> None:
    lines = [_line(*match) for match in matches]
    lines += [f"not read: {position(each)}: {each.message}" for each in installed.problems]
    lines += [f"note: {note}" for note in installed.notes]
    outcome = f"found in {count(len(matches), 'place')}" if matches else "not found"
    lines.append(f"{outcome}, among {count(len(installed.releases), 'installed release')}")
    write_lines(stream, map(clean, lines))


def _line(release: InstalledRelease, chain: tuple[Name, ...]) -> str:
    remarks = [NOT_JUDGED[release.origin]] if release.origin in NOT_JUDGED else []
    if chain:
        remarks.append("via " + chain_of(chain))
    line = f"{position(release.location)}: {release.name} {release.version or '(unknown version)'}"
    return f"{line} ({'; '.join(remarks)})" if remarks else line


def _write_json(matches: list[_Match], installed: InstalledPackages, stream: TextIO) -> None:
    found = [
        {
            "name": release.name,
            "version": release.version or None,
            "path": release.location.path,
            "line": release.location.line,
            "origin": release.origin,
            "chain": chain,
        }
        for release, chain in matches
    ]
    problems = [{"path": p.path, "line": p.line, "message": p.message} for p in installed.problems]
    rest = {"examined": len(installed.releases), "problems": problems, "notes": installed.notes}
    write_document({"matches": found, **rest}, stream)
