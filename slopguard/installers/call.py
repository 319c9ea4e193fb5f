"""One start of an installer, with all of its surroundings that bear on what it installs."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from slopguard.collect.files import Files
from slopguard.core.errors import UsageError
from slopguard.readers.shell.installs import is_unknown

NOWHERE = Path(os.path.abspath("/<unknown folder>"))
"""Stands for a path that a command's text does not tell. Nothing is found in or above it."""


class Call(NamedTuple):
    name: str
    """The program, such as `pip` or `uvx`."""
    args: Sequence[str]
    folder: Path
    environ: Mapping[str, str]
    files: Files
    program: str = ""
    """Its path, if that is known."""
    is_shell_text: bool = False
    """No shell has expanded the arguments yet. Nor may we: a value would be sent as a name."""
    may_be_emptied: bool = False
    """By the time it runs, an earlier command may have removed what is installed now."""
    stdin: Callable[[], bytes | None] = lambda: None
    # Only the gate, which may start the installer, has these two.
    ask: Callable[..., str] = lambda *args: ""
    """The installer's answer to a question that fetches nothing."""
    cached_wheels: Callable[[], Iterable[Path]] = tuple
    """What the installer has built before, and takes without a request."""

    def is_unknown(self, word: str) -> bool:
        return self.is_shell_text and is_unknown(word)

    def path(self, written: str, base: Path | None = None) -> Path:
        base = base or self.folder
        written = os.path.expanduser(written.replace("\0", ""))
        if self.is_unknown(written) or (base == NOWHERE and not os.path.isabs(written)):
            return NOWHERE
        return Path(os.path.abspath(base / written))


def this_process(name: str, args: Sequence[str], environ: Mapping[str, str]) -> Call:
    """For the gate's entry points, which stand where the installer would."""
    try:
        return Call(name, args, Path.cwd(), environ, Files())
    except FileNotFoundError:
        raise UsageError("the working folder no longer exists") from None
