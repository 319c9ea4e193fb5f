"""From an event to an outcome, loading no more than each stage needs."""

import os
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from typing import TYPE_CHECKING

from slopguard.agents.answers import BLOCK, HOLD, NOTE, WARN, Ruling
from slopguard.agents.events import Event
from slopguard.collect.tree.draft import Draft, locate, real

if TYPE_CHECKING:
    from slopguard.collect.installs.steps import InstallStep
    from slopguard.readers.shell.walker import Command

_UNJUDGED = (
    "This install could not be checked: the check failed or ran out of time "
    "(`slopguard doctor` shows why)."
)
_UNREAD = "The packages that this edit adds could not be checked."
_UNVOUCHED = "Whether anybody vouches for a little-used project here could not be told."


def review(event: Event, ends: float, *, damaged: bool = False) -> Iterator[Ruling]:
    """Each outcome is the answer if a failure or the deadline comes before the next."""
    folder = locate(Path(), event.folder)
    found, draft = Ruling(), Draft()
    steps: list[InstallStep] = []
    if event.is_edit:
        from slopguard.agents.edits import apply_tool

        apply_tool(event.tool, event.arguments, folder, draft)
    else:
        commands = _parse(event, found)
        if found.level:
            yield found.joined(Ruling())
        steps = _follow(commands, folder, draft)
    # A plain `uv run` seldom installs; until its files are read, it is not held up.
    installs = any(step.names_something or not step.is_uv_run for step in steps)
    unjudged = Ruling().add(HOLD, _UNJUDGED)
    pending = unjudged if installs else Ruling()
    yield found.joined(pending)
    if draft.named:
        from slopguard.agents.guarded_files import GuardedFiles

        for action in GuardedFiles(folder).self_approvals(draft, event.command):
            found.add(HOLD, f"This {action}, which only the user may do.")
        yield found.joined(pending)
    written = [p for p in draft.named if p in draft.fragments or draft.texts[real(p)]]
    if damaged or not (steps or written):
        return
    from slopguard.agents import judging
    from slopguard.collect.installs.drafted import Wants
    from slopguard.core.model import Level

    doubts = []
    with chdir(judging.nearest_folder(folder)):
        for step in steps:
            if wanted := Wants(step).read():
                yield found.joined(unjudged)
                doubts.append(judging.judge_install(wanted, step.folder, ends, found))
        yield found.joined(Ruling().add(NOTE, _UNREAD) if written else Ruling())
        for path in written:
            doubts.append(judging.judge_edit(path, draft, ends, found))
        for doubt in filter(None, doubts):
            if found.level < BLOCK:
                level = WARN if doubt.level is Level.WARN else HOLD
                yield found.joined(Ruling().add(level, _UNVOUCHED))
                from slopguard.agents.unproven import judge_unproven

                judge_unproven(doubt, ends, found)
    yield found


def _parse(event: Event, found: Ruling) -> "list[Command]":
    """Notes what the text alone shows, before any file is touched."""
    from slopguard.agents.guarded_commands import self_approvals
    from slopguard.agents.inline_code import starts_installer
    from slopguard.readers.shell.script import find_commands

    # On Windows, only Claude's tool of that name is really Bash.
    is_bash = os.name != "nt" or (event.agent, event.tool) == ("claude", "bash")
    is_posix = is_bash and event.tool != "powershell"
    commands = find_commands(event.command, "posix" if is_posix else "powershell")
    for action in self_approvals(event.command, commands):
        found.add(HOLD, f"This {action}, which only the user may do.")
    if any(command.too_complex for command in commands):
        found.add(HOLD, "This command is nested too deeply to check.")
    if any(map(starts_installer, commands)):
        found.add(HOLD, "This code starts an installer unchecked. Run the installer as a command.")
    return [command for command in commands if not command.too_complex]


def _follow(commands: "list[Command]", start: Path, draft: Draft) -> "list[Step]":
    from slopguard.agents.shell_writes import apply_command
    from slopguard.collect.installs.steps import find_step

    steps = []
    for command in commands:
        folder = None if command.folder is None else locate(start, command.folder)
        if step := find_step(command, folder, draft):
            steps.append(step)
        apply_command(command, folder or start, draft)
    return steps
