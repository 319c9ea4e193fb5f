"""What scan, check and explain do, apart from the parsing of their arguments."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from slopguard.cli.output import deliver
from slopguard.cli.progress import progress_bar
from slopguard.core.errors import EXIT_BLOCKED, EXIT_OK, EXIT_UNVERIFIED, UsageError
from slopguard.core.model import Level, Name, Problem, Report
from slopguard.readers.limits import MAX_FILE_BYTES, TOO_LARGE
from slopguard.report.formats import EXPLANATION_FORMATS, REPORT_FORMATS, writer_for
from slopguard.session.options import Options
from slopguard.store.config.loading import load_settings, start_for

_EXIT_CODES = {Level.BLOCK: EXIT_BLOCKED, Level.UNVERIFIED: EXIT_UNVERIFIED}


def exit_code(verdict: Level) -> int:
    return _EXIT_CODES.get(verdict, EXIT_OK)


def scan(
    paths: Sequence[str] | None,
    *,
    format: str = "text",
    output: Path | None = None,
    offline: bool = False,
    strict: bool = False,
    index_url: str | None = None,
    verbose: bool = False,
    deep: bool = False,
    known_formats: bool = False,
    since: str | None = None,
    baseline: Path | None = None,
    write_baseline: bool = False,
    policy_from: str | None = None,
    no_config: bool = False,
) -> int:
    from slopguard.collect.tree import second_process
    from slopguard.session import scanning

    write = writer_for(format, REPORT_FORMATS)
    if write_baseline and baseline is None and paths:
        from slopguard.store.baseline import is_place_for_baseline

        if named := next(filter(is_place_for_baseline, paths), None):
            baseline, paths = Path(named), [each for each in paths if each != named]
    targets = paths or ["."]
    if known_formats:
        targets = scanning.of_known_format(targets)
        if not targets and format == "text" and output is None:
            return EXIT_OK  # A hook stays quiet about a commit of other files.
    options = Options(since, baseline, write_baseline, policy_from, no_config)
    load = partial(
        load_settings,
        index_url=index_url,
        offline=offline,
        strict=strict,
        deep=deep,
        project=not no_config,
    )
    options.check()
    stdin = _read_stdin() if "-" in targets else None
    with progress_bar() as progress, second_process.allowed():
        if not targets:
            report = Report(files=0)
        elif since is None and policy_from is None:
            settings = load(start_for(targets))
            report = scanning.scan(targets, settings, options, stdin=stdin, progress=progress)
        else:
            from slopguard.session import revisions

            report = revisions.scan(targets, options, load, stdin=stdin, progress=progress)
    deliver(lambda stream: write(report, stream, verbose=verbose), output)
    return exit_code(report.verdict)


def check(
    requirements: Sequence[str],
    *,
    format: str = "text",
    output: Path | None = None,
    offline: bool = False,
    strict: bool = False,
    index_url: str | None = None,
    verbose: bool = False,
) -> int:
    from slopguard.session import scanning

    write = writer_for(format, REPORT_FORMATS)
    settings = load_settings(index_url=index_url, offline=offline, strict=strict)
    lines, unread = _stdin_lines() if "-" in requirements else ([], [])
    wanted = [item for word in requirements for item in (lines if word == "-" else [word])]
    with progress_bar() as progress:
        report = scanning.check(wanted, settings, problems=unread, progress=progress)
    deliver(lambda stream: write(report, stream, verbose=verbose), output)
    return exit_code(report.verdict)


def explain(
    name: Name,
    *,
    format: str,
    output: Path | None,
    offline: bool,
    strict: bool,
    index_url: str | None,
) -> int:
    from slopguard.session import Session

    write = writer_for(format, EXPLANATION_FORMATS)
    settings = load_settings(index_url=index_url, offline=offline, strict=strict)
    with progress_bar() as progress, Session(settings, progress=progress) as session:
        explanation = session.explain(name)
    deliver(lambda stream: write(explanation, stream), output)
    return exit_code(explanation.package.verdict)


def _read_stdin() -> bytes:
    if sys.stdin is None:
        raise UsageError("standard input is closed")
    try:
        return sys.stdin.buffer.read(MAX_FILE_BYTES + 1)  # One more tells that it goes on.
    except OSError as error:
        raise UsageError(f"standard input cannot be read: {error.strerror}") from None


def _stdin_lines() -> tuple[list[str], list[Problem]]:
    data = _read_stdin()
    if len(data) > MAX_FILE_BYTES:
        return [], [Problem("<stdin>", 0, TOO_LARGE)]
    encoding = "utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
    lines = (
        f" {line}".replace("\t", " ") for line in data.decode(encoding, "replace").splitlines()
    )
    return [wanted for line in lines if (wanted := line.partition(" #")[0].strip())], []
