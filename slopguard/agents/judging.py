"""Puts what an install or an edit asks for before the engine."""

import os
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from slopguard.agents.answers import HOLD, NOTE, Ruling
from slopguard.collect.tree.draft import Draft, real
from slopguard.collect.tree.drafted_files import Wanted
from slopguard.core.errors import UsageError
from slopguard.core.inventory import Inventory
from slopguard.core.model import Level, Location, Mention, Name, Report
from slopguard.core.rules import Trait, has_trait
from slopguard.core.settings import Settings

_BROKEN = "slopguard's settings are broken, so this was not checked (`slopguard doctor` shows why)."
_UNTOLD = (
    "What this installs cannot be told from the command. Name the packages in it, "
    "or create the files first and install in a second command."
)
_UNTRUSTED = "This uses a package index that the user has not configured, and it was not checked."
# The rest is for old cache entries and bundled data to stand in for an index that is silent.
_SHARE_FOR_LOOK_UPS = 0.6


class Doubt(NamedTuple):
    """The projects of one install or edit that may be `unproven`."""

    mentions: dict[Name, list[Mention]]
    level: Level
    wanted: Wanted
    settings: Settings
    folder: Path


def nearest_folder(path: Path) -> Path:
    return next(filter(os.path.isdir, (path, *path.parents)), Path())


def judge_install(wanted: Wanted, folder: Path | None, ends: float, ruling: Ruling) -> Doubt | None:
    if wanted.incomplete:
        ruling.add(HOLD, _UNTOLD)
    try:
        settings = _settings(folder)
        report = _judge(wanted, settings, ends, ruling, installing=True)
    except UsageError:
        ruling.add(HOLD, _BROKEN)
        return None
    return _doubt(report, _uncommented(wanted), settings, folder or Path.cwd())


def judge_edit(path: Path, draft: Draft, ends: float, ruling: Ruling) -> Doubt | None:
    from slopguard.collect.changes.additions import Edit

    edit = Edit(path, draft)
    if not edit.may_add():
        return None
    try:
        settings = _settings(path.parent)
        if wanted := edit.added(settings):
            report = _judge(wanted, settings, ends, ruling, installing=False)
            return _doubt(report, wanted, settings, path.parent)
    except UsageError:
        ruling.add(NOTE, _BROKEN)
    return None


def _settings(folder: Path | None) -> Settings:
    """A repository outside the agent's project does not get to approve its own packages."""
    from slopguard.store.config.loading import load_settings
    from slopguard.store.root import find_root

    here = Path.cwd()
    is_ours = folder is not None and real(folder).is_relative_to(find_root(here))
    return load_settings(nearest_folder(folder) if folder and is_ours else here)


def look_up_seconds(ends: float) -> float:
    return max(0.05, (ends - time.monotonic()) * _SHARE_FOR_LOOK_UPS)


def within(settings: Settings, ends: float) -> Settings:
    return replace(settings, timeout=min(settings.timeout, look_up_seconds(ends)))


def _uncommented(wanted: Wanted) -> Wanted:
    mentions = [replace(each, ignores=frozenset()) for each in wanted.mentions]
    return replace(wanted, mentions=mentions)


def _judge(
    wanted: Wanted, settings: Settings, ends: float, ruling: Ruling, *, installing: bool
) -> Report:
    from slopguard.agents.reasons import add_report
    from slopguard.session import Session
    from slopguard.store.catalogue import catalogue

    mentions = (_uncommented(wanted) if installing else wanted).mentions
    # That rule is applied afterwards, and only to what is new to the repository.
    settings = replace(settings, levels={**settings.levels, "unproven": None})
    with Session(within(settings, ends)) as session:
        remote = (i for i in set(wanted.indexes) if "$" in i or "://" in i.removeprefix("file:"))
        if not all(map(session.indexes.knows, remote)):
            ruling.add(HOLD, _UNTRUSTED)
        report = session.check(Inventory(mentions, wanted.problems, wanted.context, wanted.own))
    # The cache will do for a denial. An unranked name gets through only on the gate's fresher look.
    unranked = (each for each in mentions if catalogue().rank(each.name) is None)
    if installing and report.verdict is not Level.BLOCK and any(unranked):
        with Session(within(settings, ends), installing=True) as session:
            report = session.check(Inventory(mentions, wanted.problems, wanted.context, wanted.own))
    add_report(ruling, report)
    return report


def _doubt(report: Report, wanted: Wanted, settings: Settings, folder: Path) -> Doubt | None:
    from slopguard.store.catalogue import catalogue

    level = settings.levels.get("unproven", Level.WARN)
    if level is None or level is Level.PASS:
        return None
    # `strict` hardens the user's own warnings, not a question that the hook adds to them.
    if level is Level.WARN and settings.strict and "unproven" in settings.levels:
        level = Level.BLOCK
    # By place, since the engine may have moved an import under the project that provides it.
    by_place: dict[Location, list[Mention]] = {}
    for each in wanted.mentions:
        by_place.setdefault(each.location, []).append(each)
    mentions = {
        package.name: [each for at in package.locations for each in by_place.get(at, ())]
        for package in report.packages
        # Rank vouches for a project, unless it has a finding on its age or name.
        if catalogue().rank(package.name) is None or has_trait(package.findings, Trait.AGE_OR_NAME)
    }
    return Doubt(mentions, level, wanted, settings, real(folder)) if mentions else None
