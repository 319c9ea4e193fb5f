"""The watch command. A run is recorded last, so one that ends early is repeated and not lost."""

import os
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated

import typer

from slopguard.cli import options
from slopguard.cli.destination import destination
from slopguard.cli.output import say
from slopguard.cli.watch import changes
from slopguard.cli.watch.clones import Clones
from slopguard.cli.watch.survey import TargetResult, TargetScanner
from slopguard.cli.watch.targets import WatchTarget, find_targets
from slopguard.core.errors import EXIT_BLOCKED, EXIT_OK, EXIT_UNVERIFIED, UsageError
from slopguard.core.model import Finding, Level, Name, Package, Problem, Report, Totals
from slopguard.core.progress import progress_bar
from slopguard.core.settings import Settings
from slopguard.core.text import count, listed
from slopguard.evidence.settings import load_settings
from slopguard.index.discovery import discover
from slopguard.report import REPORT_FORMATS, writer_for
from slopguard.report.wording import UNREADABLE_TARGET
from slopguard.store import passes
from slopguard.store.config import values
from slopguard.store.history import History

_MOST_NOTES = 12
_WEBHOOK_VARIABLE = "SLOPGUARD_WEBHOOK_URL"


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
    settings = _with_webhook(load(project=False), webhook)
    reference, history = discover(settings).reference.url, History()
    with passes.taking_turns(history, say):
        memory = passes.recall(history, reference, [each.key for each in watched])
        tally = _Tally()
        with progress_bar() as progress:
            clones = Clones(git_timeout, offline=settings.offline)
            scanner = TargetScanner(settings, load, clones, progress, no_config=no_config)
            for target, result in scanner.run(watched):
                tally.add(target, memory.states.get(target.key, passes.TargetState()), result)
        report = tally.report(memory.totals)
        if deliver(lambda stream: write(report, stream, verbose=verbose)):
            outbox = _notify(report, memory.outbox, settings)
            passes.record(history, reference, tally.states, report.passes[-1], outbox)
        else:
            say("warning: the report was cut short, so the next run reports these changes again")
    for warning in history.warnings:
        say(f"warning: {warning}")
    raise typer.Exit(_exit_code(report, unanswered=bool(tally.unanswered)))


def _with_webhook(settings: Settings, flag: str | None) -> Settings:
    given = flag or os.environ.get(_WEBHOOK_VARIABLE, "").strip()
    try:
        return replace(settings, webhook_url=values.address(given)) if given else settings
    except values.InvalidSetting:
        source = "--webhook" if flag else _WEBHOOK_VARIABLE
        raise UsageError(f"{source}: expected an http or https address") from None


def _notify(
    report: Report, unsent: Sequence[passes.WebhookMessage], settings: Settings
) -> Sequence[passes.WebhookMessage]:
    """Gives what is still to be sent."""
    if not settings.webhook_url:
        return unsent
    alerts = changes.digest([*unsent, *changes.alerts_of(report)])
    if not alerts:
        return ()
    fault: str | None = "was not called (offline)"
    if not settings.offline:
        fault = changes.post(settings.webhook_url, alerts)
    if fault:
        say(f"warning: the webhook {fault}; the next run sends these changes again")
        return alerts
    return ()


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


@dataclass
class _Tally:
    states: dict[str, passes.TargetState] = field(default_factory=dict)
    unanswered: set[Name] = field(default_factory=set)
    _labels: list[str] = field(default_factory=list)
    _packages: list[Package] = field(default_factory=list)
    _problems: list[Problem] = field(default_factory=list)
    _notes: dict[str, list[str]] = field(default_factory=dict)
    _counts: Counter[str] = field(default_factory=Counter)
    _not_judged: Counter[str] = field(default_factory=Counter)
    _has_audits: bool = False

    def add(
        self, target: WatchTarget, before: passes.TargetState, result: TargetResult | str
    ) -> None:
        if isinstance(result, str):
            compared = changes.unreadable(before, result)
        else:
            report = result.report
            compared = changes.compare(before, report, result.index_states, result.policy)
            self.unanswered |= {name for name, each in result.index_states.items() if each.doubtful}
            self._counts.update(
                files=report.files or 0,
                ignored=report.ignored,
                approved=report.approved,
                baselined=report.baselined,
            )
            self._not_judged.update(dict(report.not_judged or ()))
            for note in report.notes:
                self._notes.setdefault(note, []).append(target.label)
        self._has_audits |= target.installed is not None
        self.states[target.key] = compared.state
        self._labels.append(target.label)
        self._packages += (replace(each, target=target.label) for each in compared.packages)
        self._problems += (replace(each, target=target.label) for each in compared.problems)

    def report(self, earlier: Sequence[Totals]) -> Report:
        levels = Counter(each.level for each in _open(self._packages, self._problems))
        now = Totals(time.time(), levels[Level.BLOCK], levels[Level.UNVERIFIED], levels[Level.WARN])
        return Report(
            packages=tuple(self._packages),
            problems=tuple(self._problems),
            notes=tuple(self._summary_notes()),
            ignored=self._counts["ignored"],
            approved=self._counts["approved"],
            baselined=self._counts["baselined"],
            not_judged=tuple(self._not_judged.items()) if self._has_audits else None,
            files=self._counts["files"],
            targets=tuple(self._labels),
            passes=(*earlier, now)[-passes.PASSES_KEPT :],
        )

    def _summary_notes(self) -> list[str]:
        widest_first = sorted(self._notes.items(), key=lambda each: -len(each[1]))
        notes = []
        for note, labels in widest_first[:_MOST_NOTES]:
            concerns_one = len(labels) == 1 and len(self._labels) > 1
            notes.append(f"{labels[0]}: {note}" if concerns_one else note)
        if (more := len(widest_first) - _MOST_NOTES) > 0:
            notes.append(f"{count(more, 'more note')}: `slopguard scan` shows a target's own.")
        if names := sorted(self.unanswered):
            notes.insert(0, f"No fresh answer on {count(len(names), 'name')}: {listed(names)}")
        return notes
