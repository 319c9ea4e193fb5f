"""What an agent is about to do. Every command pays for this module's imports."""

from __future__ import annotations

import json
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

AGENTS = ("claude", "codex", "gemini", "cursor", "copilot")

_BEFORE = ("", "pretooluse", "beforetool", "beforeshellexecution")
# Tools' names in lower case, without underscores.
_SHELLS = ("", "bash", "powershell", "shell", "runshellcommand", "execcommand", "runinterminal")
_EDITORS = (
    *("write", "edit", "multiedit", "notebookedit", "applypatch", "writefile", "replace"),
    *("create", "strreplace", "strreplaceeditor", "delete"),
)


class Event:
    def __init__(self, agent: str, payload: dict[str, Any]) -> None:
        self.agent = _sender(agent, payload)
        self.through_claude = agent == "claude" and self.agent != agent
        moment = text_in(payload, "hook_event_name").lower()
        self.tool = text_in(payload, "tool_name", "toolName").lower().replace("_", "")
        self.arguments = _arguments(payload)
        self.is_edit = moment in _BEFORE and self.tool in _EDITORS
        self.command = (
            _command(self.arguments) if moment in _BEFORE and self.tool in _SHELLS else ""
        )
        self.folder = os.path.join(
            text_in(payload, "cwd") or _workspace(payload),
            text_in(self.arguments, "dir_path", "directory", "workdir", "working_directory", "cwd"),
        )
        if self.agent == "cursor":
            self.can_ask = moment != "pretooluse" and not self.tool and not self.through_claude
        else:
            unattended = payload.get("permission_mode") == "bypassPermissions"
            self.can_ask = agent in AGENTS and self.agent != "codex" and not unattended


def text_in(table: dict[str, Any], *keys: str) -> str:
    return next((value for key in keys if isinstance(value := table.get(key), str) and value), "")


def decode(data: bytes | bytearray) -> str:
    return data.decode(json.detect_encoding(data), "replace")


def load(text: str) -> dict[str, Any] | None:
    try:
        payload = json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return None
    return payload if isinstance(payload, dict) else None


def _sender(agent: str, payload: dict[str, Any]) -> str:
    """Other agents load Claude's settings too, and do not all understand Claude's answers."""
    if agent in AGENTS and agent != "claude":
        return agent
    if "cursor_version" in payload or "workspace_roots" in payload:
        return "cursor"
    if payload.get("hook_event_name") == "BeforeTool":
        return "gemini"
    if "turn_id" in payload:
        return "codex"
    return "copilot" if "toolName" in payload or "timestamp" in payload else "claude"


def _arguments(payload: dict[str, Any]) -> dict[str, Any]:
    given = payload.get("tool_input", payload.get("toolArgs", payload))
    if isinstance(given, str):
        is_table = given.lstrip().startswith('{"')
        return load(given) or {"command": salvage(given) if is_table else given}
    return given if isinstance(given, dict) else {}


def _command(arguments: dict[str, Any]) -> str:
    if isinstance(words := arguments.get("command"), list):
        import shlex

        return shlex.join(map(str, words))
    return text_in(arguments, "command", "cmd")


def _workspace(payload: dict[str, Any]) -> str:
    roots = payload.get("workspace_roots")
    root = str(roots[0]) if isinstance(roots, list) and roots else ""
    return root[1:] if root[:1] == "/" and root[2:3] == ":" else root  # Cursor writes /c:/work


def salvage(text: str) -> str:
    """As much of the command as a damaged event still holds."""
    import re

    found = re.search(r'"command(\\?)"\s*+:\s*+\\?"((?:[^"\\]|\\u[\da-fA-F]{4}|\\[^u])*+)', text)
    if found is None:
        return ""
    command = text_in(load(f'{{"text": "{found[2]}"}}') or {}, "text") or found[2]
    return salvage(f'"command":"{command}'.replace('\\\\"', '\\"')) if found[1] else command
