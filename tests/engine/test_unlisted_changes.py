"""What lets a dependency in, or hides one, though no requirement's line says so."""

from pathlib import Path

import pytest

import slopguard
from tests.engine.test_transitive import SQUAT, old, write
from tests.support.commands import execute, git


@pytest.fixture(autouse=True)
def uv_reads_its_settings(monkeypatch):
    monkeypatch.delenv("UV_NO_CONFIG", raising=False)


@pytest.mark.parametrize("through", ["pre-commit", "git"])
@pytest.mark.parametrize(
    "change",
    [
        {"constraints.txt": "oakleaf<9\n"},
        {"constraints.txt": ""},
        {"uv.toml": 'resolution = "lowest"\n'},
    ],
    ids=["a constraint", "the last constraint", "a setting"],
)
@pytest.mark.sample(2)
def test_a_commit_that_lets_a_squat_in_without_a_new_line(index, run, through, change):
    old(index, "oakleaf")
    old(index, "app", "0.1", requires=[SQUAT])
    old(index, "app", "1.0")
    old(index, "app", "2.0", requires=[SQUAT])
    write(
        {"requirements.txt": "-c constraints.txt\napp\n", "constraints.txt": "app<2\noakleaf<9\n"}
    )
    assert run("scan").code == 0
    git("init", "-q")
    git("add", ".")
    git("-c", "user.name=a", "-c", "user.email=a@acme.test", "commit", "-qm", "Start")
    write(change)
    git("add", ".")
    if through == "git":
        result = execute("sh", Path(slopguard.__file__).parents[1] / "hooks/pre-commit")
    else:
        result = run("scan", "--known-formats", *change)
    assert result.code == 1 and f"app -> {SQUAT}" in result.out


@pytest.mark.parametrize(
    "setting",
    [
        'exclude-dependencies = ["elmroot"]',
        'dependency-metadata = [{name = "app", requires-dist = []}]',
        "pip.no-deps = true",
    ],
)
@pytest.mark.parametrize("is_harm", [False, True])
def test_settings_for_uv_hide_no_harm_that_pip_would_take(index, run, setting, is_harm):
    old(index, "app", requires=["elmroot"])
    old(index, "elmroot", requires=[SQUAT])
    index.add(SQUAT, age_days=2)
    if is_harm:
        index.set_status(SQUAT, "quarantined")
    write({"requirements.txt": "app\n", "pyproject.toml": f"[tool.uv]\n{setting}\n"})
    for _ in ("resolved", "cached"):
        result = run("scan", "--format", "json")
        assert {e["name"] for e in result.json["packages"]} - {"app"} == (
            {SQUAT} if is_harm else set()
        )
        assert result.code == is_harm
        assert ("that pip would install" in result.out) == is_harm


def test_the_summary_says_that_dependencies_went_unchecked(index, run):
    index.add_established("app", sdist=True)
    write({"requirements.txt": "app\n"})
    assert run("scan").out.endswith("; some dependencies were not checked\n")
