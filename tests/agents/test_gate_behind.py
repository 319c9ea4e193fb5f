"""The hook knows whether the gate is behind an install, and judges the release that is taken."""

import itertools
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from slopguard.agents import judging
from slopguard.cli.setup.shims import write_shims
from slopguard.store.installer_config import pip_user_file
from tests.agents.hooking import Reply, shell, stock, tool, write
from tests.support.commands import execute, git
from tests.support.environments import Venv

pytestmark = [pytest.mark.external, pytest.mark.skipif(os.name == "nt", reason="needs a shell")]

PROJECT = '[project]\nname = "app"\nversion = "1"\ndependencies = ["{}"]\n'
FRESH = "would install a release that is only days old"


@pytest.fixture(autouse=True)
def venv(index, monkeypatch, tmp_path):
    """`rich` has a release of five hours, and `flask` requires it."""
    stock(index)
    index.add_established("rich", "1.2")
    index.add("rich", "1.3", age_days=0.2)
    index.add("flask", "2.0", age_days=100, requires=["rich"])
    index.add("pytest", "2.0", age_days=100, requires=["rich<1.3"])
    monkeypatch.delenv("PIP_CONFIG_FILE")
    monkeypatch.delenv("UV_OFFLINE")
    monkeypatch.setenv("UV_DEFAULT_INDEX", index.url)
    git("init", "-q")
    return Venv(tmp_path / ".venv")


@pytest.fixture
def guard(home, monkeypatch):
    """As `shims install` leaves the machine."""
    launcher = write_shims(home / "shims")
    write({str(pip_user_file()): f"[global]\npython = {launcher}\n"})
    monkeypatch.setenv("PATH", f"{home / 'shims'}{os.pathsep}{os.environ['PATH']}")


def offered(reply):
    found = re.search(r"gate instead: `(.*?)`", reply.reason)
    return found and found[1]


def is_guarded(line, agent="codex"):
    """`{}` stands for a project with a fresh release, which only the gate would pass over."""
    reply = shell(line.replace("{}", "rich"), agent)
    assert reply.decision == "neutral" or FRESH in reply.reason, (line, reply)
    return reply.decision == "neutral"


ACTIVATE = ". .venv/bin/activate &&"
BEHIND = [
    "pip install {}",
    "pip3 install {}",
    "uv pip install {}",
    "uvx {}",
    "pipenv install {}",
    "timeout 60 env A=1 uv pip install {}",
    "bash -c 'uv pip install {}'",
    "export TOKEN=$SECRET; printf %s $TOKEN; uv pip install {}",
    "PATH=/usr/bin true; uv pip install {}",
    ".venv/bin/pip install {}",
    ".venv/bin/pip --isolated install {}",
    ".venv/bin/python -I -m pip install {}",
    "cd .venv && bin/pip install {}",
    f"{ACTIVATE} pip install -U {{}}",
    f"{ACTIVATE} python -m pip install {{}}",
    f"{ACTIVATE} uv pip install {{}}",
    f"{sys.executable} -m venv new && new/bin/pip install {{}}",
    f"{sys.executable} -m venv new && source new/bin/activate && pip install {{}}",
    "uv run pip install {}",
    "conda activate a && slopguard pip install {}",
    "PATH=/a:$PATH slopguard run -- uv pip install {}",
    "slopguard run -- sh -c '.venv/bin/pip install {}'",
    "python -m slopguard uv pip install {}",
]
NOT_BEHIND = [
    "SLOPGUARD_DISABLE=1 pip install {}",
    "PATH=/usr/bin pip install {}",
    "export PATH=/a:$PATH; uv pip install {}",
    "PATH=/a; uv pip install {}",
    "PATH=/a sh -c 'uv pip install {}'",
    "PIP_CONFIG_FILE=/dev/null .venv/bin/pip install {}",
    "env PIP_PYTHON= .venv/bin/pip install {}",
    "export _PIP_RUNNING_IN_SUBPROCESS=1 && .venv/bin/pip install {}",
    "PIP_python=/a .venv/bin/pip install {}",
    "export $(cat .env | xargs) && .venv/bin/pip install {}",
    "unset $NAMES; uv pip install {}",
    "read -r PATH < saved; uv pip install {}",
    "printf -v PATH /a; uv pip install {}",
    "uv run --env-file .env pip install {}",
    "HOME=/a .venv/bin/pip install {}",
    ".venv/bin/pip --python .venv install {}",
    "env -i pip install {}",
    "env -u PATH pip install {}",
    "unset PATH; pip install {}",
    "command -p pip install {}",
    "bash -lc 'uv pip install {}'",
    "sudo pip install {}",
    "sudo sh -c 'pip install {}'",
    "docker exec web pip install {}",
    "ssh host.test 'pip install {}'",
    "retry pip install {}",
    "tools/bin/uv pip install {}",
    ". tools/bin/activate && uv pip install {}",
    f"{ACTIVATE} pip install --no-deps uv && uv pip install {{}}",
    f"{ACTIVATE} pip install --no-deps 'pip<22' && pip install {{}}",
    ".venv/bin/python -m uv pip install {}",
    "conda run -n a pip install {}",
    "conda activate a && pip install {}",
    'eval "$(pyenv init -)"; pip install {}',
    "source settings.sh; pip install {}",
    "old/bin/pip install {}",
    "own/bin/pip install {}",
    "absent/bin/pip install {}",
    "cd $THERE && .venv/bin/pip install {}",
    "$PYTHON -m pip install {}",
    "uv run sh -c 'pip install {}'",
    "rye add {}",
    "slopguard run -- sudo pip install {}",
    "slopguard run -- tools/bin/uv pip install {}",
    "slopguard run -- env PIP_PYTHON= .venv/bin/pip install {}",
    "slopguard run -- sh -c 'PATH=/a; uv pip install {}'",
]


def test_which_installs_have_the_gate_behind_them(guard, index, tmp_path):
    for name in ("uv", "pip"):
        index.add_established(name)
    write({"tools/bin/uv": "", "Pipfile": ""})
    os.chmod("tools/bin/uv", 0o755)
    (record,) = Venv(tmp_path / "old", "old").site_packages.glob("pip-*.dist-info")
    record.rename(record.with_name("pip-22.2.2.dist-info"))
    (Venv(tmp_path / "own").path / "pip.conf").write_text(f"[global]\npython = {sys.executable}\n")
    assert [line for line in BEHIND if not is_guarded(line)] == []
    assert [line for line in NOT_BEHIND if is_guarded(line)] == []
    for line in NOT_BEHIND:
        if command := offered(shell(line.replace("{}", "rich"))):
            assert shell(command).decision == "neutral", command
    assert FRESH in tool("run_in_terminal", command="pip install rich").reason


@pytest.mark.parametrize("option", ["", "--isolated"])
def test_the_hooks_own_variables_can_switch_the_gate_off(guard, monkeypatch, option):
    line = f".venv/bin/pip {option} install {{}}"
    for name in ("SLOPGUARD_DISABLE", "_PIP_RUNNING_IN_SUBPROCESS", "PIP_PYTHON"):
        with monkeypatch.context() as patch:
            patch.setenv(name, "1")
            assert (is_guarded(line), is_guarded(f"slopguard run -- {line}")) == (False, True)


@pytest.fixture
def judged(monkeypatch):
    """By name, the releases of the hook's last check of an install."""
    releases, check = {}, judging._checked

    def recording(*arguments):
        result = check(*arguments)
        releases.clear()
        for package, version in result.releases():
            releases.setdefault(package.name, set()).add(version)
        return result

    monkeypatch.setattr(judging, "_checked", recording)
    return releases


def install(line, venv, judged):
    """Runs it for real. Returns the version of `rich`, which must be all that the hook judged."""
    execute("bash", "-c", line, check=True)
    installed = venv.installed()
    assert {name: {version} for name, version in installed.items()} == judged, line
    for record in venv.site_packages.glob("*.dist-info"):
        if not record.name.startswith("pip-"):
            shutil.rmtree(record)
    return installed["rich"]


@pytest.mark.parametrize(
    ("line", "guarded"),
    [
        (
            f"{ACTIVATE} python -m pip install rich",
            f"{ACTIVATE} slopguard python -m pip install rich",
        ),
        (".venv/bin/pip install flask", "slopguard run -- .venv/bin/pip install flask"),
        ("uv pip install flask", "slopguard uv pip install flask"),
        ("uv pip install rich pytest", "slopguard uv pip install rich pytest"),  # It lowers pytest.
    ],
)
@pytest.mark.sample(2)
def test_a_held_release_is_denied_with_a_command_that_works(venv, judged, line, guarded):
    reply = shell(line)
    assert (reply.decision, offered(reply)) == ("deny", guarded)
    assert f"`rich` {FRESH}" in reply.reason
    assert install(line, venv, judged) == "1.3"
    assert shell(guarded).decision == "neutral"
    assert install(guarded, venv, judged) == "1.2"


def test_a_pip_that_hands_over_takes_what_was_judged(guard, venv, judged):
    line = ".venv/bin/python -m pip install flask"
    assert shell(line).decision == "neutral"
    assert install(line, venv, judged) == "1.2"


@pytest.mark.parametrize(
    "line",
    [
        ".venv/bin/pip install rich pytest",
        "uv pip install pytest rich",
        "uv pip install rich -c limits.txt",
        "uv pip install flask --exclude-newer '2 days'",
    ],
)
def test_a_fresh_release_that_is_not_taken_denies_nothing(venv, judged, line):
    write({"limits.txt": "rich<1.3\n"})
    for _ in ("cold", "warm"):
        assert shell(line).decision == "neutral"
    assert install(line, venv, judged) == "1.2"


def test_what_is_installed_counts_only_in_the_environment_of_that_pip(venv, tmp_path, monkeypatch):
    write({f"{venv.site_packages}/rich-1.2.dist-info/METADATA": "Name: rich\nVersion: 1.2\n"})
    monkeypatch.setenv("PATH", Venv(tmp_path / "sub" / "other").env["PATH"])
    assert shell(f"{ACTIVATE} pip install rich").decision == "neutral"
    assert shell(f"{ACTIVATE} pip install -U rich").decision == "deny"
    assert shell("pip install rich").decision == "deny"
    for removal in (
        "pip uninstall -y rich",
        "rm -r .venv; tar xf a",
        "python -m venv --clear .venv",
    ):
        assert shell(f"{ACTIVATE} {removal} && .venv/bin/pip install rich").decision == "deny"


def test_a_lock_keeps_its_release_until_it_is_upgraded(venv, judged):
    write({"pyproject.toml": PROJECT.format("flask")})
    assert offered(shell("uv sync")) == "slopguard uv sync"
    execute("slopguard", "uv", "lock", check=True)
    lock = Path("uv.lock").read_text()
    for line, decision, version in (
        ("uv sync", "neutral", "1.2"),
        ("uv sync --upgrade", "deny", "1.3"),
        ("uv sync -P rich", "deny", "1.3"),
        ("uv add 'rich>1'", "neutral", "1.2"),
        ("uv add 'rich>1.2'", "ask", "1.3"),
        ("rm uv.lock && uv sync", "deny", "1.3"),
    ):
        write({"uv.lock": lock, "pyproject.toml": PROJECT.format("flask")})
        assert shell(line).decision == decision, line
        assert install(line, venv, judged) == version


@pytest.mark.parametrize(
    ("settings", "requirement", "decision"),
    [
        ("", "rich==1.3", "ask"),
        ("", "'rich>1.2'", "ask"),
        ("cooldown = false", "rich", "ask"),
        ('rules.fresh-release = "off"', "rich", "deny"),
        ('[[allow]]\nname = "rich"\nreason = "old friend"', "rich", "deny"),
        ('[[allow]]\nname = "rich"\nreason = "read"\nrules = ["fresh-release"]', "rich", "neutral"),
    ],
)
def test_it_is_denied_only_if_the_gate_would_hold_it(settings, requirement, decision):
    write({"slopguard.toml": settings})
    assert shell(f"uv pip install {requirement}").decision == decision


def test_harm_in_the_fresh_release_is_found_though_it_is_held(index):
    index.add("rich", "1.4", age_days=0.1, requires=["tidewater-sync"])
    write({"slopguard.toml": 'deny = ["tidewater-sync"]'})
    reply = shell("uv pip install flask")
    assert "`tidewater-sync` is on the user's deny list" in reply.reason
    assert offered(reply) is None
    assert shell("slopguard uv pip install flask").decision == "neutral"


UNTOLD = [
    "uv build && pip install dist/*.whl",
    "mkdir new && cd new && uv init && uv add requests && uv sync",
    "pip install $PACKAGE",
    "cat names | xargs pip install",
    "./generate > r.list; pip install -r r.list",
    "pip install -r https://files.test/requirements.txt",
    "git clone https://git.test/a && cd a && pip install .",
    "cd $SOMEWHERE && uv sync",
]


def test_what_cannot_be_told_is_left_to_the_gate(request):
    for line in UNTOLD:
        reply = shell(line, "codex")
        assert reply.decision == "deny", line
        assert shell(offered(reply), "codex").decision == "neutral", line
    request.getfixturevalue("guard")
    assert {line: r for line in UNTOLD if (r := shell(line, "codex")).decision != "neutral"} == {}
    assert shell("pip install $PACKAGE reqeusts").decision == "deny"


def test_who_vouches_for_a_newcomer_is_not_left_to_the_gate(guard, index):
    index.fail(403)
    write({"r.txt": "ledgerkit\n"})
    reply = shell("pip install -r r.txt", "codex")
    assert (reply.decision, "slopguard allow" in reply.reason) == ("deny", False)
    git("add", "r.txt")
    git("commit", "-qm", "Require it")
    assert shell("pip install -r r.txt", "codex").decision == "neutral"


@pytest.mark.parametrize("prefix", ["", "slopguard "])
def test_an_index_counts_once_it_is_committed(prefix):
    address = "https://wheels.test/whl/cpu"
    table = f'[[tool.uv.index]]\nname = "cpu"\nurl = "{address}"\n'
    write({"pyproject.toml": PROJECT.format("requests") + table + "# https://aside.test/simple\n"})
    write({"notes.md": "Avoid https://noted.test/simple\n"})
    assert shell(f"{prefix}uv sync", "codex").decision == "deny"
    git("add", "pyproject.toml", "notes.md")
    git("commit", "-qm", "Take wheels from there")
    assert shell(f"{prefix}uv sync", "codex").decision == "neutral"
    for other in (address[:-4], "https://aside.test/simple", "https://noted.test/simple"):
        assert shell(f"{prefix}uv sync --index {other}", "codex").decision == "deny"


def test_dropping_the_launcher_goes_to_the_user(request):
    file = pip_user_file()
    drops = [
        "pip config unset global.python",
        "python -m pip config --site set global.python /usr/bin/python3",
        "pip config edit",
        f"sed -i /python/d {file}",
        f"sed -i s/global/install/ {file}",
        f"echo '--python = /usr/bin/python3' >> {file}",  # pip takes the later spelling.
        f"rm {file}",
        f"rm -r {file.parent}",
        "printf '[global]\\npython =\\n' > .venv/pip.conf",
    ]
    assert {shell(line).decision for line in drops} == {"neutral"}
    request.getfixturevalue("guard")
    assert [line for line in drops if "handing over" not in shell(line).reason] == []
    assert tool("Write", file_path=str(file), content="[global]\n").decision == "ask"
    assert shell("echo 'export PIP_PYTHON=' >> ~/.bashrc").decision == "ask"
    keeps = ["pip config get global.python", f"echo 'timeout = 9' >> {file}"]
    assert {shell(line).decision for line in keeps} == {"neutral"}


# Each gives a sentence of its own. True if the agent may mend it without the user.
CAUSES = {
    "uv pip install rich": True,
    "sudo pip install rich": True,
    "pip install $X": True,
    "sudo pip install $X": True,
    "pip install reqeusts": True,
    "echo 'import ghostlib' > a.py": True,
    """python -c 'import os; os.system("pip install a")'""": True,
    "pip install tidewater-sync": False,
    "pip install zq-quillwort": False,
    "pip install -i https://other.test/simple requests": False,
    "slopguard allow a": False,
}
REMEDY = (
    r"gate instead|second command|older release|Use the|create it first|Run the|Name the folder"
)


@pytest.mark.parametrize("local_approvals", [True, False])
@pytest.mark.sample(1)
def test_advice_agrees_with_itself_and_the_policy(index, home, monkeypatch, local_approvals):
    index.add_established("zq-quillwort")
    if not local_approvals:
        write({f"{home}/policy.toml": "local-approvals = false\n"})
        monkeypatch.setenv("SLOPGUARD_POLICY", str(home / "policy.toml"))
    agent, seen = "codex" if local_approvals else "claude", ""
    for lines in itertools.combinations_with_replacement(CAUSES, 2):
        decision, reason = shell("; ".join(dict.fromkeys(lines)), agent)
        has_remedy = bool(re.search(REMEDY, reason))
        assert decision in ("ask", "deny"), lines
        assert has_remedy != ("another way" in reason), reason
        assert not (has_remedy and "a person must decide" in reason), reason
        if all(map(CAUSES.get, lines)):
            assert has_remedy, reason
        if command := offered(Reply(decision, reason)):
            assert FRESH not in shell(command, agent).reason, reason
        seen += reason
    assert ("`slopguard allow" in seen, "no local approvals" in seen) == (
        local_approvals,
        not local_approvals,
    )
