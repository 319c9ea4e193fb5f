"""Rye's command line."""

from slopguard.readers.shell.grammars import REQUIREMENTS, Grammar

_OPTIONS = {
    "": "--env-file= --help,-h --quiet,-q --verbose,-v --version",
    "add": """
        --absolute --branch= --dev,-d --excluded --features= --generate-hashes --git=
        --keyring-provider= --no-sync --optional= --path= --pin= --pre --rev= --sync --tag= --url=
        --with-sources
    """,
    "install,tools install": """
        --branch= --extra-requirement= --features= --force,-f --git= --include-dep=
        --keyring-provider= --path= --python,-p= --rev= --tag= --url=
    """,
}

GRAMMAR = Grammar(
    options=_OPTIONS,
    groups=("tools",),
    operands=dict.fromkeys(("add", "install", "tools install"), REQUIREMENTS),
    values={"extra-requirement": REQUIREMENTS},
    not_from_index=("git", "url", "path", "excluded"),
)
