from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path

import pytest

from slopguard.core.model import Answer, Outcome, Project
from slopguard.store.config.approvals import approve
from slopguard.store.config.loading import load_settings

FOUND = Answer(Outcome.FOUND, Project("mine", first_upload=86_400, owners=("ann",)))
ABSENT = Answer(Outcome.ABSENT)


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("slopguard.toml", "\ufeff# keep\r\nstrict = true\r\n"),
        ("slopguard.toml", '[[allow]]\nname = "Mine" # keep\nreason = "old"\n'),
        ("slopguard.toml", 'allow = [{name = "other", reason = "r"}] # keep'),
        ("pyproject.toml", "[tool.slopguard]\n# keep\n[project]\n[tool.ruff]\n"),
        ("pyproject.toml", "[tool]\nslopguard.strict = true # keep\n"),
    ],
)
def test_repeating_replaces_and_keeps_comments_line_ends_and_mode(file, text):
    path = Path(file)
    path.write_bytes(text.encode())
    path.chmod(0o640)
    mode = path.stat().st_mode
    approve({"mine": ABSENT}, "first", load_settings(), expires=date.max)
    approve({"MINE": FOUND, "yours": ABSENT}, 'a "second"', load_settings())
    assert load_settings().approvals[-1].name == "yours"
    [found] = [approval for approval in load_settings().approvals if approval.name == "mine"]
    assert (found.reason, found.expires, found.absent) == ('a "second"', None, False)
    assert (found.first_upload, found.owners) == (date(1970, 1, 2), ("ann",))
    after = path.read_bytes()
    assert b"# keep" in after
    assert after.count(b"\r\n") == (after.count(b"\n") if "\r" in text else 0)
    assert path.stat().st_mode == mode


@pytest.mark.parametrize(
    ("first", "second", "kept"),
    [
        ({"paths": ["a/**"]}, {"paths": ["b/**"]}, True),
        ({"paths": ["a/**"]}, {}, True),
        ({"rules": ["fresh-release"]}, {}, True),
        ({}, {"rules": ["fresh-release"]}, True),
        ({"versions": {"mine": "<2"}}, {"versions": {"mine": "==3"}}, True),
        ({"paths": ["a/**", "b/**"]}, {"paths": ["b/**", "a/**"]}, False),
        ({"versions": {"mine": ">1,<2"}}, {"versions": {"mine": "<2, >1"}}, False),
    ],
)
def test_only_an_approval_of_the_same_scope_is_replaced(first, second, kept):
    approve({"mine": FOUND}, "first", load_settings(), **first)
    approve({"mine": FOUND, "its-dependency": FOUND}, "second", load_settings(), **second)
    reasons = [each.reason for each in load_settings().approvals if each.name == "mine"]
    assert reasons == (["first", "second"] if kept else ["second"])


def test_concurrent_approvals_are_all_kept():
    settings = load_settings()
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: approve({name: ABSENT}, "r", settings, user=True), "abcd"))
    assert sorted(approval.name for approval in load_settings().approvals) == list("abcd")
