"""Write docs/reference/options.md from the commands, and docs/refusal.svg from the guide."""

import io
import re
from pathlib import Path

import typer
from rich.console import Console
from rich.text import Text

from slopguard.cli.app import build_app
from slopguard.core.installers import LAUNCHERS

DOCS = Path(__file__).parents[1] / "docs"
PICTURED = "$ slopguard pip install reqeusts"


def commands(group=None, words=()):
    group = group or typer.main.get_command(build_app())
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*words, name))
        elif name not in LAUNCHERS:
            yield " ".join((*words, name)), command


def options_page():
    lines = ["# Options", "", "Written by `scripts/build_docs.py`, from the commands' own help."]
    for name, command in commands():
        lines += ["", f"## {name}", "", " ".join(command.help.split())]
        rows = [f"| `{_spelling(each)}` | {_cell(each.help or '')} |" for each in command.params]
        if rows:
            lines += ["", "| Argument | Meaning |", "|---|---|", *rows]
    return "\n".join(lines) + "\n"


def _spelling(parameter):
    metavar = parameter.metavar or parameter.name.upper()
    if parameter.param_type_name != "option":
        return _cell(metavar)
    names = ", ".join((*parameter.opts, *parameter.secondary_opts))
    return _cell(names if parameter.is_flag else f"{names} {metavar}")


def _cell(text):
    return " ".join(text.split()).replace("|", "\\|")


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
    (DOCS / "reference/options.md").write_text(options_page(), encoding="utf-8")
    (DOCS / "refusal.svg").write_text(picture(), encoding="utf-8")
