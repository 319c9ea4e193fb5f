import gzip
import json
import os
import re
from dataclasses import replace
from pathlib import Path

import jsonschema
import pytest
from markdown_it import MarkdownIt

from slopguard.core.model import Level, Package, Report
from slopguard.core.rules import RULES
from slopguard.report import REPORT_FORMATS, sarif
from tests.support.commands import git
from tests.support.reports import HOSTILE, KINDS, a_pass, hostile, package, render

# Read on import: the tests' own environment does not hold it.
SCHEMA = os.environ.get("SARIF_SCHEMA") and Path(os.environ["SARIF_SCHEMA"]).resolve()


def sarif_run(text):
    """The one run, once it has all that GitHub requires."""
    log = json.loads(text)
    if SCHEMA:
        schema = json.loads(SCHEMA.read_text())
        jsonschema.Draft4Validator(schema, format_checker=jsonschema.FormatChecker()).validate(log)
    [run] = log["runs"]
    assert log["$schema"] and log["version"] == "2.1.0"
    rules = {rule["id"]: rule for rule in run["tool"]["driver"]["rules"]}
    for rule in rules.values():
        for key in ("shortDescription", "fullDescription", "help"):
            assert 0 < len(rule[key]["text"]) <= 1024
        assert 0 < float(rule["properties"]["security-severity"]) <= 10
    for result in run["results"]:
        assert result["ruleId"] in rules and result["message"]["text"]
        uri, line, column, end_line, end_column = place(result)
        assert re.fullmatch(r"[\w%.~-][\w%.~/-]*", uri, re.ASCII)
        assert 1 <= line == end_line and 1 <= column < end_column
    assert len(fingerprints(run)) == len(run["results"])
    return run


def place(result):
    at = result["locations"][0]["physicalLocation"]
    keys = ("startLine", "startColumn", "endLine", "endColumn")
    return at["artifactLocation"]["uri"], *(at["region"][key] for key in keys)


def fingerprints(run):
    return {result["partialFingerprints"]["primaryLocationLineHash"] for result in run["results"]}


def test_places_are_the_repositorys_and_fingerprints_survive_edits(run, index, tmp_path):
    git("init", "--quiet")
    folder = tmp_path / "é, a"
    folder.mkdir()
    (folder / "requirements.txt").write_text("\n  acme-missing\n===\n")
    cells = [{"cell_type": "code", "source": s} for s in ("x = 1", "\n%pip install acme-absent")]
    (folder / "n.ipynb").write_text(json.dumps({"nbformat": 4, "metadata": {}, "cells": cells}))

    done = run("scan", "--format", "sarif", cwd=folder)
    first = sarif_run(done.out)
    assert done.code == 1
    assert [(r["ruleId"], r["level"], *place(r)) for r in first["results"]] == [
        ("not-found", "error", "%C3%A9%2C%20a/n.ipynb", 1, 1, 1, 2),
        ("not-found", "error", "%C3%A9%2C%20a/requirements.txt", 2, 3, 2, 15),
        ("unreadable", "warning", "%C3%A9%2C%20a/requirements.txt", 3, 1, 3, 2),
    ]
    assert "cell 2, line 2" in first["results"][0]["message"]["text"]
    assert (
        "::error file=é%2C a/requirements.txt,line=2,col=3,endColumn=14,"
        "title=slopguard block[not-found]::acme-missing "
    ) in run("scan", "--format", "github", cwd=folder).out

    (folder / "requirements.txt").write_text("===\n\n\n\nAcme_Missing>=1\n")
    assert fingerprints(sarif_run(run("scan", "--format", "sarif").out)) == fingerprints(first)
    assert run("check", "acme-missing", "--format", "github").out.startswith("::error title=")
    assert len(sarif_run(run("check", "acme-missing", "--format", "sarif").out)["results"]) == 1


def test_sarif_has_help_for_every_rule_and_keeps_targets_apart():
    every = Report(tuple(package("acme", Level.WARN, rule, "is odd") for rule in RULES))
    rules = sarif_run(render(every, "sarif"))["tool"]["driver"]["rules"]
    meanings = {name: rule.meaning for name, rule in RULES.items()}
    assert {rule["id"]: rule["fullDescription"]["text"] for rule in rules} == meanings
    assert sarif_run(render(Report(files=0), "sarif"))["results"] == []

    run = sarif_run(render(a_pass(3), "sarif"))
    assert len(run["results"]) == len(run["originalUriBaseIds"]) == 5
    assert "acme-gone" not in json.dumps(run["results"])


@pytest.mark.parametrize(("limit", "value"), [("MAX_RESULTS", 30), ("MAX_GZIPPED_BYTES", 4500)])
def test_sarif_over_a_limit_keeps_the_worst_and_says_so(monkeypatch, limit, value):
    monkeypatch.setattr(sarif, limit, value)
    text = render(Report(tuple(package(f"p{n}", *KINDS[n % 5]) for n in range(100))), "sarif")
    run = sarif_run(text)
    assert 20 <= len(run["results"]) <= sarif.MAX_RESULTS
    assert len(gzip.compress(text.encode())) < sarif.MAX_GZIPPED_BYTES
    assert {result["level"] for result in run["results"][:20]} == {"error"}
    assert f"{100 - len(run['results'])} less severe results are left out" in text


@pytest.mark.parametrize("target", [None, HOSTILE], ids=["scan", "pass"])
@pytest.mark.parametrize("format", REPORT_FORMATS)
def test_no_format_carries_credentials_control_codes_or_commands(format, target):
    text = render(hostile(target), format)
    assert "octocat" in text
    assert not re.search(
        r"hunter2|##\[|[\x1b\u202e\udcff]|\\u(001b|202e|dcff)|&#(8238|56575)", text
    )
    commands = re.findall(r"^\s*::(\w+) ?(.*?)::", text, re.MULTILINE)
    assert [name for name, _ in commands] == (["error", "warning"] if format == "github" else [])
    if format == "github":
        assert "%250A" in text
        assert all(settings.count(",") == (0 if target else 4) for _, settings in commands)
    if format == "sarif":
        message = sarif_run(text)["results"][0]["message"]["text"]
        assert not re.search(r"<\w|@\w|#\d|://|www\.|(?<!\\)\[|(?<!\{)\{0", message)


def test_markdown_holds_scanned_text_only_in_code():
    tokens = MarkdownIt("js-default", {"html": True}).parse(render(hostile(HOSTILE), "markdown"))
    inline = [child for token in tokens for child in token.children or ()]
    assert {t.type for t in inline} == {"text", "code_inline", "strong_open", "strong_close"}
    assert not {"html_block", "table_open", "fence"} & {token.type for token in tokens}
    assert not re.search(
        r"[@#<>`*|]|//|www", "".join(t.content for t in inline if t.type == "text")
    )
    assert "@octocat" in [t.content for t in inline if t.type == "code_inline"]


def test_long_markdown_fits_a_comment_and_keeps_the_worst():
    text = render(a_pass(2000), "markdown", verbose=True)
    assert len(text) < 65_536
    assert text.index("acme-auth") < text.index("acme-tool") and "**warn**" not in text
    assert f"**{2003 - text.count('- **')} more" in text


@pytest.mark.parametrize("format", ["text", "github", "markdown"])
def test_a_pass_tells_only_changes_and_unread_targets(format):
    text = render(a_pass(15), format)
    for told in ("service-07", "acme-auth", "now registered", "acme-gone", "could not be fetched"):
        assert told in text
    assert "1 now registered, 1 resolved; open: 4 blocked, 3 unverified, 9 with warnings" in text
    assert "acme-tool" not in text and "file=" not in text
    assert "acme-tool-14" in render(a_pass(15), format, verbose=True)

    harmless = Package("acme-ours", Level.PASS, target="a", change="registered")
    assert "acme-ours" in render(Report((harmless,), targets=("a",)), format)
    quiet = Report((replace(harmless, change="unchanged"),), targets=("a",), baselined=2)
    assert "acme-ours" not in render(quiet, format)
    assert "no changes; open: nothing; 2 findings accepted by the baseline" in render(quiet, format)


def test_json_of_a_pass_adds_target_and_change():
    document = json.loads(render(a_pass(1), "json"))
    packages = {each["name"]: each for each in document["packages"]}
    assert packages["acme-auth"]["target"].endswith("service-07")
    assert [each["change"] for each in packages.values()] == ["unchanged", "registered", "resolved"]
    assert packages["acme-gone"]["resolved"][0]["rule"] == "not-found"
    assert document["problems"][0]["target"].endswith("service-40")
    assert document["passes"][0]["time"] == "2027-01-15T08:00:00+00:00"
