from pathlib import Path

import pytest

from slopguard.collect import files
from slopguard.collect.includes import MAX_DEPTH, follow
from slopguard.readers import formats
from tests.collect.tree.layout import imported, inventory, names, paths, repository, write

INDEX = "https://private.test/simple"


def test_includes_start_from_the_including_file():
    repository({"a/top.txt": "-r b/mid.txt\n", "a/b/mid.txt": "-r end.txt\n", "a/b/end.txt": "six"})
    found = inventory("a/top.txt")
    assert (paths(found), len(found.files), found.problems) == ({"a/b/end.txt"}, 3, [])


def test_each_file_is_read_and_reported_once(monkeypatch):
    repository(
        {
            "requirements.txt": "flask\n-r missing.txt\n",
            "requirements-a.txt": "-r requirements.txt\n-r ./requirements.txt\n",
            "requirements-b.txt": "-r requirements-a.txt\n-r requirements.txt\n",
            "x.py": "import zzunknown\n",
        }
    )
    opened, read = [], files.read_regular_file
    monkeypatch.setattr(files, "read_regular_file", lambda p: (read(p), opened.append(p))[0])
    found = inventory(".", "requirements.txt", "x.py")
    assert len(opened) == len(found.files) == 4
    assert [reference.name for reference in found.mentions] == ["flask", "zzunknown"]
    assert [(problem.path, problem.line) for problem in found.problems] == [("requirements.txt", 2)]


def test_a_cycle_is_reported_and_all_of_it_checked():
    repository({"requirements.txt": "-r b.txt\nflask\n", "b.txt": "-r requirements.txt\nsix\n"})
    found = inventory()
    [problem] = found.problems
    assert (problem.path, "cycle" in problem.message) == ("b.txt", True)
    assert names(found) == {"flask", "six"}


def test_depth_is_bounded_and_diamonds_do_not_multiply():
    repository({f"{n}.txt": f"six\n-r {n + 1}.txt\n-r {n + 1}.txt\n" for n in range(MAX_DEPTH + 9)})
    found = inventory("0.txt")
    assert len(found.mentions) == MAX_DEPTH + 1
    assert ["nested" in problem.message for problem in found.problems] == [True, True]


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("../secret.txt", "outside"),
        ("../absent.txt", "outside"),
        ('"{tmp}/secret.txt"', "outside"),
        ("{uri}/secret.txt", "outside"),
        (".git/config", "outside"),
        ("https://user:hunter2@files.test/r.txt", "not fetched"),
        (".", "a folder"),
    ],
)
def test_what_an_include_may_not_reach(tmp_path, target, cause):
    target = target.format(tmp=tmp_path.as_posix(), uri=tmp_path.as_uri())
    write({"secret.txt": "hunter2", "p/.git/config": "hunter2"})
    write({"p/requirements.txt": f"-r {target}\nflask\n"})
    found = inventory("p")
    [problem] = found.problems
    assert cause in problem.message
    assert "hunter2" not in problem.message
    assert names(found) == {"flask"}


def test_only_the_gate_has_no_fence_and_an_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("WANTED", "flask")
    repository({"requirements.txt": "${WANTED}\n"})
    assert names(inventory()) == set()
    reading = formats.read("r.txt", b"-r ../requirements.txt\n", format="requirements")
    Path("sub").mkdir()
    followed = follow(reading, tmp_path / "sub", within=None, environ={"WANTED": "flask"})
    assert names(followed) == {"flask"}


@pytest.mark.parametrize("target", [".", "requirements-base.txt"])
def test_index_options_apply_across_includes(target):
    repository(
        {
            "requirements.txt": "-r requirements-base.txt\n-r index.txt\n",
            "requirements-base.txt": "flask\n",
            "index.txt": f"--extra-index-url {INDEX}\n",
        }
    )
    assert [reference.indexes for reference in inventory(target).mentions] == [(INDEX,)]


@pytest.mark.parametrize("name", ["pins.txt", "constraints.txt", "requirements-pins.txt"])
def test_constraints_are_checked_but_declare_nothing(name):
    repository({"requirements.txt": f"-c {name}\n", name: "zzpin==1\n", "x.py": "import zzpin\n"})
    found = inventory()
    assert paths(found) == {name, "x.py"}
    assert not any(each.declares for each in found.mentions if each.location.path == name)
    assert imported(found)["zzpin"].guessed


def test_layering_on_requirements_txt_leaves_it_declaring():
    repository(
        {
            "requirements-dev.txt": "-c requirements.txt\n",
            "requirements.txt": "zzpin==1\n",
            "x.py": "import zzpin\n",
        }
    )
    assert not imported(inventory())["zzpin"].guessed
