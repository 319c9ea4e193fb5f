"""pip's arguments."""

from collections.abc import Sequence
from typing import NamedTuple

from slopguard.core.installers import INSTALLERS
from slopguard.readers.shell.grammars import (
    CONSTRAINT_FILES,
    EDITABLES,
    INDEXES,
    REQUIREMENT_FILES,
    Grammar,
)
from slopguard.readers.shell.options import Option, OptionParser, Word

_GENERAL = """
    --help,-h --debug --isolated --require-virtualenv,--require-venv --python= --verbose,-v
    --version,-V --quiet,-q --log,--log-file,--local-log= --no-input --keyring-provider= --proxy=
    --retries= --timeout,--default-timeout= --exists-action= --trusted-host= --cert= --client-cert=
    --cache-dir= --no-cache-dir --disable-pip-version-check --no-color --no-python-version-warning
    --use-feature= --use-deprecated=
"""
_RESOLVING = """
    --requirement,-r= --constraint,-c= --no-deps,--no-dependencies
    --src,--source,--source-dir,--source-directory= --ignore-requires-python --no-build-isolation
    --use-pep517 --no-use-pep517 --check-build-dependencies --global-option= --require-hashes
    --progress-bar= --no-clean --pre --no-binary= --only-binary= --prefer-binary
    --index-url,--pypi-url,-i= --extra-index-url= --no-index --find-links,-f=
"""
_BUILDING = " --editable,-e= --config-settings,-C= "
_TARGETING = " --platform= --python-version= --implementation= --abi= "
_OWN = {
    "install": _BUILDING
    + _TARGETING
    + """
        --dry-run --target,-t= --user --no-user --root= --prefix= --upgrade,-U --upgrade-strategy=
        --force-reinstall --ignore-installed,-I --break-system-packages --compile --no-compile
        --no-warn-script-location --no-warn-conflicts --root-user-action= --report=
        --install-option=
    """,
    "download": _TARGETING + "--dest,--destination-dir,--destination-directory,-d=",
    "wheel": _BUILDING + "--wheel-dir,-w= --no-verify --build-option=",
    "lock": _BUILDING + "--output,-o=",
}
# Last in every table: see how OptionParser resolves abbreviations.
_RECENT_GENERAL = " --resume-retries= --no-proxy-env "
_RECENT = """
    --group= --build-constraint= --requirements-from-script= --only-deps,--only-dependencies
    --no-require-hashes --all-releases= --only-final= --refresh-package= --uploaded-prior-to=
"""

FETCHING_SUBCOMMANDS = frozenset(INSTALLERS["pip"].installs)
INDEX_OPTIONS = ("index-url", "extra-index-url", "find-links")

# Its options are above: unlike the others', their order matters, so `parse` reads them itself.
GRAMMAR = Grammar(
    values={
        "requirement": REQUIREMENT_FILES,
        "requirements-from-script": REQUIREMENT_FILES,
        "constraint": CONSTRAINT_FILES,
        "build-constraint": CONSTRAINT_FILES,
        "editable": EDITABLES,
        **dict.fromkeys(INDEX_OPTIONS, INDEXES),
    },
    variables={
        **dict.fromkeys(("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS"), INDEXES),
        "PIP_REQUIREMENT": REQUIREMENT_FILES,
        "PIP_CONSTRAINT": CONSTRAINT_FILES,
    },
    version_marks=(),
)


class PipCommand(NamedTuple):
    subcommand: str
    options: tuple[Option, ...]
    requirements: tuple[Word, ...]
    """Requirements, paths and addresses given as operands."""
    doubtful: tuple[Word, ...]
    """Operands that follow an unknown option, and so may be its value."""
    options_end: int
    """Where a further option would be the last that pip reads."""

    def has(self, *names: str) -> bool:
        return any(option.name in names for option in self.options)

    def values(self, *names: str) -> list[Word]:
        return [option.value for option in self.options if option.name in names and option.value]


def parse(args: Sequence[str]) -> PipCommand | None:
    """Read the arguments after `pip`. None if the subcommand fetches no package."""
    subcommand = _find_subcommand(args)
    if subcommand is None:
        return None
    parser = OptionParser(_GENERAL + _RESOLVING + _OWN[subcommand.text] + _RECENT_GENERAL + _RECENT)
    options: list[Option] = []
    requirements: list[Word] = []
    doubtful: list[Word] = []
    options_end = len(args)
    after_unknown = False
    for item in parser.split(args):
        if isinstance(item, Word):
            if item != subcommand and after_unknown:
                doubtful.append(item)
            elif item != subcommand:
                requirements.append(item)
        elif item.name:
            options.append(item)
        else:
            options_end = item.position
        after_unknown = _may_take_next(item)
    return PipCommand(
        subcommand.text, tuple(options), tuple(requirements), tuple(doubtful), options_end
    )


def _find_subcommand(args: Sequence[str]) -> Word | None:
    after_unknown = False
    for item in OptionParser(_GENERAL + _RECENT_GENERAL).split(args):
        if isinstance(item, Word):
            if item.text in FETCHING_SUBCOMMANDS:
                return item
            if not after_unknown:
                return None
        after_unknown = _may_take_next(item)
    return None


def _may_take_next(item: Option | Word) -> bool:
    return isinstance(item, Option) and item.may_take_next
