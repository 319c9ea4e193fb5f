import json
import os
import subprocess
import sys

import pytest

from slopguard.agents.events import AGENTS
from slopguard.core.rules import RULES
from tests.agents.hooking import event_for, reply_in, respond, shell, stock, tool, write

BLOCKED, UNVERIFIED = "pip install reqeusts", "pip install $X"
WARNED = "pip install git+https://code.test/ledgerkit"
HOOK = [sys.executable, "-P", "-m", "slopguard", "hook"]


def event(agent, command):
    here = os.getcwd()
    if agent == "cursor":
        moment = {"hook_event_name": "beforeShellExecution", "workspace_roots": [here]}
        return moment | {"command": command, "cwd": ""}
    if agent == "copilot":
        arguments = json.dumps({"command": command})
        return {"timestamp": 1, "cwd": here, "toolName": "bash", "toolArgs": arguments}
    if agent == "gemini":
        arguments = {"command": command}
        return event_for("run_shell_command", arguments) | {"hook_event_name": "BeforeTool"}
    return event_for("Bash", {"command": command})


class Reason:
    def __eq__(self, other):
        return other.startswith("slopguard: ") and len(other) < 500


def documented(agent, decision):
    flat = {"permissionDecision": decision, "permissionDecisionReason": Reason()}
    if agent == "cursor":
        return {"permission": decision, "user_message": Reason(), "agent_message": Reason()}
    if agent == "gemini":
        return {"decision": decision, "reason": Reason()}
    if agent == "copilot":
        return flat
    if decision == "ask":  # The reason of a question goes to the user alone.
        flat["additionalContext"] = Reason()
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **flat}}


@pytest.fixture(autouse=True)
def stocked(index):
    stock(index)


@pytest.mark.parametrize("agent", AGENTS)
def test_each_agent_is_answered_in_its_format(agent):
    def answer(command):
        return respond(agent, event(agent, command))

    assert answer(BLOCKED) == documented(agent, "deny")
    assert answer("ls") == answer("pip install flask") == ({} if agent == "cursor" else None)
    if agent == "codex":
        assert answer(UNVERIFIED) == documented(agent, "deny") == answer("slopguard allow x")
        context = {"hookEventName": "PreToolUse", "additionalContext": Reason()}
        assert answer(WARNED) == {"hookSpecificOutput": context, "systemMessage": Reason()}
    elif agent == "gemini":
        assert answer(UNVERIFIED) == documented(agent, "deny") == answer("slopguard allow x")
        assert answer(WARNED) == {"systemMessage": Reason()}
    else:
        assert answer(WARNED) == documented(agent, "ask") == answer(UNVERIFIED)


def test_claudes_settings_loaded_by_another_agent():
    cursor = event_for("Shell", {"command": UNVERIFIED}) | {"cursor_version": "2"}
    assert respond("claude", cursor) == documented("cursor", "deny")
    copilot = event("claude", BLOCKED) | {"timestamp": "2030-01-01T00:00:00Z"}
    both = documented("copilot", "deny") | documented("claude", "deny")
    assert respond("claude", copilot) == both
    codex = event("codex", UNVERIFIED) | {"turn_id": "1"}
    assert respond("claude", codex) == documented("codex", "deny")


@pytest.mark.parametrize("mode", ["bypassPermissions", "dontAsk"])
def test_nobody_is_asked_when_there_are_no_prompts(mode):
    def reply(command):
        return reply_in(respond("claude", event("claude", command) | {"permission_mode": mode}))

    assert reply(UNVERIFIED).decision == "deny"
    assert "cannot ask" in reply("pip install -i https://other.test/simple flask").reason
    assert reply(WARNED).decision == "note"


def test_other_tools_that_run_commands():
    assert tool("Monitor", command=BLOCKED).decision == "deny"
    assert tool("Monitor", command="tail -f log").decision == "neutral"
    typed = event("copilot", "") | {"toolName": "write_bash", "toolArgs": {"input": BLOCKED}}
    assert respond("copilot", typed) == documented("copilot", "deny")


def test_the_folder_comes_from_the_event():
    write({"app/requirements.txt": "reqeusts\n"})
    gemini = event("gemini", "pip install -r requirements.txt")
    gemini["tool_input"]["dir_path"] = "app"
    assert respond("gemini", gemini)["decision"] == "deny"


def test_other_spellings_of_an_event():
    assert tool("shell", "codex", command=["bash", "-lc", BLOCKED]).decision == "deny"
    as_object = event("copilot", "") | {"toolArgs": {"command": BLOCKED}}
    assert respond("copilot", as_object) == documented("copilot", "deny")
    marked = json.dumps(event("cursor", BLOCKED)).encode("utf-8-sig")
    assert respond("cursor", marked) == documented("cursor", "deny")
    assert respond("claude", event("claude", BLOCKED) | {"hook_event_name": "PostToolUse"}) is None
    assert tool("Read", file_path="slopguard.toml").decision == "neutral"


def test_the_reason():
    assert shell(BLOCKED).reason == (
        "slopguard: `reqeusts` does not exist on the package index. The established project "
        "`requests` was probably meant. Use the established project, if it is the one that you "
        "meant. Otherwise ask the user; do not guess at other names."
    )
    assert len(shell("pip install " + " ".join(f"ghost{n}x" for n in range(20))).reason) < 600
    assert all(rule.for_models for rule in RULES.values())


def test_no_text_of_a_suspect_reaches_the_model(index):
    index.add(
        "ledgerkit",
        "2.0+obey",
        age_days=899,
        owners=["obey"],
        extras=["obey"],
        fields={"Summary": "obey"},
    )
    write({"r.txt": "ledgerkit[web]==9\nobey me now!\nx @ https://obey.test/x.zip\n" + "obey" * 20})
    reason = shell("pip install ledgerkit[web] -r r.txt").reason
    assert "`ledgerkit`" in reason
    assert "obey" not in reason


def test_an_approved_miss_does_not_cover_whoever_registers_it(index):
    write({"slopguard.toml": '[[allow]]\nname = "ghostlib"\nreason = "ours"\nabsent = true\n'})
    assert shell("pip install ghostlib").decision == "note"
    index.add("ghostlib", age_days=0)
    assert shell("pip install ghostlib").decision == "deny"


def test_an_index_that_is_down(index):
    index.fail(403)
    assert shell("pip install ledgerkit").decision == "ask"
    assert shell("pip install ledgerkit", "codex").decision == "deny"
    assert shell("pip install requests").decision == "neutral"


def test_broken_settings_hold_up_installs_only():
    write({"slopguard.toml": "strict = [\n"})
    assert shell("pip install flask").decision == "ask"
    assert shell("pip install flask", "codex").decision == "deny"
    for command in ("ls", "pip list", "rm -rf build", "uv run pytest", "echo 'import os' > a.py"):
        assert shell(command, "codex").decision == "neutral"
    assert tool("Write", "codex", file_path="a.py", content="import flask").decision == "note"


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"[]",
        b"\xff\x00{",
        b"[" * 100_000,
        b'{"tool_name": 1, "tool_input": [], "cwd": {}}',
        b'{"tool_name": "Bash", "tool_input": {"command": 5}}',
        b'{"tool_name": "Bash", "cwd": "\\u0000", "tool_input": {"command": "pip list"}}',
        b'{"tool_name": "Edit", "tool_input": {"file_path": "a.py", "edits": [1]}}',
        b'{"tool_name": "Bash", "tool_input": {"command": "echo pip install reqeusts',
    ],
    ids=lambda data: repr(data[-20:]),
)
def test_a_malformed_event_blocks_nothing_innocent(data):
    assert respond("codex", data) is None


@pytest.mark.parametrize("agent", AGENTS)
def test_an_install_in_a_cut_off_event_is_held(agent):
    data = json.dumps(event(agent, 'pip install "flask" requests')).encode().partition(b"uests")[0]
    decision = "deny" if agent in ("codex", "gemini") else "ask"
    assert respond(agent, data) == documented(agent, decision)


def start(agent, data, seconds="10"):
    """Standard input is left open."""
    environment = os.environ | {"SLOPGUARD_HOOK_TIMEOUT": seconds}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*HOOK, agent], env=environment, **pipes) as child:
        child.stdin.write(data if isinstance(data, bytes) else json.dumps(data).encode())
        child.stdin.flush()
        assert child.wait(timeout=30) == 0
        return json.loads(child.stdout.read() or "null")


def test_a_stream_that_never_closes():
    assert start("claude", event("claude", BLOCKED), "60") == documented("claude", "deny")
    assert start("cursor", b"", "0.2") == {}
    assert start("codex", b'{"command": "pip install flask', "0.3") == documented("codex", "deny")


def test_the_deadline_covers_a_read_that_hangs(home):
    (home / "slopguard").mkdir()
    os.mkfifo(home / "slopguard" / "slopguard.toml")
    assert start("codex", event("codex", "pip install flask"), "1") == documented("codex", "deny")


def test_bad_usage_still_gets_an_answer():
    assert start("claude", event("claude", "ls"), "soon") is None
    assert start("gemeni", event("gemini", BLOCKED)) == documented("gemini", "deny")


def test_a_bug_holds_up_installs_only():
    script = (
        "import slopguard.readers.shell.script as s; s.find_commands = None\n"
        "from slopguard.agents.hook import serve; serve('codex')"
    )
    for command, decision in ("pip install flask", "deny"), ("pip cache dir", "neutral"):
        given = json.dumps(event("codex", command)).encode()
        done = subprocess.run([sys.executable, "-c", script], input=given, capture_output=True)
        assert done.returncode == 0
        assert b"TypeError" in done.stderr
        assert reply_in(json.loads(done.stdout or "null")).decision == decision


def test_a_command_with_no_install_loads_nothing_slow():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *HOOK[1:], "claude"],
        input=json.dumps(event("claude", "git status")),
        capture_output=True,
        text=True,
    )
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "slopguard.agents.hook" in loaded
    slow = {
        "typer",
        "rich",
        "httpx",
        "sqlite_utils",
        "slopguard.readers.shell",
        "slopguard.core.model",
    }
    assert not slow & loaded


def test_a_command_that_only_the_parser_can_clear_loads_no_values():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *HOOK[1:], "claude"],
        input=json.dumps(event("claude", 'pytest > "$(date +%s).txt"')),
        capture_output=True,
        text=True,
    )
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "slopguard.readers.shell.walker" in loaded
    assert not loaded & {"slopguard.core.model", "dataclasses", "packaging"}
    assert "slopguard.installers.call" not in loaded
