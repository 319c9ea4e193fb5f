"""Shell scripts, and terminal sessions with their prompts and output."""

import re
from collections.abc import Mapping
from typing import Literal

from slopguard.core.installers import ANY_PROGRAM
from slopguard.readers.documents.excerpt import Excerpt, Piece, after, lines_of
from slopguard.readers.documents.install_lines import read_script
from slopguard.readers.documents.shebang import read_shebang
from slopguard.readers.source import Source

_PROMPT = re.compile(
    r"[ \t]*+(?:\([\w. -]++\) *+)?(?:(?:\[[^\]\n]*+\]|[\w.-]++@[^\s$#]++|~[^\s$]*+ ?)[$#%] "
    r"|[$%\u276f\u279c] |(?:PS ?)?(?:[A-Za-z]:|\.\.\.)\\[^>\n]*+>|PS> ?|> (?=\w++ ))[ \t]*+"
)
_ROOT_PROMPT = re.compile(rf"# (?=(?:{ANY_PROGRAM}|python)[\d.]*+ )")
_ESCAPE = re.compile(r"[ \t]*+[!%](?=\w)")
_DIALECTS: dict[str, Literal["powershell", "cmd"]] = {
    **dict.fromkeys(("ps1", "psm1", "powershell", "pwsh", "ps", "ps1con"), "powershell"),
    **dict.fromkeys(("bat", "batch", "cmd", "dos", "doscon", "winbatch"), "cmd"),
}


def read(source: Source, environ: Mapping[str, str]) -> None:
    read_shebang(source)
    read_script(source, dialect_of(source.path.lower().rpartition(".")[2]))


def dialect_of(name: str) -> Literal["posix", "powershell", "cmd"]:
    """From a file's suffix, a fence's label or a shell's name."""
    return _DIALECTS.get(name, "posix")


def without_prompts(source: Source, *, root_prompts: bool = False) -> Excerpt:
    """What was typed. Where any line has a prompt, the lines without one are output."""
    lines = list(lines_of(source))
    prompts = [_PROMPT.match(text) for text, _ in lines]
    if root_prompts and not any(prompts):
        prompts = [_ROOT_PROMPT.match(text) for text, _ in lines]
    session = any(prompts)
    typed: list[Piece] = []
    continued = False
    for line, prompt in zip(lines, prompts, strict=True):
        if continued:
            typed.append(after(line, 2) if line[0].startswith("> ") else line)
        elif marker := prompt or _ESCAPE.match(line[0]):
            typed.append(after(line, marker.end()))
        elif session:
            continue
        else:
            typed.append(line)
        continued = line[0].endswith(("\\\n", " `\n", " ^\n"))
    return Excerpt(source, typed)
