"""Pipfile.lock."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from slopguard.core.model import LockedFile
from slopguard.readers.manifests.locked import sha256_in, unknown_version
from slopguard.readers.manifests.pipfile import add_package, index_table
from slopguard.readers.source import Source, quoted
from slopguard.readers.yaml_document import Node, load_json


def read(source: Source, environ: Mapping[str, str]) -> None:
    known = len(source.problems)
    root = load_json(source)
    broken = len(source.problems) > known
    meta = root.get("_meta")
    version = meta.get("pipfile-spec")
    if message := unknown_version(version.text, [6]):
        source.problem(version.start, message)
    indexes = index_table([_table(each) for each in meta.get("sources").items])
    for category, packages in root.pairs:
        if category.text == "_meta":
            continue
        if packages.shape != "map":
            source.problem(packages.start, f"{quoted(category.text)} should be an object")
        for name, package in packages.pairs:
            count = len(source.mentions)
            add_package(name.entry(source, "lock"), _table(package), indexes)
            if len(source.mentions) > count and not source.mentions[-1].url:
                source.mentions[-1] = replace(source.mentions[-1], files=_files(package))
    if broken:
        del source.problems[known + 1 :]


def _files(package: Node) -> tuple[LockedFile, ...]:
    """Pipenv gives digests, and no file names."""
    digests = (sha256_in(each.text) for each in package.get("hashes").items)
    return tuple(LockedFile("", digest) for digest in digests if digest)


def _table(node: Node) -> dict[str, Any]:
    return {
        key.text: [item.text for item in value.items] or value.text
        for key, value in node.pairs
        if key.text != "editable"
    }
