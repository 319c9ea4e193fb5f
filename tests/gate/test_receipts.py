"""A clean run of uv is repeated offline, and only while nothing that decided it has changed."""

import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

import slopguard
from slopguard.core.settings import ROOT_VARIABLE
from slopguard.gate import receipt
from slopguard.store.cache_folders import receipts_dir
from tests.gate.test_installed_harm import deny, report
from tests.gate.test_uv import REPORT, SQUAT, Uv, project, script
from tests.support.commands import execute
from tests.support.server import Response, Server

pytestmark = pytest.mark.skipif(os.name != "posix", reason="Windows has no receipts")

NOTHING = "uv run python -c pass"
INSTALL = "uv pip install --target out"


class Repeating(Uv):
    def earn(self, line, *more, before=lambda: None):
        """A run that changes what it depends on earns no receipt, so this may take several."""
        for _ in range(4):
            before()
            if self.has_receipt(line, *more):
                return
            self.passes(line, *more)
        raise AssertionError(f"{line} earns no receipt")

    def has_receipt(self, line, *more):
        name, *args = line.split()
        return receipt.find(shutil.which(name), [*args, *more]) is not None

    def repeats(self, line, *more, **options):
        self.index.requests.clear()
        result = self.guarded(line, *more, **options)
        assert "the receipt holds" in result.err and not self.index.requests, str(result)
        return result


@pytest.fixture
def uv(run, index, dead_url, monkeypatch):
    """The variables are this process's too, so that it finds the same receipts."""
    uv = Repeating(run, index, dead_url)
    for name, value in (uv.env | {"UV_NO_CONFIG": None, "SLOPGUARD_LOG": "debug"}).items():
        monkeypatch.setenv(name, value) if value else monkeypatch.delenv(name, raising=False)
    uv.env = {}
    if (left := 86_400 - time.time() % 86_400) < 60:  # Every receipt ends at midnight.
        time.sleep(left)
    return uv


def home():
    return Path(os.environ["SLOPGUARD_HOME"])


def empty_target():
    shutil.rmtree("out", ignore_errors=True)


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def rewritten(path):
    """As sly as an edit can be: the size and the time of modification stay."""
    status, data = path.stat(), path.read_bytes()
    path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def appended(path):
    path.write_bytes(path.read_bytes() + b"\n")


@contextmanager
def edited(path, edit):
    data = path.read_bytes()
    edit(path)
    yield
    path.write_bytes(data)


@contextmanager
def appeared(path):
    made = [each for each in (path, *path.parents) if not each.exists()]
    write(path, "# new\n")
    yield
    path.unlink()
    for folder in made[1:]:
        folder.rmdir()


def assert_depends_on(uv, line, present=(), absent=()):
    """Each change ends the receipt. Undoing it brings that back, so nothing else has ended it."""
    edits = (rewritten, appended, Path.unlink)
    changes = [(path, edited(Path(path), edit)) for path in present for edit in edits]
    for path, change in [*changes, *((path, appeared(Path(path))) for path in absent)]:
        with change:
            assert not uv.has_receipt(line), path
        assert uv.has_receipt(line), path


def test_every_input_of_a_project_ends_its_receipt(uv, tmp_path, monkeypatch):
    project("harmless", more='[tool.uv.workspace]\nmembers = ["parts/*"]\n')
    project(folder="parts/one", name="one")
    write(".python-versions", "# A large file is known by its stamp alone.\n" * 2000)
    write("slopguard.toml", 'allowlists = ["team.toml"]\ndeny-lists = ["denied.txt"]\n')
    write("team.toml", "# None yet.\n")
    write("denied.txt", "unwanted\n")
    write(home() / "slopguard.toml", "cooldown = true\n")
    write(policy := Path.home() / "policy.toml", "local-approvals = true\n")
    monkeypatch.setenv("SLOPGUARD_POLICY", str(policy))
    uv.passes(NOTHING)
    uv.passes("uv sync")
    time.sleep(2.1)  # From now on, files are known by their stamps.
    [site] = Path(".venv").glob("lib/*/site-packages")
    present = [
        *("pyproject.toml", "parts/one/pyproject.toml", "uv.lock", ".venv/pyvenv.cfg"),
        *("slopguard.toml", "team.toml", "denied.txt", home() / "slopguard.toml", policy),
    ]
    absent = [
        *("parts/two/pyproject.toml", "uv.toml", ".python-version"),
        *(Path.home() / each for each in (".config/uv/uv.toml", "etc/slopguard/policy.toml")),
        *(home() / "datasets" / each for each in ("ranks.db", "malware.db")),
        home() / "slopguard-uv.ledger" / "other@1.0@public",
        site / "other-1.0.dist-info" / "METADATA",
    ]
    for line in (NOTHING, "uv sync"):
        uv.earn(line)
        assert_depends_on(uv, line, present, absent)

    now, uptime = time.time(), time.monotonic()
    for change in (
        lambda patch: patch.setenv("SLOPGUARD_COOLDOWN", "0"),
        lambda patch: patch.setenv("UV_INDEX", "https://other.test/simple/"),
        lambda patch: patch.delenv("SLOPGUARD_POLICY"),
        lambda patch: patch.chdir("parts/one"),
        lambda patch: patch.setattr(slopguard, "__version__", "99"),
        lambda patch: patch.setattr(os, "geteuid", lambda: os.getuid() + 1),
        lambda patch: set_clocks(patch, now + 600, uptime + 600),
        lambda patch: set_clocks(patch, now - 60, uptime - 60),
        lambda patch: set_clocks(patch, now + 10, uptime + 3600),  # The clock was put back.
    ):
        with monkeypatch.context() as patch:
            change(patch)
            assert not uv.has_receipt("uv sync")
        assert uv.has_receipt("uv sync")
    with monkeypatch.context() as patch:
        set_clocks(patch, now + 10, uptime + 10)
        assert uv.has_receipt("uv sync")
    assert not uv.has_receipt("uv sync --all-extras")
    rewritten(Path(".python-versions"))
    assert not uv.has_receipt("uv sync")


def set_clocks(patch, now, uptime):
    patch.setattr(time, "time", lambda: now)
    patch.setattr(time, "monotonic", lambda: uptime)


def test_requirements_files_scripts_and_uv_itself_are_inputs(uv, tmp_path, monkeypatch):
    wrapper = Path.home() / "bin" / "uv"
    write(wrapper, f'#!/bin/sh\nexec {shutil.which("uv")} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", str(wrapper.parent), prepend=os.pathsep)
    write("all.txt", "-r more/base.txt\n-c limits.txt\n")
    write("more/base.txt", "harmless\n")
    write("limits.txt", "harmless<2\n")
    write("tool.py", script("harmless", body="import harmless\n"))
    uv.earn(line := f"{INSTALL} -r all.txt", before=empty_target)
    installed = "out/harmless-0.0.1.dist-info/METADATA"
    assert_depends_on(uv, line, ["all.txt", "more/base.txt", "limits.txt"], [installed])
    assert "+ harmless==1.0" in uv.repeats(line).err
    assert Path("out/harmless-1.0.dist-info").is_dir()
    assert "harmless" in uv.run("log", "--format=json").out

    uv.earn("uv run tool.py")
    assert uv.repeats("uv run tool.py --flag").code == 0
    assert_depends_on(uv, "uv run tool.py", ["tool.py"], ["tool.py.lock"])
    appended(wrapper)
    assert not uv.has_receipt("uv run tool.py")


def test_one_receipt_serves_other_programs_and_arguments(uv):
    project("reporter")
    uv.plain("uv lock", check=True)
    unguarded = Path("uv.lock").read_bytes()
    Path("uv.lock").unlink()
    write("plain.py", REPORT)
    uv.earn(NOTHING)
    for line in ("uv run reporter --with x", "uv run plain.py --with x"):
        result, control = uv.repeats(line, stdin="in"), uv.plain(line, stdin="in")
        seen, expected = result.json, control.json
        assert (result.code, seen["args"], seen["input"]) == (7, ["--with", "x"], "in")
        assert seen["env"] == expected["env"]
    assert Path("uv.lock").read_bytes() == unguarded

    write("needy.py", script(SQUAT))
    project(folder="other", name="other")
    write("other/app.py", "")
    for rest in (
        *("needy.py", "other/app.py", "-", "--with x python", "https://scripts.test/a"),
        *("pip install x", "python -m pip install x", "uv add x", ""),
    ):
        assert not uv.has_receipt(f"uv run {rest}"), rest
    uv.refuses("uv run needy.py")


@pytest.mark.parametrize("start", ["uvx", "uv run --locked --exact --", "uv run --with reporter"])
@pytest.mark.sample(1)
def test_other_ways_to_run(uv, start):
    project("harmless" if "--with" in start else "reporter")
    uv.plain("uv lock", check=True)
    for _ in range(2):
        assert uv.guarded(f"{start} reporter one").code == 7
    result = uv.repeats(f"{start} reporter two")
    assert (result.code, result.json["args"]) == (7, ["two"])
    assert "warning" not in result.err
    assert not uv.has_receipt("uvx harmless")


def age_answers(seconds):
    with closing(sqlite3.connect(home() / "cache.db")) as cache, cache:
        cache.execute("UPDATE entries_1 SET stored_at = stored_at - ?", (seconds,))


@pytest.mark.parametrize("harm", ["denied", "malicious", "quarantined"])
@pytest.mark.sample(1)
def test_harm_that_is_learnt_later_takes_effect(uv, index, run, harm):
    project("harmless")
    uv.passes("uv sync")
    lines = (NOTHING, f"{INSTALL} harmless")
    for line in lines:
        uv.earn(line, before=empty_target)
    assert all(map(uv.has_receipt, lines))
    if harm == "quarantined":
        index.set_status("harmless", "quarantined")
        write("elsewhere/slopguard.toml", "cache-hours = 0")
        assert run("check", "harmless", cwd="elsewhere").code == 1
    else:
        {"malicious": report, "denied": deny}[harm]()
    for line in lines:
        result = uv.guarded(line)
        assert result.code == 1 and result.found("block"), str(result)
    assert not Path("out/harmless-1.0.dist-info").exists()


def test_ten_minutes_count_from_when_the_index_was_asked(uv, index):
    project("harmless")
    uv.passes("uv sync")
    age_answers(570)
    uv.earn("uv sync")
    index.set_status("harmless", "quarantined")
    assert uv.repeats("uv sync").code == 0
    result = later(31, "uv sync")
    assert result.code == 1 and result.found("block", "quarantined"), str(result)


def later(seconds, line, **options):
    code = (
        "import time; wall, uptime = time.time, time.monotonic\n"
        f"time.time, time.monotonic = lambda: wall() + {seconds}, lambda: uptime() + {seconds}\n"
        "from slopguard.cli.main import main; main()"
    )
    return execute(sys.executable, "-c", code, *line.split(), **options)


def test_a_receipt_ends_with_the_pages_that_uv_reuses(uv, index):
    index.max_age = 100
    uv.passes(f"{INSTALL} harmless")
    first = time.time()
    uv.earn(line := f"{INSTALL} harmless", before=empty_target)
    assert receipt.find(shutil.which("uv"), line.split()[1:])["expires"] <= first + 100

    index.max_age = 0
    for _ in range(2):
        uv.passes(f"{INSTALL} reporter")
        empty_target()
    assert not uv.has_receipt(f"{INSTALL} reporter")


def test_a_receipt_ends_at_midnight_when_approvals_expire(uv):
    midnight = 86_400 - time.time() % 86_400
    project()
    uv.plain("uv sync", check=True)
    for _ in range(2):
        later(midnight - 200, "uv sync", check=True)
    assert "the receipt holds" in later(midnight - 100, "uv sync").err
    assert "its time is over" in later(midnight, "uv sync").err


def test_a_team_servers_policy_is_asked_for_each_time(uv, monkeypatch):
    policy = {"local-approvals": True}

    def serve(request):
        if request.method == "POST":
            return Response(body=b"{}")
        body = json.dumps({"policy": policy, "data": {}}).encode()
        return Response(body=body, headers={"Content-Type": "application/json"})

    project("harmless")
    with Server(serve) as server:
        monkeypatch.setenv("SLOPGUARD_SERVER_URL", server.base)
        uv.earn(NOTHING)
        assert uv.repeats(NOTHING).code == 0
        policy["deny"] = [{"name": "harmless"}]
        assert uv.guarded(NOTHING).found("block", "denied")


def test_the_gate_takes_over_unseen(uv, index, run):
    project("harmless")
    uv.passes("uv sync")
    line = ("uv run python -c", "print('once')")
    uv.earn(*line)
    Path(".venv/bin/python").unlink()  # uv makes the environment anew, from files that are gone.
    Path(".venv/bin/python").symlink_to("gone")
    for folder in (home() / "slopguard-uv").glob("archive-v*/*"):
        shutil.rmtree(folder)
    assert uv.has_receipt(*line)
    index.requests.clear()
    result = uv.passes(*line)
    assert result.out == "once\n" and index.downloads("harmless")
    shown = [each for each in result.err.splitlines() if not each.startswith("slopguard ")]
    assert "the receipt is not enough" in result.err
    assert not any("offline" in each or "rror" in each for each in shown), str(result)


@pytest.mark.parametrize("key", ["key.txt", "setup.cfg"], ids=["chosen", "default"])
def test_only_the_gate_runs_a_build(uv, key):
    backend = """\
import os, zipfile
def build_editable(folder, *args, **options):
    with open("builds", "a") as log:
        print("SLOPGUARD_ROOT" in os.environ, file=log)
    with zipfile.ZipFile(f"{folder}/app-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("app-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: app\\nVersion: 1")
        wheel.writestr("app-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
        wheel.writestr("app-1.dist-info/RECORD", "")
    return "app-1-py3-none-any.whl"
"""
    write("backend.py", backend.replace("SLOPGUARD_ROOT", ROOT_VARIABLE))
    write(key, "# 1")
    system = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    chosen = '[tool.uv]\ncache-keys = [{ file = "key.txt" }]\n' if key == "key.txt" else ""
    project(more=system + chosen)
    write("builds", "")
    uv.earn(NOTHING)
    assert uv.repeats(NOTHING).code == 0
    write(key, "# 2")
    uv.passes(NOTHING)
    assert Path("builds").read_text().split() == ["True", "True"]


def test_a_package_that_is_missing_again_is_installed_again(uv):
    project("harmless")
    uv.passes("uv sync")
    for _ in range(3):  # From the second time on, all is as it was before the receipt was earned.
        uv.plain("uv pip uninstall --python .venv harmless", check=True)
        result = uv.passes("uv run python -c", "import harmless")
    assert "the receipt holds" in result.err


def test_only_a_clean_run_earns_one(uv, index):
    index.add_established("lately")
    index.add("lately", "2.0", age_days=0.1)
    secret = index.url.replace("://", "://user:hunter2-secret@")
    for more, stdin in (
        ("harmless --refresh", ""),
        ("-r -", "harmless"),
        ("-r /dev/stdin", "harmless"),
        (f"harmless --index-url {secret}", ""),
        ("lately", ""),
        ("lately==2.0", ""),
    ):
        for _ in range(2):
            uv.passes(f"{INSTALL} {more}", stdin=stdin)
            empty_target()
        assert not uv.has_receipt(f"{INSTALL} {more}"), more
    # The cooldown has left a page in uv's cache that is not the index's.
    uv.earn(f"{INSTALL} harmless", before=empty_target)
    uv.passes("uv pip install --target other lately")
    assert not uv.has_receipt(f"{INSTALL} harmless")
    assert not any(b"hunter2" in each.read_bytes() for each in receipts_dir().iterdir())


def test_a_copy_or_a_damaged_receipt_is_none(uv, run):
    project()
    uv.earn("uv sync")
    assert Path(receipt.folder()) == receipts_dir()
    [path] = (each for each in receipts_dir().iterdir() if each.stat().st_size)
    with edited(path, rewritten):
        assert not uv.has_receipt("uv sync")
    assert uv.has_receipt("uv sync")
    # What a checkout or a restored cache would put there.
    original = receipts_dir().rename(home() / "original")
    shutil.copytree(original, receipts_dir())
    assert not uv.has_receipt("uv sync")
    run("cache", "clear", check=True)
    assert not receipts_dir().exists()


@pytest.mark.parametrize("caches", [None, "/var/caches", "relative", ""])
def test_the_folder_is_in_the_usual_cache(monkeypatch, caches):
    monkeypatch.delenv("SLOPGUARD_HOME")
    if caches is not None:
        monkeypatch.setenv("XDG_CACHE_HOME", caches)
    assert Path(receipt.folder()) == receipts_dir()


def test_using_a_receipt_loads_few_modules(uv):
    project("harmless")
    code = "from slopguard.cli.main import main; main()"

    def loaded(*args):
        lines = execute(sys.executable, "-X", "importtime", "-c", *args, check=True).err
        return {line.rpartition("| ")[2].strip() for line in lines.splitlines() if "| " in line}

    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("SLOPGUARD_LOG")
        uv.earn(NOTHING)
        added = loaded(code, *NOTHING.split()) - loaded("pass")
    assert {each for each in added if not each.startswith("slopguard")} <= {"__future__", "_blake2"}


def test_a_working_folder_that_is_gone(uv):
    project()
    uv.earn("uv sync")
    os.mkdir("gone")
    result = execute(
        "sh", "-c", 'rmdir ../gone; "$0" -m slopguard uv sync', sys.executable, cwd="gone"
    )
    assert result.code == 2 and "working folder no longer exists" in result.err, str(result)


def test_under_slopguard_run(uv, run):
    project("harmless")
    uv.passes("uv sync")
    again = "uv run sh -c 'echo $UV'"
    denying = """echo 'deny = ["harmless"]' > slopguard.toml"""
    result = run("run", "--", "sh", "-c", f"{again}; {again}; {again}; {denying}; {again}")
    assert result.code == 1 and "the receipt holds" in result.err, str(result)
    assert result.out.count("slopguard-run-") == 3
    assert "4 installer commands guarded, 1 refused" in result.err


@pytest.mark.parametrize("line", ["uv sync", "uv pip sync all.txt"])
def test_a_repeat_says_what_uv_says_at_a_terminal(uv, line, monkeypatch):
    import pty

    def shown(*start):
        terminal, screen = pty.openpty()
        subprocess.run([*start, *line.split()], stderr=screen, env=os.environ, check=True)
        text = os.read(terminal, 1 << 16).decode()
        os.close(terminal)
        os.close(screen)
        # Without its timings, and the progress bar that it has wiped.
        return re.sub(r"in [\d.]+m?s", "", text).rpartition("\x1b[2K")[2]

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("UV_PYTHON")
    project("harmless")
    write("all.txt", "harmless\n")
    uv.passes("uv sync --python", sys.executable)
    uv.earn(line)
    repeated = shown(sys.executable, "-Pm", "slopguard").partition("the receipt holds\r\n")[2]
    assert repeated == shown() and "\x1b[" in repeated


def test_a_signal_ends_a_repeat_and_starts_no_gate(uv, monkeypatch):
    wrapper = Path.home() / "bin" / "uv"
    stalling = "if [ -e stall ]; then echo $$ > stalled; exec sleep 60; fi"
    write(wrapper, f'#!/bin/sh\n{stalling}\nexec {shutil.which("uv")} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", str(wrapper.parent), prepend=os.pathsep)
    project()
    uv.earn("uv sync")
    write("stall", "")
    os.mkfifo("stalled")
    command = [sys.executable, "-Pm", "slopguard", "uv", "sync"]
    with subprocess.Popen(command, env=os.environ) as process:
        child = int(Path("stalled").read_text())
        process.terminate()
        assert process.wait(30) == 128 + signal.SIGTERM
    with pytest.raises(ProcessLookupError):
        os.kill(child, 0)
