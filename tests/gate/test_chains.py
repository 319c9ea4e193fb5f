"""An established project that requires a young one, which requires another: `openai`'s shape."""

import pytest

from tests.support.commands import execute

INSTALLED = {"openai": "2.0", "httpx2": "1.0", "httpcore2": "1.0"}


@pytest.fixture(autouse=True)
def chain(index, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", index.url)
    monkeypatch.delenv("UV_OFFLINE")
    index.add_established("httpx")
    index.add_established("httpcore")
    index.add_established("openai")
    index.add("openai", "2.0", age_days=20, requires=["httpx2"])
    index.add("httpx2", age_days=40, requires=["httpcore2"])
    index.add("httpcore2", age_days=41)


@pytest.mark.parametrize("installer", [["pip"], ["uv", "pip"]])
def test_the_chain_installs_with_cold_and_warm_caches(run, make_venv, installer):
    assert run(*installer, "install", "httpcore2", env=make_venv().env).code == 1
    for _ in range(2):
        venv = make_venv()
        result = run(*installer, "install", "openai", env=venv.env)
        assert (result.code, venv.installed()) == (0, INSTALLED), str(result)
        assert not result.found("warn")
    assert run("check", "httpcore2").code == 0


def test_a_lock_of_the_chain_passes_on_a_machine_that_never_met_it(run, tmp_path):
    manifest = '[project]\nname = "app"\nversion = "1"\ndependencies = ["openai"]\n'
    (tmp_path / "pyproject.toml").write_text(manifest)
    execute("uv", "lock", check=True)
    for number, command in enumerate([("scan",), ("uv", "sync", "--locked")]):
        result = run(*command, env={"SLOPGUARD_HOME": tmp_path / f".home{number}"})
        assert result.code == 0, str(result)


def test_a_named_project_vouches_by_its_owner_before_its_own_file_is_fetched(index, run, make_venv):
    index.add_established("requests", owners=["ann"])
    index.add_established("quillwort-garden", requires=["quillwort-ferns"])
    index.add("quillwort-ferns", age_days=10, owners=["ann"])
    venv = make_venv()
    venv.pip("install", "requests", check=True)
    assert run("pip", "install", "quillwort-garden", env=venv.env).code == 1
    result = run("pip", "install", "requests", "quillwort-garden", env=venv.env)
    assert result.code == 0, str(result)
