"""`python -m pip` as a `Launcher`. Any other use of python fetches nothing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from slopguard.core.errors import UsageError
from slopguard.core.programs import find_program
from slopguard.gate import pip

if TYPE_CHECKING:
    from slopguard.collect.installs.call import Call
    from slopguard.gate.installer import Plan


def locate(name: str, environ: Mapping[str, str]) -> list[str]:
    try:
        return [find_program(name, environ)]
    except UsageError:
        return [find_program("python3", environ)]


def fetches(name: str, args: Sequence[str]) -> bool:
    start = _pip_starts(args)
    return start is not None and pip.fetches("pip", args[start:])


def plan(program: Sequence[str], call: Call) -> Plan:
    start = _pip_starts(call.args)
    assert start is not None
    made = pip.plan(
        [*program, *call.args[:start]], call._replace(name="pip", args=call.args[start:])
    )
    # A name that the user corrects is replaced in the whole command line, not in pip's part.
    for positions in made.request.arguments.values():
        positions[:] = [start + position for position in positions]
    return made


def _pip_starts(args: Sequence[str]) -> int | None:
    """Where pip's own arguments begin, if pip is the module that python would run."""
    words = enumerate(args, 1)
    for after, word in words:
        if word == "--check-hash-based-pycs":
            next(words, None)
            continue
        if word == "-" or word.startswith("--") or not word.startswith("-"):
            return None
        letters = word[1:]
        place = next((i for i, letter in enumerate(letters) if letter in "cmWX"), None)
        if place is None:
            continue
        end, value = (after, letters[place + 1 :]) if letters[place + 1 :] else next(words, (0, ""))
        if letters[place] in "cm":
            return end if letters[place] == "m" and value in ("pip", "pip.__main__") else None
    return None
