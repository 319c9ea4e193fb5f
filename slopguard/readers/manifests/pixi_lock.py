"""The `pypi` entries of pixi.lock."""

import re
from collections.abc import Mapping

from slopguard.readers.manifests.conda_lock import add_entry, open_yaml_lock
from slopguard.readers.manifests.origins import Origin, address
from slopguard.readers.source import Source

# Conda's packages are most of a lock, and would be most of the time that it takes to parse.
_CONDA_ENTRY = re.compile(r"^( *+)- (?:conda: |kind: conda\n\1  ).*+\n(?:\1  .*+\n)*+", re.M)


def read(source: Source, environ: Mapping[str, str]) -> None:
    text = _CONDA_ENTRY.sub(lambda entry: "\n" * entry[0].count("\n"), source.text)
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
