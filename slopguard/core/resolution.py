"""What goes into resolving requirements to releases."""

from typing import NamedTuple

from slopguard.core.model import Requirement

# People run a late patch release, and some projects rule out the first ones.
_LATEST_PATCH = "99"


def full_version(version: str) -> str:
    return ".".join([*version.split("."), _LATEST_PATCH][:3])


class Python(NamedTuple):
    """The interpreter that requirements are resolved for."""

    version: str
    """With two parts, it stands for the latest patch release."""
    origin: str = ""
    """Where that comes from, for people."""


class RequirementSet(NamedTuple):
    """Requirements and constraints that are installed together."""

    requirements: tuple[Requirement, ...]
    python: Python
    is_one_install: bool = True
    """False if it may hold several extras or environments, which need not agree."""
