import subprocess
from pathlib import Path

import pytest

import slopguard
from tests.support.server import Response

FILES = {"acme_kit/__init__.py": "class Client: ...", "acme_kit/tools.py": "def load(): ..."}


@pytest.fixture(autouse=True)
def project(index):
    index.add_established("acme-kit", modules=FILES)
    Path("requirements.txt").write_text("acme-kit\n")


def findings(code, **options):
    Path("app.py").write_text(code)
    report = slopguard.scan(deep=True, **options)
    return [
        (finding.rule, finding.level, *(at.line for at in finding.locations))
        for package in report.packages
        for finding in package.findings
    ]


def test_the_command_reports_counts_and_repeats_from_the_cache(run, index):
    index.add_established("acme-source", sdist=True)
    Path("requirements.txt").write_text("acme-kit\nacme-source\n")
    Path("app.py").write_text("import acme_kit.tool\nimport acme_source.x\nacme_kit.load()\n")
    first = run("scan", "--deep")
    assert first.code == 1
    assert "has no module acme_kit.tool; its nearest members are tools; a guess by" in first.out
    assert "spelling: did you mean acme_kit.tools?" in first.out
    assert "has no load in acme_kit; it is in acme_kit.tools" in first.out
    assert "0 present, 2 absent, 1 cannot tell" in first.out
    fetched = len(index.downloads("acme-kit"))
    second = run("scan", "--deep", "--no-config", "--format", "json")
    assert second.rules("acme-kit") and len(index.downloads("acme-kit")) == fetched
    assert second.json["summary"]["deep"]["reasons"] == {"sdist only": 1}
    assert slopguard.scan(transitive=False).verdict == "pass"


def test_the_pinned_version_decides(index):
    index.add("acme-kit", "2.0", age_days=100, modules={**FILES, "acme_kit/new.py": ""})
    assert findings("import acme_kit.new") == []
    Path("requirements.txt").write_text("acme-kit==1.0\n")
    assert findings("import acme_kit.new") == [("unknown-module", "block", 1)]


def test_optional_imports_comments_levels_and_approvals():
    code = (
        "try:\n import acme_kit.a\nexcept ImportError:\n pass\n"
        "acme_kit.b  # slopguard: ignore[unknown-name]\n"
        "acme_kit.c, '# slopguard: ignore'\n"
    )
    assert findings(code) == [("unknown-module", "warn", 2), ("unknown-name", "warn", 6)]
    assert {level for _, level, _ in findings(code, strict=True)} == {"block"}
    Path("slopguard.toml").write_text(
        '[[allow]]\nname = "acme-kit"\nreason = "generated"\nrules = ["unknown-module"]\n'
    )
    assert findings(code) == [("unknown-name", "warn", 6)]


def test_a_module_that_a_declared_plug_in_adds(index):
    index.add_established("gadget-pack", modules={"acme_kit/gadget.py": ""})
    assert findings("import acme_kit.gadget") == [("unknown-module", "block", 1)]
    Path("requirements.txt").write_text("acme-kit\ngadget-pack\n")
    assert findings("import acme_kit.gadget") == []


def test_an_import_that_a_listing_settles_is_examined(index):
    index.add_established("gadget-pack", modules={"zzgizmo/__init__.py": ""})
    Path("requirements.txt").write_text("gadget-pack\n")
    assert findings("from zzgizmo import fake") == [("unknown-name", "warn", 1)]


@pytest.mark.parametrize("response", [Response(403), Response(200, b"no archive")])
@pytest.mark.usefixtures("no_whole_readings")
def test_a_wheel_that_cannot_be_had_is_unverified(index, response):
    index.handler = lambda request: response if request.path.startswith("/files/") else None
    assert findings("import acme_kit.tools") == [("unreachable", "unverified", 1)]


def test_a_blocked_project_is_not_fetched(index):
    index.add("zzfresh", age_days=5)
    report = slopguard.scan_text("import zzfresh.x", deep=True)
    assert (report.verdict, report.deep.unchecked, index.downloads("zzfresh")) == ("block", 1, [])


def test_since_reports_only_the_new_use(run):
    Path("app.py").write_text("from acme_kit import old\n")
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.test"]
    for arguments in (["init"], ["add", "app.py", "requirements.txt"], ["commit", "-m", "a"]):
        subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)
    Path("app.py").write_text("from acme_kit import old, new\n")
    result = run("scan", "--deep", "--since", "HEAD", "--format", "json")
    [finding] = result.package("acme-kit")["findings"]
    assert "has no new in" in finding["message"]


def test_a_plain_scan_keeps_the_baseline_of_a_deep_one(run):
    Path("app.py").write_text("import acme_kit.fake\n")
    baseline = ("--baseline", "baseline.json")
    run("scan", "--deep", *baseline, "--write-baseline")
    run("scan", *baseline, "--write-baseline")
    result = run("scan", "--deep", *baseline, "--format", "json")
    assert (result.code, result.json["summary"]["baselined"]) == (0, 1)
