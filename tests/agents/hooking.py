"""Drives the hook in this process."""

import json
import os
from typing import NamedTuple

from slopguard.agents.hook import Run


class Reply(NamedTuple):
    decision: str
    """"deny", "ask", "note" or "neutral"."""
    reason: str = ""


def respond(agent, event):
    run = Run(agent)
    run.data += event if isinstance(event, bytes) else json.dumps(event).encode()
    run.decide()
    return json.loads(text) if (text := run.answer()) else None


def event_for(name, arguments):
    common = {"hook_event_name": "PreToolUse", "cwd": os.getcwd()}
    return common | {"tool_name": name, "tool_input": arguments}


def reply_in(answer):
    if answer is None:
        return Reply("neutral")
    said = answer["hookSpecificOutput"]
    if "permissionDecision" not in said:
        return Reply("note", said["additionalContext"])
    return Reply(said["permissionDecision"], said["permissionDecisionReason"])


def tool(name, agent="claude", **arguments):
    return reply_in(respond(agent, event_for(name, arguments)))


def shell(command, agent="claude"):
    return tool("Bash", agent, command=command)


def write(files):
    for name, text in files.items():
        os.makedirs(os.path.dirname(name) or ".", exist_ok=True)
        with open(name, "w", encoding="utf-8") as file:
            file.write(text)


def stock(index):
    """Besides these, `reqeusts` and `ghostlib` do not exist."""
    for name in ("requests", "flask", "hatchling", "ruff", "pytest"):
        index.add_established(name)
    index.add("ledgerkit", age_days=900)  # Old and thin: a warning.
    index.add("tidewater-sync", age_days=4)  # New: a block.
    return index
