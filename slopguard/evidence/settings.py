"""The settings as every front door takes them: with the team server's policy of today."""

import os
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from slopguard.core.settings import ROOT_VARIABLE, Settings
from slopguard.store.config import loading
from slopguard.store.config.organisation import Served, ServerCopy


def _ask_server(address: str, token: str | None) -> Served:
    # A build runs behind the gate's proxy, under the policy that the gate has just stored.
    if ROOT_VARIABLE in os.environ and (stored := ServerCopy(address).read()):
        return stored
    # Only a run with a server pays for loading httpx.
    from slopguard.evidence.team_server import fetch_policy

    return fetch_policy(address, token)


load_settings = partial(loading.load_settings, ask_server=_ask_server)


def renew_policy(project: str) -> bool:
    """Brings the stored copy up to date. False if the team server did not answer."""
    return not load_settings(Path(project)).floor.stale


def settings_for(project: Path, others: Iterable[Path]) -> Settings:
    """An install's settings. The other folders that take part can deny, but not approve."""
    settings = load_settings(project)
    for folder in dict.fromkeys(others):
        if folder != project:
            theirs = loading.load_settings(folder, policy={})
            settings = replace(
                settings,
                deny=tuple(dict.fromkeys(settings.deny + theirs.deny)),
                deny_lists=tuple(dict.fromkeys(settings.deny_lists + theirs.deny_lists)),
            )
    return settings
