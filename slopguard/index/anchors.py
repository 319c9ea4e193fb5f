"""The links and meta tags of an HTML page. Most indexes answer in JSON, and never need this."""

from html.parser import HTMLParser
from typing import NamedTuple


class Anchor(NamedTuple):
    tag: str
    """The opening tag, as it is written."""
    attributes: dict[str, str]
    label: list[str]


class Tags(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.base = ""
        self.meta: dict[str, str] = {}
        self.anchors: list[Anchor] = []
        self._in_anchor = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = {key: value or "" for key, value in attrs}
        if tag == "a" and attributes.get("href"):
            self.anchors.append(Anchor(self.get_starttag_text() or "", attributes, []))
            self._in_anchor = True
        elif tag == "base":
            self.base = self.base or attributes.get("href", "")
        elif tag == "meta" and "content" in attributes:
            self.meta.setdefault(attributes.get("name", ""), attributes["content"])

    def handle_endtag(self, tag: str) -> None:
        self._in_anchor &= tag != "a"

    def handle_data(self, data: str) -> None:
        if self._in_anchor:
            self.anchors[-1].label.append(data)
