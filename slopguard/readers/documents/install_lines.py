"""What the install commands of a shell text ask for, and which other package managers it uses."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from slopguard.core.installers import PROGRAMS, options_in_variables
from slopguard.core.model import COMPUTED, Include, Level
from slopguard.readers import manifests
from slopguard.readers.entries import Entry, add_pip_style
from slopguard.readers.source import NO_IGNORES, Excerpt, Source, read_ignores

if TYPE_CHECKING:
    from slopguard.readers.shell.installs import Install
    from slopguard.readers.shell.lexer import Dialect, Token

# After one of these, the rest of an unquoted command is a sentence. None is a well-known project.
_SENTENCE = """
a about above accordingly after again all along already also always an and any anything are as at
automatically be because been before beforehand behind below both but by call calls can cannot
command commands completes could dependencies did directly do does doesn doesnt downloads during
each either else error errors etc every everything fail failed failing fails finishes first
followed for from gives globally had has have here hint hints how if in inside installs instead
instruction instructions into is isn it its just later like line lines locally manually may
message messages might missing must my necessary needed needs no normally not now of on once one
only option optional optionally options or other our output plus prior required requires
respectively returns runs says separately should since so some statement step steps
still such suggestion takes than that the their them then there these they this those though
through throws to too under unless until up uses using usually via was we were what whatever when
where which while will with within without won work worked works would you your yourself
- \u2013 \u2014 // ->
"""
_SENTENCE_WORDS = frozenset(_SENTENCE.split())
_PLACEHOLDER = (
    r"(?i)(?:(?:my|your|some|any|the|other|another|new|example|missing)[-_]?)?"
    r"(?:package|pkg|library|lib|module|project|dependency|plugin|tool|app)"
    r"(?:s|[-_]?(?:names?|\d|[abxyz]))?|your[-_].*|name|foo|bar|baz|x{1,4}|xyz|something|[\d.]++"
)

# Each case is spelt out, since ignoring case would slow the search of every file.
INSTALLER = re.compile(
    "|".join(
        f"{name}(?![a-z])|{name.title()}(?![a-zA-Z])|{name.upper()}(?![A-Z])" for name in PROGRAMS
    )
)
"""Text without a match holds no install command, and the parser is not even loaded for it."""

INDEX_VARIABLE = re.compile(r"(?:PIP|UV)_(?:(?:EXTRA_)?INDEX_URL|FIND_LINKS)|UV_(?:DEFAULT_)?INDEX")

_BUILT = (".whl", ".tar.gz", "dist/*")
_VERSIONED = re.compile(r"[\w.-]++(?:\[[^\]]*+\])?(?:[=<>~!]=|[=<>]\d)")

_SHEBANG = re.compile(r"#! *+(?:\S*/env ++(?:-[iv]*+S *+|--split-string[= ] *+)?)?(.++)")

# Between the words of a command line, or of a JSON or Python list.
_GAP = r"""[\s"',\[]++(?:args["':=\s\[]++)?"""
_AN_OPERAND = rf"(?:{_GAP}-[\w=-]++){{0,8}}[ \"',]++[@\w]"
# By ecosystem, and a word without which the pattern need not be compiled.
_OTHER_MANAGERS = {
    ("conda", "conda"): rf"conda(?:{_GAP}(?:install|create)\b|_install\()",
    ("conda", "mamba"): rf"mamba{_GAP}(?:install|create)\b",
    ("npm", "npx"): r"npx\b(?<![a-z]npx)",
    ("npm", "bun"): rf"bun(?:x|{_GAP}(?:x|add))\b(?<![a-z]bunx)",
    ("npm", "npm"): rf"npm{_GAP}(?:i|install|add|exec|dlx)\b{_AN_OPERAND}",
    ("npm", "yarn"): rf"yarn{_GAP}(?:global |dlx\b|add\b)",
    ("npm", "npm:"): r"(?<![\w-])npm:[@\w]",
    ("Cargo", "cargo"): rf"cargo{_GAP}(?:b?install|add)\b",
    ("RubyGems", "gem "): rf"\bgem{_GAP}install\b",
    ("Go", "go install"): r"go install [\w./-]++@",
}


def read_script(
    source: Source,
    dialect: Dialect = "posix",
    *,
    prose: bool = False,
    indexes: Sequence[str] = (),
    variables: Iterable[tuple[str, str]] = (),
    folder: str = "",
    into: Source | None = None,
) -> None:
    """`indexes`, `variables` and `folder` are what the file around the script sets for it.

    `into` is that file, if the script is an excerpt. It absorbs what was found.
    """
    if not INSTALLER.search(source.text):
        return
    from slopguard.readers.shell.script import find_installs  # Few files get this far.

    for install in find_installs(source.text.replace("\u00a0", " "), dialect, prose=prose):
        if install.too_complex:
            level = Level.WARN if prose else Level.UNVERIFIED
            source.problem(
                install.program.start,
                "this command is too long or too deeply nested to read",
                level,
            )
            continue
        inherited = options_in_variables(install.installer, dict(variables))
        install = install._replace(options=(*inherited, *install.options))
        _add_requirements(source, _without_prose(install) if prose else install, prose, indexes)
        # A pattern such as dist/*.whl stands for the project's own build.
        if not prose and any(not word.text.endswith(_BUILT) for word in install.unknown):
            source.unchecked.append(COMPUTED)
        where = posixpath.join(folder, install.folder) if install.folder else folder
        for files, constraint in (
            (install.requirement_files, False),
            (install.doubtful_files, False),
            (install.constraint_files, True),
        ):
            for file in files:
                at = source.locate(file.start, file.end - file.start, "command")
                include = Include(file.text, at, constraint, optional=True, folder=where)
                source.includes.append(include._replace(options=install.options))
    if into:
        into.absorb(source)


def _without_prose(install: Install) -> Install:
    """Ends the requirements where a sentence takes over, and leaves placeholders out."""
    requirements: list[Token] = []
    doubtful: list[Token] = []
    words = [(each, requirements) for each in install.requirements]
    if install.doubtful:
        words += [(each, doubtful) for each in install.doubtful]
        words.sort(key=lambda pair: pair[0].start)
    for word, kind in words:
        bare = word.text.rstrip(".,:")
        ends_clause = bare != word.text and bare[-1:].isalnum() and "/" not in bare
        kept = word.cut(0, len(bare)) if ends_clause else word
        if kept.text.lower() in _SENTENCE_WORDS:
            break
        if not re.fullmatch(_PLACEHOLDER, re.split(r"[\[=<>~!]", kept.text)[0]):
            kind.append(kept)
        if ends_clause and not word.text.endswith(","):
            break
    return install._replace(requirements=tuple(requirements), doubtful=tuple(doubtful))


def _add_requirements(source: Source, install: Install, prose: bool, around: Sequence[str]) -> None:
    indexes = tuple(dict.fromkeys([*around, *(index.text for index in install.indexes)]))
    # The last tells which words belong to one command, since that may span lines.
    start = source.locate(install.program.start, 0, "command")
    options = (*install.options, f"at={start.line}:{start.column}")
    words = [(word, False) for word in install.requirements]
    words += [(word, True) for word in install.editables]
    for number, (word, editable) in enumerate(words + [(each, False) for each in install.doubtful]):
        if not word.text:
            continue
        found = _Scratch(source)
        ignores = _ignores(source, word)
        add_pip_style(
            Entry(found, word.text, word.offset_of, "command", ignores), editable=editable
        )
        if install.no_index and not any("://" in index for index in indexes):
            continue  # It comes from a local folder of wheels.
        if number >= len(words):
            doubt = not install.needs_doubtful
            found.mentions[:] = [replace(each, may_be_value=doubt) for each in found.mentions]
            found.problems[:] = [each for each in found.problems if each.rule != "unreadable"]
        faulty = any(problem.rule == "unreadable" for problem in found.problems)
        if not (prose and faulty) or _VERSIONED.match(word.text):
            source.mentions += [
                replace(each, indexes=indexes, options=options) for each in found.mentions
            ]
        if not prose:
            # What pip cannot parse it does not install, so a fault here only warns.
            kept = (each for each in found.problems if not ignores & {"*", each.rule})
            source.problems += [replace(each, level=Level.WARN) for each in kept]


class _Scratch(Source):
    """Holds findings that may yet be dropped. Its locations are those of the given source."""

    def __init__(self, source: Source) -> None:
        super().__init__(source.path, "")
        self.locate = source.locate  # type: ignore[method-assign]


def _ignores(source: Source, word: Token) -> frozenset[str]:
    at = source.locate(word.start, 0, "command")
    if "slopguard:" not in at.text:
        return NO_IGNORES
    line = Source(at.path, at.text.replace("<!--", "   #"), at.line, at.cell)
    rules = read_ignores(line, 0, len(line.text))
    source.problems += [each for each in line.problems if each not in source.problems[-5:]]
    return rules


def read_shebang(source: Source) -> None:
    if found := _SHEBANG.match(source.text):
        # The system adds the script's path as the last argument.
        script = Excerpt(source, [(found[1], found.start(1)), (" ./script.py", found.end())])
        read_script(script, into=source)


def read_system_list(source: Source) -> None:
    """A list for apt or its like."""
    source.unchecked.append("system packages")


def note_other_managers(source: Source) -> None:
    candidates = [key for key in _OTHER_MANAGERS if key[1] in source.text]
    text = re.sub(r"(?m)(?<!\S)#.*+", "", source.text) if candidates else ""
    for ecosystem, word in candidates:
        if re.search(_OTHER_MANAGERS[ecosystem, word], text):
            source.unchecked.append(ecosystem)
    if "mise " in source.text:
        manifests.applications.read_mise_commands(source)
