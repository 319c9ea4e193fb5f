"""langgraph.json: what is installed into the image of a LangGraph server."""

from collections.abc import Mapping

from slopguard.readers.documents import dockerfile
from slopguard.readers.documents.excerpt import Excerpt, aligned
from slopguard.readers.manifests.json_lists import read_list
from slopguard.readers.source import Source
from slopguard.readers.yaml_document import Node, load_json

_JAVASCRIPT = (".js", ".mjs", ".cjs", ".ts", ".mts", ".cts")


def read(source: Source, environ: Mapping[str, str]) -> None:
    root = load_json(source)
    if not _is_javascript(root):
        read_list(source, root, "dependencies")
    pieces = []
    for line in root.get("dockerfile_lines").items:
        pieces += [*aligned(source, line.text, line.start, line.end), ("\n", line.end)]
    script = Excerpt(source, pieces)
    dockerfile.read(script, environ)
    source.absorb(script)


def _is_javascript(root: Node) -> bool:
    """A graph is "file:name", or an object with that as its `path`."""
    graphs = [graph.text or graph.get("path").text for _, graph in root.get("graphs").pairs]
    return bool(graphs) and all(each.partition(":")[0].endswith(_JAVASCRIPT) for each in graphs)
