"""Markdown in a repository: documentation, and instructions for agents."""

from collections.abc import Mapping

from slopguard.readers.documents.blocks import markdown_blocks
from slopguard.readers.documents.install_lines import may_name_packages
from slopguard.readers.documents.pages import read_page
from slopguard.readers.source import Source


def read(source: Source, environ: Mapping[str, str]) -> None:
    if may_name_packages(source.text):
        read_page(source, markdown_blocks, answer=False)
