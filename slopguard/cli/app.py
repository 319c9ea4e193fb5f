"""The list of commands."""

from typing import Annotated

import typer

from slopguard import __version__
from slopguard.cli import allow, cache, checking, data

# Plain help and errors: rich takes longer to load than a cached scan takes to run.
app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit codes: 0 nothing blocked, 1 blocked, 2 bad usage or configuration, 3 unverified.",
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"slopguard {__version__}")
        raise typer.Exit


@app.callback()
def _slopguard(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Stop invented and squatted Python packages at commit and at install."""


def pip(context: typer.Context) -> None:
    """Run pip, guarded; every later argument is pip's."""
    from slopguard.gate.run import guard

    raise typer.Exit(guard("pip", context.args))


app.command()(checking.scan)
app.command()(checking.check)
app.command()(checking.explain)
app.command(
    add_help_option=False,
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
)(pip)
app.command()(allow.allow)
app.add_typer(data.app, name="data")
app.add_typer(cache.app, name="cache")
