"""reStructuredText in a repository."""

from collections.abc import Mapping

from slopguard.readers.decoding import decode_toml
from slopguard.readers.documents.install_lines import may_name_packages
from slopguard.readers.source import Source

decode = decode_toml


def read(source: Source, environ: Mapping[str, str]) -> None:
    if may_name_packages(source.text):
        from slopguard.readers.documents.blocks import rest_blocks
        from slopguard.readers.documents.pages import read_page

        read_page(source, rest_blocks, answer=False)
