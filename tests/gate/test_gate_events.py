"""What real installers leave in the log."""

import os
import sys
from pathlib import Path

from slopguard.store.history import History

SQUAT = "zorblat-kit"


def logged(run, *filters):
    return run("log", "--format", "json", *filters).json["events"]


def gist(events):
    return sorted((each["name"], each["version"], each["verdict"]) for each in events)


def test_pip_refused_then_approved(run, index, make_venv):
    index.add(SQUAT, age_days=5)
    index.add_established("needs-it", requires=[SQUAT])
    venv = make_venv()
    address = index.url.replace("://", "://ann:hunter2@")
    command = ("pip", "install", "--index-url", address, "needs-it")
    assert run(*command, env=venv.env).code == 1
    (refused,) = logged(run, "--verdict", "block")
    assert (refused["name"], refused["version"], refused["source"]) == (SQUAT, "1.0", "gate")
    assert "new-project" in refused["rules"]
    assert refused["folder"] == os.getcwd()
    assert refused["command"].startswith("pip install") and refused["command"].endswith("needs-it")
    assert b"hunter2" not in History().path.read_bytes()

    assert run("allow", SQUAT, "--reason", "Ours").code == 0
    assert run(*command, env=venv.env).code == 0
    admitted = logged(run, "--limit", "2")
    assert gist(admitted) == [("needs-it", "1.0", "pass"), (SQUAT, "1.0", "pass")]
    assert {each["approval"] for each in admitted} == {"", "Ours"}
    assert run("approvals", "list", "--format", "json").json["approvals"][0]["unused"] is False


def test_uv_with_a_warm_cache_and_a_refusal_before_it_starts(run, index):
    index.add_established("leaf")
    index.add_established("trunk", requires=["leaf"])
    python = os.path.realpath(sys.executable)
    env = {"UV_OFFLINE": None, "UV_DEFAULT_INDEX": index.url, "UV_PYTHON": python}
    for target in ("cold", "warm"):
        result = run("uv", "pip", "install", "--target", target, "trunk", env=env)
        assert result.code == 0 and list(Path(target).glob("leaf*")), str(result)
    assert run("uv", "pip", "install", "--target", "no", "trunk", "ghostlib", env=env).code == 1
    last, *installs = logged(run)
    assert gist([last]) == [("ghostlib", "", "block")]
    both = [("leaf", "1.0", "pass"), ("trunk", "1.0", "pass")]
    assert gist(installs[:2]) == gist(installs[2:]) == both
    assert [each["cached"] for each in installs] == [True, True, False, False]
