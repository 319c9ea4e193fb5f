import json
import sys
from pathlib import Path

import pytest

from tests.support.commands import execute

PKGUTIL = "__path__ = __import__('pkgutil').extend_path(__path__, __name__)\n"


def findings(report):
    return {p.name: {f.rule: f.level for f in p.findings} for p in report.packages if p.findings}


def importers(report):
    return {p.name for p in report.packages if any(at.kind == "import" for at in p.locations)}


def fetched(index):
    return {each.path.split("/")[2] for each in wheel_requests(index)}


def wheel_requests(index):
    """Without those for metadata alone, by which dependencies are resolved."""
    return [each for each in index.requests if each.path.endswith(".whl")]


@pytest.mark.parametrize(
    "contents",
    [
        {"modules": ["zzinner"]},
        {"modules": {"zzinner.py": ""}},
        {"modules": {"zzinner.cpython-312-x86_64-linux-gnu.so": ""}},
        {"modules": {"quillwort-1.0.data/platlib/zzinner/__init__.py": ""}},
        {"modules": {"redirect.pth": ""}, "fields": {"Import-Name": "zzinner; private"}},
    ],
)
def test_a_wheel_settles_an_import_and_its_own_name_is_not_asked(index, scanned, contents):
    index.add_established("quillwort", **contents)
    index.add("zzinner")
    report = scanned("from zzinner import thing", "quillwort")
    assert (importers(report), findings(report)) == ({"quillwort"}, {})
    assert index.asked() == {"quillwort"}


@pytest.mark.parametrize(
    "path", ["zzinner/data.json", "zzinner-stubs/__init__.pyi", "q-1.data/scripts/zzinner.py"]
)
def test_what_is_no_module_settles_nothing(index, scanned, path):
    index.add_established("quillwort", modules={path: ""})
    assert findings(scanned("import zzinner", "quillwort")) == {
        "zzinner": {"unknown-import": "block"}
    }


def test_a_named_file_is_settled_by_the_pinned_version(index, scanned):
    index.add_established("quillwort", modules=["zzold"])
    index.add("quillwort", "2.0", age_days=50, modules=["zznew"])
    report = scanned("import zzold, zznew", "quillwort==1.0", paths=["project/app.py"])
    assert findings(report) == {"zznew": {"unknown-import": "block"}}


def test_a_lock_chooses_the_version_and_adds_projects(index, scanned):
    index.add_established("quillwort", modules=["zzold"])
    index.add("quillwort", "2.0", age_days=50)
    index.add_established("bladderfern", modules=["zzlocked"])
    Path("project").mkdir()
    Path("project/pylock.toml").write_text(
        'lock-version = "1.0"\n[[packages]]\nname = "quillwort"\nversion = "1.0"\n'
        '[[packages]]\nname = "bladderfern"\nversion = "1.0"\n'
    )
    report = scanned("import zzold, zzlocked", "quillwort")
    assert (importers(report), findings(report)) == ({"quillwort", "bladderfern"}, {})


def test_what_a_readme_installs_provides_nothing_to_other_files(index, scanned):
    index.add_established("quillwort", modules=["zzinner"])
    Path("project").mkdir()
    Path("project/README.md").write_text("```sh\npip install quillwort\n```\n")
    assert findings(scanned("import zzinner", "")) == {"zzinner": {"unknown-import": "block"}}


@pytest.mark.usefixtures("no_whole_readings")
def test_nothing_is_fetched_without_need_and_the_likeliest_comes_first(index, scanned):
    index.add_established("bladderfern")
    index.add_established("zzinner-tools", modules=["zzinner"])
    scanned("import bladderfern", "bladderfern\nzzinner-tools")
    assert fetched(index) == set()
    assert not findings(scanned("import zzinner", "bladderfern\nzzinner-tools"))
    assert fetched(index) == {"zzinner-tools"}


def test_a_claim_does_not_vouch(index, scanned):
    index.add("quillwort", age_days=900, modules=["zzinner"])
    assert findings(scanned("import zzinner", "quillwort")) == {"quillwort": {"thin": "warn"}}


def test_nothing_is_fetched_from_a_blocked_or_unverified_project(index, make_index, scanned):
    index.add("quillwort", age_days=5, modules=["zzinner"])
    index.add_established("bladderfern", modules=["zzinner"])
    elsewhere = make_index()
    lines = f"--extra-index-url {elsewhere.url}\nquillwort\nbladderfern\nbladderfern==7"
    report = scanned("import zzinner", lines)
    verdicts = {each.name: each.verdict for each in report.packages}
    assert verdicts == {"quillwort": "block", "bladderfern": "unverified", "zzinner": "block"}
    assert (fetched(index), elsewhere.requests) == (set(), [])


@pytest.mark.parametrize("shared", [{}, {"zzspace/__init__.py": PKGUTIL}])
def test_namespaces_go_by_the_longest_match(index, scanned, shared):
    index.add_established("quillwort", modules={"zzspace/billing/__init__.py": "", **shared})
    index.add_established("bladderfern", modules={"zzspace/crm.py": "", **shared})
    both = "quillwort\nbladderfern"
    assert importers(scanned("from zzspace.crm import Client", both)) == {"bladderfern"}
    report = scanned("from zzspace import billing, crm, madeup", both)
    assert importers(report) == {"quillwort", "bladderfern", "zzspace"}
    assert "import zzspace.madeup," in report.packages[-1].findings[0].message


def test_a_member_of_a_known_namespace_claims_only_its_own_part(index, scanned):
    modules = ["google", "google.cloud", "google.cloud.zzreal"]
    index.add_established("quillwort", modules=modules)
    report = scanned("from google.cloud import zzreal, zzmadeup", "quillwort")
    assert findings(report) == {"google-cloud-zzmadeup": {"unknown-import": "block"}}


@pytest.mark.parametrize(
    ("name", "status", "path", "expected"),
    [
        ("quillwort", 503, "/files/", {"unreachable": "unverified"}),
        ("quillwort", 503, "/simple/quillwort/", {"unreachable": "unverified"}),
        ("quillwort", 404, "/files/", {"unknown-import": "block"}),
        ("requests", 503, "/files/", {"unknown-import": "block"}),
    ],
)
def test_only_a_network_fault_leaves_an_import_unverified(
    index, scanned, monkeypatch, name, status, path, expected
):
    monkeypatch.setattr("slopguard.index.client.FIRST_PAUSE", 0)
    index.add_established(name)
    index.fail(status, path=path)
    assert findings(scanned("import zzinner", name))["zzinner"] == expected


def test_an_unrelated_project_without_a_wheel_changes_nothing(index, scanned):
    index.add_established("quillwort", sdist=True)
    report = scanned("import zzinner", "quillwort")
    assert (findings(report), fetched(index)) == ({"zzinner": {"unknown-import": "block"}}, set())


@pytest.mark.parametrize("source", ["", " @ git+https://git.test/checkout.git"])
def test_a_like_named_project_with_no_wheel_to_read_leaves_a_warning(index, scanned, source):
    index.add_established("zzinner-tools", sdist=True)
    report = scanned("import zzinner", f"zzinner-tools{source}")
    assert findings(report)["zzinner"] == {"unknown-import": "warn"}


@pytest.mark.usefixtures("no_whole_readings")
def test_a_damaged_wheel_is_named_and_not_fetched_again(index, scanned):
    index.add_established("quillwort").data = b"no zip"
    for _ in range(2):
        report = scanned("import zzinner", "quillwort")
        assert findings(report) == {"zzinner": {"unknown-import": "block"}}
        assert any("quillwort 1.0 is damaged" in note for note in report.notes)
    assert len(wheel_requests(index)) == 1


def test_offline_uses_only_the_cache(index, scanned):
    index.add_established("quillwort", modules=["zzinner"])
    scanned("", "quillwort\nzzinner")
    index.requests.clear()
    report = scanned("import zzinner", "quillwort", offline=True)
    assert (report.verdict, index.requests) == ("unverified", [])
    scanned("import zzinner", "quillwort")
    index.requests.clear()
    report = scanned("import zzinner", "quillwort", offline=True)
    assert (report.verdict, index.requests) == ("pass", [])


def test_a_repeated_scan_loads_no_http_library(index, scanned):
    index.add_established("quillwort", modules=["zzinner"])
    scanned("from zzinner import thing", "quillwort")
    index.requests.clear()
    result = execute(sys.executable, "-X", "importtime", "-m", "slopguard", "scan", "project")
    loaded = {line.rpartition("|")[2].strip() for line in result.err.splitlines()}
    assert (result.code, index.requests) == (0, [])
    assert loaded & {"httpx", "sqlite_utils", "slopguard.engine.wheels"} == {
        "slopguard.engine.wheels"
    }


def test_watch_and_the_agent_hook_settle_too(index, scanned, run, tmp_path):
    index.add_established("quillwort", modules=["zzinner"])
    scanned("import zzinner", "quillwort")
    result = run("watch", "project", "--format", "json")
    assert [each["name"] for each in result.json["packages"]] == ["quillwort"]
    (tmp_path / "project/deps").mkdir()
    (tmp_path / "project/.git").mkdir()
    (tmp_path / "project/requirements.txt").rename(tmp_path / "project/deps/requirements.txt")
    event = {
        "hook_event_name": "PreToolUse",
        "cwd": str(tmp_path / "project"),
        "tool_name": "Write",
        "tool_input": {"file_path": "new.py", "content": "import zzinner, zzmadeup\n"},
    }
    answer = str(run("hook", "claude", stdin=json.dumps(event), cwd=event["cwd"]))
    assert "zzmadeup" in answer
    assert "zzinner" not in index.asked()
