"""Pipenv's command line."""

from slopguard.readers.shell.grammars import (
    EDITABLES,
    INDEXES,
    REQUIREMENT_FILES,
    REQUIREMENTS,
    Grammar,
)

_OPTIONS = {
    "": "--bare --envs --man --py --rm --support --venv --version --where",
    ",install": """
        --clear --no-site-packages --pypi-mirror= --python= --quiet,-q --site-packages
        --verbose,-v
    """,
    ",install,run": "--help,-h",
    "install": """
        --all --categories= --config-settings= --deploy --dev,-d --editable,-e=
        --extra-pip-args= --extras= --ignore-pipfile --index,-i= --pre --requirements,-r=
        --resolver= --skip-lock
    """,
    "install,run": "--system",
}

GRAMMAR = Grammar(
    options=_OPTIONS,
    unlisted="--dev,-d --skip-lock --three --two",
    operands={"install": REQUIREMENTS},
    values={
        **dict.fromkeys(("index", "extra-index-url", "pypi-mirror"), INDEXES),
        "requirements": REQUIREMENT_FILES,
        "editable": EDITABLES,
    },
)
