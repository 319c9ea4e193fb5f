"""The options of a requirements line: pip-requirements-parser's, brought level with pip's."""

import optparse
import shlex
from typing import Any, NoReturn

import pip_requirements_parser

from slopguard.readers.pep508 import Invalid, odd_character
from slopguard.readers.source import as_clause

# Unknown to pip. Left in, they would make abbreviations that it accepts ambiguous.
_REMOVED = (
    *("--requirements", "--install-option", "--global-option", "--allow-all-external"),
    *("--allow-external", "--allow-unverified", "--always-unzip", "--no-use-wheel"),
)
_HASHES = ("sha256:", "sha384:", "sha512:")


def _fail(message: str) -> NoReturn:
    raise Invalid(as_clause(message))


class OptionParser:
    """Not thread-safe: make one for each file."""

    def __init__(self) -> None:
        parser = pip_requirements_parser.build_parser()
        for option in _REMOVED:
            if parser.has_option(option):
                parser.remove_option(option)
        parser.set_conflict_handler("resolve")
        parser.add_option("-r", "--requirement", dest="requirements", action="append")
        parser.add_option("-C", "--config-settings", action="append")
        parser.add_option("--all-releases")
        parser.add_option("--only-final")
        parser.add_option("--no-require-hashes", action="store_true")
        parser.error = _fail
        self._parser = parser

    def parse(self, text: str) -> tuple[dict[str, Any], list[str]]:
        """The options given, by optparse destination, and the words that belong to none."""
        try:
            words = shlex.split(text)
        except ValueError as error:
            raise Invalid(str(error).lower()) from None
        try:
            values, stray = self._parser.parse_args(words, optparse.Values())
        except Invalid as fault:
            raise odd_character(text) or fault from None
        options = vars(values)
        if not all(digest.startswith(_HASHES) for digest in options.get("hashes", ())):
            raise Invalid("--hash takes sha256, sha384 or sha512, a colon and the digest")
        return options, stray
