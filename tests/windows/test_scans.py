import json
import os
import shutil
import subprocess
import sys
import threading
from importlib.metadata import version
from pathlib import Path

import pytest
import yaml

from slopguard.store.disk import write_atomically
from tests.support.commands import execute, git
from tests.support.isolation import CHECKOUT


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, encoding="utf-8", newline="\r\n")


def places(result, name):
    return [(each["path"], each["line"]) for each in result.package(name)["locations"]]


def test_a_scan_of_crlf_files_is_reported_in_utf_8(slopguard, index):
    write({"requirements.txt": "zq-good\n-r Łódź/more.in\n", "Łódź/more.in": "zq-good\n"})
    slopguard("scan", check=True)
    write({"Łódź/more.in": "# ours\nzq-stand-in\n"})
    blocked = slopguard("scan")
    assert (blocked.code, "Łódź/more.in:2" in blocked.out) == (1, True), blocked


def test_a_project_on_another_drive(slopguard, index, project, home):
    if project.drive.lower() == home.drive.lower():
        pytest.skip("the checkout and the temporary folder are on one drive")
    write({"requirements.txt": "zq-good\nzq-stand-in\n"})
    blocked = slopguard("scan", project, "--format", "json", cwd=home)
    assert places(blocked, "zq-stand-in") == [(f"{project.as_posix()}/requirements.txt", 2)]
    slopguard("allow", "zq-stand-in", "--reason", "José's own", check=True)
    slopguard("scan", project, "--format", "sarif", "--output", "out.sarif", cwd=home, check=True)
    assert json.loads((home / "out.sarif").read_bytes())["runs"]


def test_a_junction_does_not_lead_out_of_the_tree(slopguard, index, home):
    import _winapi

    write({"requirements.txt": "-r out/more.in\n", home / "more.in": "zq-secret\n"})
    try:
        _winapi.CreateJunction(str(home), "out")
    except OSError:
        if "WINEPREFIX" not in os.environ:
            raise
        pytest.skip("Wine 8 has no junctions")
    assert "leads outside" in slopguard("scan").out
    assert "zq-secret" not in index.asked()


def test_a_projects_own_git_is_not_started(slopguard, index, environment):
    from distlib.scripts import ScriptMaker

    maker = ScriptMaker(None, ".")
    maker.executable, maker.variants = f'"{sys.executable}"', {""}
    maker.script_template = "open('started', 'w')"
    maker.make("git = unused:unused")
    write({"requirements.txt": "zq-good\n", ".git/HEAD": ""})
    path = {"PATH": os.environ["PATH"] + ";"}
    slopguard("scan", env=path, check=True)
    slopguard("uv", "pip", "install", "zq-good", env=path, check=True)
    assert not os.path.exists("started")
    execute(Path("git.exe").absolute(), check=True)
    assert os.path.exists("started")


def test_a_closed_pipe_does_not_change_the_verdict(index):
    write({"requirements.txt": "zq-stand-in\n"})
    command = [sys.executable, "-Pm", "slopguard", "scan"]
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        done = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE)
    assert done.returncode == 1, done.stderr


def test_a_file_is_replaced_once_its_reader_has_finished():
    write({"file": "old"})
    with open("file") as reader:
        threading.Timer(0.2, reader.close).start()
        write_atomically(Path("file"), b"new")
    assert Path("file").read_bytes() == b"new"


def test_deep_finds_a_name_that_is_not_there(slopguard, index):
    index.add_established("zq-lib", modules={"zq_lib/__init__.py": "def real(a): ...\n"})
    write({"requirements.txt": "zq-lib==1.0\n", "app.py": "import zq_lib\nzq_lib.real(1)\n"})
    assert slopguard("scan", "--deep", "--format", "json").rules("zq-lib") == set()
    write({"app.py": "import zq_lib\nzq_lib.real(1, b=2)\nzq_lib.invented()\n"})
    assert len(slopguard("scan", "--deep", "--format", "json").rules("zq-lib")) == 2


def test_audit(slopguard, index, environment):
    index.add_established("pip", version("pip"))
    for name, code in (("zq-good", 0), ("zq-stand-in", 1)):
        execute("uv", "pip", "install", name, check=True)
        audited = slopguard("audit", environment, "--format", "json")
        assert (audited.code, bool(audited.rules(name))) == (code, bool(code)), audited


def test_the_command_of_the_commit_hook(slopguard, index):
    slopguard("init", check=True)
    [repo] = yaml.safe_load(Path(".pre-commit-config.yaml").read_bytes())["repos"]
    command = [*repo["hooks"][0]["entry"].split(), *repo["hooks"][0]["args"]]
    for name, code in (("zq-stand-in", 1), ("zq-good", 0)):
        write({"café/requirements.txt": f"{name}\n"})
        assert execute(*command, "café/requirements.txt").code == code


@pytest.mark.skipif(not shutil.which("git"), reason="needs Git for Windows")
@pytest.mark.parametrize("through", ["pre-commit", "a plain hook"])
def test_a_commit(through, slopguard, index):
    git("init")
    if through == "a plain hook":
        Path(".git/hooks/pre-commit").write_bytes((CHECKOUT / "hooks/pre-commit").read_bytes())
    slopguard("init", check=True)
    for name, code in (("zq-stand-in", 1), ("zq-good", 0)):
        write({"café/requirements.txt": f"{name}\n"})
        git("add", ".")
        done = git("commit", "-m", "Change", check=False)
        assert (done.code, "zq-stand-in is" in done.out + done.err) == (code, bool(code)), done


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("PowerShell", {"command": r"& '.\my env\Scripts\Pip.exe' install {name}"}),
        ("PowerShell", {"command": "py -3.11 -m pip install {name}"}),
        ("Bash", {"command": "uv add {name}"}),
        ("Write", {"file_path": r"{project}\requirements.txt", "content": "{name}\r\n"}),
    ],
)
def test_the_agent_hook(tool, arguments, slopguard, index, project):
    index.add_established("requests")
    slopguard("init", "--agent", "claude", check=True)
    [entry] = json.loads(Path(".claude/settings.json").read_bytes())["hooks"]["PreToolUse"]

    def answer(name):
        given = {key: text.format(name=name, project=project) for key, text in arguments.items()}
        event = {"hook_event_name": "PreToolUse", "cwd": str(project), "tool_name": tool}
        text = json.dumps(event | {"tool_input": given}, ensure_ascii=False)
        patient = {"SLOPGUARD_HOOK_TIMEOUT": "120"}
        return execute(*entry["hooks"][0]["command"].split(), stdin=text, env=patient, check=True)

    said = answer("zq-stand-in").json["hookSpecificOutput"]
    assert said["permissionDecision"] in ("deny", "ask"), said
    assert "zq-stand-in" in said["permissionDecisionReason"]
    assert answer("requests").out == ""
