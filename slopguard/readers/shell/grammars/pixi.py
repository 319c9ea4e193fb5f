"""Pixi's command line. Without `--pypi`, its packages are conda's."""

from slopguard.readers.shell.grammars import INDEXES, REQUIREMENTS, Grammar

_OPTIONS = {
    "": "--color= --help,-h --no-progress --quiet,-q --verbose,-v --version,-V",
    "add": """
        --auth-file= --branch= --build --concurrent-downloads= --concurrent-solves= --editable
        --feature,-f= --frozen --git,-g= --host --index= --locked --manifest-path,-m= --no-install
        --no-lockfile-update --pinning-strategy= --platform,-p= --pypi --pypi-keyring-provider=
        --rev= --subdir,-s= --tag= --tls-no-verify
    """,
}

GRAMMAR = Grammar(
    options=_OPTIONS,
    operands={"add": REQUIREMENTS},
    values={"index": INDEXES},
    required_option="pypi",
    not_from_index=("git",),
)
