"""From an event to a ruling, loading no more than each stage needs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from slopguard.agents.edits import apply_tool
from slopguard.agents.events import BLOCK, CALLS_UNCHECKED, HOLD, NOTE, WARN, HookEvent, Ruling
from slopguard.collect.files import Draft, locate
from slopguard.store.disk import real_path

if TYPE_CHECKING:
    from slopguard.agents.commands import InstallStep
    from slopguard.agents.judging import PackageChecks
    from slopguard.agents.routes import Shell
    from slopguard.collect.additions import Edit
    from slopguard.readers.shell.walker import Command

_UNJUDGED = (
    "This install could not be checked: the check failed or ran out of time "
    "(`slopguard doctor` shows why)."
)
_UNREAD = "The packages that this edit adds could not be checked."
_UNVOUCHED = "Whether anybody vouches for a little-used project here could not be told."
_FOLDER_UNTOLD = "The hook is not told this command's folder, so this may be of another one."
_NAME_THE_FOLDER = "Name the folder: start the command with `cd` and an absolute path."


def review(
    event: HookEvent, environ: Mapping[str, str], ends: float, *, damaged: bool = False
) -> Iterator[Ruling]:
    """Each ruling is the answer if a failure or the deadline comes before the next."""
    folder = locate(Path(), event.folder)
    found, draft = Ruling(), Draft()
    steps: list[InstallStep] = []
    if event.is_edit:
        apply_tool(event.tool, event.arguments, folder, draft)
    else:
        from slopguard.agents.commands import follow, parse, shell_of

        commands = parse(event, found)
        if found.level:
            yield found.joined(Ruling())
        shell = shell_of(event, commands, environ)
        steps = follow(commands, folder, draft, shell)
    # A plain `uv run` seldom installs; until its files are read, it is not held up.
    installs = any(step.is_install and not step.is_guarded for step in steps)
    pending = Ruling().add(HOLD, _UNJUDGED) if installs else Ruling()
    yield found.joined(pending)
    if draft.named:
        from slopguard.agents.self_approval import GuardedFiles

        for action in GuardedFiles(folder).self_approvals(draft, event.command):
            found.add(HOLD, f"This {action}, which an agent may not do.")
        yield found.joined(pending)
    written = [p for p in draft.named if p in draft.fragments or draft.texts[real_path(p)]]
    if damaged or not (steps or written):
        return

    @cache
    def checks() -> PackageChecks:
        # Most edits add nothing, which is told without loading the settings or the engine.
        from slopguard.agents.judging import PackageChecks

        return PackageChecks(folder, environ, ends, found, can_ask=event.can_ask)

    if steps and shell:
        yield from _check_installs(event, commands, shell, steps, checks(), pending)
    yield found.joined(Ruling().add(NOTE, _UNREAD) if written else Ruling())
    edits = _edits_that_may_add(written, draft) if written else []
    if steps or edits:
        yield from _finish(edits, checks())
    else:
        yield found


def _check_installs(
    event: HookEvent,
    commands: list[Command],
    shell: Shell,
    steps: list[InstallStep],
    checks: PackageChecks,
    pending: Ruling,
) -> Iterator[Ruling]:
    from slopguard.agents.commands import depends_on_folder, guarded_forms, installs_elsewhere

    found = checks.ruling
    checks.guarded_forms = cache(lambda: guarded_forms(event, checks.folder, shell))
    needs_folder = not event.knows_folder and depends_on_folder(commands, shell)
    checks.folder_remedy = _NAME_THE_FOLDER if needs_folder else ""
    for step in steps:
        checks.runtime(step.call)
        if request := checks.request_of(step):
            yield found.joined(pending if step.is_guarded else Ruling().add(HOLD, _UNJUDGED))
            checks.install(step, request)
    if needs_folder:
        yield found.joined(pending)
        for step, request in installs_elsewhere(commands, checks.folder, shell):
            checks.install(step, request)
        if found.level > NOTE:
            found.advise(_FOLDER_UNTOLD)
    checks.folder_remedy = ""


def _edits_that_may_add(written: list[Path], draft: Draft) -> list[Edit]:
    from slopguard.collect.additions import Edit  # An install does without the readers.

    edits = (Edit(path, draft) for path in written)
    return [each for each in edits if each.may_add() or each.may_add_calls()]


def _finish(edits: list[Edit], checks: PackageChecks) -> Iterator[Ruling]:
    """The edits' packages, and then the slower checks, which a block makes needless."""
    found = checks.ruling
    for edit in edits:
        checks.edit(edit)
    for candidates in checks.may_be_unproven:
        if found.level < BLOCK:
            yield found.joined(Ruling().add(WARN if candidates.only_warns else HOLD, _UNVOUCHED))
            checks.newcomers(candidates)
    for edit in edits if found.level < BLOCK else ():
        yield found
        if settings := checks.deep_settings(edit):
            yield found.joined(Ruling().add(NOTE, CALLS_UNCHECKED))
            checks.calls(edit, settings)
    yield found
    checks.save_events()
