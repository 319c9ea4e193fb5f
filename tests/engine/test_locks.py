"""A lock decides which release is judged, and its files must be the index's."""

import pytest

from tests.support.commands import execute

MANIFEST = '[project]\nname = "app"\nversion = "1"\ndependencies = ["requests>=1.2"]\n'


@pytest.fixture
def locked(index, tmp_path):
    """A project that real uv has locked at requests 1.2. Gives that release's file."""
    file = index.add_established("requests", "1.2")
    (tmp_path / "pyproject.toml").write_text(MANIFEST)
    execute("uv", "lock", env={"UV_OFFLINE": None, "UV_DEFAULT_INDEX": index.url}, check=True)
    return file


def rules(run, *targets):
    return run("scan", "--format", "json", *targets).rules("requests")


@pytest.mark.parametrize("targets", [(), ("pyproject.toml",)])
def test_the_locked_version_is_judged_in_place_of_the_newest(index, locked, run, tmp_path, targets):
    index.add("requests", "1.3", age_days=20)
    (tmp_path / "slopguard.toml").write_text('deny = ["requests==1.3"]\n')
    assert rules(run, *targets) == set()
    (tmp_path / "pyproject.toml").write_text(MANIFEST.replace("1.2", "1.3"))
    assert rules(run, *targets) == {"denied"}


def test_a_lock_does_not_speak_for_a_requirements_file(index, locked, run, tmp_path):
    index.add("requests", "1.3", age_days=20)
    (tmp_path / "slopguard.toml").write_text('deny = ["requests==1.3"]\n')
    (tmp_path / "requirements.txt").write_text("requests\n")
    (finding,) = run("scan", "--format", "json").package("requests")["findings"]
    assert [place["path"] for place in finding["locations"]] == ["requirements.txt"]


def test_a_locked_range_is_still_unpinned(locked, run, tmp_path):
    (tmp_path / "slopguard.toml").write_text('[rules]\nunpinned = "warn"\n')
    assert rules(run) == {"unpinned"}


@pytest.mark.parametrize("part", ["sha256", "filename"])
def test_a_locked_file_that_the_index_does_not_list(locked, run, tmp_path, part):
    assert rules(run) == set()
    other = {"sha256": "ab" * 32, "filename": "requests-1.2-1x-py3-none-any.whl"}[part]
    lock = tmp_path / "uv.lock"
    lock.write_text(lock.read_text().replace(getattr(locked, part), other))
    assert rules(run) == {"foreign-source"}


def test_a_file_added_since_the_page_was_cached_is_not_foreign(index, locked, run, tmp_path):
    assert rules(run) == set()
    added = index.add("requests", "1.2", age_days=20, sdist=True)
    lock = tmp_path / "uv.lock"
    sdist = f'sdist = {{ url = "{added.url}", hash = "sha256:{added.sha256}" }}\nwheels ='
    lock.write_text(lock.read_text().replace("wheels =", sdist))
    assert rules(run) == set()
