"""The doctor command."""

from typing import Annotated

import typer

from slopguard.cli import options
from slopguard.cli.output import show
from slopguard.cli.setup.checks import Check, exit_code, show_checks
from slopguard.cli.setup.doctor import examine
from slopguard.cli.setup.shims import SHIM_NAMES


def doctor(
    installers: Annotated[
        list[str] | None,
        typer.Argument(metavar="[INSTALLER]...", help="By default, all that are on PATH."),
    ] = None,
    offline: Annotated[
        bool, typer.Option("--offline", help="Do not ask the reference index.")
    ] = False,
) -> None:
    """Prove the guard with a harmless install, and examine index, data and hooks."""
    unversioned = [name for name in installers or () if not name.startswith("pip3.")]
    options.require_known("installer", unversioned, SHIM_NAMES)
    everything: list[Check] = []
    for title, checks in examine(installers or (), offline=offline):
        show(title)
        show_checks(checks, "  ")
        everything += checks
    raise typer.Exit(exit_code(everything))
