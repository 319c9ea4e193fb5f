import os
from pathlib import Path

import pytest

from slopguard.core.errors import UsageError
from slopguard.core.model import Level
from slopguard.readers.decoding import MAX_FILE_BYTES
from slopguard.store.disk import find_root
from tests.collect.tree.layout import inventory, names, paths, repository, write
from tests.support.commands import git

CODE = "import requests\n"
posix = pytest.mark.skipif(os.name == "nt", reason="needs symlinks and FIFOs")


@pytest.mark.parametrize(
    ("markers", "root"),
    [
        (["a/.git", "a/b/pyproject.toml"], "a"),
        (["a/pyproject.toml", "a/b/setup.py"], "a/b"),
        (["a/pyproject.toml", "a/b/requirements.txt"], "a"),
        (["a/b/requirements.txt"], "a/b"),
        ([], "a/b/c"),
    ],
)
def test_root(tmp_path, markers, root):
    write(dict.fromkeys(["a/b/c/x.py", *markers], ""))
    assert find_root(Path("a/b/c")) == find_root(Path("a/b/c/x.py")) == tmp_path / root


def test_a_dotfiles_repository_is_not_the_root_of_all_below_it(home):
    write({".git/HEAD": "", "downloads/x.py": ""}, home)
    assert find_root(home / "downloads") == home / "downloads"


def test_environments_and_output_are_skipped_but_packages_of_those_names_are_not():
    skipped = [".tox/py/x.py", "node_modules/x.py", "build/lib/x.py", "dist/x.py", "my-env/x.py"]
    kept = ["app/build/x.py", "venv/x.py", ".github/scripts/x.py", "env/x.py"]
    markers = ["my-env/pyvenv.cfg", "app/__init__.py", "venv/__init__.py"]
    repository(dict.fromkeys(skipped + kept, CODE) | dict.fromkeys(markers, ""))
    assert paths(inventory()) == set(kept)
    assert paths(inventory("build")) == {"build/lib/x.py"}


def test_gitignore_is_read_as_git_reads_it():
    skipped = ["gen_a.py", "top.py", "out/x.py", "sub/gen_b.py", "sub/local.py", "mine.py"]
    kept = ["gen_keep.py", "sub/top.py", "sub/gen_again.py", "local.py"]
    repository(
        dict.fromkeys(skipped + kept, CODE)
        | {
            ".gitignore": "gen_*.py\r\n!gen_keep.py\r\n/top.py\r\nout/\r\n",
            "sub/.gitignore": "local.py\n!gen_again.py\n",
            ".git/info/exclude": "mine.py\n",
        }
    )
    assert paths(inventory()) == set(kept)
    assert paths(inventory("sub")) == {"sub/top.py", "sub/gen_again.py"}
    assert paths(inventory("out", "top.py")) == {"out/x.py", "top.py"}


@pytest.mark.parametrize("untracked", [1, 60])
def test_what_git_ignores_but_tracks_is_read(untracked):
    tracked = ["gen_[a].py", "out/deep/x.py", "sub/gen_b.py"]
    write(dict.fromkeys(tracked, CODE) | {".gitignore": "gen_*.py\nout/\n"})
    git("init", "-q")
    git("add", "--force", ".")
    write({f"gen_{number}.py": CODE for number in range(untracked)} | {"out/y.py": CODE})
    assert paths(inventory()) == set(tracked)
    assert paths(inventory("sub")) == {"sub/gen_b.py"}


@pytest.mark.parametrize(
    "pattern", ["*.p[xy]", "[g]en.py", "g\\en.py", "ge?.py", "**/gen.py", "sub/**", "gen.py  ", "*"]
)
def test_each_kind_of_ignore_pattern_applies(pattern):
    repository({"sub/gen.py": CODE, "main.py": CODE, ".gitignore": f"{pattern}\n!ma[i]n.py\n"})
    assert paths(inventory()) == {"main.py"}


def test_bad_or_explosive_ignore_patterns_are_dropped_and_the_rest_apply():
    name = "a" * 200 + ".py"
    patterns = b"!\n\\\n[z-a]\n[[:x:]\n\xff\n/\n!/\n" + b"*a" * 30 + b"b\nx.py\n"
    repository({".gitignore": patterns, name: CODE, "x.py": CODE})
    assert paths(inventory()) == {name}


def test_exclude_covers_walks_and_named_files_but_not_a_named_folder():
    repository({"tests/data/x.py": CODE, "y.py": CODE})
    exclude = ("tests/data/",)
    assert paths(inventory(exclude=exclude)) == {"y.py"}
    handed = inventory("tests/data/x.py", "y.py", exclude=exclude)
    assert paths(handed) == {"y.py"}
    assert handed.notes == ["1 file was not checked, because of the exclude setting."]
    assert paths(inventory("tests/data", exclude=exclude)) == {"tests/data/x.py"}


def test_a_bad_exclude_pattern_is_named():
    with pytest.raises(UsageError, match="exclude: '!'"):
        inventory(exclude=("!",))


@pytest.mark.parametrize("path", ["nowhere.txt", "x.py/y", "", "a\0b"])
def test_a_missing_path_is_bad_usage(path):
    repository({"x.py": CODE})
    with pytest.raises(UsageError, match="no such file"):
        inventory("x.py", path)


def test_a_file_of_any_name_is_read_only_when_named():
    repository({"deps.list": "flask==3.0\n"})
    assert not inventory().files
    assert names(inventory("deps.list")) == {"flask"}


def test_paths_are_relative_to_the_working_folder(tmp_path, monkeypatch):
    repository({"a/x.py": CODE, "b/y.py": CODE})
    monkeypatch.chdir("a")
    assert paths(inventory(str(tmp_path))) == {"x.py", "../b/y.py"}


@posix
def test_loops_fifos_and_dangling_links_do_not_stop_a_walk():
    repository({"a/x.py": CODE, "b/y.py": CODE})
    for link, target in {"a/up": "..", "a/b": "../b", "b/a": "../a", "loop": "loop"}.items():
        os.symlink(target, link)
    os.symlink("self.py", "self.py")
    os.symlink("gone", "gone.py")
    os.mkfifo("requirements.txt")
    os.mkfifo(".gitignore")
    found = inventory()
    assert len(found.mentions) == 2
    assert {problem.path for problem in found.problems} == {
        "self.py",
        "gone.py",
        "requirements.txt",
    }
    assert paths(inventory("a")) == {"a/x.py", "b/y.py"}


@posix
def test_symlinks_do_not_lead_outside():
    write({"outside/secret.py": "import hunter2\n", "project/.git/HEAD": ""})
    os.symlink("../outside", "project/folder")
    os.symlink("../outside/secret.py", "project/link.py")
    found = inventory("project")
    assert [(problem.path, problem.level) for problem in found.problems] == [
        ("project/folder", Level.UNVERIFIED),
        ("project/link.py", Level.UNVERIFIED),
    ]
    handed = inventory("project/link.py")
    assert len(handed.problems) == 1
    assert "hunter2" not in repr((found, handed))


@pytest.mark.skipif(os.name == "nt" or os.geteuid() == 0, reason="needs permissions that bind")
def test_unreadable_files_and_folders_are_problems():
    repository({"shut/x.py": CODE, "y.py": CODE, "z.py": CODE})
    os.chmod("shut", 0)
    os.chmod("y.py", 0)
    found = inventory()
    os.chmod("shut", 0o700)
    assert {problem.path for problem in found.problems} == {"shut", "y.py"}
    assert paths(found) == {"z.py"}


def test_an_enormous_file_is_a_problem():
    repository({"x.py": ""})
    os.truncate("x.py", MAX_FILE_BYTES + 1)
    [problem] = inventory().problems
    assert "larger than" in problem.message


@posix
def test_process_substitution_is_read():
    reader, writer = os.pipe()
    os.write(writer, b"flask==3.0\n")
    os.close(writer)
    assert names(inventory(f"/dev/fd/{reader}")) == {"flask"}
    os.close(reader)


def test_files_saved_in_other_ways_are_read():
    repository(
        {
            "bom.py": b"\xef\xbb\xbfimport flask\n",
            "bytes.py": b"# coding: gbk\n# \xd6\xd0\nimport numpy\n",
            "legacy.py": "import requests\nprint 'hello'\n",
        }
    )
    found = inventory()
    assert (names(found), found.problems) == ({"flask", "numpy", "requests"}, [])


def test_a_build_folder_of_recipes_is_no_output():
    repository({"build/Dockerfile": "RUN pip install zzaa", "a/build/lib/x.py": "import zzbb"})
    assert names(inventory()) == {"zzaa"}
