import json
import os

import pytest

from tests.support.commands import git

REQUIRES = "requirements.txt"
WANTS = {REQUIRES: "zorblat\n"}
QUIET = "zorblat  # slopguard: ignore\n"
ALLOW = '[[allow]]\nname = "zorblat"\nreason = "mine"\n'
ENTRIES = [{"name": "zorblat", "rule": rule, "level": "block"} for rule in ("new-project", "thin")]
BASELINE = json.dumps({"version": 1, "accepted": ENTRIES})
LISTED = {"slopguard.toml": 'allowlists = ["team.toml"]\n', "team.toml": ""}
CLAIM = '[project]\nname = "zorblat"\n'

# What the base holds, and a change that gets zorblat past a plain scan.
APPROVALS = {
    "approval": ({}, WANTS | {"slopguard.toml": ALLOW}),
    "rules": ({}, WANTS | {"pyproject.toml": '[tool.slopguard]\nprivate = ["zorb*"]\n'}),
    "allowlist": (LISTED, WANTS | {"team.toml": ALLOW}),
    "exclude": ({}, WANTS | {"slopguard.toml": 'exclude = ["*.txt"]\n'}),
    "baseline": ({}, WANTS | {"slopguard-baseline.json": BASELINE}),
    "comment": ({}, {REQUIRES: QUIET}),
    "comment on an old line": (WANTS, {REQUIRES: QUIET}),
}
TRICKS = {
    "comment copied": ({"docs/requirements.txt": QUIET}, {REQUIRES: QUIET}),
    "comment doubled": ({REQUIRES: QUIET}, {REQUIRES: QUIET * 2}),
    "version under a comment": (
        {REQUIRES: QUIET},
        {REQUIRES: QUIET.replace("zorblat", "zorblat==1.0")},
    ),
    "claim": ({}, WANTS | {"sub/pyproject.toml": CLAIM}),
    "claim and import": ({}, {"a.py": "import zorblat\n", "pyproject.toml": CLAIM}),
    "claim and build": ({}, {"pyproject.toml": CLAIM + '[build-system]\nrequires = ["zorblat"]\n'}),
    "false environment": ({}, {"app/pyvenv.cfg": "", "app/requirements.txt": "zorblat\n"}),
    "path into an excluded folder": (
        {"slopguard.toml": 'exclude = ["samples"]\n'},
        {
            REQUIRES: "./samples\n",
            "samples/pyproject.toml": '[project]\nname = "quuxlet"\ndependencies = ["zorblat"]\n',
        },
    ),
    "output folder": ({}, {"dist/requirements.txt": "zorblat\n"}),
}
ROUTES = APPROVALS | TRICKS


@pytest.fixture(autouse=True)
def squat(index):
    index.add("zorblat")


@pytest.mark.parametrize("route", ROUTES)
def test_a_change_cannot_approve_its_own_package(repo, scan, route):
    base, change = ROUTES[route]
    repo.branch_from(base)
    repo.commit(change)
    assert scan().code == 0
    result = scan("--policy-from", "main")
    assert (result.code, result.flagged) == (1, {"zorblat"})


@pytest.mark.parametrize("route", APPROVALS)
def test_once_merged_it_counts_but_not_with_no_config(repo, scan, route):
    base, change = APPROVALS[route]
    repo.commit(base | change)
    assert scan("--policy-from", "main").code == 0
    assert scan("--no-config").code == 1


@pytest.mark.parametrize(
    "base",
    [
        {"docs/requirements.txt": QUIET},
        {"docs/requirements.txt": "zorblat\n", "slopguard.toml": ALLOW + 'paths = ["docs"]\n'},
    ],
)
def test_since_does_not_carry_an_exception_to_another_file(repo, scan, base):
    repo.branch_from(base)
    repo.commit({REQUIRES: base["docs/requirements.txt"]})
    assert scan("--policy-from", "main", "--since", "main").code == 1


@pytest.mark.parametrize("pattern", ["app/", "*.txt"])
def test_a_new_gitignore_line_hides_nothing(repo, scan, pattern):
    repo.branch_from({".gitignore": "scratch/\n"})
    repo.write({".gitignore": f"scratch/\n{pattern}\n", "app/requirements.txt": "zorblat\n"})
    repo.write({"scratch/a.py": "import quuxlet\n", ".venv/.gitignore": "*"})
    repo.write({".venv/a.py": "import quuxlet\n"})
    assert scan().code == 0
    assert scan("--policy-from", "main").flagged == {"zorblat"}


def test_a_new_nested_settings_file_does_not_count(repo, scan, monkeypatch):
    repo.branch_from({})
    repo.commit({"app/slopguard.toml": ALLOW, "app/requirements.txt": "zorblat\n"})
    monkeypatch.chdir("app")
    assert (scan().code, scan("--policy-from", "main").code) == (0, 1)


def test_a_named_baseline_is_read_from_the_base(repo, scan):
    repo.branch_from({"known.json": '{"version": 1, "accepted": []}'})
    repo.commit(WANTS | {"known.json": BASELINE})
    assert scan("--baseline", "known.json", "--policy-from", "main").code == 1
    assert scan("--baseline", "known.json", "--policy-from", "change").code == 0


def test_deny_lists_are_those_of_the_base(repo, scan):
    repo.branch_from({"slopguard.toml": 'deny-lists = ["no.list"]\n', "no.list": "zorblat\n"})
    repo.commit(WANTS | {"no.list": None, "slopguard.toml": "not TOML"})
    result = scan("--policy-from", "main")
    assert "denied" in result.rules("zorblat")
    assert "main:no.list" in result.said


def test_a_fault_in_the_base_names_its_file(repo, scan):
    repo.commit({"slopguard.toml": "strickt = true\n"})
    assert "main:slopguard.toml:1: unknown key" in scan("--policy-from", "main").err


def test_a_new_unpublished_project_passes(repo, scan):
    repo.branch_from({})
    repo.commit({"sub/pyproject.toml": '[project]\nname = "quuxlet"\n'})
    result = scan("--policy-from", "main")
    assert (result.code, result.json["packages"]) == (0, [])


def test_a_comment_cannot_quiet_a_problem_either(repo, scan):
    repo.branch_from({})
    repo.commit({REQUIRES: "git+https://a.test/b.git  # slopguard: ignore\n"})
    assert scan("--strict").code == scan("--strict", "--policy-from", "change").code == 0
    assert scan("--strict", "--policy-from", "main").code == 1
    assert scan("--strict", "--no-config").code == 1


def test_no_config_keeps_the_users_settings(repo, scan, home):
    repo.write(WANTS | {"slopguard.toml": "not TOML"})
    (home / "slopguard").mkdir()
    (home / "slopguard/slopguard.toml").write_text(ALLOW)
    assert scan("--no-config").code == 0


def test_a_new_link_into_an_excluded_folder_is_followed(repo, scan):
    repo.branch_from({"slopguard.toml": 'exclude = ["samples"]\n'})
    repo.commit({"samples/requirements.txt": "zorblat\n"})
    assert scan("--policy-from", "main").code == 0
    os.symlink("samples", "app")
    repo.commit({})
    assert scan("--policy-from", "main", "--since", "main").flagged == {"zorblat"}
    assert scan("--policy-from", "change").code == 0


@pytest.mark.parametrize("kind", ["branch", "tag"])
def test_a_change_cannot_take_the_name_of_the_base(repo, scan, kind):
    repo.branch_from({})
    git("update-ref", "refs/remotes/origin/main", "main")
    repo.commit({REQUIRES: QUIET})
    git(kind, "origin/main")
    result = scan("--policy-from", "origin/main")
    assert (result.code, "refs/remotes/origin/main" in result.err) == (2, True)
    assert scan("--policy-from", "refs/remotes/origin/main").code == 1
