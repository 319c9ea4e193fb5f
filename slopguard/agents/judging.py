"""Puts what an install or an edit asks for before the engine."""

import os
import time
from dataclasses import replace
from pathlib import Path

from slopguard.agents.answers import HOLD, NOTE, Outcome
from slopguard.agents.draft import Draft, real
from slopguard.agents.drafted_files import Wanted
from slopguard.errors import UsageError
from slopguard.model import Level
from slopguard.settings import Settings

_BROKEN = "slopguard's settings are broken, so this was not checked (`slopguard doctor` shows why)."
_UNTOLD = (
    "What this installs cannot be told from the command. Name the packages in it, "
    "or create the files first and install in a second command."
)
_UNTRUSTED = "This uses a package index that the user has not configured, and it was not checked."
# The rest is for old cache entries and bundled data to stand in for an index that is silent.
_SHARE_FOR_LOOK_UPS = 0.6


def nearest_folder(path: Path) -> Path:
    return next(filter(os.path.isdir, (path, *path.parents)), Path())


def judge_install(wanted: Wanted, folder: Path | None, ends: float, outcome: Outcome) -> None:
    if wanted.untold:
        outcome.add(HOLD, _UNTOLD)
    try:
        _judge(wanted, _settings(folder), ends, outcome, installing=True)
    except UsageError:
        outcome.add(HOLD, _BROKEN)


def judge_edit(path: Path, draft: Draft, ends: float, outcome: Outcome) -> None:
    from slopguard.agents.additions import Edit

    edit = Edit(path, draft)
    if not edit.may_add():
        return
    try:
        settings = _settings(path.parent)
        if wanted := edit.added(settings):
            _judge(wanted, settings, ends, outcome, installing=False)
    except UsageError:
        outcome.add(NOTE, _BROKEN)


def _settings(folder: Path | None) -> Settings:
    """A repository outside the agent's project does not get to approve its own packages."""
    from slopguard.config.loading import load_settings
    from slopguard.tree.root import find_root

    here = Path.cwd()
    is_ours = folder is not None and real(folder).is_relative_to(find_root(here))
    return load_settings(nearest_folder(folder) if folder and is_ours else here)


def _within(settings: Settings, ends: float) -> Settings:
    allowed = max(0.05, (ends - time.monotonic()) * _SHARE_FOR_LOOK_UPS)
    return replace(settings, timeout=min(settings.timeout, allowed))


def _judge(
    wanted: Wanted, settings: Settings, ends: float, outcome: Outcome, *, installing: bool
) -> None:
    from slopguard.agents.reasons import add_report
    from slopguard.engine import Engine
    from slopguard.names.catalogue import catalogue

    references = wanted.references
    if installing:
        references = [replace(each, ignores=frozenset()) for each in references]
    with Engine(_within(settings, ends)) as engine:
        remote = (i for i in set(wanted.indexes) if "$" in i or "://" in i.removeprefix("file:"))
        if not all(map(engine.indexes.knows, remote)):
            outcome.add(HOLD, _UNTRUSTED)
        report = engine.check(references, wanted.problems, context=wanted.context, own=wanted.own)
    # The cache will do for a denial. An unranked name gets through only on the gate's fresher look.
    unranked = (each for each in references if catalogue().rank(each.name) is None)
    if installing and report.verdict is not Level.BLOCK and any(unranked):
        with Engine(_within(settings, ends), installing=True) as engine:
            report = engine.check(references, wanted.problems, own=wanted.own)
    add_report(outcome, report)
