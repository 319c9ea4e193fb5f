"""Draw docs/refusal.svg from the example in the guide."""

import io
import re
from pathlib import Path

from rich.console import Console
from rich.text import Text

DOCS = Path(__file__).parents[1] / "docs"
PICTURED = "$ slopguard pip install reqeusts"


def pictured_lines():
    """The guide's example, which the tests run."""
    guide = (DOCS / "guide.md").read_text(encoding="utf-8")
    return guide[guide.index(PICTURED) :].partition("\n```")[0].split("\n")


def picture():
    console = Console(record=True, width=100, file=io.StringIO())
    for line in pictured_lines():
        text = Text(line)
        text.highlight_regex(r"^(\$ |block: ).*", "bold")
        text.highlight_regex(r"^block", "bold bright_red")
        text.highlight_regex(r"^   =", "bright_blue")
        text.highlight_regex(r"`[^`]+`", "bright_green")
        console.print(text)
    drawn = console.export_svg(title="", unique_id="terminal")
    return re.sub(r"\s*(@font-face \{.*?\}|<!--.*?-->)", "", drawn, flags=re.DOTALL)


if __name__ == "__main__":
    (DOCS / "refusal.svg").write_text(picture(), encoding="utf-8")
