"""The manifest.json of a Home Assistant integration. Its `dependencies` are other integrations."""

from collections.abc import Mapping

from slopguard.readers.manifests.json_lists import read_list
from slopguard.readers.source import Source
from slopguard.readers.yaml_document import load_json


def read(source: Source, environ: Mapping[str, str]) -> None:
    read_list(source, load_json(source), "requirements")
