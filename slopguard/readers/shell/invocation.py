"""Splits an installer's command line by its grammar, and remembers where each word stood.

Agent hooks load this on every command, so it imports next to nothing.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from slopguard.core.installers import INSTALLERS, PROGRAMS
from slopguard.installers import grammars

GRAMMARS = {
    "pip": grammars.PIP,
    "uv": grammars.UV,
    "poetry": grammars.POETRY,
    "pdm": grammars.PDM,
    "pipx": grammars.PIPX,
    "pipenv": grammars.PIPENV,
    "rye": grammars.RYE,
    "pixi": grammars.PIXI,
}

FETCHING_SUBCOMMANDS = frozenset(INSTALLERS["pip"].installs)

_RUNNING = ("run", "tool run", "runpip")
_MOST_FORKS = 5

SETTLED = "--settled="
"""Stands for an unknown option, or for its value, once it is decided which a word is."""


class Word(NamedTuple):
    text: str
    position: int
    """Which argument holds it."""
    offset: int = 0
    """Where it starts in that argument: 2 for the file in `-rfile`."""


class Option(NamedTuple):
    name: str
    """The main long spelling without its dashes; as written if the option is unknown."""
    position: int
    value: Word | None = None
    known: bool = True
    lacks_value: bool = False
    shortened: bool = False
    """Written as the first words of its name, as `--upgrade` could be of `--upgrade-strategy`."""

    @property
    def may_take_next(self) -> bool:
        return not self.known and self.value is None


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

    @property
    def possible_operands(self) -> list[str]:
        return [word.text for word in (*self.operands, *self.doubtful)]

    def has(self, *names: str) -> bool:
        return any(option.name in names for option in self.options)

    def values(self, *names: str) -> list[Word]:
        return [option.value for option in self.options if option.name in names and option.value]

    def texts(self, *names: str) -> list[str]:
        return [word.text for word in self.values(*names)]

    def last(self, name: str, default: str = "") -> str:
        """The value that counts, for an option that takes only one."""
        return [default, *self.texts(name)][-1]


def parse(name: str, args: Sequence[str]) -> Invocation:
    """Read the arguments after the installer's name. Positions count from the first of them."""
    installer = PROGRAMS[name].name
    subcommand = PROGRAMS[name].shorthands.get(name, "")
    taken: list[Word] = []
    if not subcommand:
        taken = _find_subcommand(installer, args)
        subcommand = " ".join(word.text for word in taken).replace("plugin ", "self ")
    options: list[Option] = []
    operands: list[Word] = []
    doubtful: list[Word] = []
    program, options_end, after_unknown = None, len(args), False
    for item in option_parser(installer, subcommand).split(args):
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


def _find_subcommand(installer: str, args: Sequence[str]) -> list[Word]:
    known = {word for name in subcommands_of(installer) for word in name.split()}
    words: list[Word] = []
    after_unknown = False
    for item in option_parser(installer, "").split(args):
        if isinstance(item, Word) and (item.text in known or not after_unknown):
            words.append(item)
            if len(words) == 2 or item.text not in GRAMMARS[installer].groups:
                break
        after_unknown = isinstance(item, Option) and item.may_take_next
    return words


def parse_pip(args: Sequence[str]) -> Invocation | None:
    """None if the subcommand fetches no package."""
    command = parse("pip", args)
    return command if command.subcommand in FETCHING_SUBCOMMANDS else None


def parse_any(name: str, args: Sequence[str]) -> Invocation | None:
    return parse_pip(args) if name == "pip" else parse(name, args)


class OptionParser:
    """One option a word, its spellings joined by commas: `--requirement,-r=` takes a value."""

    def __init__(
        self, table: str, *, abbreviations: bool = True, short_equals: bool = False
    ) -> None:
        self._abbreviations = abbreviations
        self._short_equals = short_equals  # `-p=3.12` means 3.12, except to optparse
        self._spellings: dict[str, tuple[str, bool]] = {}
        for entry in table.split():
            spellings = entry.rstrip("=").split(",")
            for spelling in spellings:
                self._spellings[spelling] = (spellings[0][2:], entry.endswith("="))

    def split(self, args: Sequence[str]) -> Iterator[Option | Word]:
        """Options and operands in order. A bare `--` is the option named ""."""
        words = (Word(text, position) for position, text in enumerate(args))
        for word in words:
            if word.text == "--":
                yield Option("", word.position)
                yield from words
            elif word.text.startswith("--"):
                following = "".join(args[word.position + 1 : word.position + 2])
                yield self._long(word, words, following)
            elif word.text.startswith("-") and word.text != "-":
                yield from self._cluster(word, words)
            else:
                yield word

    def _long(self, word: Word, rest: Iterator[Word], following: str) -> Option:
        spelling, equals, attached = word.text.partition("=")
        # An abbreviation that is ambiguous today may be clear to an older release, which lacks
        # the later entries. The first match is the one that such a release would take.
        full = spelling
        if full not in self._spellings and self._abbreviations:
            full = next((each for each in self._spellings if each.startswith(spelling)), full)
        entry = self._spellings.get(full)
        shortened = not equals and full.startswith(f"{spelling}-")
        if shortened and entry and entry[1] and following[:1] == "-" and " " not in following:
            entry = None  # Given no value, it is a later release's own option.
        value = Word(attached, word.position, len(spelling) + 1) if equals else None
        if entry is None:
            return Option(spelling, word.position, value, known=False)
        name, takes_value = entry
        if takes_value and value is None:
            value = next(rest, None)
        lacks_value = takes_value and value is None
        return Option(name, word.position, value, lacks_value=lacks_value, shortened=shortened)

    def _cluster(self, word: Word, rest: Iterator[Word]) -> Iterator[Option]:
        for end, letter in enumerate(word.text[1:], 2):
            entry = self._spellings.get("-" + letter)
            if entry is None:
                yield Option("-" + letter, word.position, known=False)
                return
            name, takes_value = entry
            if takes_value:
                start = end
                if self._short_equals and word.text.startswith("=", end):
                    start += 1
                if word.text[end:]:
                    value: Word | None = Word(word.text[start:], word.position, start)
                else:
                    value = next(rest, None)
                yield Option(name, word.position, value, lacks_value=value is None)
                return
            yield Option(name, word.position)


def readings(name: str, args: Sequence[str], forks: int = _MOST_FORKS) -> Iterator[Sequence[str]]:
    """The arguments with each unknown option taken first as a flag, then as having a value.

    Every other word keeps its place. Without such an option there is one reading.
    """
    command = parse_any(name, args)
    for option in command.options if command and forks else ():
        if ways := _ways_to_read(option, args):
            for way in ways:
                settled = [*args[: option.position], *way, *args[option.position + len(way) :]]
                yield from readings(name, settled, forks - 1)
            return
    yield args


def _ways_to_read(option: Option, args: Sequence[str]) -> list[list[str]]:
    if not (option.may_take_next or (option.shortened and option.value)):
        return []
    word, following = args[option.position], "".join(args[option.position + 1 :][:1])
    as_flag = as_valued = SETTLED
    if not word.startswith("--"):
        # In a cluster. Every installer has the flag -q.
        before, _, after = word.partition(option.name[1])
        as_flag, as_valued = f"{before}q{after}", SETTLED if before == "-" else before
        if after:
            return [[as_flag], [as_valued]]
    if following[:1] in ("", "-") or (option.known and "://" in following):
        return []
    return [[as_flag], [as_valued, SETTLED]]


def programs(name: str, args: Sequence[str]) -> list[Invocation]:
    """The readings in which the installer runs a program."""
    found = (parse(name, each) for each in readings(name, args))
    return [each for each in found if each.program and not each.has("help")]


@lru_cache(maxsize=64)
def option_parser(installer: str, subcommand: str) -> OptionParser:
    if installer == "pip":  # Its tables are whole, since their order matters.
        return OptionParser(grammars.PIP_OPTIONS.get(subcommand, grammars.PIP_GENERAL_OPTIONS))
    grammar = GRAMMARS[installer]
    tables = grammar.options.items()
    general = [table for owners, table in tables if "" in owners.split(",")]
    own = [table for owners, table in tables if subcommand in owners.split(",")]
    return OptionParser(
        " ".join([*general, *own, grammar.unlisted]),
        abbreviations=grammar.abbreviations,
        short_equals=True,
    )


def subcommands_of(installer: str) -> set[str]:
    """Those whose options are known."""
    if installer == "pip":
        return set(FETCHING_SUBCOMMANDS)
    return {name for owners in GRAMMARS[installer].options for name in owners.split(",")}
