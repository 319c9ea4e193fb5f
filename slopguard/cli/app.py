"""The list of commands."""

from collections.abc import Callable
from typing import Annotated

import typer

from slopguard import __version__, cli
from slopguard.core.installers import LAUNCHERS
from slopguard.gate import guard

_COMMANDS: dict[str, Callable[[], Callable[..., None]]] = {
    "scan": lambda: cli.scan.scan,
    "check": lambda: cli.scan.check,
    "audit": lambda: cli.audit.audit,
    "explain": lambda: cli.scan.explain,
    "run": lambda: cli.run.run,
    "watch": lambda: cli.watch.watch,
    "allow": lambda: cli.approvals.allow,
    "request": lambda: cli.approvals.request,
    "log": lambda: cli.stores.log,
    "fix": lambda: cli.fix.fix,
    "mcp": lambda: cli.services.mcp,
    "hook": lambda: cli.services.hook,
    "init": lambda: cli.setup.commands.init_command,
    "doctor": lambda: cli.setup.commands.doctor_command,
    "uninstall": lambda: cli.setup.commands.uninstall,
}
_GROUPS: dict[str, Callable[[], typer.Typer]] = {
    "approvals": lambda: cli.approvals.approvals_app,
    "shims": lambda: cli.setup.commands.shims_app,
    "data": lambda: cli.stores.data_app,
    "cache": lambda: cli.stores.cache_app,
    "server": lambda: cli.services.server_app,
}


def build_app(asked: str = "") -> typer.Typer:
    """With only the command that is `asked` for, or with all if there is no such command."""
    # Plain help and errors: rich takes longer to load than a cached scan takes to run.
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
        epilog="Exit codes: 0 nothing blocked, 1 blocked, 2 bad usage or configuration, "
        "3 unverified.",
    )
    app.callback()(_slopguard)
    if asked == "--version":
        return app
    if asked in _COMMANDS or asked in _GROUPS:
        _add_command(app, asked)
        return app
    for name in (*_COMMANDS, *_GROUPS):
        _add_command(app, name)
    for name in LAUNCHERS:
        _add_installer(app, name)
    return app


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"slopguard {__version__}", flush=True)
        raise typer.Exit


def _slopguard(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Stop invented and squatted Python packages at commit and at install."""


def _add_command(app: typer.Typer, name: str) -> None:
    if name in _GROUPS:
        app.add_typer(_GROUPS[name](), name=name)
    else:
        # After the first word of `run`'s command, an option is that command's.
        settings = {"allow_interspersed_args": name != "run"}
        app.command(name, context_settings=settings)(_COMMANDS[name]())


def _add_installer(app: typer.Typer, name: str) -> None:
    """Chiefly for the help: `cli.main` starts an installer without any parser."""

    def run(context: typer.Context) -> None:
        raise typer.Exit(guard(name, context.args))

    summary = f"Run {name}, guarded; every later argument is {name}'s."
    if name == "python":
        summary = "Run python, with `-m pip` guarded."
    settings = {"allow_extra_args": True, "ignore_unknown_options": True}
    app.command(name, help=summary, add_help_option=False, context_settings=settings)(run)
