"""Requirements files, read as pip reads them, and requirements given as arguments."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from slopguard.core.model import Kind, Name, Reading, is_valid_name, normalise
from slopguard.readers import manifests
from slopguard.readers.entries import (
    TOO_LONG,
    VARIABLE,
    Edges,
    Entry,
    add_conda_package,
    add_include,
    add_pip_style,
    add_standard,
)
from slopguard.readers.source import (
    MAX_LINE_LENGTH,
    MAX_MENTIONS,
    NO_IGNORES,
    OverLimit,
    Piece,
    Source,
    offset_map,
    read_ignores,
)

_COMMENT = re.compile(r"#(?<!\S#)")

# A compiled file names an entry's requirers after `# via`, or on the lines below that.
_VIA = re.compile(r"# via\b(.*+(?:\n[ \t]*+#[ \t]{2}.*+)*+)")
_REQUIRER = re.compile(r"([\w.-]++)(?:\[[\w.-]*+\])?(?:==\S++)?( \(.*+)?")

# The output of `conda list --export`, which is often saved as requirements.txt. Its lines are
# `name=version=build`. Only those whose build is `pypi_0` come from a Python index.
# Every requirements file is tried, and few are conda's, so the patterns are compiled on first use.
_CONDA_HEADERS = ("# $ conda create --name", "# packages in environment at ", "@EXPLICIT")
_CONDA_WITH_BUILD = r"[\w.-]++=[\w.+!]++=[\w.+]++"
# The second is a row of plain `conda list`: name, version, build and perhaps the channel.
_CONDA_PACKAGE = (
    r"(?:[\w./-]++::)?([\w.-]++)(?:=([\w.+!*]++)(?:=([\w.+]++))?"
    r"|\s++(\d[\w.+!]*+)\s++([\w.+]++)(?:\s++\S++)?)"
)
_CONDA_EXPLICIT = r"@EXPLICIT|\w++://\S+/(?:noarch|(?:linux|osx|win)-\w++)/[^/]++"

_FIRST_OPTION = re.compile(r"(?:^| )-")
# The options of nearly every file. The option parser takes long over thousands of hashes.
_ONLY_HASHES = re.compile(r"(?:[ \t]*+--hash=sha(?:256|384|512):[0-9a-f]++(?![^ \t]))++")
_SHA256 = re.compile(r"sha256:(\w++)")
_PLAIN_INCLUDE = re.compile(r"-([rc]) ++([\w./-]++)")
_TYPICAL_LINE = re.compile(
    r"--?[a-zA-Z]|\.{1,2}(?:$|[/\[])|[a-z+]++://"
    r"|[A-Za-z0-9][\w.-]*+\s*+(?:\[[\w\s,.-]*+\]\s*+)?(?:$|[=!~]=|[<>;@\\]|\([=!~<>]|--hash)"
)


def read_requirements(source: Source) -> None:
    is_from_conda = _is_conda_export(source.text)
    has_via = "# via" in source.text
    starts: list[tuple[int, Name | None]] = []
    try:
        for count, entry in enumerate(logical_lines(source, source.environ)):
            if count == MAX_MENTIONS:  # Lines of options take time too.
                raise OverLimit(MAX_MENTIONS, "requirements and options")
            known = len(source.mentions)
            if not (is_from_conda and _add_conda_line(entry)):
                add_line(entry)
            if has_via:
                name = source.mentions[-1].name if len(source.mentions) > known else None
                starts.append((entry.offset_of(0), name))
        spans = pairwise([*starts, (len(source.text), None)])
        if blocks := [(name, source.text[start:end]) for (start, name), (end, _) in spans if name]:
            _via_edges(blocks).set_chains(source)
    finally:
        if indexes := tuple(dict.fromkeys(source.indexes)):
            source.mentions[:] = [replace(each, indexes=indexes) for each in source.mentions]


def _is_conda_export(text: str) -> bool:
    lines = [line.strip() for line in text[:20_000].split("\n")]
    if any(line.startswith(_CONDA_HEADERS) for line in lines):
        return True
    entries = [line for line in lines if line and not line.startswith("#")]
    likely = (line for line in entries if line.count("=") == 2 and "==" not in line)
    return 2 * sum(bool(re.fullmatch(_CONDA_WITH_BUILD, line)) for line in likely) > len(entries)


def _add_conda_line(line: Entry) -> bool:
    """False for a line that conda did not write, which was most likely added for pip."""
    package = re.fullmatch(_CONDA_PACKAGE, line.text)
    if package and "pypi_0" in (package[3], package[5]):
        add_standard(line._replace(text=f"{package[1]}=={package[2] or package[4]}"))
    elif package:
        add_conda_package(line.source, package[1])
    elif re.fullmatch(_CONDA_EXPLICIT, line.text):
        line.source.unchecked.append("conda")
    else:
        return False
    return True


def _via_edges(blocks: list[tuple[Name, str]]) -> Edges:
    """Each block is a requirement's name, and the text from its line up to the next one's."""
    edges = Edges()
    listed = {name for name, _ in blocks}
    for name, text in blocks:
        via = _VIA.search(text)
        for line in via[1].replace(",", "\n").split("\n") if via else ():
            label = line.strip(" \t#")
            if label.startswith(("-r ", "(")):
                edges.asked_for.add(name)
            elif (found := _REQUIRER.fullmatch(label)) and is_valid_name(found[1]):
                edges.add(found[1], [name])
                # "app (pyproject.toml)", or in an export the project, which has no pin.
                if found[2] or normalise(found[1]) not in listed:
                    edges.projects.add(normalise(found[1]))
    return edges


def read_arguments(arguments: Sequence[str], kind: Kind = "requirement") -> Reading:
    """Each argument is one requirement, address or path, and counts as a line."""
    source = Source("<command line>", "")
    for number, argument in enumerate(arguments[:MAX_MENTIONS], start=1):
        line = Source(source.path, argument.replace("\r", " ").replace("\n", " "), number)
        entry = Entry(line, line.text, lambda at: at, kind).piece(line.text.strip())
        if len(argument) > MAX_LINE_LENGTH:
            entry.problem(TOO_LONG)
        elif entry.text:
            add_pip_style(entry)
        else:
            entry.problem("cannot read this requirement: it is empty")
        source.mentions += line.mentions
        source.problems += line.problems
        source.local_paths += line.local_paths
    if len(arguments) > MAX_MENTIONS:
        source.problem(None, str(OverLimit(MAX_MENTIONS, "requirements")))
    return source.reading()


def add_line(line: Entry) -> None:
    """One line of a requirements file: a requirement, options, or both."""
    if plain := _PLAIN_INCLUDE.fullmatch(line.text):
        add_include(line.piece(plain[2]), constraint=plain[1] == "c")
        return
    first_option = _FIRST_OPTION.search(line.text)
    split = first_option.end() - 1 if first_option else len(line.text)
    if requirement := line.text[:split].strip():
        mentions, known = line.source.mentions, len(line.source.mentions)
        add_pip_style(line._replace(text=requirement))
        if first_option and len(mentions) > known:
            hashes = " ".join(_SHA256.findall(line.text, split)).lower()
            mentions[-1] = replace(mentions[-1], hashes=hashes)
    if first_option and not _ONLY_HASHES.fullmatch(line.text, split):
        manifests.pip_options.add_options(line, split, has_requirement=bool(requirement))


def logical_lines(source: Source, environ: Mapping[str, str]) -> Iterator[Entry]:
    for pieces in _joined(source.text):
        line = "".join(text for text, _ in pieces)
        comment = _COMMENT.search(line)
        code = line[: comment.start()] if comment else line
        text = code.strip()
        if not text:
            continue
        offset_of = offset_map(pieces)
        margin = len(code) - len(code.lstrip())
        if len(text) > MAX_LINE_LENGTH:
            source.problem(offset_of(margin), TOO_LONG)
            continue
        ignores = NO_IGNORES
        if comment and "slopguard" in line:
            ignores = read_ignores(source, offset_of(comment.start()), offset_of(len(line)))
        entry = Entry(source, line, offset_of, ignores=ignores).cut(margin, margin + len(text))
        yield _expand(entry, environ) if environ and "${" in text else entry


def _joined(text: str) -> Iterator[list[Piece]]:
    # splitlines() also breaks at form feeds and the like, which end a comment for pip.
    pieces: list[Piece] = []
    offset = 0
    for line in text.splitlines():
        if line.lstrip().startswith("#"):
            yield [*pieces, (" " + line, offset - 1)]
            pieces = []
        elif line.endswith("\\"):
            pieces.append((line.strip("\\"), offset + len(line) - len(line.lstrip("\\"))))
        else:
            yield [*pieces, (line, offset)]
            pieces = []
        offset += len(line) + 1
    if pieces:
        yield pieces


def _expand(entry: Entry, environ: Mapping[str, str]) -> Entry:
    text = entry.text
    unchanged = len(text)
    for variable in VARIABLE.finditer(entry.text):
        # One after the other, as pip does it: a value may hold a later variable.
        if (value := environ.get(variable[0][2:-1])) and len(text) <= MAX_LINE_LENGTH:
            text = text.replace(variable[0], value)
            unchanged = min(unchanged, variable.start())
    if text == entry.text:
        return entry
    return entry._replace(
        text=text, offset_of=lambda at: entry.offset_of(min(at, unchanged)), expanded=True
    )


def recognises(text: str) -> bool:
    if _is_conda_export(text):
        return True
    lines = [entry.text for entry in logical_lines(Source("", text), {})]
    return 2 * sum(_TYPICAL_LINE.match(line) is not None for line in lines) >= len(lines)
