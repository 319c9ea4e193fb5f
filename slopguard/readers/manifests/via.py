"""The `# via` comments of pip-compile, `uv pip compile` and `uv export`."""

import re
from collections.abc import Iterator

from slopguard.core.model import Name, is_valid_name, normalise
from slopguard.readers.manifests.edges import Edges

# On the comment's own line, or one on each of the lines below it.
_VIA = re.compile(r"# via\b(.*+(?:\n[ \t]*+#[ \t]{2}.*+)*+)")
_REQUIRER = re.compile(r"([\w.-]++)(?:\[[\w.-]*+\])?(?:==\S++)?( \(.*+)?")
_INPUTS = ("-r ", "(")


def edges_in(blocks: list[tuple[Name, str]]) -> Edges:
    """Each block is a requirement's name, and the text from its line up to the next one's."""
    edges = Edges()
    listed = {name for name, _ in blocks}
    for name, text in blocks:
        for label in _labels(text):
            if label.startswith(_INPUTS):
                edges.asked_for.add(name)
            elif (found := _REQUIRER.fullmatch(label)) and is_valid_name(found[1]):
                edges.add(found[1], [name])
                # "app (pyproject.toml)", or in an export the project, which has no pin.
                if found[2] or normalise(found[1]) not in listed:
                    edges.projects.add(normalise(found[1]))
    return edges


def _labels(text: str) -> Iterator[str]:
    if comment := _VIA.search(text):
        for label in comment[1].replace(",", "\n").split("\n"):
            yield label.strip(" \t#")
