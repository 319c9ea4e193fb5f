"""The modules that a page defines itself, as opposed to those that it only mentions."""

import re
from collections import Counter
from collections.abc import Iterator

from slopguard.readers.documents.blocks import Block
from slopguard.readers.documents.examples import FILE_NAME, PYTHONS, UNTELLING
from slopguard.readers.documents.install_lines import INSTALLER

_TREE_FOLDER = re.compile(r"(?:[\u251c\u2514]\u2500*+|[|`+]--) *+(\w++)/|^[ \t]*+(\w++)/ *+$", re.M)
_TITLE = re.compile(
    r"^[\s#*`_>\d.)(-]*+(?:(?:file(?:name)?|create|in|save as)\b[\s:*`]*+)?([\w./-]+\.py)\b"
    r"|[\u251c\u2514|`+][\u2500-]++ *+([\w./-]+\.py)\b",
    re.IGNORECASE,
)
_SAVED = re.compile(r"(?i)\b(?:save|create|put|cat|called|named|file)\b")
_WARNING = re.compile(r"(?i)\b(?:not|never|avoid|rename|shadow\w*+|conflict\w*+)\b|n't\b")
# Projects go by such names too: discord.py, web3.py.
_LIBRARY = re.compile(
    r"(?i)\binstall(?:ing)? [`*]*+[\w.-]+\.py\b"
    r"|(?<![\w.-])[\w.-]+\.py[`*]*+ (?:library|package|framework|wrapper|sdk|is an?)\b"
)


class DefinedModules:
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
        is_code = label in UNTELLING and not INSTALLER.match(text.lstrip("$ \n"))
        if text.strip() and (is_code or label in PYTHONS or label.endswith(".py")):
            self._certain.update(
                name
                for name in modules_in(block.heading)
                if name not in imported or f"{name}/" in block.heading
            )

    def names(self) -> set[str]:
        return self._certain | set(+self._mentions)


def modules_in(text: str) -> Iterator[str]:
    """The top-level names under which the Python files in a text could be imported."""
    for name in FILE_NAME.findall(_LIBRARY.sub("", text)):
        path = name.rstrip(".")
        if path.endswith(".py") and not path.startswith("/") and "site-packages" not in path:
            yield from path.removesuffix(".py").split("/")


def _defined_by(line: str) -> Iterator[str]:
    if title := _TITLE.search(_LIBRARY.sub("", line)):
        yield from modules_in(title[1] or title[2])
    elif _SAVED.search(line) and 'File "' not in line and not _WARNING.search(line):
        yield from modules_in(line)
