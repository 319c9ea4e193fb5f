"""A list of requirements in a JSON manifest."""

from slopguard.readers.entries import add_pip_style
from slopguard.readers.source import Source, quoted
from slopguard.readers.yaml_document import Node


def read_list(source: Source, root: Node, key: str) -> None:
    listed = root.get(key)
    if listed.pairs or listed.text not in ("", "null"):
        source.problem(listed.start, f"{quoted(key)} should be a list, so it was not checked")
    for item in listed.items:
        if item.shape != "scalar":
            source.problem(item.start, "this should be a requirement; it was not checked")
        elif text := item.text.strip():
            add_pip_style(item.entry(source).piece(text))
