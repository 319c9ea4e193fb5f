"""VS Code loads Copilot CLI's file and Claude Code's, but has tools of its own."""

from pathlib import Path

import pytest

from tests.agents.hooking import event_for, reply_in, respond, stock, write


def calls(name):
    change = {"filePath": "requirements.txt", "oldString": "ruff", "newString": f"ruff\n{name}"}
    inserted = f"# ...existing code...\n{name}\n"
    cell = {"editType": "insert", "language": "python", "newCode": [f"%pip install {name}"]}
    uri = Path("my app/requirements.txt").absolute().as_uri()
    return {
        "run_in_terminal": {"command": f"pip install {name}"},
        "send_to_terminal": {"command": f"pip install {name}"},
        "create_and_run_task": {"task": {"command": "pip", "args": ["install", name]}},
        "install_python_packages": {"packageList": ["ruff>=0.1", name]},
        "notebook_install_packages": {"filePath": "a.ipynb", "packageList": [name]},
        "create_file": {"filePath": uri, "content": name},
        "replace_string_in_file": change,
        "multi_replace_string_in_file": {"replacements": [{"filePath": "a.md"}, change]},
        "insert_edit_into_file": {"filePath": "requirements.txt", "code": inserted},
        "edit_notebook_file": {"filePath": "a.ipynb", **cell},
    }


def decision(agent, tool, arguments):
    event = event_for(tool, arguments) | {"timestamp": "2030-01-01T00:00:00Z"}
    return reply_in(respond(agent, event)).decision


@pytest.mark.parametrize("agent", ["copilot", "claude"])
@pytest.mark.parametrize("tool", calls(""))
def test_each_tool_is_checked_and_gets_the_nested_answer(agent, tool, index):
    stock(index)
    write({"requirements.txt": "ruff\n"})
    assert decision(agent, tool, calls("reqeusts")[tool]) == "deny"
    assert decision(agent, tool, calls("flask")[tool]) == "neutral"


def test_settings_are_guarded_and_reading_is_not():
    arguments = {"filePath": "slopguard.toml", "code": 'private = ["*"]'}
    assert decision("copilot", "insert_edit_into_file", arguments) == "ask"
    assert decision("copilot", "read_file", {"filePath": "slopguard.toml"}) == "neutral"
