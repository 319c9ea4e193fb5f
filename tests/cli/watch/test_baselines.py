import json
from contextlib import chdir
from pathlib import Path

import pytest

from slopguard.cli.main import run

NAME = "zorblat-quux"
BASELINE = "slopguard-baseline.json"


@pytest.fixture
def app(index, repository, capsys):
    """Its baseline accepts that NAME is missing."""
    app = repository("app").commit({"requirements.txt": f"{NAME}\n"})
    with chdir("app"):
        assert run(["scan", "--write-baseline"]) == 0
    capsys.readouterr()
    return app.commit({})


@pytest.mark.parametrize("spelling", ["path", "address"])
def test_what_is_accepted_is_no_news_until_it_lapses(index, app, watch, spelling):
    target = getattr(app, spelling)
    quiet = watch(target)
    assert (quiet.code, quiet.changes, quiet.json["summary"]["baselined"]) == (0, {}, 1)
    index.add(NAME, age_days=0)
    lapsed = watch(target)
    assert (lapsed.code, lapsed.changes) == (1, {NAME: "registered"})
    assert "was-absent" in lapsed.rules(NAME)
    again = watch(target)
    assert (again.code, again.changes) == (0, {})


def test_it_speaks_for_its_own_target_alone(app, watch, folder):
    result = watch("app", folder("web", f"{NAME}\n"))
    verdicts = {each["target"]: each["verdict"] for each in result.json["packages"]}
    assert verdicts == {"app": "pass", "web": "block"}


def test_no_config_ignores_it(app, watch):
    result = watch("app", "--no-config")
    assert (result.code, result.changes) == (1, {NAME: "new"})


def test_a_damaged_one_is_that_targets_fault(app, watch, folder):
    Path("app", BASELINE).write_text("{\n<<<<<<< HEAD\n")
    result = watch("app", folder("web", "florp-gadget\n"))
    (problem,) = result.json["problems"]
    assert (problem["target"], result.changes) == ("app", {"florp-gadget": "new"})
    assert f": {BASELINE}:2: this baseline is not valid JSON" in problem["message"]


def test_known_harm_is_never_accepted(index, app, watch):
    index.add(NAME, age_days=400)
    index.set_status(NAME, "quarantined")
    entry = {"name": NAME, "rule": "quarantined", "level": "block"}
    Path("app", BASELINE).write_text(json.dumps({"version": 1, "accepted": [entry]}))
    result = watch("app")
    assert (result.code, result.changes) == (1, {NAME: "quarantined"})
