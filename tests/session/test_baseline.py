import json
import shutil
from pathlib import Path

import pytest

import slopguard

DEFAULT = Path("slopguard-baseline.json")
REQUIRES = Path("requirements.txt")


@pytest.fixture
def forget(home):
    return lambda: shutil.rmtree(home / "slopguard")


def accepted(path=DEFAULT):
    return [(each["name"], each["rule"]) for each in json.loads(path.read_text())["accepted"]]


def test_findings_are_accepted_by_name_and_rule(scan):
    REQUIRES.write_text("zorblat\nquuxlet\n")
    assert scan("--write-baseline").code == 0
    written = DEFAULT.read_text()
    assert written == (
        '{\n  "version": 1,\n  "accepted": [\n'
        '    {"name": "quuxlet", "rule": "not-found", "level": "block", "absent": true},\n'
        '    {"name": "zorblat", "rule": "not-found", "level": "block", "absent": true}\n  ]\n}\n'
    )
    REQUIRES.write_text("\nQuuxlet\nzorblat\n")
    result = scan()
    assert (result.code, result.json["summary"]["baselined"]) == (0, 2)
    scan("--write-baseline")
    assert DEFAULT.read_text() == written

    REQUIRES.write_text("zorblat\nfrobnik\n")
    result = scan()
    assert (result.code, result.flagged) == (1, {"frobnik"})
    assert "No longer needed in the baseline: quuxlet (not-found)" in result.said
    assert "No longer needed" not in scan(REQUIRES).said


def test_a_file_is_named_by_flag_or_setting(scan):
    REQUIRES.write_text("zorblat\n")
    assert "--write-baseline" in scan("--baseline", "known.json").err
    assert scan("--baseline", "known.json", "--write-baseline").code == 0
    assert (scan().code, scan("--baseline", "known.json").code) == (1, 0)
    Path("slopguard.toml").write_text('baseline = "known.json"\n')
    assert scan().code == 0
    Path("slopguard.toml").write_text('baseline = "../known.json"\n')
    assert "outside the project" in scan().err


@pytest.mark.parametrize("fresh", [True, False])
def test_a_missing_name_that_gets_registered_is_reported(scan, index, forget, fresh):
    REQUIRES.write_text("zorblat\n")
    scan("--write-baseline")
    index.add("zorblat", age_days=0)
    if fresh:
        forget()
    result = scan()
    assert result.code == 1
    assert "was-absent" in result.rules("zorblat")
    assert scan("--write-baseline").code == 1
    assert accepted() == [("zorblat", "not-found")]


def test_a_project_that_changed_hands_is_reported(scan, index, forget):
    index.add("zorblat", owners=["ann"])
    REQUIRES.write_text("zorblat\n")
    scan("--write-baseline")
    assert scan().code == 0
    index.projects["zorblat"].owners = ("mallory",)
    forget()
    result = scan()
    assert result.code == 1
    assert {"owner-changed", "new-project"} <= result.rules("zorblat")


def test_a_warning_that_became_a_block_is_reported(scan):
    Path("a.py").write_text("try:\n    import zorblat\nexcept ImportError:\n    pass\n")
    scan("--write-baseline")
    assert scan("--strict").code == 0
    Path("a.py").write_text("import zorblat\n")
    assert scan().code == 1


def test_strict_still_hardens_what_is_not_accepted(scan):
    scan("--write-baseline")
    Path("a.py").write_text("try:\n    import zorblat\nexcept ImportError:\n    pass\n")
    assert (scan().code, scan("--strict").code) == (0, 1)


def test_an_outage_is_not_accepted_and_loses_no_entry(scan, index, forget):
    REQUIRES.write_text("zorblat\n")
    scan("--write-baseline")
    forget()
    index.fail(403)
    REQUIRES.write_text("zorblat\nquuxlet\n")
    result = scan("--write-baseline")
    assert (result.code, result.flagged) == (3, {"zorblat", "quuxlet"})
    assert accepted() == [("zorblat", "not-found")]


@pytest.mark.parametrize("rule", ["quarantined", "malicious"])
def test_malware_is_never_accepted(scan, index, rule):
    records = [{"id": "MAL-2026-1", "withdrawn": None}] if rule == "malicious" else []
    index.add("zorblat", vulnerabilities=records)
    if rule == "quarantined":
        index.set_status("zorblat", "quarantined")
    REQUIRES.write_text("zorblat\n")
    assert scan("--write-baseline").code == 1
    assert ("zorblat", rule) not in accepted()
    entry = {"name": "zorblat", "rule": rule, "level": "block"}
    DEFAULT.write_text(json.dumps({"version": 1, "accepted": [entry]}))
    assert rule in scan().rules("zorblat")


def test_a_partial_scan_keeps_the_other_entries(scan):
    REQUIRES.write_text("zorblat\n")
    scan("--write-baseline")
    Path("a.py").write_text("import quuxlet\n")
    scan("--write-baseline", "a.py")
    assert accepted() == [("quuxlet", "unknown-import"), ("zorblat", "not-found")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("zorblat\n", "known.json:1: this baseline is not valid JSON"),
        ('{"version": 2}', "upgrade"),
        ("[]", "expected a table"),
        ('{"version": 1, "accepted": [{"name": "a"}]}', 'entry 1: "rule" is missing'),
    ],
)
def test_another_file_is_neither_used_nor_overwritten(scan, text, cause):
    Path("known.json").write_text(text)
    for flags in ([], ["--write-baseline"]):
        result = scan("--baseline", "known.json", *flags)
        assert result.code == 2
        assert cause in result.err
    assert Path("known.json").read_text() == text


def test_a_baseline_never_unlocks_an_install(scan, index, run, make_venv):
    index.add("zorblat")
    REQUIRES.write_text("zorblat\n")
    Path("slopguard.toml").write_text(f'baseline = "{DEFAULT}"\n')
    assert scan("--write-baseline").code == 0
    index.requests.clear()  # The scan has read the accepted project's metadata.
    result = run("pip", "install", "-r", REQUIRES, env=make_venv().env)
    assert (result.code, result.found("block", "new-project")) == (1, 1), str(result)
    assert not index.downloads("zorblat")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_baseline_edited_by_hand_is_read(scan, encoding):
    REQUIRES.write_text("zorb-lat\n")
    entry = {"name": "Zorb_Lat", "rule": "not-found", "level": "block"}
    DEFAULT.write_text(json.dumps({"accepted": [entry], "version": 1}), encoding)
    assert scan().code == 0


def test_the_file_may_follow_write_baseline(scan):
    for name in ("zorblat", "quuxlet"):
        Path("requirements.txt").write_text(f"{name}\n")
        assert scan("--write-baseline", "known.json").code == 0
        assert name in Path("known.json").read_text()
    assert (scan().code, scan("--baseline", "known.json").code) == (1, 0)


def test_another_address_is_reported_but_another_revision_is_not(scan):
    def flagged(address, *options):
        Path("requirements.txt").write_text(f"zorblat @ git+https://{address}\n")
        return scan(*options).flagged

    assert not flagged("u:hush@a.test/ours.git@v1?token=hush", "--write-baseline")
    assert "hush" not in Path("slopguard-baseline.json").read_text()
    assert not flagged("a.test/ours.git@v2")
    assert flagged("a.test/theirs.git@v1") == {"zorblat"}


def test_growing_older_keeps_an_entry(scan, index):
    index.add("zorblat-quux", age_days=50)
    Path("requirements.txt").write_text("zorblat-quux\n")
    assert scan("--write-baseline").code == 0
    Path("slopguard.toml").write_text("[thresholds]\nnew-days = 30\n")
    result = scan()
    assert (result.code, result.flagged) == (0, set())
    assert "young-project" in result.said
    assert "No longer needed" not in result.said


def test_the_api_gives_the_commands_verdict_beside_a_baseline(index, run, tmp_path):
    (tmp_path / "requirements.txt").write_text("quillwort-ferns\n")
    assert slopguard.scan().verdict == "block"
    assert run("scan", "--write-baseline").code == 0
    assert slopguard.to_dict(slopguard.scan()) == run("scan", "--format", "json").json
    assert slopguard.scan().baselined == 1
    assert slopguard.scan_text("pip install quillwort-ferns").baselined == 1
