"""What `init` adds to a repository and to agents' settings. Each step can be run again."""

import difflib
import json
import os
import re
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import typer

from slopguard.cli import stores
from slopguard.cli.output import say, show
from slopguard.cli.setup import hooks
from slopguard.cli.setup.checks import line_end, read_text, write_text
from slopguard.collect.git import read_git
from slopguard.core.errors import EXIT_OK, EXIT_UNVERIFIED, EXIT_USAGE, UsageError
from slopguard.core.installers import STEMS
from slopguard.core.programs import real_program
from slopguard.evidence.listings import Listings
from slopguard.evidence.settings import load_settings
from slopguard.store.config.files import FILE_NAME, find_project_file, short_path, stays_inside
from slopguard.store.disk import home_dir

_SETTINGS = """\
# slopguard's settings for this project. `slopguard allow` adds approvals here.

# private = ["acme-*"]    # your own projects, which the public index is never asked about
# exclude = ["vendor/"]   # paths that a scan leaves out
# strict = true           # turn warnings into blocks
"""

# Above the hook's own deadline: an agent that stops waiting runs the command.
_SECONDS = 30
# Cursor's matcher has no flag for ignoring case.
_ANY_INSTALLER = "|".join("".join(f"[{c.upper()}{c}]" for c in stem) for stem in STEMS)
# Cursor documents no neutral answer, so the hook sees only commands that may concern it.
_CURSOR_COMMANDS = (
    rf"{_ANY_INSTALLER}|slopguard|SLOPGUARD|commit|no-verify|hooks"
    r"|requirements|import |\.toml|\.cursor|\.claude|>>|\b(rm|mv|cp|sed|tee|patch|apply)\b"
)
_CLAUDE_TOOLS = "Bash|PowerShell|Monitor|Write|Edit|MultiEdit|NotebookEdit"
# Earlier releases wrote these. Any other matcher is the user's own, and stays.
_NEWER_MATCHERS = {"Bash|PowerShell|Write|Edit|MultiEdit|NotebookEdit": _CLAUDE_TOOLS}
# The folder in a project, the one in the home folder, the variable that moves that, and the file.
_PLACES = {
    "claude": (".claude", ".claude", "CLAUDE_CONFIG_DIR", "settings.json"),
    "codex": (".codex", ".codex", "CODEX_HOME", "hooks.json"),
    "gemini": (".gemini", ".gemini", "GEMINI_CLI_HOME", "settings.json"),
    "cursor": (".cursor", ".cursor", "", "hooks.json"),
    "copilot": (".github", ".copilot", "COPILOT_HOME", "hooks/slopguard.json"),
}


class InitRun(NamedTuple):
    root: Path
    dry_run: bool

    def change(self, path: Path, text: str) -> None:
        if not stays_inside(path, self.root):
            raise UsageError(f"{short_path(path)}: is a link that leads out of the project")
        before = read_text(path)
        if not self.dry_run:
            write_text(path, text)
        verb = "create" if before is None else "change"
        action = f"would {verb}" if self.dry_run else f"{verb}d"
        show(f"{action} {short_path(path)}")
        rows = difflib.unified_diff((before or "").splitlines(), text.splitlines(), n=0)
        for row in list(rows)[2:]:
            if not row.startswith("@@"):
                show(f"  {row}")

    def warn_if_ignored(self, path: Path) -> None:
        # check-ignore refuses the literal mode that read_git sets.
        if read_git(self.root, "--no-literal-pathspecs", "check-ignore", "--", str(path)):
            show(
                f"to do: git ignores {short_path(path)}, so your team will not get it; "
                "add it with `git add --force`"
            )


class _NotUpdated(UsageError):
    """A source of data could not be fetched."""


Step = Callable[[InitRun], None]


def run_steps(job: InitRun, steps: Sequence[Step]) -> int:
    """A step that fails does not hold up the others."""
    codes: dict[str, int] = {}
    for step in steps:
        try:
            step(job)
        except UsageError as error:
            if str(error) not in codes:
                say(f"error: {error}")
            codes[str(error)] = EXIT_UNVERIFIED if isinstance(error, _NotUpdated) else EXIT_USAGE
    return min(codes.values(), default=EXIT_OK)


def _add_settings(job: InitRun) -> None:
    if found := find_project_file(job.root, job.root):
        show(f"kept the settings in {short_path(found.path)}")
    elif (job.root / FILE_NAME).exists():
        show(f"kept {short_path(job.root / FILE_NAME)}")
    else:
        job.change(job.root / FILE_NAME, _SETTINGS)
    job.warn_if_ignored(found.path if found else job.root / FILE_NAME)


def _add_hook_entry(job: InitRun) -> None:
    path, hook = job.root / hooks.CONFIG, hooks.git_hook(job.root)
    if hook and hooks.is_plain_hook(hooks.active_script(hook)):
        show(f"kept the git hook {short_path(hook)}, which runs slopguard")
        return
    text = read_text(path) or ""
    if hooks.find_entry(text):
        show(f"kept the entry in {short_path(path)}")
    else:
        job.change(path, hooks.with_entry(text, hooks.new_entry()))
    job.warn_if_ignored(path)


def _activate_hook(job: InitRun) -> None:
    if (hook := hooks.git_hook(job.root)) is None:
        show("to do: this is no git repository; run `git init`, then `slopguard init` again")
        return
    script = hooks.active_script(hook)
    if hooks.is_plain_hook(script) or hooks.runs_pre_commit(script):
        return
    if not job.dry_run and not hooks.find_entry(read_text(job.root / hooks.CONFIG) or ""):
        return
    if hook.exists() or hook.is_symlink():
        show(f"to do: {short_path(hook)} is yours, and was kept; `pre-commit install` chains it")
    elif (program := real_program("pre-commit")) is None:
        show("to do: install pre-commit, then run `pre-commit install`")
    elif job.dry_run:
        show("would run `pre-commit install`")
    else:
        done = subprocess.run(
            [program, "install"], cwd=job.root, capture_output=True, text=True, errors="replace"
        )
        if done.returncode:
            raise UsageError(f"`pre-commit install` failed: {(done.stdout + done.stderr).strip()}")
        show(f"created {short_path(hook)}, by `pre-commit install`")


def add_agent_hook(agent: str, user: bool, job: InitRun) -> None:
    path = settings_path(agent, None if user else job.root)
    before = read_text(path) or ""
    try:
        after = _with_hook(before, agent)
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f"{short_path(path)}: {error}; it was left as it is. Correct it, or add:\n"
            + json.dumps(template(agent), indent=2)
        ) from None
    if after == before:
        show(f"kept the hook in {short_path(path)}")
    else:
        if user:  # The user's own files may be links to anywhere.
            job = job._replace(root=Path(path.resolve().anchor))
        job.change(path, after)
        if agent == "codex":
            show("to do: trust the new hook with /hooks in Codex")
    if not user:
        job.warn_if_ignored(path)
        if agent in ("codex", "copilot"):
            show(f"to do: trust this folder in {agent.title()}, or it will not load the hook")
    if '"disableAllHooks"' in after and json.loads(after.lstrip("\ufeff")).get("disableAllHooks"):
        show(f"to do: disableAllHooks in {short_path(path)} keeps the hook from running")
    if not real_program("slopguard"):
        show("to do: put slopguard on PATH; the hook runs it by that name")


def fetch_data(job: InitRun) -> None:
    if not Listings(load_settings()).notes():
        show("kept the data, which is up to date")
    elif job.dry_run:
        show("would update the data")
    else:
        try:
            stores.update()
        except typer.Exit:
            raise _NotUpdated(
                "not all data was updated; run `slopguard data update` again"
            ) from None
        show("updated the data")


STEPS: Sequence[Step] = (_add_settings, _add_hook_entry, _activate_hook)


def settings_path(agent: str, root: Path | None) -> Path:
    """The user's file if there is no root."""
    in_project, in_home, variable, name = _PLACES[agent]
    if root is not None:
        return root / in_project / name
    if not (moved := os.environ.get(variable)):
        return home_dir().absolute() / in_home / name
    # Gemini's variable stands for the home folder; the others, for the agent's folder in it.
    return Path(moved, in_home if agent == "gemini" else "", name).absolute()


def template(agent: str) -> dict[str, Any]:
    command = f"slopguard hook {agent}"
    if agent == "copilot":
        entry = {"type": "command", "bash": command, "powershell": command, "timeoutSec": _SECONDS}
        return {"version": 1, "hooks": {"preToolUse": [entry]}}
    if agent == "cursor":
        matchers = {
            "beforeShellExecution": _CURSOR_COMMANDS,
            "preToolUse": "Write|StrReplace|Edit|Delete|ApplyPatch",
        }
        hooks = {
            event: [{"command": command, "matcher": matcher, "timeout": _SECONDS}]
            for event, matcher in matchers.items()
        }
        return {"version": 1, "hooks": hooks}
    event, matcher, timeout = {
        "claude": ("PreToolUse", _CLAUDE_TOOLS, _SECONDS),
        "codex": ("PreToolUse", "Bash|apply_patch", _SECONDS),
        "gemini": ("BeforeTool", "run_shell_command|write_file|replace", _SECONDS * 1000),
    }[agent]
    entry = {"type": "command", "command": command, "timeout": timeout}
    return {"hooks": {event: [{"matcher": matcher, "hooks": [entry]}]}}


def _with_hook(text: str, agent: str) -> str:
    document = _parsed(text)
    wanted, changed = template(agent), False
    if "version" in wanted:
        document.setdefault("version", wanted["version"])
    for event, entries in wanted["hooks"].items():
        present = document.setdefault("hooks", {}).setdefault(event, [])
        if not isinstance(present, list):
            raise ValueError(f"hooks.{event} must be a list")
        ours = [each for each in present if _runs_hook(each, agent)]
        if not ours:
            present += entries
            changed = True
        for entry in ours:
            matcher = entry.get("matcher") if isinstance(entry, dict) else None
            if newer := _NEWER_MATCHERS.get(str(matcher)):
                entry["matcher"] = newer
                changed = True
    return _written(document, text) if changed else text


def without_hook(text: str, agent: str) -> str:
    """Empty if nothing else is left."""
    document = _parsed(text)
    if not _runs_hook(events := document.get("hooks", {}), agent):
        return text
    for event, entries in list(events.items()):
        if isinstance(entries, list) and _runs_hook(entries, agent):
            events[event] = _others(entries, agent)
            if not events[event]:
                del events[event]
    if not events:
        del document["hooks"]
    return _written(document, text) if document.keys() - {"version"} else ""


def _others(entries: list[Any], agent: str) -> list[Any]:
    """A matcher may run the user's own hooks beside ours."""
    rest = []
    for entry in entries:
        inner = entry.get("hooks") if isinstance(entry, dict) else None
        if not _runs_hook(entry, agent):
            rest.append(entry)
        elif isinstance(inner, list):
            if others := _others(inner, agent):
                rest.append(entry | {"hooks": others})
        elif re.search(r"[&|;]|\\n", json.dumps(_commands_of(entry))):
            raise ValueError("the entry runs other commands too")
    return rest


def _commands_of(entry: Any) -> list[object]:
    if not isinstance(entry, dict):
        return [entry]
    return [entry.get(key) for key in ("command", "bash", "powershell")]


def _parsed(text: str) -> dict[str, Any]:
    body = text.removeprefix("\ufeff")
    try:
        document = json.loads(body if body.strip() else "{}", object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise ValueError(f"line {error.lineno} is not plain JSON") from None
    if not isinstance(document, dict) or not isinstance(document.get("hooks", {}), dict):
        raise ValueError("it, and `hooks` in it, must be JSON objects")
    return document


def _written(document: dict[str, Any], text: str) -> str:
    """With the indentation, line ends and byte order mark of the earlier text."""
    body = text.removeprefix("\ufeff")
    indented = re.search(r'\n([ \t]++)"', body)
    written = json.dumps(document, indent=indented[1] if indented else 2, ensure_ascii=False)
    return text.removesuffix(body) + f"{written}\n".replace("\n", line_end(text))


def _runs_hook(entry: object, agent: str) -> bool:
    return bool(re.search(rf"slopguard(?:\.exe)?[\\\"']* hook {agent}\b", json.dumps(entry)))


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(table := dict(pairs)) < len(pairs):
        raise ValueError("a key occurs twice, and rewriting would lose one")
    return table
