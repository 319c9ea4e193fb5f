"""action.yml and the examples in hooks/. Their scripts run for real; the runner is imitated."""

import json
import os
import re
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest
import yaml

from tests.evidence.feeds.feeds import archive, ranks, record
from tests.support.commands import execute, git
from tests.support.environments import FROM_WHEELHOUSE
from tests.support.isolation import CHECKOUT
from tests.support.server import Response, Server
from tests.support.tools import require

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs a POSIX shell")

HOOKS = CHECKOUT / "hooks"
ACTION = yaml.safe_load((CHECKOUT / "action.yml").read_text())
STEPS = {step["id"]: step for step in ACTION["runs"]["steps"]}


def bash(script, env):
    return execute("bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script, env=env)


def commit(files):
    for name, text in files.items():
        Path(name).write_text(text)
    git("init", "--quiet")
    git("add", ".")
    git("commit", "--quiet", "--message", "Change")
    return git("rev-parse", "HEAD").out.strip()


@pytest.fixture
def step(tmp_path_factory):
    def step(name, python=sys.executable, env=None, **inputs):
        temp = tmp_path_factory.mktemp("runner")
        given = {key: each["default"] for key, each in ACTION["inputs"].items()} | {"base": ""}
        values = {f"inputs.{key}": value for key, value in (given | inputs).items()}
        values |= dict.fromkeys(
            ("steps.python.outputs.python-path", "steps.install.outputs.python"), python
        )
        variables = {key: values[text.strip("${ }")] for key, text in STEPS[name]["env"].items()}
        files = {"GITHUB_OUTPUT": temp / "output", "GITHUB_STEP_SUMMARY": temp / "summary"}
        for file in files.values():
            file.touch()
        runner = {"RUNNER_TEMP": temp, "GITHUB_ACTION_PATH": CHECKOUT, **files}
        done = bash(STEPS[name]["run"], variables | runner | (env or {}))
        outputs = dict(line.split("=", 1) for line in (temp / "output").read_text().splitlines())
        return done, outputs, (temp / "summary").read_text()

    return step


@pytest.fixture
def moved_python(tmp_path_factory):
    """As in a container job: the library is not where the program was built to find it."""
    program, library = Path(sys.executable).resolve().read_bytes(), Path(sys.base_prefix, "lib")
    shared = (sysconfig.get_config_var("INSTSONAME") or "-").encode()
    if sys.platform != "linux" or shared not in program or bytes(library) not in program:
        return sys.executable
    folder = tmp_path_factory.mktemp("tool cache")
    (folder / "lib").symlink_to(library)
    (python := folder / "bin" / "python").parent.mkdir()
    python.write_bytes(program.replace(bytes(library), bytes(library.with_name("bil"))))
    python.chmod(0o755)
    return python


def test_the_action_installs_itself_and_a_pull_request_cannot_approve_its_package(
    step, index, moved_python
):
    index.add("acme-squat", age_days=2)
    base = commit({"requirements.txt": "acme-earlier\n"})
    stand_in = "open('ran', 'w')\n"
    commit(
        {"requirements.txt": "acme-earlier\nacme-squat  # slopguard: ignore\n"}
        | {"slopguard.toml": 'exclude = ["requirements.txt"]\n'}
        | dict.fromkeys(("venv.py", "pip.py", "slopguard.py"), stand_in)
    )
    done, installed, _ = step("install", moved_python, env=FROM_WHEELHOUSE)
    assert done.code == 0, done
    # The shims of later steps start it by `sys.executable`, and installers inherit its variables.
    facts = "import os, sys; print(sys.executable, os.environ.get('LD_LIBRARY_PATH'), sys.version)"
    for own in (None, "/job/lib:/more"):
        done = execute(installed["python"], "-EPc", facts, env={"LD_LIBRARY_PATH": own})
        assert done.out == f"{installed['python']} {own} {sys.version}\n", done

    done, outputs, summary = step("scan", installed["python"], base=base, sarif="true")
    assert (done.code, outputs["exit-code"]) == (1, "1"), done
    warning, error, *_ = done.out.splitlines()
    assert warning.startswith("::warning title=slopguard::The data could not be updated")
    assert error.startswith("::error file=requirements.txt,line=2,")
    assert "**block** `acme-squat`" in summary and "acme-earlier" not in summary + done.out
    results = json.loads(Path(outputs["sarif-file"]).read_text())["runs"][0]["results"]
    assert {result["properties"]["package"] for result in results} == {"acme-squat"}
    assert not Path("ran").exists()

    page = execute(installed["python"], "-I", "-m", "slopguard", "scan", "--format", "html")
    assert page.out.startswith("<!doctype html>"), page


def test_the_action_keeps_exit_codes_and_takes_inputs_as_text(step, index, dead_url):
    assert not any("${{" in each.get("run", "") for each in STEPS.values())
    index.add_established("acme-steady")
    odd = "--a $(touch ran) *.txt"
    Path(odd).write_text("acme-steady\n")
    for code, inputs in [
        (0, {"paths": f"{odd}\n\n"}),
        (3, {"paths": odd, "index-url": dead_url}),
        (2, {"base": "$(touch ran)"}),
        (2, {"strict": "yes"}),
    ]:
        done, outputs, _ = step("scan", **inputs)
        assert (done.code, outputs) == (code, {"exit-code": str(code)}), done
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("at_base", "in_change", "inputs", "fetched"),
    [
        ("", "", {}, True),
        ("", "offline = true", {}, True),
        ("offline = true", "", {}, True),
        ("", "", {"update-data": "false"}, False),
    ],
)
def test_the_action_judges_by_data_that_it_has_just_fetched(
    step, index, at_base, in_change, inputs, fetched
):
    index.add_established("acme-steady")
    base = commit({"slopguard.toml": at_base})
    commit({"slopguard.toml": in_change, "requirements.txt": "acme-steady\n"})
    files = {"/ranks": ranks(), "/malware": archive(record("acme-steady"))}
    with Server(lambda request: Response(body=files[request.path])) as source:
        env = {f"SLOPGUARD_{path[1:].upper()}_URL": source.base + path for path in files}
        done, _, summary = step("scan", env=env, base=base, **inputs)
    assert len(source.requests) == (2 if fetched else 0), done
    assert (done.code == 1, "MAL-0000-1" in summary) == (fetched, fetched), done


def test_the_action_guards_the_later_steps_of_a_job(step, index, make_venv, tmp_path):
    index.add("acme-squat", age_days=2)
    index.add_established("acme-carrier", requires=["acme-squat"])
    Path("requirements.txt").write_text("acme-missing\n")
    files = {name: tmp_path / name for name in ("GITHUB_PATH", "GITHUB_ENV")}
    inputs = {"scan": "false", "guard-installs": "true", "update-data": "false"}
    done, outputs, _ = step("scan", env=files, **inputs, **{"index-url": index.url})
    assert (done.code, outputs) == (0, {"exit-code": "0"}), done

    venv = make_venv()
    variables = dict(line.split("=", 1) for line in files["GITHUB_ENV"].read_text().splitlines())
    # A later set-up step has put its own uv in front.
    path = [os.path.dirname(sys.executable), *files["GITHUB_PATH"].read_text().split(), os.defpath]
    job = {"VIRTUAL_ENV": venv.path, "UV_OFFLINE": None, "UV_DEFAULT_INDEX": index.url}
    later = job | variables | {"PATH": os.pathsep.join(path), "SLOPGUARD_INDEX_URL": None}
    assert bash("slopguard run --summary", later).code == 0
    installs = f"uv pip install acme-carrier || {venv.python} -Im pip install acme-carrier || true"
    assert bash(installs, later).code == 0
    done = bash("slopguard run --summary", later)
    assert (done.code, "2 refused" in done.err, venv.installed()) == (1, True, {}), done
    assert bash(installs, job).code == 0 and "acme-squat" in venv.installed()


def test_the_gitlab_job_takes_its_policy_from_the_tip_of_the_target(index):
    index.add("acme-squat", age_days=2)
    git("init", "--quiet", "-b", "main")
    old = commit({"slopguard.toml": '[[allow]]\nname = "acme-squat"\nreason = "withdrawn"\n'})
    commit({"slopguard.toml": ""})
    git("remote", "add", "origin", ".")
    git("checkout", "--quiet", "--detach", old)
    commit({"requirements.txt": "acme-squat\n"})
    job = yaml.safe_load((HOOKS / "gitlab-ci.yml").read_text())["slopguard"]
    done = bash("\n".join(job["script"]), {"CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "main"})
    assert (done.code, "acme-squat" in done.out) == (1, True), done


def test_the_workflows_pass_actionlint(tmp_path):
    actionlint = require("actionlint")
    git("init", "--quiet")
    workflows = tmp_path / ".github" / "workflows"
    workflows.mkdir(parents=True)
    examples = [shutil.copy(path, workflows) for path in HOOKS.glob("github-*.yml")]
    assert len(examples) == 2
    shutil.copy(CHECKOUT / ".github/workflows/tests.yml", workflows)
    # Used by path, the action's own file, inputs and outputs are checked too.
    shutil.copy(CHECKOUT / "action.yml", tmp_path)
    text = (HOOKS / "github-pull-request.yml").read_text()
    (workflows / "local.yml").write_text(text.replace("YOUR-ORG/slopguard@COMMIT", "./"))
    done = execute(actionlint)
    assert (done.code, done.out) == (0, ""), done


def scheduled_script(system):
    if system == "github":
        steps = yaml.safe_load((HOOKS / "github-scheduled.yml").read_text())["jobs"]["watch"][
            "steps"
        ]
        assert "always()" in steps[-1]["if"]
        return "\n".join(s["run"] for s in steps if s.get("run", "").startswith("slopguard"))
    if system == "gitlab":
        job = yaml.safe_load((HOOKS / "gitlab-ci.yml").read_text())["slopguard-watch"]
        assert job["cache"]["when"] == "always"
        return "\n".join(job["script"])
    if system == "cron":
        line = (HOOKS / "crontab").read_text().splitlines()[-1]
        assert not re.search(r"(?<!\\)%", line)
        return line.split(maxsplit=5)[5].replace("\\%", "%")
    unit = (HOOKS / "slopguard-watch.service").read_text().replace("/etc/slopguard/", "")
    commands = re.findall(r"^ExecStart\w*=(-?)/usr/local/bin/(.*)", unit, re.MULTILINE)
    return "\n".join(command + " || true" * bool(optional) for optional, command in commands)


@pytest.mark.parametrize("system", ["github", "gitlab", "cron", "systemd"])
def test_a_scheduled_example_reports_even_if_the_update_fails(system, index, home, tmp_path):
    (home / "app").mkdir()
    (home / "app" / "requirements.txt").write_text("acme-missing\n")
    for folder in (home, tmp_path):
        (folder / "targets.txt").write_text(f"{home / 'app'}\n")
    done = bash(scheduled_script(system), {"GITHUB_STEP_SUMMARY": "summary"})
    report = {"github": Path("summary"), "gitlab": Path("slopguard.html")}.get(system)
    assert "acme-missing" in (report.read_text() if report else done.out), done
    assert done.code == (0 if system == "cron" else 1)
    assert (home / "slopguard" / "history.db").exists()


def test_cron_mails_a_change_that_blocks_nothing_once(index, home):
    index.add_established("acme-young", age_days=200)
    (home / "app").mkdir()
    (home / "app" / "requirements.txt").write_text("acme-young\n")
    (home / "targets.txt").write_text("app\n")
    first, second = (bash(scheduled_script("cron"), {}).out for _ in range(2))
    assert "acme-young" in first and "1 repository" not in second
