import re
from pathlib import Path

from slopguard.core.rules import RULES

ROOT = Path(__file__).parents[2]


def test_every_rule_has_one_entry_in_the_manual():
    headings = re.findall(r"^### (.*)", (ROOT / "docs/rules.md").read_text("utf-8"), re.MULTILINE)
    assert sorted(re.findall(r"`([a-z-]+)`", " ".join(headings))) == sorted(RULES)
