"""From an agent's command line to the installs in it, and to the files that it writes."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from slopguard.agents import edits
from slopguard.agents.events import HOLD, RUN_GUARDED, HookEvent, Ruling
from slopguard.agents.self_approval import self_approvals
from slopguard.collect.files import Draft, Files, locate
from slopguard.core.errors import UsageError
from slopguard.core.installers import LAUNCHERS, PROGRAMS
from slopguard.installers.call import NOWHERE, Call
from slopguard.readers.shell import invocation
from slopguard.readers.shell.installs import find_installer, parse_argv, program_name
from slopguard.readers.shell.lexer import Dialect, Token
from slopguard.readers.shell.script import find_commands
from slopguard.readers.shell.walker import Command
from slopguard.store.disk import find_root

if TYPE_CHECKING:
    from slopguard.agents.routes import Shell
    from slopguard.installers.plan import InstallRequest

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


def parse(event: HookEvent, found: Ruling) -> list[Command]:
    """Notes what the text alone shows, before any file is touched."""
    commands = find_commands(event.command, _dialect(event))
    for action in self_approvals(event.command, commands):
        found.add(HOLD, f"This {action}, which an agent may not do.")
    if any(command.too_complex for command in commands):
        found.add(
            HOLD, "This command is nested too deeply to check.", "Split it into simpler ones."
        )
    if any(map(edits.starts_installer, commands)):
        found.add(
            HOLD, "This code starts an installer unchecked.", "Run the installer as a command."
        )
    return [command for command in commands if not command.too_complex]


def shell_of(event: HookEvent, commands: list[Command], environ: Mapping[str, str]) -> Shell | None:
    """None if no installer is started, so that the shell need not be followed."""
    if not any(find_installer(_as_installer(each.words)) for each in commands):
        return None
    from slopguard.agents.routes import Shell

    # The parser does not report PowerShell's assignments to the environment.
    sets_variables = _dialect(event) == "powershell" and "env:" in event.command.lower()
    return Shell(environ, is_known=event.knows_shell and not sets_variables)


def _dialect(event: HookEvent) -> Dialect:
    # On Windows, only Claude's tools really run Bash.
    is_bash = os.name != "nt" or (event.agent == "claude" and event.tool in ("bash", "monitor"))
    return "posix" if is_bash and not event.tool.endswith("powershell") else "powershell"


def follow(
    commands: list[Command], start: Path, draft: Draft, shell: Shell | None
) -> list[InstallStep]:
    steps = []
    for command in commands:
        folder = None if command.folder is None else locate(start, command.folder)
        if shell:
            steps += _steps_of(command, folder, draft, shell)
            shell = shell.after(command, folder)
        edits.apply_command(command, folder or start, draft)
    return steps


def guarded_forms(event: HookEvent, start: Path, shell: Shell) -> dict[int, str]:
    """How to run the line behind the gate, by the offset of each installer that this would guard.

    A rewritten line is read again, so none is offered that the hook would deny in its turn.
    """
    from slopguard.agents.routes import may_reach_slopguard

    def steps_in(text: str) -> list[InstallStep]:
        commands = [each for each in find_commands(text, _dialect(event)) if not each.too_complex]
        return follow(commands, start, Draft(), shell)

    text, changes = event.command, {}
    steps = original = steps_in(text)
    for at in [at for at, each in enumerate(steps) if not each.is_guarded][:_MOST_REWRITTEN]:
        if steps[at].is_guarded or not may_reach_slopguard(steps[at].command):
            continue
        word = steps[at].command.words[0]
        for new in _guarded_spellings(word.text, steps[at].call):
            attempt = text[: word.start] + new + text[word.start + len(word.text) :]
            tried = steps_in(attempt) if text.startswith(word.text, word.start) else []
            if _installs(tried) == _installs(steps) and tried[at].is_guarded:
                text, steps, changes[word.text] = attempt, tried, new
                break
    remedy = f"{RUN_GUARDED}: `{text}`."
    if len(text) > _LONGEST_QUOTED or "`" in text or "\n" in text:
        places = ", ".join(f"`{new}` in place of `{old}`" for old, new in changes.items())
        remedy = f"{RUN_GUARDED}, with {places}."
    pairs = zip(original, steps, strict=True)
    return {old.command.words[0].start: remedy for old, new in pairs if new.is_guarded}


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


def depends_on_folder(commands: list[Command], shell: Shell) -> bool:
    """Whether what they install cannot be told without knowing where they start."""
    steps = follow(_relative(commands), NOWHERE, Draft(), shell)
    try:
        requests = [each._replace(is_install=True).request() for each in steps if each.may_fetch]
    except UsageError:
        return True
    return any(r is None or r.inventory.incomplete or r.inventory.problems for r in requests)


def installs_elsewhere(
    commands: list[Command], start: Path, shell: Shell
) -> Iterator[tuple[InstallStep, InstallRequest]]:
    """What they would install unguarded from each other folder that has a file for them."""
    seen = {_contents(request) for _, request in _requests(commands, start, shell)}
    for other in _candidates(_relative(commands), find_root(start)):
        for step, request in _requests(commands, other, shell):
            if not step.is_guarded and (contents := _contents(request)) and contents not in seen:
                seen.add(contents)
                # A file that is missing there only shows that the command is not meant for it.
                request.inventory.problems, request.inventory.incomplete = [], False
                yield step, request


def _steps_of(
    command: Command, folder: Path | None, draft: Draft, shell: Shell
) -> list[InstallStep]:
    words = _as_installer(command.words)
    if (started := find_installer(words)) is None:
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
    program = words[0].text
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


def _as_installer(words: Sequence[Token]) -> Sequence[Token]:
    """`uv pip sync` takes the same files and index options as `pip-sync`."""
    if not words or program_name(words[0].text) != "pip-sync":
        return words
    texts = ["uv", "pip", "sync"]
    if not any(word.text.endswith((".txt", ".in")) for word in words[1:]):
        texts.append("requirements.txt")
    return [*(Token.at(text, words[0].start) for text in texts), *words[1:]]


def _relative(commands: list[Command]) -> list[Command]:
    """Without those whose folder is absolute, or unknown: these are the same from any start."""
    return [
        each
        for each in commands
        if each.folder is not None and not os.path.isabs(os.path.expanduser(each.folder))
    ]


def _requests(
    commands: list[Command], start: Path, shell: Shell
) -> Iterator[tuple[InstallStep, InstallRequest]]:
    for step in follow(commands, start, Draft(), shell):
        with suppress(UsageError):
            if request := step.request():
                yield step, request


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
