"""Documentation and chat answers: prose with code in it."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from slopguard.core.installers import STEMS
from slopguard.readers.documents.blocks import (
    Block,
    loose_requirements,
    markdown_blocks,
    read_prose,
    read_whole_imports,
    rest_blocks,
)
from slopguard.readers.documents.examples import (
    FILE_NAME,
    PLAIN_LABELS,
    PYTHON_LABELS,
    read_as,
    read_block,
)
from slopguard.readers.documents.install_lines import INSTALLER
from slopguard.readers.entries import add_pip_style
from slopguard.readers.heads import is_certain_entry
from slopguard.readers.manifests.requirements import logical_lines
from slopguard.readers.source import Excerpt, Source, substitute

_TREE_FOLDER = re.compile(r"(?:[\u251c\u2514]\u2500*+|[|`+]--) *+(\w++)/|^[ \t]*+(\w++)/ *+$", re.M)
_FILE_TITLE = re.compile(
    r"^[\s#*`_>\d.)(-]*+(?:(?:file(?:name)?|create|in|save as)\b[\s:*`]*+)?([\w./-]+\.py)\b"
    r"|[\u251c\u2514|`+][\u2500-]++ *+([\w./-]+\.py)\b",
    re.IGNORECASE,
)
_SAYS_TO_SAVE = re.compile(r"(?i)\b(?:save|create|put|cat|called|named|file)\b")
_WARNS_AGAINST = re.compile(r"(?i)\b(?:not|never|avoid|rename|shadow\w*+|conflict\w*+)\b|n't\b")
# Projects go by such names too: discord.py, web3.py.
_LIBRARY = re.compile(
    r"(?i)\binstall(?:ing)? [`*]*+[\w.-]+\.py\b"
    r"|(?<![\w.-])[\w.-]+\.py[`*]*+ (?:library|package|framework|wrapper|sdk|is an?)\b"
)

_EXAMPLE = "the import is in an example"

# One character for one, so that columns hold.
_TYPOGRAPHY = str.maketrans(
    "\u00a0\u202f\u2009\u2003\u2002\u3000\u201c\u201d\u201e\u2018\u2019\u2011\u2010\u2212",
    '      """\'\'---',
)
_INVISIBLE = re.compile(
    r"\x1b\[[0-9;]*+m|[\0\u200b\u2060\ufeff\u00ad]|(?<= )[\u2013\u2014](?=[a-zA-Z-])"
)

_NONSENSE = ("foo", "bar", "baz", "foobar", "spam", "eggs", "example")
# As in `mkdocs-foo-plugin`. The others are words of real names too, such as `progress-bar`.
_NONSENSE_PARTS = frozenset(("foo", "baz", "foobar"))
_THING = r"(?:package|pkg|library|lib|module|project|dependency|dep|plugin|tool|app|extension)s?"
_OWNER = r"(?:your|my|some|the|this|that|another|other|any|a|new|example|sample|desired|missing)"
_PLACEHOLDER_PACKAGE = re.compile(
    rf"(?:{_OWNER}-?){{1,2}}(?:(?:python|private|cool|awesome|custom)-?)?{_THING}"
    r"(?:-?name)?(?:-?\d|-[a-c])?"
    r"(?:-here)?|(?:package|pkg|library|module|project|dependency|plugin|tool)s?"
    r"(?:-?names?)?(?:-?\d|-?[a-cxyz]|-here)?|(?:lib|app)-name|name(?:-of-.*)?|your-.*"
    rf"|my-.*-{_THING}|x{{3,}}|xyz|[xyz]"
)
_PLACEHOLDER_MODULE = re.compile(
    rf"{_OWNER}_?(?:{_THING}|site|script|code|file|models?)(?:_?name)?\d?|your_\w*|my_\w*"
    r"|(?:package|module|project|app)_?name"
)


def read_markdown(source: Source) -> None:
    if _may_name_packages(source.text):
        _read_page(source, markdown_blocks, answer=False)


def _may_name_packages(text: str) -> bool:
    words = ("import", *STEMS, "require", "dependenc")
    lowered = text.lower()
    return any(word in lowered for word in words)


def _read_page(source: Source, split: Callable[[Source], Iterable[Block]], *, answer: bool) -> None:
    page = _as_typed(source)
    found = Source(source.path, "")
    defined = _DefinedModules(page.text)
    for block in split(page):
        if block.label is None:
            read_prose(block.source, sentences=answer)
            read_whole_imports(block.source, indented=not answer)
            if answer:
                listed = Excerpt(block.source, loose_requirements(block.source))
                read_as("requirements", listed)
                found.absorb(listed)
        else:
            read_block(block, answer=answer)
            defined.add_block(block)
        found.absorb(block.source)
    source.mentions += [
        mention
        for mention in dict.fromkeys(found.mentions)
        if not is_placeholder(mention.name, documentation=not answer)
    ]
    source.includes += dict.fromkeys(found.includes)
    source.python_parts += found.python
    own = defined.names()
    for statement in dict.fromkeys(found.imports):
        module = statement.module
        if module.partition(".")[0] in own or _is_placeholder_module(module):
            continue
        if not answer and not statement.excuse:
            statement = statement._replace(excuse=_EXAMPLE)
        source.imports.append(statement)
    if answer:
        source.problems += dict.fromkeys(found.problems)


def _as_typed(source: Source) -> Source:
    """Undo what a chat window or a word processor did to the code."""
    if source.text.isascii() and "\x1b" not in source.text and "\0" not in source.text:
        return source
    plain = Excerpt(source, [(source.text.translate(_TYPOGRAPHY), 0)])

    def typed(found: re.Match[str]) -> str:
        if found[0] not in "\u2013\u2014":
            return ""
        following = plain.text[found.end() : found.end() + 2]
        return "--" if len(following) == 2 and following.isalpha() else "-"

    return substitute(plain, _INVISIBLE, typed)


class _DefinedModules:
    """The modules that a page has its reader create. Importing one names no project."""

    def __init__(self, text: str) -> None:
        lines = (line for line in text.split("\n") if ".py" in line and len(line) < 400)
        self._mentions = Counter(module for line in lines for module in _defined_by(line))
        self._certain = {name for pair in _TREE_FOLDER.findall(text) for name in pair}

    def add_block(self, block: Block) -> None:
        """Once it is read. A file that imports the module it is named for does not define it."""
        text, label = block.source.text, block.label or ""
        imported = {each.module.partition(".")[0] for each in block.source.imports}
        for title in (block.heading, text.lstrip().partition("\n")[0][:400]):
            self._mentions.subtract(
                name for name in _defined_by(title) if name in imported and f"{name}/" not in title
            )
        is_code = label in PLAIN_LABELS and not INSTALLER.match(text.lstrip("$ \n"))
        if text.strip() and (is_code or label in PYTHON_LABELS or label.endswith(".py")):
            self._certain.update(
                name
                for name in modules_in(block.heading)
                if name not in imported or f"{name}/" in block.heading
            )

    def names(self) -> set[str]:
        return self._certain | set(+self._mentions)


def _defined_by(line: str) -> Iterator[str]:
    if title := _FILE_TITLE.search(_LIBRARY.sub("", line)):
        yield from modules_in(title[1] or title[2])
    elif _SAYS_TO_SAVE.search(line) and 'File "' not in line and not _WARNS_AGAINST.search(line):
        yield from modules_in(line)


def _is_placeholder_module(module: str) -> bool:
    return _PLACEHOLDER_MODULE.fullmatch(module.partition(".")[0].lower()) is not None


def read_rest(source: Source) -> None:
    if _may_name_packages(source.text):
        _read_page(source, rest_blocks, answer=False)


def read_answer(source: Source) -> None:
    _read_page(source, markdown_blocks, answer=True)


def modules_in(text: str) -> Iterator[str]:
    """The top-level names under which the Python files in a text could be imported."""
    for name in FILE_NAME.findall(_LIBRARY.sub("", text)):
        path = name.rstrip(".")
        if path.endswith(".py") and not path.startswith("/") and "site-packages" not in path:
            yield from path.removesuffix(".py").split("/")


def read_notes(source: Source) -> None:
    read_rest(source)
    known = {each.location.line for each in source.mentions}
    pinned = source.part(0, len(source.text))
    for line in logical_lines(pinned, {}):
        # "Python>=3.9" says what to run it on.
        is_package = not line.text.lower().startswith(("-", "python>", "python=", "python "))
        if is_package and is_certain_entry(line.text):
            add_pip_style(line)
    source.mentions += [each for each in pinned.mentions if each.location.line not in known]


def is_placeholder(name: str, *, documentation: bool = False) -> bool:
    if documentation and (name in _NONSENSE or not _NONSENSE_PARTS.isdisjoint(name.split("-"))):
        return True
    return _PLACEHOLDER_PACKAGE.fullmatch(name) is not None
