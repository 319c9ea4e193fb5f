"""What an agent is about to do, and the answer in its format. Keep its imports light."""

from __future__ import annotations

import json
import os
import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from slopguard.readers.shell.lexer import Dialect


AGENTS = ("claude", "codex", "gemini", "cursor", "copilot")

_BEFORE = ("", "pretooluse", "beforetool", "beforeshellexecution")
# Tools' names in lower case, without underscores.
_TERMINALS = ("runinterminal", "sendtoterminal", "writebash", "writepowershell")
_INSTALLERS = ("installpythonpackages", "notebookinstallpackages")
_SHELLS = (
    *("", "bash", "powershell", "monitor", "shell", "runshellcommand", "execcommand"),
    *("createandruntask", *_TERMINALS, *_INSTALLERS),
)
_EDITORS = (
    *("write", "edit", "multiedit", "notebookedit", "applypatch", "writefile", "replace"),
    *("create", "strreplace", "strreplaceeditor", "delete"),
    *("createfile", "replacestringinfile", "multireplacestringinfile", "inserteditintofile"),
    "editnotebookfile",
)
_UNATTENDED = ("bypassPermissions", "dontAsk")
# Codex runs the command on "ask". Gemini CLI quits if it is headless, which its event does not say.
_NEVER_ASK = ("codex", "gemini")

# NOTE is text that holds nothing up. HOLD needs a person: where none can be asked, it is denied.
NEUTRAL, NOTE, WARN, HOLD, BLOCK = range(5)

_CLOSING = {
    "deny": "Do not try variants of a name or another way round this check; ask the user.",
    "ask": "The user decides; do not try variants of a name or another way round this check.",
    "": "Tell the user.",
}
# These follow a remedy, which the closings above would forbid.
_AFTER_REMEDY = "Otherwise ask the user; do not guess at other names."
_BEFORE_REMEDY = "The user decides. If they decline:"
RUN_GUARDED = "Run it behind slopguard's gate instead"
_NOBODY_TO_ASK = "Denied, because a person must decide this and the hook cannot ask one here."
_MOST_SENTENCES = 6


class HookEvent:
    def __init__(self, agent: str, payload: dict[str, Any]) -> None:
        self.agent = _sender(agent, payload)
        self.through_claude = agent == "claude" and self.agent != agent
        # VS Code loads Copilot CLI's file, but writes and reads as Claude Code does.
        self.reads_nested = self.through_claude or "tool_name" in payload
        moment = text_in(payload, "hook_event_name", "hookEventName").lower()
        self.tool = text_in(payload, "tool_name", "toolName").lower().replace("_", "")
        self.arguments = _arguments(payload)
        self.is_edit = moment in _BEFORE and self.tool in _EDITORS
        is_command = moment in _BEFORE and self.tool in _SHELLS
        self.command = _command(self.tool, self.arguments) if is_command else ""
        self.dialect = _dialect(self.agent, self.tool)
        own_folder = text_in(
            self.arguments, "dir_path", "directory", "workdir", "working_directory", "cwd"
        )
        self.folder = os.path.join(text_in(payload, "cwd") or _workspace(payload), own_folder)
        # Codex leaves the command's folder out, and a terminal stays where the last `cd` left it.
        hides_folder = self.agent == "codex" or self.tool in _TERMINALS
        self.knows_folder = bool(own_folder) or not hides_folder
        # A terminal also keeps its variables, and an editor chooses its own Python.
        self.knows_shell = self.tool not in (*_TERMINALS, *_INSTALLERS)
        if self.agent == "cursor":
            self.can_ask = moment != "pretooluse" and not self.tool and not self.through_claude
        else:
            unattended = payload.get("permission_mode") in _UNATTENDED
            self.can_ask = agent in AGENTS and self.agent not in _NEVER_ASK and not unattended


class Ruling:
    """What the hook has to say: sentences, each with a level. The gravest decides."""

    def __init__(self, pending: tuple[int, str] | None = None) -> None:
        self.pending = pending
        """The level and sentence to add if a failure or the deadline ends the current check."""
        self._sentences: dict[str, tuple[int, str]] = {}
        self._advice: dict[str, None] = {}

    def advise(self, sentence: str) -> None:
        """It decides nothing, and is said however many findings there are."""
        self._advice[sentence] = None

    def add(self, level: int, sentence: str, remedy: str = "") -> None:
        """`remedy` is what the agent may do about it without the user."""
        old_level, old_remedy = self._sentences.get(sentence, (level, remedy))
        self._sentences[sentence] = max(level, old_level), old_remedy and remedy

    def forbid(self, actions: Iterable[str]) -> None:
        for action in actions:
            self.add(HOLD, f"This {action}, which an agent may not do.")

    def copy(self) -> Ruling:
        """Safe while another thread adds: a check stays pending until its findings are in."""
        other = Ruling(self.pending)
        other._sentences, other._advice = self._sentences.copy(), self._advice.copy()
        return other

    @property
    def level(self) -> int:
        return max((level for level, _ in self._sentences.values()), default=NEUTRAL)

    def remedies(self, least: int) -> list[str]:
        """For the sentences from that level up. Empty if one of them needs the user anyway."""
        found = dict.fromkeys(remedy for at, remedy in self._sentences.values() if at >= least)
        if "" in found:
            return []
        # A command that must be changed first is not to be run as it is.
        return [each for each in found if not each.startswith(RUN_GUARDED)] or list(found)

    def summary(self) -> list[str]:
        gravest = sorted(self._sentences, key=lambda sentence: -self._sentences[sentence][0])
        more = len(gravest) - _MOST_SENTENCES
        return [*gravest[:_MOST_SENTENCES], *[f"And {more} more."] * (more > 0), *self._advice]


def answer(event: HookEvent, ruling: Ruling) -> str:
    level = ruling.level
    if level == NEUTRAL:
        return "{}\n" if event.agent == "cursor" else ""  # Cursor takes silence for a failure.
    decision = "deny" if level >= HOLD else ""
    if event.can_ask and level in (WARN, HOLD):
        decision = "ask"
    reason = " ".join(["slopguard:", *ruling.summary(), *_closing(ruling, decision)])
    return json.dumps(_shaped(event, decision, reason)) + "\n"


def _closing(ruling: Ruling, decision: str) -> list[str]:
    """Either what the agent may do next, or that it must stop, and never both."""
    if decision == "deny" and (remedies := ruling.remedies(HOLD)):
        return [*remedies, _AFTER_REMEDY]
    if decision == "ask" and (remedies := ruling.remedies(WARN)):
        return [_BEFORE_REMEDY, *remedies]
    unasked = [_NOBODY_TO_ASK] * (ruling.level == HOLD and decision == "deny")
    return [*unasked, _CLOSING[decision]]


def text_in(table: dict[str, Any], *keys: str) -> str:
    """The first of the keys' values that is text, and not empty."""
    return next((value for key in keys if isinstance(value := table.get(key), str) and value), "")


def decode(data: bytes | bytearray) -> str:
    return data.decode(json.detect_encoding(data), "replace")


def json_table(text: str) -> dict[str, Any] | None:
    """None unless the text is a JSON object."""
    try:
        payload = json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return None
    return payload if isinstance(payload, dict) else None


def salvage_command(text: str) -> str:
    """As much of the command as a damaged event still holds."""
    found = re.search(r'"command(\\?)"\s*+:\s*+\\?"((?:[^"\\]|\\u[\da-fA-F]{4}|\\[^u])*+)', text)
    if found is None:
        return ""
    command = text_in(json_table(f'{{"text": "{found[2]}"}}') or {}, "text") or found[2]
    return salvage_command(f'"command":"{command}'.replace('\\\\"', '\\"')) if found[1] else command


def _sender(agent: str, payload: dict[str, Any]) -> str:
    """Other agents read Claude's settings too, and do not all understand Claude's answers."""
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
        return json_table(given) or {"command": salvage_command(given) if is_table else given}
    return given if isinstance(given, dict) else {}


def _dialect(agent: str, tool: str) -> Dialect:
    # On Windows, only Claude's tools really run Bash.
    is_bash = os.name != "nt" or (agent == "claude" and tool in ("bash", "monitor"))
    return "posix" if is_bash and not tool.endswith("powershell") else "powershell"


def _command(tool: str, arguments: dict[str, Any]) -> str:
    if tool in _INSTALLERS:
        return f"pip install {_joined(arguments.get('packageList'))}"
    if isinstance(task := arguments.get("task"), dict):
        return f"{text_in(task, 'command')} {_joined(task.get('args'))}"
    return text_in(arguments, "command", "cmd", "input") or _joined(arguments.get("command"))


def _joined(words: object) -> str:
    if not isinstance(words, list):
        return words if isinstance(words, str) else ""
    import shlex  # Few agents send a list.

    return shlex.join(map(str, words))


def _workspace(payload: dict[str, Any]) -> str:
    roots = payload.get("workspace_roots")
    root = str(roots[0]) if isinstance(roots, list) and roots else ""
    return root[1:] if root[:1] == "/" and root[2:3] == ":" else root  # Cursor writes /c:/work


def _shaped(event: HookEvent, decision: str, reason: str) -> dict[str, object]:
    if event.agent == "cursor":
        messages: dict[str, object] = {"user_message": reason, "agent_message": reason}
        return {"permission": decision, **messages} if decision else messages
    if event.agent == "gemini":
        return {"decision": decision, "reason": reason} if decision else {"systemMessage": reason}
    flat: dict[str, object] = {"additionalContext": reason}
    if decision:
        flat = {"permissionDecision": decision, "permissionDecisionReason": reason}
    if decision == "ask" and event.agent == "claude":  # The reason is shown to the user alone.
        flat["additionalContext"] = reason
    nested: dict[str, object] = {"hookSpecificOutput": {"hookEventName": "PreToolUse", **flat}}
    if event.agent == "copilot":
        return flat | nested if event.reads_nested else flat
    return nested if decision else nested | {"systemMessage": reason}
