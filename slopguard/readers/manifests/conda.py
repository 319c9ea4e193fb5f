"""environment.yml. Only its pip list names projects of a Python index."""

import re
from collections.abc import Mapping

from slopguard.readers.manifests.origins import one_install
from slopguard.readers.manifests.requirements import LineReader
from slopguard.readers.source import Source
from slopguard.readers.yaml_document import load_yaml

_PIP_KEY = re.compile(r"""\bpip["']?\s*+:""")


def read(source: Source, environ: Mapping[str, str]) -> None:
    if not _PIP_KEY.search(source.text):  # Files of this name also configure other things.
        return
    known = len(source.problems)
    root = load_yaml(source)
    broken = len(source.problems) > known
    lines = LineReader()
    items = dict.fromkeys(root.get("dependencies").items)
    with one_install(source):
        for pip in dict.fromkeys(item.get("pip") for item in items if item.shape == "map"):
            if pip.text or pip.pairs:
                source.problem(pip.start, "'pip' should be a list, so it was not checked")
            for node in dict.fromkeys(pip.items):
                if node.shape != "scalar":
                    source.problem(node.start, "this should be a requirement; it was not checked")
                elif text := node.text.partition(" #")[0].strip():
                    # conda writes the list to a file beside this one, and pip takes `file:x`.
                    lines.read(node.entry(source)._replace(text=text.replace("-r file:", "-r ")))
    if broken:
        del source.problems[known + 1 :]
