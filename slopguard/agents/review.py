"""From an event to a ruling, loading no more than each stage needs."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from slopguard.agents.edits import apply_tool
from slopguard.agents.events import NOTE, HookEvent, Ruling
from slopguard.agents.guarded_files import GuardedFiles
from slopguard.collect.files import Draft, locate
from slopguard.store.disk import real_path

if TYPE_CHECKING:
    from slopguard.agents.installs import Installs
    from slopguard.agents.judging import PackageChecks
    from slopguard.collect.additions import Edit

_UNREAD = NOTE, "The packages that this edit adds could not be checked."


def review(event: HookEvent, found: Ruling, ends: float, *, damaged: bool) -> None:
    """Fills in `found`, which is the answer at any moment. `damaged` says that part is missing."""
    folder, draft = locate(Path(), event.folder), Draft()
    if event.is_edit:
        apply_tool(event.tool, event.arguments, folder, draft)
    installs = None if event.is_edit else _follow(event, folder, draft, found)
    found.pending = installs.unjudged if installs else None
    found.forbid(GuardedFiles(folder).self_approvals(draft, event.command))
    if damaged:
        return

    @cache
    def checks() -> PackageChecks:
        # Most edits add nothing, which is told without loading the settings or the engine.
        from slopguard.agents.judging import PackageChecks

        return PackageChecks(folder, ends, found, can_ask=event.can_ask)

    if installs:
        checks().check_installs(installs)
    written = [p for p in draft.named if p in draft.fragments or draft.texts[real_path(p)]]
    found.pending = _UNREAD if written else None
    edits = _edits_that_may_add(written, draft) if written else []
    if installs or edits:
        checks().finish(edits)
    found.pending = None


def _follow(event: HookEvent, folder: Path, draft: Draft, found: Ruling) -> Installs | None:
    """Applies the command line to the draft. None if it starts nothing that is to be checked."""
    from slopguard.agents import commands

    parsed = commands.parse(event, found)
    if any(map(commands.installer_in, parsed)):
        from slopguard.agents.installs import Installs

        installs = Installs(event, parsed, folder, draft)
        return installs if installs.steps else None
    for command in parsed:
        commands.apply_command(command, folder, draft)
    return None


def _edits_that_may_add(written: list[Path], draft: Draft) -> list[Edit]:
    from slopguard.collect.additions import Edit  # An install does without the readers.

    edits = (Edit(path, draft) for path in written)
    return [each for each in edits if each.may_add() or each.may_add_calls()]
