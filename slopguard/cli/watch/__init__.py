"""The watch command. A run is recorded last, so one that ends early is repeated and not lost."""

import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated

import typer

from slopguard.cli import options
from slopguard.cli.destination import destination
from slopguard.cli.output import say
from slopguard.cli.watch import changes
from slopguard.cli.watch.clones import Clones
from slopguard.cli.watch.survey import TargetScanner
from slopguard.cli.watch.targets import WatchTarget, find_targets
from slopguard.cli.watch.webhook import notify, with_webhook
from slopguard.core.errors import EXIT_BLOCKED, EXIT_OK, EXIT_UNVERIFIED, UsageError
from slopguard.core.model import Finding, Level, Name, Package, Problem, Report, Totals
from slopguard.core.progress import progress_bar
from slopguard.core.text import count, listed
from slopguard.evidence.settings import load_settings
from slopguard.index.discovery import discover
from slopguard.report import REPORT_FORMATS, writer_for
from slopguard.report.wording import UNREADABLE_TARGET
from slopguard.store import passes
from slopguard.store.history import History

_MOST_NOTES = 12


def watch(
    targets: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="TARGET...",
            help="Folders, git addresses, environments, image archives, SBOMs, pip's lists, "
            "or files that list them.",
        ),
    ] = None,
    audit: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="Watch what is installed there, as in a home folder."),
    ] = None,
    format: options.ReportFormat = "text",
    output: options.Output = None,
    offline: options.Offline = False,
    strict: options.Strict = False,
    index_url: options.IndexUrl = None,
    verbose: options.Verbose = False,
    no_config: Annotated[
        bool,
        typer.Option("--no-config", help="Ignore the targets' settings, baselines and comments."),
    ] = False,
    webhook: Annotated[
        str | None, typer.Option(metavar="URL", help="Post the changes, as Slack-compatible JSON.")
    ] = None,
    git_timeout: Annotated[
        int, typer.Option(metavar="SECONDS", min=1, help="The time limit for fetching one target.")
    ] = 600,
) -> None:
    """Check many repositories or environments, and report what changed since the last run."""
    if not (targets or audit):
        raise UsageError("name a target: a folder, a git address, or a file that lists them")
    write = writer_for(format, REPORT_FORMATS)
    watched = find_targets(targets or [], audit or [])
    deliver = destination(
        output,
        scanned=[str(each.folder) for each in watched if each.folder],
        inputs=[*(targets or ()), *(each.installed for each in watched)],
    )
    load = partial(load_settings, index_url=index_url, offline=offline, strict=strict)
    settings = with_webhook(load(project=False), webhook)
    reference, history = discover(settings).reference.url, History()
    with passes.taking_turns(history, say):
        memory = passes.recall(history, reference, [each.key for each in watched])
        reports: list[Report] = []
        states: dict[str, passes.TargetState] = {}
        unanswered: set[Name] = set()
        with progress_bar() as progress:
            clones = Clones(git_timeout, offline=settings.offline)
            scanner = TargetScanner(settings, load, clones, progress, no_config=no_config)
            for target, result in scanner.run(watched):
                before = memory.states.get(target.key, passes.TargetState())
                if isinstance(result, str):
                    own, states[target.key] = changes.unreadable(before, result)
                else:
                    own, states[target.key] = changes.compare(before, *result)
                    unanswered |= {name for name, at in result.index_states.items() if at.doubtful}
                reports.append(own)
        report = _combined(watched, reports, unanswered, memory.totals)
        if deliver(lambda stream: write(report, stream, verbose=verbose)):
            outbox = notify(report, memory.outbox, settings)
            passes.record(history, reference, states, report.passes[-1], outbox)
        else:
            say("warning: the report was cut short, so the next run reports these changes again")
    for warning in history.warnings:
        say(f"warning: {warning}")
    raise typer.Exit(_exit_code(report, unanswered=bool(unanswered)))


def _exit_code(report: Report, *, unanswered: bool) -> int:
    items = _open(report.packages, report.problems)
    new = {each.level for each in items if each.change != "unchanged"}
    if Level.BLOCK in new:
        return EXIT_BLOCKED
    unread = any(
        each.rule == UNREADABLE_TARGET and each.change != "resolved" for each in report.problems
    )
    return EXIT_UNVERIFIED if unanswered or unread or Level.UNVERIFIED in new else EXIT_OK


def _open(packages: Iterable[Package], problems: Iterable[Problem]) -> list[Finding | Problem]:
    return [*(finding for package in packages for finding in package.findings), *problems]


def _combined(
    targets: list[WatchTarget], reports: list[Report], unanswered: set[Name], past: Sequence[Totals]
) -> Report:
    """One report from each target's own."""
    packages: list[Package] = []
    problems: list[Problem] = []
    noted: dict[str, list[str]] = {}
    not_judged: Counter[str] = Counter()
    for target, report in zip(targets, reports, strict=True):
        packages += (replace(each, target=target.label) for each in report.packages)
        problems += (replace(each, target=target.label) for each in report.problems)
        not_judged.update(dict(report.not_judged or ()))
        for note in report.notes:
            noted.setdefault(note, []).append(target.label)
    notes = _widest_notes(noted, len(targets))
    if names := sorted(unanswered):
        notes.insert(0, f"No fresh answer on {count(len(names), 'name')}: {listed(names)}")
    levels = Counter(each.level for each in _open(packages, problems))
    now = Totals(time.time(), levels[Level.BLOCK], levels[Level.UNVERIFIED], levels[Level.WARN])
    return Report(
        packages=tuple(packages),
        problems=tuple(problems),
        notes=tuple(notes),
        ignored=sum(each.ignored for each in reports),
        approved=sum(each.approved for each in reports),
        baselined=sum(each.baselined for each in reports),
        not_judged=tuple(not_judged.items()) if any(each.installed for each in targets) else None,
        files=sum(each.files or 0 for each in reports),
        targets=tuple(each.label for each in targets),
        passes=(*past, now)[-passes.PASSES_KEPT :],
    )


def _widest_notes(noted: dict[str, list[str]], targets: int) -> list[str]:
    """`noted` gives the targets that have each note."""
    widest_first = sorted(noted.items(), key=lambda each: -len(each[1]))
    notes = [
        f"{labels[0]}: {note}" if len(labels) == 1 and targets > 1 else note
        for note, labels in widest_first[:_MOST_NOTES]
    ]
    if (more := len(noted) - _MOST_NOTES) > 0:
        notes.append(f"{count(more, 'more note')}: `slopguard scan` shows a target's own.")
    return notes
