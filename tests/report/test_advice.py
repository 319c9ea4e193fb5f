import io
import re
from pathlib import Path

import pytest

from slopguard.cli.main import run as run_here
from slopguard.core.model import Finding, Level, Location, Package, Report
from slopguard.core.rules import RULES
from slopguard.report import REPORT_FORMATS, writer_for
from slopguard.report.advice import advice_for


def package(*rules, level=Level.BLOCK, path="requirements.txt", kind="requirement", **fields):
    places = (Location(path, 1, 1, kind),)
    findings = tuple(Finding(rule, level, "zq-kit is so", places) for rule in rules)
    return Package("zq-kit", level, findings, locations=places, **fields)


def advice(*rules, **fields):
    found = package(*rules, **fields)
    return "; ".join(advice_for(found, found.findings))


SETTINGS = [
    {},
    {"level": Level.WARN},
    {"suggestions": ("zq-kits",)},
    {"suggestions": ("zq-kits",), "kind": "lock"},
    {"suggestions": ("zq-kits",), "kind": "installed"},
    {"organisation": "acme", "own": True, "release": "1.0"},
    {"may_approve": False, "link": "https://team.test/packages/zq-kit?version=1.0"},
]


@pytest.mark.parametrize("rule", RULES)
def test_a_report_gives_one_short_step_and_at_most_one_alternative(rule):
    for fields in SETTINGS:
        found, stream = package(rule, **fields), io.StringIO()
        writer_for("text", REPORT_FORMATS)(Report((found,)), stream, verbose=False)
        shown = re.findall(r"= (next|help): (.*)", stream.getvalue())
        assert [label for label, _ in shown] in (["next"], ["next", "help"]), fields
        assert len(shown[0][1]) <= 90, shown
        for explained in (False, True):
            steps = advice_for(found, found.findings, explained=explained)
            assert steps and len(set(steps)) == len(steps), fields
            for step in steps:
                assert step.count("`") in (0, 2) and ";" not in step and len(step) <= 125, step


@pytest.mark.parametrize(("rule", "leads"), [("lookalike", True), ("borrowed-name", False)])
def test_a_guess_leads_only_if_the_name_is_at_fault(rule, leads):
    step = advice(rule, "new-project", suggestions=("zq-kits",))
    assert "if you meant zq-kits" in step and step.startswith("if you meant") == leads


@pytest.mark.parametrize("format", ["text", "github", "markdown", "html", "sarif"])
def test_every_format_with_advice_names_the_first_upload(format):
    stream = io.StringIO()
    report = Report((package("was-absent", organisation="acme", own=True),))
    writer_for(format, REPORT_FORMATS)(report, stream, verbose=False)
    text = stream.getvalue().replace("\\", "")
    assert "slopguard explain zq-kit" in text and "your own first upload" in text


def test_the_advice_on_an_organisation_lifts_the_block(index, capsys, monkeypatch):
    index.add("zq-kit", organisation="Acme.Labs")
    monkeypatch.setenv("COLUMNS", "200")
    assert run_here(["explain", "zq-kit"]) == 1
    [setting] = [part for part in capsys.readouterr().out.split("`") if "trusted-owners" in part]
    Path("slopguard.toml").write_text(setting)
    assert run_here(["check", "zq-kit"]) == 0


def test_the_advice_on_a_first_upload_lifts_the_block(index, run):
    Path("pyproject.toml").write_text('[project]\nname = "zq-kit"\nversion = "1"\n')
    Path("README.md").write_text("```sh\npip install zq-kit\n```\n")
    run("scan")
    index.add("zq-kit", age_days=0)
    run("cache", "clear")
    result = run("scan")
    assert result.code == 1 and "first upload, run `slopguard allow zq-kit" in result.out, str(
        result
    )
    assert run("allow", "zq-kit", "--reason", "ours").code == 0
    assert run("scan").code == 0


@pytest.mark.parametrize("organisation", ['a"]\nstrict = false', "{name}", "`id`", "x" * 51])
def test_an_odd_organisation_is_not_offered_for_pasting(organisation):
    step = advice("new-project", organisation=organisation)
    assert '["org:NAME"]' in step and organisation not in step


@pytest.mark.parametrize("rule", ["malicious", "quarantined", "denied", "wrong-name"])
def test_trust_is_not_offered_where_it_would_not_help(rule):
    step = advice("was-absent", rule, organisation="acme", own=True)
    assert not any(offer in step for offer in ("org:", "first upload", "--with-dependencies"))


def test_a_warning_gets_no_offers():
    assert advice("young-project", level=Level.WARN, organisation="acme").endswith('"..."`')


def test_one_command_is_offered_for_the_rest():
    assert "--with-dependencies" in advice("new-project")
