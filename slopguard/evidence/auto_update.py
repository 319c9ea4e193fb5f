"""Keeps ranks, malware records and deny lists current, in a detached process that runs this module.

A run that has no records waits for that process, which carries on if the run stops waiting.
"""

from __future__ import annotations

import json
import os
import sqlite3
import subprocess
import sys
import threading
import time
from collections.abc import Collection, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from slopguard.core.errors import UsageError
from slopguard.core.model import DAY
from slopguard.core.progress import progress_bar
from slopguard.core.settings import ROOT_VARIABLE, Settings
from slopguard.evidence.listings import team_server
from slopguard.store import datasets, sqlite
from slopguard.store.config.deny_lists import stored_copy
from slopguard.store.config.files import Unusable, is_address, label
from slopguard.store.datasets import MALWARE, RANKS, Dataset
from slopguard.store.disk import data_dir, write_atomically

_DUE_AFTER = {RANKS: 7 * DAY, MALWARE: DAY}
"""Seconds from the last fetch."""
_DENY_LIST_DUE_AFTER = 3600
FIRST_WAIT = 3600
"""Seconds after a first failure. Longer than an update may take."""
# An update that was killed, as with its container, says nothing against the source.
_FIRST_WAIT_IF_KILLED = 10
_LONGEST_WAIT = DAY

_LISTS_VARIABLE = "SLOPGUARD_UPDATED_LISTS"
_LOCK_SECONDS = 30
# A minimum: one project's short `timeout` must not fail the download that all projects need.
_SILENCE_SECONDS = 30.0
_RANKS_GRACE_SECONDS = 2.0
_POLL_SECONDS = 0.03
_LEAST_SECONDS = 5.0


class UpdateAttempt(NamedTuple):
    """Recorded as it starts, so that one that is killed counts as a failure too."""

    started_at: float
    wait: float
    """Seconds from its start to the next attempt."""
    fault: str = ""
    """Empty while it runs, or if it was killed."""


def keep_current(settings: Settings) -> str:
    """Never raises. Returns any fault as the end of a sentence that starts "malware records"."""
    # Within a guarded install the proxy is the gate's, which ends with that install.
    if not settings.may_fetch_data or ROOT_VARIABLE in os.environ:
        return ""
    supplied, fault = take_from_team(settings)
    if not settings.auto_update:
        return fault
    kinds = [kind for kind in _DUE_AFTER if kind not in supplied]
    lists = [stored_copy(each).path.stem for each in settings.deny_lists if is_address(each)]
    kinds += lists
    try:
        if fetched_at(MALWARE):
            # Even if a server supplies records: a stale copy here would keep withdrawn ones.
            _start_if_due(settings, dict.fromkeys([*kinds, MALWARE]))
        elif MALWARE in supplied:
            _start_if_due(settings, kinds)
        else:
            _wait_for_records(settings, kinds)
        _wait_for_lists(settings, lists)
    except (OSError, sqlite3.Error, UsageError):
        return fault or f"cannot be stored in {datasets.folder()}"
    return fault if fault or MALWARE in supplied else _own_fault()


def take_from_team(settings: Settings, *, force: bool = False) -> tuple[list[str], str]:
    """The kinds of data that a team server supplies, and why its newest records are not here."""
    if not (server := team_server(settings)):
        return [], ""
    # Only a run with a server pays for loading httpx.
    from slopguard.evidence.team_server import take_data

    return take_data(server, settings, time.monotonic() + _patience(settings), force=force)


def path() -> Path:
    """The record of attempts. A running update holds its lock."""
    return datasets.folder() / "auto-update.json"


def due(kinds: Iterable[str] = _DUE_AFTER) -> list[str]:
    """Those of the data sets that are to be fetched now. Each deny list is one."""
    ages = {kind: _DUE_AFTER.get(kind, _DENY_LIST_DUE_AFTER) for kind in kinds}
    old = [kind for kind, age in ages.items() if not _is_within(fetched_at(kind), age)]
    if not old:
        return []
    waiting = {kind for kind, each in pending().items() if _is_within(each.started_at, each.wait)}
    return [kind for kind in old if kind not in waiting]


def pending() -> dict[str, UpdateAttempt]:
    """The last attempt at each kind of data, unless that has been fetched since, by any means."""
    try:
        stored = json.loads(path().read_bytes())
        attempts = {
            kind: UpdateAttempt(float(started_at), float(wait), str(fault))
            for kind, (started_at, wait, fault) in stored.items()
            if kind.replace("-", "").isalnum()
        }
    except (OSError, ValueError, TypeError, AttributeError):
        return {}  # Losing the record costs one early attempt.
    return {kind: each for kind, each in attempts.items() if not _has_succeeded(kind, each)}


def record_start(kinds: list[str]) -> None:
    """Raises UsageError. The caller holds the lock."""
    attempts = pending()
    for kind in kinds:
        wait: float = _FIRST_WAIT_IF_KILLED
        if kind in attempts:
            wait = min(2 * attempts[kind].wait, _LONGEST_WAIT)
        attempts[kind] = UpdateAttempt(time.time(), wait)
    _save(attempts)


def fetched_at(kind: str) -> float:
    """0 if there is no usable copy."""
    about = Dataset(kind).about_if_readable()
    return about.fetched_at if about else 0.0


def _record_fault(kind: str, fault: str) -> None:
    """Raises UsageError."""
    attempts = pending()
    if last := attempts.get(kind):
        attempts[kind] = UpdateAttempt(last.started_at, max(last.wait, FIRST_WAIT), fault)
        _save(attempts)


def _save(attempts: dict[str, UpdateAttempt]) -> None:
    write_atomically(path(), json.dumps(attempts).encode())


def _has_succeeded(kind: str, attempt: UpdateAttempt) -> bool:
    return attempt.started_at <= fetched_at(kind) <= time.time()


def _is_within(start: float, seconds: float) -> bool:
    """A start in the future comes from a wrong clock, and must not put updates off."""
    return start <= time.time() < start + seconds


def _patience(settings: Settings) -> float:
    """Seconds to wait for data. A project cannot make them too few to get any."""
    seconds = max(settings.timeout, min(settings.personal.timeout, _LEAST_SECONDS))
    if settings.deadline is None:
        return seconds
    return min(seconds, (settings.deadline - time.monotonic()) / 2)  # The rest is for look-ups.


def _start_if_due(settings: Settings, kinds: Collection[str]) -> None:
    """Never waits. Raises OSError, sqlite3.Error or UsageError if nothing can be stored."""
    if not due(kinds):
        return
    datasets.make_folder()
    with ExitStack() as held:
        # If it is taken, an update is running, or another command is starting one.
        if sqlite.try_to_hold(held, path(), wait=0) and (wanted := due(kinds)):
            record_start(wanted)
            _detach(wanted, settings)


def _wait_for_records(settings: Settings, kinds: Collection[str]) -> None:
    """The time counts from the download's start, so a slow one holds up only the first runs."""
    seconds = _patience(settings)
    ends = time.time() + seconds
    with progress_bar("Fetching malware records", in_bytes=True) as progress:
        while time.time() < ends:
            _start_if_due(settings, kinds)
            attempts = pending()
            running = {kind: each for kind, each in attempts.items() if not each.fault}
            if MALWARE in running:
                ends = min(ends, running[MALWARE].started_at + seconds)
            elif MALWARE in attempts or fetched_at(MALWARE):
                if RANKS not in running:
                    return
                # The bundled ranks will do, if the new ones are much slower than the records.
                settled_at = fetched_at(MALWARE) or running[RANKS].started_at
                ends = min(ends, settled_at + _RANKS_GRACE_SECONDS)
            if progress:
                progress(*_read_progress())
            time.sleep(_POLL_SECONDS)


def _wait_for_lists(settings: Settings, lists: Collection[str]) -> None:
    """Without a first copy of each, the run would be unverified."""
    seconds = _patience(settings)
    ends = time.time() + seconds
    while missing := [each for each in lists if not fetched_at(each)]:
        _start_if_due(settings, missing)
        tried = (pending().get(each) for each in missing)
        is_over = (
            each and (each.fault or time.time() > each.started_at + seconds) for each in tried
        )
        if time.time() > ends or all(is_over):
            return
        time.sleep(_POLL_SECONDS)


def _own_fault() -> str:
    attempt = pending().get(MALWARE)
    if attempt and attempt.fault:
        return f"could not be fetched ({attempt.fault})"
    return "" if fetched_at(MALWARE) else "are still being fetched"


def _progress_path() -> Path:
    return path().with_suffix(".progress")


def _read_progress() -> tuple[int, int]:
    try:
        done, total = map(int, _progress_path().read_bytes().split())
    except (OSError, ValueError):
        return 0, 0
    return done, total


def _detach(kinds: list[str], settings: Settings) -> None:
    # Shims and the action keep a project's modules out with these options, and so must this.
    options = ["-P"]
    if sys.flags.ignore_environment:
        options.append("-E")
    if sys.flags.no_user_site:
        options.append("-s")
    # Addresses may hold credentials, which other users could read in the arguments.
    variables = {
        "SLOPGUARD_RANKS_URL": settings.ranks_url,
        "SLOPGUARD_MALWARE_URL": settings.malware_url,
        _LISTS_VARIABLE: json.dumps(list(filter(is_address, settings.deny_lists))),
        "SLOPGUARD_HOME": str(data_dir().absolute()),
    }
    silence = max(settings.timeout, _SILENCE_SECONDS)
    process = subprocess.Popen(
        [sys.executable, *options, "-m", __name__, str(silence), *kinds],
        env=os.environ | variables,
        cwd=datasets.folder(),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        # With no console at all, an environment's python.exe would open a window for the base one.
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )

    def reap() -> None:
        """A long-lived caller, such as the MCP server, would otherwise collect zombies."""
        if (code := process.wait()) > 0:
            with suppress(UsageError):
                for kind in kinds:
                    _record_fault(kind, f"the update ended with exit code {code}")

    threading.Thread(target=reap, daemon=True).start()


def _update(kinds: list[str], timeout: float) -> None:
    """The detached process. Only it needs these imports."""
    from concurrent.futures import ThreadPoolExecutor, as_completed

    from slopguard.evidence.update import Feed, feeds, refresh

    settings = Settings(
        ranks_url=os.environ["SLOPGUARD_RANKS_URL"],
        malware_url=os.environ["SLOPGUARD_MALWARE_URL"],
        deny_lists=tuple(json.loads(os.environ[_LISTS_VARIABLE])),
        timeout=timeout,
        may_fetch_data=True,
    )

    def write_progress(done: int, total: int) -> None:
        # Of one length and in place, so that a reader never finds the file empty.
        os.lseek(progress_file, 0, os.SEEK_SET)
        os.write(progress_file, f"{done:20} {total:20}".encode())

    def fetch(feed: Feed) -> None:
        refresh(feed, settings, progress=write_progress if feed.kind == MALWARE else None)

    with sqlite.holding(path(), _LOCK_SECONDS, alone=True), ThreadPoolExecutor() as pool:
        progress_file = os.open(_progress_path(), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        # Another process may have fetched them while this one waited for the lock.
        wanted = pending().keys() & kinds
        chosen = (each for each in feeds(settings) if each.dataset.path.stem in wanted)
        fetches = {pool.submit(fetch, each): each for each in chosen}
        for done in as_completed(fetches):
            feed, name = fetches[done], fetches[done].dataset.path.stem
            try:
                done.result()
            except Unusable as fault:
                _record_fault(name, f"{label(feed.source)} {fault}")
            except UsageError as error:
                _record_fault(name, str(error))
        os.close(progress_file)
        _progress_path().unlink()


if __name__ == "__main__":
    _update(sys.argv[2:], float(sys.argv[1]))
