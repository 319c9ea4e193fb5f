from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from slopguard.core.model import Purpose
from slopguard.core.settings import Approval, Thresholds
from tests.support.commands import git

NAME = "quillwort-ferns"
UNCACHED = {"cache_hours": 0}


@pytest.mark.parametrize(("age", "found"), [(200, True), (400, False)])
def test_a_name_seen_missing_and_then_registered(register, levels, age, found):
    assert levels(NAME) == {"not-found": "block"}
    register(NAME, age)
    assert (levels(NAME, **UNCACHED).get("was-absent") == "block") is found


def test_clearing_the_cache_leaves_the_history(register, run):
    run("check", NAME)
    run("cache", "clear")
    register(NAME, 200)
    assert "was-absent" in run("check", NAME, "--format", "json").rules(NAME)


def test_the_history_is_kept_by_index(make_index, levels):
    levels(NAME)
    make_index(default=True).add(NAME, age_days=200, owners=["ann", "bo"])
    assert levels(NAME) == {"young-project": "warn"}


def test_the_trees_own_project_only_warns_if_it_was_never_seen_missing(index, check):
    index.add(NAME, age_days=5)
    assert check(NAME, own=[NAME]).verdict == "warn"


def test_the_trees_own_name_is_blocked_once_somebody_registers_it(index, check):
    assert check(NAME, own=[NAME]).verdict == "block"
    index.add(NAME, age_days=5, owners=["ann"])
    assert check(NAME, own=[NAME], **UNCACHED).verdict == "block"
    assert check(NAME, own=[NAME], trusted_owners=("ann",)).verdict == "pass"
    assert check(NAME, own=[NAME], purpose=Purpose.INSTALL).verdict == "block"


def test_a_bare_approval_does_not_cover_whoever_registers_the_name(register, check):
    approvals = (Approval(NAME, "ours, soon"),)
    assert check(NAME, approvals=approvals).verdict == "pass"
    register(NAME, 200)
    assert check(NAME, approvals=approvals, **UNCACHED).verdict == "block"


def test_new_owners_warn_for_a_while(index, levels, check):
    index.add_established(NAME, owners=["ann"])
    assert levels(NAME) == {}
    index.remove(NAME)
    index.add_established(NAME, owners=["mallory"])
    (finding,) = check(NAME, **UNCACHED).packages[0].findings
    assert finding.rule == "owner-changed"
    assert "from ann to mallory" in finding.message
    assert levels(NAME) == {"owner-changed": "warn"}
    assert levels(NAME, thresholds=Thresholds(owner_change_days=0)) == {}


def commit(path, text, days_ago):
    Path(path).write_text(text)
    when = (datetime.now(UTC) - timedelta(days_ago)).isoformat(timespec="seconds")
    git("init", "-q")
    git("add", "-A")
    git("commit", "-q", "-m", "Change", f"--date={when}")


def scanned(run, *arguments):
    return run("scan", "--format", "json", *arguments).rules(NAME)


@pytest.mark.parametrize(
    ("path", "versions", "wanted_before"),
    [
        ("requirements.txt", [(NAME, 300)], True),
        ("requirements.txt", [(NAME, 100)], False),
        ("requirements.txt", [("Quillwort_Ferns==1.0", 300), (f"{NAME}==1.2", 50)], True),
        ("requirements.txt", [(f"{NAME}-old", 300), (NAME, 50)], False),
        ("requirements.txt", [(f"# {NAME}", 300), (NAME, 50)], False),
        ("requirements.txt", [(f"{NAME} @ git+https://code.test/f", 300), (NAME, 50)], False),
        ("app.py", [("import quillwort_ferns.fronds", 300)], True),
    ],
)
@pytest.mark.sample(3)
def test_git_dates_a_line(register, run, path, versions, wanted_before):
    register(NAME, 200)
    for line, days_ago in versions:
        commit(path, f"# first line\n{line}\n", days_ago)
    assert ("was-absent" in scanned(run)) is wanted_before


def test_a_line_keeps_its_date_when_uncommitted_lines_move_it(register, run):
    register(NAME, 200)
    commit("requirements.txt", f"{NAME}\n", 300)
    Path("requirements.txt").write_text(f"\n\n{NAME}\n")
    assert "was-absent" in scanned(run)


def test_an_uncommitted_line_gives_no_evidence(register, run):
    register(NAME, 200)
    commit("requirements.txt", "# nothing yet\n", 300)
    Path("requirements.txt").write_text(f"{NAME}\n")
    assert scanned(run) == {"young-project"}


@pytest.mark.parametrize(("cut_at", "wanted_before"), [(300, True), (100, False)])
def test_a_shallow_clone_dates_a_line_by_its_oldest_commit(
    register, run, tmp_path, cut_at, wanted_before
):
    register(NAME, 200)
    commit("requirements.txt", f"{NAME}\n", 400)
    commit("notes.txt", "more\n", cut_at)
    git("clone", "-q", "--depth", "1", tmp_path.as_uri(), "shallow")
    assert ("was-absent" in scanned(run, "shallow")) is wanted_before


def test_nothing_that_the_repository_configures_is_run(register, run, tmp_path):
    register(NAME, 200)
    Path(".gitattributes").write_text("* diff=trap filter=trap\n")
    commit("requirements.txt", f"{NAME}\n", 300)
    marker = tmp_path / "ran"
    for key in ("core.fsmonitor", "diff.trap.textconv", "diff.trap.command", "filter.trap.clean"):
        git("config", key, f"touch '{marker}'; cat")
    assert "was-absent" in scanned(run)
    assert not marker.exists()


def test_quieting_a_milder_rule_does_not_hide_it(register, run):
    register(NAME, 200)
    commit("requirements.txt", f"{NAME}  # slopguard: ignore[young-project]\n", 300)
    assert scanned(run) == {"was-absent"}
