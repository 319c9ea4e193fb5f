import os

import pytest

from tests.support.commands import git

REQUIRES = "requirements.txt"
OPTIONAL = "try:\n    import zorblat\nexcept ImportError:\n    pass\n"
FOREIGN = "zorblat @ git+https://{}.test/zorblat.git\n"
BROKEN = "[project\n"

NOT_NEW = {
    "moved": ({REQUIRES: "zorblat\n"}, {REQUIRES: "# Top\n\nzorblat\n"}),
    "reformatted": ({REQUIRES: "zorb_lat>=1,<2\n"}, {REQUIRES: "Zorb.Lat <2, >=1  # why\r\n"}),
    "renamed": ({"a.py": "import zorblat\n"}, {"a.py": None, "b/c.py": "import zorblat as z\n"}),
    "split": ({REQUIRES: "zorblat\n"}, {REQUIRES: "-r base.list\n", "base.list": "zorblat\n"}),
    "converted": (
        {REQUIRES: "zorblat\n"},
        {REQUIRES: None, "pyproject.toml": '[project]\nname = "app"\ndependencies = ["zorblat"]\n'},
    ),
    "tracked yet ignored": ({".gitignore": "*.txt\n", REQUIRES: "zorblat\n"}, {}),
    "export-ignore": ({".gitattributes": "* export-ignore\n", REQUIRES: "zorblat\n"}, {}),
    "unreadable and untouched": ({"pyproject.toml": BROKEN}, {"a.py": "import os\n"}),
}
NEW = {
    "name": ({REQUIRES: "quuxlet\n"}, {REQUIRES: "quuxlet\nzorblat\n"}),
    "untracked": ({}, {"new/a.py": "import zorblat\n"}),
    "version": ({REQUIRES: "zorblat==1\n"}, {REQUIRES: "zorblat==2\n"}),
    "source": ({REQUIRES: FOREIGN.format("a")}, {REQUIRES: FOREIGN.format("b")}),
    "index": ({REQUIRES: "zorblat\n"}, {REQUIRES: "-i https://b.test/simple/\nzorblat\n"}),
    "first install": ({"a.py": OPTIONAL}, {REQUIRES: "zorblat\n"}),
    "no longer optional": ({"a.py": OPTIONAL}, {"a.py": "import zorblat\n"}),
    "constraint": (
        {REQUIRES: "-c pins.list\n", "pins.list": "zorblat\n"},
        {REQUIRES: "-r pins.list\n"},
    ),
    "included": ({"more.list": "zorblat\n"}, {REQUIRES: "-r more.list\n"}),
    "included, scanned before": (
        {"docs/requirements.txt": "zorblat\n"},
        {REQUIRES: "-r docs/requirements.txt\n"},
    ),
    "module removed": ({"a.py": "import zorblat\n", "zorblat.py": ""}, {"zorblat.py": None}),
    "source removed": ({"a.py": "import zorblat\n", REQUIRES: FOREIGN.format("a")}, {REQUIRES: ""}),
    "comment removed": ({REQUIRES: "zorblat  # slopguard: ignore\n"}, {REQUIRES: "zorblat\n"}),
}


@pytest.mark.parametrize("case", NOT_NEW)
def test_what_is_not_new(repo, scan, index, case):
    before, after = NOT_NEW[case]
    repo.commit(before)
    repo.write(after)
    result = scan("--since", "HEAD")
    assert (result.code, result.json["packages"], result.json["problems"]) == (0, [], [])
    assert not index.requests
    assert scan().code in (1, 3)


@pytest.mark.parametrize("case", NEW)
def test_what_is_new(repo, scan, case):
    before, after = NEW[case]
    repo.commit(before)
    repo.write(after)
    assert scan("--since", "HEAD").flagged == {"zorblat"}


def test_an_unreadable_file_that_changed_is_a_problem(repo, scan):
    repo.commit({"pyproject.toml": BROKEN})
    repo.write({"pyproject.toml": BROKEN + "more = 1\n"})
    result = scan("--since", "HEAD")
    assert (result.code, result.json["problems"][0]["path"]) == (3, "pyproject.toml")


def test_no_config_disregards_comments_on_both_sides(repo, scan):
    repo.commit({REQUIRES: "zorblat  # slopguard: ignore\n"})
    repo.write({"a.py": "import quuxlet  # slopguard: ignore\n"})
    assert scan("--since", "HEAD", "--no-config").flagged == {"quuxlet"}


def test_the_merge_base_is_compared_from_any_folder(repo, scan, monkeypatch):
    repo.branch_from({"app/requirements.txt": "quuxlet\n"})
    git("checkout", "-q", "main")
    repo.commit({"app/requirements.txt": "zorblat\n"})
    git("checkout", "-q", "change")
    repo.commit({"app/requirements.txt": "quuxlet\nzorblat\n"})
    monkeypatch.chdir("app")
    result = scan("--since", "main", REQUIRES)
    assert result.flagged == {"zorblat"}
    assert result.package("zorblat")["locations"][0]["path"] == REQUIRES


@pytest.mark.parametrize("flag", ["--since", "--policy-from"])
def test_a_bad_revision_is_a_usage_error(repo, scan, tmp_path, flag):
    repo.commit({REQUIRES: "zorblat\n"})
    for revision in ("nope", "--output=made", "", "HEAD:requirements.txt", "HEAD..HEAD", "^HEAD"):
        result = scan(f"{flag}={revision}")
        assert (result.code, result.out) == (2, ""), revision
        assert flag in result.err
    assert sorted(os.listdir(tmp_path)) == [".git", REQUIRES]


def test_no_repository_is_a_usage_error(scan):
    result = scan("--since", "HEAD")
    assert result.code == 2
    assert "not a git repository" in result.err


def test_a_shallow_clone_is_told_the_cure(repo, scan, tmp_path, home):
    repo.commit({REQUIRES: "zorblat\n"})
    repo.commit({})
    git("clone", "-q", "--depth=1", tmp_path.as_uri(), home / "clone")
    result = scan("--since", "HEAD~1", home / "clone")
    assert result.code == 2
    assert "git fetch --unshallow" in result.err
    assert scan("--since", "HEAD", home / "clone").code == 0


def test_nothing_of_the_repository_runs(repo, scan, home):
    repo.commit({REQUIRES: "quuxlet\n", ".gitattributes": "* filter=x diff=x\n"})
    marker = home / "ran"
    for key in ("filter.x.smudge", "filter.x.clean", "diff.x.textconv", "core.fsmonitor"):
        git("config", key, f"touch '{marker}'; cat")
    repo.write({REQUIRES: "quuxlet\nzorblat\n"})
    assert scan("--since", "HEAD", "--policy-from", "HEAD").flagged == {"zorblat"}
    assert not marker.exists()
    git("cat-file", "--filters", f"HEAD:{REQUIRES}")
    assert marker.exists()


def test_a_crafted_commit_writes_nothing_outside_its_copy(repo, scan, home, monkeypatch):
    (home / "tmp").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(home / "tmp"))
    repo.commit({REQUIRES: "zorblat\n"})
    tree = git("rev-parse", "HEAD^{tree}").out.strip()
    crafted = git("mktree", stdin=f"040000 tree {tree}\t..\n").out.strip()
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.test")
    commit = git(*identity, "commit-tree", "-m", "Crafted", crafted).out.strip()
    assert scan("--since", commit).flagged == {"zorblat"}
    assert os.listdir(home / "tmp") == []
