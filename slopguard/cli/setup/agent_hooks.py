"""Adds slopguard's hook to the text of a coding agent's settings, and takes it out."""

import json
import re
from typing import Any

from slopguard.cli.setup.checks import line_end
from slopguard.core.installers import STEMS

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


def with_hook(text: str, agent: str) -> str:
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
