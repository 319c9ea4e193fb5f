"""Whose settings judge an install."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from slopguard.core.settings import Settings
from slopguard.store.config.loading import load_settings


def settings_for(project: Path, others: Iterable[Path]) -> Settings:
    """The project's settings. The other folders that take part can deny, but not approve."""
    settings = load_settings(project)
    for folder in dict.fromkeys(others):
        if folder != project:
            theirs = load_settings(folder)
            settings = replace(
                settings,
                deny=tuple(dict.fromkeys(settings.deny + theirs.deny)),
                deny_lists=tuple(dict.fromkeys(settings.deny_lists + theirs.deny_lists)),
            )
    return settings
