"""environment.yml. Only its pip list names projects of a Python index."""

import re
from collections.abc import Mapping

from slopguard.readers.manifests.conda_specs import add_conda_package
from slopguard.readers.manifests.origins import one_install
from slopguard.readers.manifests.requirements import LineReader
from slopguard.readers.source import Source
from slopguard.readers.yaml_document import load_yaml

_PIP_KEY = re.compile(r"""\bpip["']?\s*+:""")


def read(source: Source, environ: Mapping[str, str]) -> None:
    has_pip_list = _PIP_KEY.search(source.text) is not None
    if not has_pip_list and "dependencies" not in source.text:  # The name has other uses too.
        return
    known = len(source.problems)
    root = load_yaml(source)
    broken = len(source.problems) > known
    lines = LineReader()
    items = dict.fromkeys(root.get("dependencies").items)
    for item in items:
        if item.shape == "scalar":
            add_conda_package(source, item.text)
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
    if not has_pip_list:  # Nothing in it was to be checked.
        del source.problems[known:]
    elif broken:
        del source.problems[known + 1 :]
