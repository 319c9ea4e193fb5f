"""The installs in an agent's command line, and how to run them behind the gate."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from slopguard.agents.commands import apply_command, installer_in
from slopguard.agents.events import HOLD, RUN_GUARDED, HookEvent
from slopguard.agents.routes import Shell, may_reach_slopguard
from slopguard.collect.files import Draft, Files, locate
from slopguard.core.errors import UsageError
from slopguard.core.installers import LAUNCHERS, PROGRAMS
from slopguard.installers.call import NOWHERE, Call
from slopguard.readers.shell import invocation
from slopguard.readers.shell.installs import find_installer, parse_argv, program_name
from slopguard.readers.shell.script import find_commands
from slopguard.readers.shell.walker import Command
from slopguard.store.disk import find_root

if TYPE_CHECKING:
    from slopguard.installers.plan import InstallRequest

UNJUDGED = (
    HOLD,
    "This install could not be checked: the check failed or ran out of time "
    "(`slopguard doctor` shows why).",
)
_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "requirements.txt")
_LONGEST_QUOTED, _MOST_REWRITTEN = 400, 12


class InstallStep(NamedTuple):
    call: Call
    command: Command
    is_guarded: bool
    """The gate is behind it."""
    is_install: bool
    """False for one that seldom fetches anything, such as a plain `uv run`."""
    may_fetch: bool = True
    """False for one that only starts a program, such as `poetry run`."""

    def request(self) -> InstallRequest | None:
        """None if there is nothing to check. Raises UsageError if its project is unreadable."""
        from slopguard.installers.arguments import requested  # Most commands install nothing.

        if not self.may_fetch:
            return None
        request = requested(self.call)
        found = request.inventory
        has_more = self.is_install and (found.problems or found.indexes)
        return request if found.mentions or found.incomplete or has_more else None


class Installs:
    """The installers that one command line starts, from the folder `start`."""

    def __init__(self, event: HookEvent, commands: list[Command], start: Path, draft: Draft):
        """`draft` gets the files that the line writes."""
        self._event, self._start = event, start
        # The parser does not report PowerShell's assignments to the environment.
        sets_variables = event.dialect == "powershell" and "env:" in event.command.lower()
        self._shell = Shell(os.environ, is_known=event.knows_shell and not sets_variables)
        self._commands = commands
        # The others, whose folder is absolute or unknown, are the same from any start.
        self._relative = [
            each
            for each in commands
            if each.folder is not None and not os.path.isabs(os.path.expanduser(each.folder))
        ]
        self.steps = self._follow(commands, start, draft)
        # A plain `uv run` seldom installs; until its files are read, it is not held up.
        is_exposed = any(step.is_install and not step.is_guarded for step in self.steps)
        self.unjudged = UNJUDGED if is_exposed else None

    def guarded_form(self, step: InstallStep) -> str:
        """How to run it behind the gate; empty if it is there already, or there is no way."""
        return "" if step.is_guarded else self._guarded_forms.get(step.command.words[0].start, "")

    def needs_folder(self) -> bool:
        """Whether what they install depends on a folder that the agent does not report."""
        if self._event.knows_folder:
            return False
        steps = (each for each in self._follow(self._relative, NOWHERE) if each.may_fetch)
        try:
            requests = [each._replace(is_install=True).request() for each in steps]
        except UsageError:
            return True
        return any(r is None or r.inventory.incomplete or r.inventory.problems for r in requests)

    def elsewhere(self) -> Iterator[tuple[InstallStep, InstallRequest]]:
        """What they would install unguarded from each other folder that has a file for them."""
        seen = {_contents(request) for _, request in self._requests(self._start)}
        for other in _candidates(self._relative, find_root(self._start)):
            for step, request in self._requests(other):
                if step.is_guarded or not (contents := _contents(request)) or contents in seen:
                    continue
                seen.add(contents)
                # A file that is missing there only shows that the command is not meant for it.
                request.inventory.problems, request.inventory.incomplete = [], False
                yield step, request

    def _follow(
        self, commands: list[Command], start: Path, draft: Draft | None = None
    ) -> list[InstallStep]:
        steps, shell, draft = [], self._shell, draft or Draft()
        for command in commands:
            folder = None if command.folder is None else locate(start, command.folder)
            steps += _steps_of(command, folder, draft, shell)
            shell = shell.after(command, folder)
            apply_command(command, start, draft)
        return steps

    def _requests(self, start: Path) -> Iterator[tuple[InstallStep, InstallRequest]]:
        for step in self._follow(self._commands, start):
            with suppress(UsageError):
                if request := step.request():
                    yield step, request

    @cached_property
    def _guarded_forms(self) -> dict[int, str]:
        """By the offset of each installer that a rewritten line would guard.

        That line is read again, so none is offered that the hook would deny in its turn.
        """
        text, steps, changes = self._event.command, self.steps, {}
        for at in [at for at, each in enumerate(steps) if not each.is_guarded][:_MOST_REWRITTEN]:
            if steps[at].is_guarded or not may_reach_slopguard(steps[at].command):
                continue
            word = steps[at].command.words[0]
            for new in _guarded_spellings(word.text, steps[at].call):
                attempt = text[: word.start] + new + text[word.start + len(word.text) :]
                tried = self._steps_in(attempt) if text.startswith(word.text, word.start) else []
                if _installs(tried) == _installs(steps) and tried[at].is_guarded:
                    text, steps, changes[word.text] = attempt, tried, new
                    break
        remedy = f"{RUN_GUARDED}: `{text}`."
        if len(text) > _LONGEST_QUOTED or "`" in text or "\n" in text:
            places = ", ".join(f"`{new}` in place of `{old}`" for old, new in changes.items())
            remedy = f"{RUN_GUARDED}, with {places}."
        pairs = zip(self.steps, steps, strict=True)
        return {old.command.words[0].start: remedy for old, new in pairs if new.is_guarded}

    def _steps_in(self, text: str) -> list[InstallStep]:
        commands = find_commands(text, self._event.dialect)
        return self._follow([each for each in commands if not each.too_complex], self._start)


def _steps_of(
    command: Command, folder: Path | None, draft: Draft, shell: Shell
) -> list[InstallStep]:
    if (started := installer_in(command)) is None:
        return []
    name, args = started[0], [word.text for word in started[1]]
    installer, runs = PROGRAMS[name], False
    fetching: dict[object, tuple[Sequence[str], bool]] = {}
    # An unknown option can leave open which word is the subcommand, or the script.
    for reading in (args, *invocation.readings(name, args)):
        parsed = invocation.parse_any(name, reading)
        is_install = parse_argv([name, *reading]) is not None
        if parsed is None or (parsed.has("help") and not is_install):
            continue
        subcommand = parsed.subcommand
        is_install |= subcommand in installer.whole_project
        if is_install or subcommand in installer.may_fetch:
            script = parsed.program if (name, subcommand) == ("uv", "run") else None
            fetching.setdefault((subcommand, script), (reading, is_install))
        # PDM runs a task by its bare name.
        runs = runs or subcommand == "run" or name == "pdm"
    if not (fetching or runs):
        return []
    # Which pip it is decides what is installed already. A wrapper such as `uv run` may choose it.
    program = command.words[0].text
    if not any(find_installer(each) for each in command.wrappers):
        program = shell.program(program, folder, past_shims=True) or program
    call = Call(
        name,
        args,
        folder or NOWHERE,
        {**shell.environ, **{name: value.text for name, value in command.assignments.items()}},
        Files(draft=draft.copy()),
        program=program,
        is_shell_text=True,
        may_be_emptied=shell.has_removed,
        stdin=lambda: command.stdin.text.encode(errors="replace") if command.stdin else None,
    )
    is_guarded = shell.has_gate_behind(command, folder)
    steps = [
        InstallStep(call._replace(args=each), command, is_guarded, is_install)
        for each, is_install in fetching.values()
    ]
    return steps or [InstallStep(call, command, is_guarded, is_install=False, may_fetch=False)]


def _installs(steps: list[InstallStep]) -> list[tuple[str, Sequence[str]]]:
    return [(each.call.name, each.call.args) for each in steps]


def _guarded_spellings(word: str, call: Call) -> Iterator[str]:
    """Those that start the same program come first."""
    # `slopguard pip` prefers the active environment's pip to the first on PATH.
    active = call.environ.get("VIRTUAL_ENV") or call.environ.get("CONDA_PREFIX")
    is_other_pip = word == "pip" and active and not Path(call.program).is_relative_to(active)
    if word in LAUNCHERS and not (is_other_pip and os.path.isabs(call.program)):
        yield f"slopguard {word}"
    yield f"slopguard run -- {word}"
    if call.name != "pip" and program_name(word) == call.name:
        yield f"slopguard {call.name}"


def _contents(request: InstallRequest) -> frozenset[object]:
    mentions = ((each.name, each.location) for each in request.inventory.mentions)
    return frozenset((*mentions, *request.inventory.indexes))


def _candidates(commands: list[Command], root: Path) -> Iterator[Path]:
    from slopguard.collect.walk import is_never_walked  # It loads the readers.

    files = {path for command in commands for path in _possible_files(command)}
    for folder, below, _ in os.walk(root):
        below[:] = sorted(name for name in below if not is_never_walked(Path(folder, name)))
        if any(os.path.isfile(os.path.join(folder, path)) for path in files):
            yield Path(folder)


def _possible_files(command: Command) -> Iterator[str]:
    """Any argument may be a file, or a project's folder with extras."""
    for text in (".", *(word.text for word in command.words[1:])):
        if text.startswith("-"):  # --requirement=FILE or -rFILE
            text = text.partition("=")[2] if text.startswith("--") else text[2:]
        if text and not os.path.isabs(text):
            path = os.path.join(command.folder or "", text.partition("[")[0])
            yield path
            yield from (os.path.join(path, name) for name in _PROJECT_FILES)
