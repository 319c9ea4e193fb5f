"""Pipenv: which commands fetch. Most other commands load only this module."""

from __future__ import annotations

from collections.abc import Sequence

from slopguard.installers import installer_at
from slopguard.readers.shell.invocation import parse, readings

# Any other subcommand is guarded, so that one which a later Pipenv adds is too.
_HARMLESS = {"", "activate", "graph", "open", "remove", "requirements", "run", "sbom", "scripts"}
_HARMLESS |= {"shell", "verify"}


def fetches(name: str, args: Sequence[str]) -> bool:
    commands = (parse("pipenv", each) for each in readings("pipenv", args))
    if any(each.subcommand not in _HARMLESS and not each.has("help") for each in commands):
        return True
    return installer_at("pipenv", args) is not None
