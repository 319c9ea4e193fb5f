import pytest

from slopguard.core.model import DAY
from slopguard.core.text import ago
from slopguard.report.explanation import date_and_age


@pytest.mark.parametrize(
    ("days", "words"),
    [(0.25, "6 hours"), (730.2, "730 days"), (731, "2 years"), (1095, "2 years")],
)
def test_an_age_reads_the_same_in_findings_and_in_tables(days, words):
    assert ago(0, days * DAY) == f"{words} ago"
    assert date_and_age(0, days * DAY) == f"1970-01-01 ({words} ago)"
