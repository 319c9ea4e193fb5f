"""The `pypi` entries of pixi.lock."""

import re
from collections.abc import Mapping

from slopguard.core.model import Name, normalise
from slopguard.readers.manifests.conda_lock import add_entry, open_yaml_lock
from slopguard.readers.manifests.edges import Edges, names_required
from slopguard.readers.manifests.origins import Origin, address
from slopguard.readers.source import Source

# Conda's packages are most of a lock, and would be most of the time that it takes to parse.
_CONDA_ENTRY = re.compile(r"^( *+)- (?:conda: |kind: conda\n\1  ).*+\n(?:\1  .*+\n)*+", re.M)


def read(source: Source, environ: Mapping[str, str]) -> None:
    text = _CONDA_ENTRY.sub(lambda entry: "\n" * entry[0].count("\n"), source.text)
    edges, optional = Edges(), list[tuple[str, Name]]()
    with open_yaml_lock(source, text, range(4, 8)) as (lock, root):
        environments = (environment for _, environment in root.get("environments").pairs)
        named = (index.text for each in environments for index in each.get("indexes").items)
        indexes = tuple(dict.fromkeys(named))
        for package in dict.fromkeys(root.get("packages").items):
            place = package.get("pypi").text
            if package.get("kind").text == "pypi":  # Before version 6.
                place = package.get("url").text or package.get("path").text
            if not place:
                continue
            if "://" not in place:
                origin = Origin(path=place)
            elif place.startswith(("http://", "https://")):
                index = package.get("index").text
                origin = Origin((index,) if index else indexes)
            else:
                origin = address(place.removeprefix("direct+"))
            add_entry(lock, package, origin, place, package.get("sha256").text)
            name = package.get("name").text
            for line in (each.text for each in package.get("requires_dist").items):
                if "extra" in line.partition(";")[2]:
                    optional += ((name, each) for each in names_required([line]))
                else:
                    edges.add(name, names_required([line]))
            if place in (".", "./"):
                edges.projects.add(normalise(name))
    # The lock lists every extra, chosen or not, so one counts only where nothing else explains.
    explained = {each for required in edges.requires.values() for each in required}
    for name, required in optional:
        if required not in explained:
            edges.add(name, [required])
    edges.set_chains(source)
