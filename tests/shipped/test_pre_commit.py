"""The real pre-commit, which installs the hook from a git repository into its own environment."""

import json
import sys

import pytest

from tests.support.commands import execute, git
from tests.support.environments import FROM_WHEELHOUSE


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Shared, so that the hook's environment is built once."""
    return tmp_path_factory.mktemp("pre-commit")


@pytest.fixture(autouse=True)
def hook(repository, source_repository, store, monkeypatch):
    monkeypatch.setenv("PRE_COMMIT_HOME", str(store))
    revision = git("rev-parse", "HEAD", cwd=source_repository).out.strip()
    entry = {"repo": source_repository.as_uri(), "rev": revision, "hooks": [{"id": "slopguard"}]}
    repository.commit_unchecked({".pre-commit-config.yaml": json.dumps({"repos": [entry]})})
    install = [sys.executable, "-m", "pre_commit", "install", "--install-hooks"]
    execute(*install, env=FROM_WHEELHOUSE, check=True)


def test_a_staged_invented_name_stops_the_commit(repository, index):
    index.add_established("requests")
    repository.stage({"requirements.txt": "reqeusts\n", "--odd name.py": "import invented_kit\n"})
    repository.write({"requirements.txt": "requests\n"})
    refused = repository.commit()
    assert refused.code == 1
    for expected in ("requirements.txt:1", "not-found", "--odd name.py:1", "unknown-import"):
        assert expected in refused.err, refused

    repository.stage({"requirements.txt": "requests\n", "--odd name.py": ""})
    assert repository.commit().code == 0


def test_the_whole_project_is_context(repository, index):
    index.add_established("PyYAML")
    repository.commit_unchecked(
        {"src/ledgerkit/__init__.py": "", "requirements.txt": "pyyaml\nold-invented-name\n"}
    )
    repository.stage({f"tools/t{n}.py": "import ledgerkit, yaml\n" for n in range(12)})
    result = repository.commit()
    assert result.code == 0, result
    assert [request.path for request in index.requests].count("/simple/pyyaml/") == 1


def test_warnings_are_shown_and_strict_makes_them_block(repository, index):
    index.add_established("ledgerkit", age_days=200)
    repository.stage({"requirements.txt": "ledgerkit\n"})
    assert repository.commit(env={"SLOPGUARD_STRICT": "1"}).code == 1
    result = repository.commit()
    assert result.code == 0, result
    assert "young-project" in result.err
