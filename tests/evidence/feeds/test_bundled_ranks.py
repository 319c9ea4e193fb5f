from datetime import UTC, datetime

import pytest

from tests.evidence.feeds.feeds import ranks


def days_since(month, day):
    return (datetime.now(UTC) - datetime(2026, month, day, tzinfo=UTC)).days


@pytest.mark.parametrize(("month", "day", "trusted"), [(5, 30, True), (6, 3, False), (9, 1, False)])
def test_a_rank_does_not_vouch_for_a_name_registered_after_it(index, run, month, day, trusted):
    index.add("requests", age_days=days_since(month, day))
    done = run("check", "--format", "json", "requests")
    assert ("thin" not in done.rules("requests")) is trusted, done


def test_stale_ranks_are_mentioned_only_where_newer_ones_might_help(index, source, run):
    index.add_established("requests")
    index.add("quillfeather-orbit", age_days=20)
    assert "ranks" not in run("check", "requests", "quillfeather-absent").out
    assert "download ranks are" in run("check", "quillfeather-orbit").out
    source.files = {"/ranks": ranks()}
    run("data", "update", "ranks", check=True)
    assert "ranks" not in run("check", "quillfeather-orbit").out
