"""The list of commands."""

from typing import Annotated

import typer

from slopguard import __version__
from slopguard.cli import allow, cache, checking, data, hook, mcp
from slopguard.cli.fix import command as fix
from slopguard.cli.setup import command as setup
from slopguard.cli.watch import command as watch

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


def _add_installer(name: str, summary: str) -> None:
    def run(context: typer.Context) -> None:
        from slopguard.gate.run import guard

        raise typer.Exit(guard(name, context.args))

    settings = {"allow_extra_args": True, "ignore_unknown_options": True}
    app.command(name, help=summary, add_help_option=False, context_settings=settings)(run)


app.command()(checking.scan)
app.command()(checking.check)
app.command()(checking.explain)
app.command()(watch.watch)
for _name in ("pip", "uv", "uvx", "poetry", "pdm", "pipx"):
    _add_installer(_name, f"Run {_name}, guarded; every later argument is {_name}'s.")
_add_installer("python", "Run python, with `-m pip` guarded.")
app.command()(allow.allow)
app.command()(fix.fix)
app.command()(mcp.mcp)
app.command()(hook.hook)
app.command()(setup.init)
app.add_typer(setup.shims_app, name="shims")
app.command()(setup.doctor)
app.add_typer(data.app, name="data")
app.add_typer(cache.app, name="cache")
