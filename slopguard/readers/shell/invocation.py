"""The arguments of uv, uvx, Poetry, PDM, pipx and Pipenv."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from slopguard.readers.shell.options import Grammar, Option, Word
from slopguard.readers.shell.tables import OPTIONS

# Spellings that the programs accept, or once did, but do not list.
_UNLISTED = {
    "uv": """
        --requirements,--requirement= --constraints,--constraint= --overrides,--override=
        --build-constraints,--build-constraint= --excludes,--exclude= --python-preference=
        --config-setting,--config-settings= --allow-insecure-host,--trusted-host= --python-fetch=
        --preview-features,--preview-feature= --preview --no-preview --pre --native-tls --isolated
        --no-cache,--no-cache-dir --reinstall,--force-reinstall --compile-bytecode,--compile --user
        --disable-pip-version-check --no-upgrade --no-system --raw,--raw-sources --force
    """,
    "pipenv": "--dev,-d --skip-lock --three --two",
}
_GROUPS = {"uv": ("pip", "tool"), "poetry": ("self",), "pdm": ("self", "plugin")}
_RUNNING = ("run", "tool run", "runpip")


class Invocation(NamedTuple):
    installer: str
    """`uvx` is given as `uv`, with the subcommand `tool run`."""
    subcommand: str
    """Such as "add" or "pip install"; empty if there is none."""
    options: tuple[Option, ...]
    operands: tuple[Word, ...]
    doubtful: tuple[Word, ...]
    """Operands that follow an unknown option, and so may be its value."""
    options_end: int
    """Where a further option would be the last that the installer reads."""
    program: Word | None = None
    """What is run (for `runpip`, the environment). The arguments after it are its own."""

    def has(self, *names: str) -> bool:
        return any(option.name in names for option in self.options)

    def values(self, *names: str) -> list[Word]:
        return [option.value for option in self.options if option.name in names and option.value]


def parse(installer: str, args: Sequence[str]) -> Invocation:
    """Read the arguments after the installer's name. Positions count from the first of them."""
    if installer == "uvx":
        installer, subcommand, taken = "uv", "tool run", []
    else:
        taken = _find_subcommand(installer, args)
        subcommand = " ".join(word.text for word in taken).replace("plugin ", "self ")
    options: list[Option] = []
    operands: list[Word] = []
    doubtful: list[Word] = []
    program, options_end, after_unknown = None, len(args), False
    for item in grammar(installer, subcommand).split(args):
        if isinstance(item, Option):
            if item.name:
                options.append(item)
            else:
                options_end = item.position
        elif item in taken:
            pass
        elif after_unknown:
            doubtful.append(item)
        elif subcommand in _RUNNING:
            program, options_end = item, min(options_end, item.position)
            break
        else:
            operands.append(item)
        after_unknown = isinstance(item, Option) and item.may_take_next
    return Invocation(
        installer,
        subcommand,
        tuple(options),
        tuple(operands),
        tuple(doubtful),
        options_end,
        program,
    )


@lru_cache(maxsize=64)
def grammar(installer: str, subcommand: str) -> Grammar:
    tables = OPTIONS[installer].items()
    general = [table for owners, table in tables if "" in owners.split(",")]
    own = [table for owners, table in tables if subcommand in owners.split(",")]
    return Grammar(
        " ".join([*general, *own, _UNLISTED.get(installer, "")]),
        abbreviations=installer in ("pdm", "pipx"),
        short_equals=True,
    )


def _find_subcommand(installer: str, args: Sequence[str]) -> list[Word]:
    known = {name.split(" ")[0] for owners in OPTIONS[installer] for name in owners.split(",")}
    words: list[Word] = []
    after_unknown = False
    for item in grammar(installer, "").split(args):
        if isinstance(item, Word) and (words or item.text in known or not after_unknown):
            words.append(item)
            if len(words) == 2 or item.text not in _GROUPS.get(installer, ()):
                break
        after_unknown = isinstance(item, Option) and item.may_take_next
    return words
