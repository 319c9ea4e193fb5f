import os
import re
import shutil
import sysconfig

import pytest

from tests.support.commands import git
from tests.support.isolation import CHECKOUT

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs POSIX file names and scripts")


@pytest.fixture(autouse=True)
def hook(repository):
    shutil.copy(CHECKOUT / "hooks" / "pre-commit", repository.path / ".git" / "hooks")


def test_staged_content_is_judged_and_the_work_tree_is_not(repository, index):
    index.add_established("requests")
    repository.stage({"requirements.txt": "requests\nreqeusts\n"})
    repository.write({"requirements.txt": "requests\n"})
    refused = repository.commit()
    assert refused.code == 1
    assert re.search(r"(?<![/\w])requirements\.txt:2", refused.err), refused
    assert "not-found" in refused.err

    repository.stage({"requirements.txt": "requests\n"})
    repository.write({"requirements.txt": "reqeusts\n"})
    assert repository.commit().code == 0
    assert (repository.path / "requirements.txt").read_text() == "reqeusts\n"


def test_unchanged_files_are_context_but_are_not_judged(repository, index):
    index.add_established("requests")
    repository.commit_unchecked(
        {
            "src/ledgerkit/__init__.py": "",
            "requirements.txt": "requests\nold-invented-name\n",
            "slopguard.toml": 'first-party = ["generated_stubs"]\n',
        }
    )
    repository.stage({"tools/report.py": "import generated_stubs, ledgerkit, requests\n"})
    result = repository.commit()
    assert result.code == 0, result
    assert "requests" in index.asked()


def test_an_unstaged_module_explains_no_import(repository, index):
    repository.stage({"app.py": "import ledgerkit\n"})
    repository.write({"ledgerkit.py": ""})
    assert "unknown-import" in repository.commit().err


def test_commit_all_and_renames_are_checked(repository, index):
    repository.commit_unchecked({"requirements.txt": "", "notes.txt": "reqeusts\n"})
    repository.write({"requirements.txt": "reqeusts\n"})
    assert "not-found" in repository.commit("--all").err
    git("mv", "notes.txt", "dev-requirements.txt")
    assert "not-found" in repository.commit().err


def test_a_linked_work_tree_is_checked_and_left_intact(repository, index, home):
    repository.commit_unchecked({"README": ""})
    git("worktree", "add", home / "linked")
    settings = (repository.path / ".git" / "config").read_text()
    repository.path, main = home / "linked", repository.path
    repository.stage({"requirements.txt": "reqeusts\n"})
    assert "not-found" in repository.commit().err
    assert (main / ".git" / "config").read_text() == settings


def test_odd_file_names(repository, index):
    names = ["a b.py", "--offline.py", "new\nline.py", "é'\"$(x)*.py", "-/x.py"]
    repository.stage({name: f"import invented_{n}\n" for n, name in enumerate(names)})
    assert repository.commit().code == 1
    assert index.asked() >= {f"invented-{n}" for n in range(len(names))}


def test_could_not_check_stops_the_commit_and_leaves_no_copy(repository, index, home):
    index.fail(403)
    (home / "tmp").mkdir()
    repository.stage({"requirements.txt": "ledgerkit\n"})
    result = repository.commit(env={"TMPDIR": home / "tmp"})
    assert result.code == 1
    assert "unverified" in result.err
    assert list((home / "tmp").iterdir()) == []


def test_slopguard_is_needed_only_when_there_is_something_to_check(repository, index):
    repository.commit_unchecked({"old.py": ""})
    git("config", "slopguard.path", "missing/slopguard")
    git("rm", "old.py")
    assert repository.commit().code == 0

    repository.stage({"app.py": "import os\n"})
    refused = repository.commit()
    assert refused.code == 1
    assert "slopguard was not found" in refused.err

    (repository.path / "missing").symlink_to(sysconfig.get_path("scripts"))
    assert repository.commit().code == 0


def test_only_files_of_known_formats_are_read(repository, index):
    repository.stage({"notes.txt": "invented-notes\n", "logo.png": "\0"})
    quiet = repository.commit()
    assert (quiet.code, quiet.err) == (0, "")
    repository.stage({"Dockerfile": "RUN pip install invented-tool\n", "more.txt": "invented-x\n"})
    assert repository.commit().code == 1
    assert index.asked() == {"invented-tool"}
