import tomllib

import pytest
from packaging.requirements import Requirement

from tests.support.commands import execute
from tests.support.distributions import normalise
from tests.support.isolation import CHECKOUT

HEAVY = {"httpx", "pypi_simple", "sqlite_utils", "pip_requirements_parser", "pydantic", "rich"}


def imported(result):
    lines = [line for line in result.err.splitlines() if line.startswith("import time:")]
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}


@pytest.mark.parametrize("format", ["text", "json"])
def test_a_cached_scan_loads_no_network_or_database_library(format, run, index, tmp_path):
    index.add_established("requests")
    index.add_established("ledgerkit")
    (tmp_path / "requirements.txt").write_text("requests>=1\nledgerkit\nreqeusts\n")
    (tmp_path / "app.py").write_text("import requests\n")
    first, cached = (
        run("scan", "--format", format, env={"PYTHONPROFILEIMPORTTIME": "1"}) for _ in range(2)
    )
    assert first.code == cached.code == 1
    assert "httpx" in imported(first)
    assert not imported(cached) & HEAVY


def test_make_run_asks_only_about_real_dependencies(run, index):
    manifest = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
    declared = [
        *manifest["build-system"]["requires"],
        *manifest["project"]["dependencies"],
        *(
            each
            for extra in manifest["project"]["optional-dependencies"].values()
            for each in extra
        ),
        *(each for group in manifest["dependency-groups"].values() for each in group),
    ]
    names = {normalise(Requirement(text).name) for text in declared}
    for name in names:
        index.add_established(name, "9999")
    index.add("typer", "0.28.0", age_days=300)
    for each in map(Requirement, declared):
        for pin in (clause for clause in each.specifier if clause.operator == "=="):
            index.add(each.name, pin.version, age_days=300)
    recipe = execute("make", "--dry-run", "--no-print-directory", "run", cwd=CHECKOUT, check=True)
    _, *arguments = recipe.out.splitlines()[-1].split()
    result = run(*arguments, cwd=CHECKOUT)
    assert result.code == 0, result
    assert index.asked() == names
