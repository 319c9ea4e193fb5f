"""The commands for what slopguard stores: data, cache and log."""

import math
import os
import re
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple, get_args

import typer

from slopguard.cli import options
from slopguard.cli.output import say, show, show_exactly, show_json
from slopguard.core.errors import EXIT_UNVERIFIED, UsageError
from slopguard.core.model import DAY, Level
from slopguard.core.settings import Settings
from slopguard.core.text import ago, count, day_of, moment, printable
from slopguard.evidence import auto_update
from slopguard.evidence.listings import LISTS_STALE_DAYS, RANKS_STALE_DAYS, record_sets
from slopguard.evidence.settings import load_settings
from slopguard.report import EXPLANATION_FORMATS
from slopguard.report.json import iso_time
from slopguard.store import datasets
from slopguard.store.cache import cache_info, clear_cache
from slopguard.store.cache_folders import cache_folders, clear_folder
from slopguard.store.catalogue import catalogue
from slopguard.store.config import deny_lists, values
from slopguard.store.config.files import Unusable, is_address, label
from slopguard.store.datasets import MALWARE, RANKS, About, Dataset, Unreadable
from slopguard.store.history import History
from slopguard.store.install_log import InstallEvent, InstallLog, Source

data_app = typer.Typer(
    help="Refresh or inspect download ranks, malware records and deny lists.", no_args_is_help=True
)
cache_app = typer.Typer(help="Inspect or clear the caches.", no_args_is_help=True)

_UNITS = {"m": 60, "h": 3600, "d": DAY, "w": 7 * DAY}


@data_app.command()
def update(
    kinds: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ranks|malware|deny-lists]...", help="By default, all."),
    ] = None,
    ranks_url: Annotated[
        str | None, typer.Option(metavar="URL|FILE", help="Where to get the download ranks.")
    ] = None,
    malware_url: Annotated[
        str | None, typer.Option(metavar="URL|FILE", help="Where to get the zip of OSV records.")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Accept data that is much smaller, or older.")
    ] = False,
    policy_from: Annotated[
        str | None,
        typer.Option(metavar="REF", help="Take the project's settings from this git revision."),
    ] = None,
) -> None:
    """Fetch the data. A source that fails keeps its old data."""
    # These load httpx and the scanner, which `log` and `cache` do without.
    from slopguard.evidence.update import KINDS, feeds, refresh
    from slopguard.session.revisions import settings_at

    options.require_known("kind of data", kinds or (), KINDS)
    load = partial(load_settings, ranks_url=ranks_url, malware_url=malware_url)
    settings = load() if policy_from is None else settings_at(policy_from, load)
    chosen = [feed for feed in feeds(settings) if feed.kind in (kinds or KINDS)]
    if not chosen:
        say("No deny list is named by address, so there is nothing to fetch.")
    supplied, behind = auto_update.take_from_team(settings, force=True)
    if behind:
        say(f"malware: not updated: the records {behind}")
    failed = bool(behind)
    for feed in chosen:
        if feed.kind in supplied and f"{feed.kind}-url" not in settings.origins:
            say(f"{feed.kind}: taken from the team server {settings.server_url}")
            continue
        try:
            about = refresh(feed, settings, force=force)
        except Unusable as fault:
            say(f"{feed.kind}: not updated: {label(feed.source)} {fault}")
            failed = True
            continue
        line = f"{feed.kind}: {count(about.size, 'name')} as of {day_of(about.dated)}"
        line += f", from {about.source}"
        if feed.kind == RANKS and about.dated <= catalogue().bundled_at:
            line += "; the bundled ranks stay in use"
        say(line)
    if failed:
        raise typer.Exit(EXIT_UNVERIFIED)


@data_app.command("info")
def data_info() -> None:
    """Show what data is in use, and how old it is."""
    settings = load_settings()
    found = list(statuses(settings))
    rows = [("path", str(datasets.folder()))]
    for status in found:
        rows += [(status.title, status.state), ("  source", status.source)]
        rows += [("  problem", fault) for fault in status.faults]
    automatic = auto_update_status(settings)
    rows.append(("updates", f"auto-update is {automatic.state}"))
    rows += [("  failed", failure) for failure in automatic.failures]
    show_exactly(f"{title:<10} {printable(value)}" for title, value in rows)
    if any(status.faults for status in found):
        raise typer.Exit(EXIT_UNVERIFIED)


class DataStatus(NamedTuple):
    title: str
    source: str
    """Where the next update, or the next run, reads it."""
    state: str
    faults: tuple[str, ...] = ()


class AutoUpdate(NamedTuple):
    state: str
    failures: tuple[str, ...] = ()


def statuses(settings: Settings) -> Iterator[DataStatus]:
    yield _ranks(settings)
    yield from _malware(settings)
    for source in dict.fromkeys(denial.source for denial in settings.deny):
        names = {denial.name for denial in settings.deny if denial.source == source}
        yield DataStatus("deny", source, count(len(names), "name"))
    yield from map(_deny_list, dict.fromkeys(settings.deny_lists))


def auto_update_status(settings: Settings) -> AutoUpdate:
    if not settings.auto_update:
        return AutoUpdate("off")
    if not settings.may_fetch_data:
        return AutoUpdate("on, but idle: slopguard is set to be offline")
    now = time.time()
    state, failures = "on", []
    for kind, attempt in auto_update.pending().items():
        if not attempt.fault and now - attempt.started_at < auto_update.FIRST_WAIT:
            state = f"on; an update was started {ago(attempt.started_at, now)}"
            continue
        hours = math.ceil((attempt.started_at + attempt.wait - now) / 3600)
        retry = f"in about {count(hours, 'hour')}" if hours > 0 else "with the next command"
        fault = attempt.fault or "the update did not finish"
        failures.append(f"{kind}, {ago(attempt.started_at, now)}: {fault}; next attempt {retry}")
    return AutoUpdate(state, tuple(failures))


def _malware(settings: Settings) -> list[DataStatus]:
    """Says "never fetched" only if there are neither the user's records nor a team server's."""
    found: list[DataStatus] = []
    own = Dataset(MALWARE)
    for dataset in record_sets(settings):
        is_own = dataset.path == own.path
        source = label(settings.malware_url if is_own else str(settings.server_url))
        try:
            if about := dataset.about():
                found.append(DataStatus(MALWARE, source, _stored(about, LISTS_STALE_DAYS)))
        except Unreadable as fault:
            found.append(DataStatus(MALWARE, source, "unreadable", (str(fault),)))
    return found or [DataStatus(MALWARE, label(settings.malware_url), "never fetched")]


def _ranks(settings: Settings) -> DataStatus:
    known = catalogue()
    about = Dataset(RANKS).about() if known.ranked_at > known.bundled_at else None
    if about:
        state = _stored(about, RANKS_STALE_DAYS)
    else:
        state = f"{_dated(len(known.ranked()), known.ranked_at, RANKS_STALE_DAYS)}, bundled"
    faults = (f"the refreshed ranks cannot be read: {known.ranks_fault}",)
    return DataStatus(RANKS, label(settings.ranks_url), state, faults if known.ranks_fault else ())


def _deny_list(source: str) -> DataStatus:
    denials, problems = deny_lists.load(source)
    state = count(len({denial.name for denial in denials}), "name")
    if is_address(source) and not problems and (about := deny_lists.stored_copy(source).about()):
        state = _stored(about, LISTS_STALE_DAYS)
    faults = tuple(
        f"line {each.line}, column {each.column}: {each.message}" if each.line else each.message
        for each in problems
    )
    return DataStatus("deny list", label(source), state, faults)


def _stored(about: About, stale_days: int) -> str:
    fetched = f"fetched {ago(about.fetched_at, time.time())} from {about.source}"
    return f"{_dated(about.size, about.dated, stale_days)}, {fetched}"


def _dated(size: int, dated: float, stale_days: int) -> str:
    stale = " (stale)" if time.time() - dated > stale_days * DAY else ""
    return f"{count(size, 'name')} as of {day_of(dated)}{stale}"


@cache_app.command("info")
def show_cache() -> None:
    """Show where each cache is and what it holds."""
    cache = cache_info()
    rows = {"path": str(cache.path), "size": f"{cache.size:,} bytes"}
    if cache.problem:
        rows["problem"] = f"{cache.problem}; `slopguard cache clear` starts afresh"
    else:
        rows["entries"] = f"{cache.found} found, {cache.absent} absent"
    if cache.oldest is not None:
        rows["oldest"] = moment(cache.oldest)
    folders = [(each.holds, f"{each.path}, {each.size:,} bytes") for each in cache_folders()]
    show_exactly(f"{title:<8} {printable(value)}" for title, value in (*rows.items(), *folders))


@cache_app.command()
def clear() -> None:
    """Delete the caches: index answers, the guarded installers', wheels' text and clones."""
    clear_cache()
    for each in cache_folders():
        clear_folder(each)
    say("The cache is empty.")


def log(
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="Only this project.")
    ] = None,
    verdicts: Annotated[
        list[str] | None,
        typer.Option("--verdict", metavar="|".join(Level), help="Only this verdict; repeatable."),
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="WHEN", help="From a date or time, or for 12h, 7d or 2w.")
    ] = None,
    folder: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Only in this folder and below it.")
    ] = None,
    source: Annotated[
        str | None, typer.Option(metavar="gate|hook", help="Only the gate's, or the hooks'.")
    ] = None,
    limit: Annotated[
        int, typer.Option(metavar="N", min=0, max=10**9, help="The newest N events; 0 for all.")
    ] = 100,
    format: options.ExplanationFormat = "text",
) -> None:
    """List what the gate and the hooks admitted and refused, newest first."""
    options.require_known("format", [format], list(EXPLANATION_FORMATS))
    options.require_known("verdict", verdicts or (), list(Level))
    options.require_known("source", [] if source is None else [source], get_args(Source))
    history = History()
    events = InstallLog(history).find(
        load_settings(project=False).log_days,
        name=None if name is None else options.project_name(name),
        verdicts=verdicts or (),
        since=None if since is None else _parse_since(since),
        folder=printable(os.path.join(os.path.realpath(folder), "")) if folder else None,
        source=source,
        limit=limit and limit + 1,
    )
    if history.trouble:
        say(f"error: {history.trouble}")
        raise typer.Exit(EXIT_UNVERIFIED)
    shown = events[: limit or None]
    if format == "json":
        show_json({"events": [_as_json(each) for each in shown], "more": len(events) > len(shown)})
    elif shown:
        show("\n".join(map(_as_text, shown)))
    else:
        say("No events.")
    if len(events) > len(shown):
        say("There are older events: --limit 0 lists all.")
    for warning in history.warnings:
        say(warning)


def _parse_since(text: str) -> float:
    if found := re.fullmatch(r"([0-9]{1,9}) ?([mhdw])", text.strip().lower()):
        return time.time() - int(found[1]) * _UNITS[found[2]]
    try:
        start = datetime.fromisoformat(text.strip())
    except ValueError:
        fault = values.expected("a date such as 2030-01-31, a time, or a span such as 7d", text)
        raise UsageError(f"--since: {fault}") from None
    return start.replace(tzinfo=start.tzinfo or UTC).timestamp()


def _as_json(event: InstallEvent) -> dict[str, object]:
    document = event._asdict() | {"time": iso_time(event.time), "unsent": bool(event.owed_to)}
    del document["owed_to"]
    return document


def _as_text(event: InstallEvent) -> str:
    when = f"{datetime.fromtimestamp(event.time, UTC):%Y-%m-%d %H:%M:%S} UTC"
    verdict = f"{event.verdict}[{', '.join(event.rules)}]" if event.rules else event.verdict
    remarks = ["from the cache"] * event.cached + ["not sent yet"] * bool(event.owed_to)
    release = f"{event.name} {event.version}".strip()
    lines = [
        f"{when}  {release}  {verdict}" + (f"  ({', '.join(remarks)})" if remarks else ""),
        f"  {event.source}: {event.command}  in {event.folder}",
    ]
    if event.approval:
        lines.append(f"  approved: {event.approval}")
    return "\n".join(lines)
