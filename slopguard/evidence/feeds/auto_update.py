"""Refreshes ranks and malware records in a detached process, which runs this module."""

from __future__ import annotations

import os
import sqlite3
import subprocess
import sys
import threading
from contextlib import suppress

from slopguard.core.errors import UsageError
from slopguard.core.settings import ROOT_VARIABLE, Settings
from slopguard.evidence.feeds import attempts
from slopguard.store import datasets
from slopguard.store.config.sources import Unusable, label
from slopguard.store.paths import data_dir
from slopguard.store.repair import holding

_LOCK_SECONDS = 30


def start_if_due(settings: Settings) -> None:
    """Never waits, prints or raises. The command in hand goes on with the data that it has."""
    # Within a guarded install the proxy is the gate's, which ends with that install.
    if not settings.auto_update or settings.offline or ROOT_VARIABLE in os.environ:
        return
    with suppress(OSError, sqlite3.Error, UsageError):
        if not attempts.due():
            return
        datasets.make_folder()
        # Raises if an update is running, or another command is starting one.
        with holding(attempts.path(), wait=0, alone=True):
            if kinds := attempts.due():
                attempts.record_start(kinds)
                _detach(kinds, settings)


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
        "SLOPGUARD_HOME": str(data_dir()),
    }
    process = subprocess.Popen(
        [sys.executable, *options, "-m", __name__, str(settings.timeout), *kinds],
        env=os.environ | variables,
        cwd=datasets.folder(),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        creationflags=getattr(subprocess, "DETACHED_PROCESS", 0),
    )
    # A long-lived caller, such as the MCP server, would otherwise collect zombies.
    threading.Thread(target=process.wait, daemon=True).start()


def _update(kinds: list[str], timeout: float) -> None:
    from slopguard.evidence.feeds.update import feeds, refresh

    settings = Settings(
        ranks_url=os.environ["SLOPGUARD_RANKS_URL"],
        malware_url=os.environ["SLOPGUARD_MALWARE_URL"],
        timeout=timeout,
    )
    with holding(attempts.path(), _LOCK_SECONDS, alone=True):
        for feed in feeds(settings):
            if feed.kind not in kinds:
                continue
            try:
                refresh(feed, settings)
            except Unusable as fault:
                attempts.record_fault(feed.kind, f"{label(feed.source)} {fault}")
            except UsageError as error:
                attempts.record_fault(feed.kind, str(error))


if __name__ == "__main__":
    _update(sys.argv[2:], float(sys.argv[1]))
