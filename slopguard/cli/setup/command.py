"""The commands that set slopguard up and examine the set-up."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from slopguard.cli.output import deliver, say
from slopguard.core.errors import UsageError
from slopguard.core.safety import printable, redact
from slopguard.store.config import values

if TYPE_CHECKING:
    from slopguard.cli.setup.checks import Check

shims_app = typer.Typer(
    help="Guard pip, uv, Poetry, PDM and pipx under their own names.", no_args_is_help=True
)

AutoUpdate = Annotated[
    bool | None,
    typer.Option(
        "--auto-update/--no-auto-update",
        help="Refresh ranks and malware records in the background, in all your projects. "
        "By default, asked once at a terminal.",
    ),
]


@shims_app.command()
def install(
    shell: Annotated[
        list[str] | None,
        typer.Option(
            metavar="bash|zsh|fish|powershell",
            help="Add the set-up line to this shell's start-up file. Can be repeated.",
        ),
    ] = None,
    found_only: Annotated[
        bool, typer.Option("--found-only", help="Only for installers that are on PATH now.")
    ] = False,
    auto_update: AutoUpdate = None,
) -> None:
    """Write the shims, and show or add the line that puts them first on PATH."""
    from slopguard.cli.setup import shims
    from slopguard.cli.setup.auto_update import offer
    from slopguard.cli.setup.shells import SHELLS

    _require("shell", shell or (), list(SHELLS))
    for change in shims.install(shell or (), found_only=found_only):
        _show(change)
    try:
        _show(offer(auto_update, _ask_about_auto_update))
    except UsageError as error:
        if auto_update is not None:
            raise
        say(f"warning: {error}")  # The shims are in place, which is all that was asked for.
    if shell:
        _show("Open a new shell, then run `slopguard doctor`.")
        return
    _show("They guard nothing until your shell loads its line. Add it, or use --shell NAME.")
    for name, each in SHELLS.items():
        _show(f"\n{name}, in {each.startup_file()}:\n  {each.line(shims.folder())}")


@shims_app.command()
def remove() -> None:
    """Remove the shims, and the lines that `install` added."""
    from slopguard.cli.setup import shims

    for change in shims.remove():
        _show(change)


@shims_app.command()
def status() -> None:
    """Show what each installer's name leads to. Exits 1 if one is unguarded."""
    from slopguard.cli.setup import shims
    from slopguard.cli.setup.checks import exit_code

    _show_checks(checks := shims.status())
    raise typer.Exit(exit_code(checks))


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
    from slopguard.cli.setup.checks import exit_code
    from slopguard.cli.setup.doctor import examine
    from slopguard.cli.setup.shims import INSTALLERS

    _require("installer", [n for n in installers or () if not n.startswith("pip3.")], INSTALLERS)
    everything: list[Check] = []
    for title, checks in examine(installers or (), offline=offline):
        _show(title)
        _show_checks(checks, "  ")
        everything += checks
    raise typer.Exit(exit_code(everything))


def init(
    update_data: Annotated[
        bool | None,
        typer.Option(
            "--update-data/--no-update-data",
            help="Fetch data that is missing or stale. By default, asked at a terminal.",
        ),
    ] = None,
    auto_update: AutoUpdate = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the changes, and make none.")
    ] = False,
    agent: Annotated[
        list[str] | None,
        typer.Option(
            metavar="claude|codex|gemini|cursor|copilot",
            help="Only add the hook to this coding agent's settings. Can be repeated.",
        ),
    ] = None,
    user: Annotated[
        bool, typer.Option("--user", help="With --agent: for all your projects.")
    ] = False,
) -> None:
    """Set this repository up: settings, the pre-commit hook and data; or an agent's hook."""
    from slopguard.cli.setup.auto_update import offer
    from slopguard.cli.setup.init import STEPS, Job, Step, offer_data, run_steps
    from slopguard.store.config.loading import start_for
    from slopguard.store.root import find_root

    def offer_auto_update(job: Job) -> None:
        job.show(offer(auto_update, _ask_about_auto_update, dry_run=job.dry_run))

    wants_data = _ask_about_data if update_data is None else lambda: update_data
    job = Job(find_root(start_for(())), dry_run, _show, wants_data, _update_data)
    if not agent:
        if user:
            raise UsageError("--user needs --agent")
        raise typer.Exit(run_steps(job, say, [*STEPS, offer_auto_update]))
    from slopguard.agents.events import AGENTS
    from slopguard.cli.setup.agents import add_agent_hook

    _require("agent", agent, AGENTS)
    steps: list[Step] = [partial(add_agent_hook, name, user) for name in dict.fromkeys(agent)]
    if update_data:
        steps.append(offer_data)
    if auto_update is not None:
        steps.append(offer_auto_update)
    raise typer.Exit(run_steps(job, say, steps))


def _ask_about_data() -> bool:
    return bool(_ask("Known malware goes unseen without current data. Fetch it now?"))


def _ask_about_auto_update() -> bool | None:
    return _ask("Keep download ranks and malware records current, in the background?")


def _ask(question: str) -> bool | None:
    """None without a terminal, or a plain yes or no."""
    if not all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr)):
        return None
    print(f"{question} [Y/n] ", end="", file=sys.stderr, flush=True)
    typed = sys.stdin.readline()
    if not typed:
        return None
    return {"": True, "y": True, "yes": True, "n": False, "no": False}.get(typed.strip().lower())


def _update_data() -> bool:
    from slopguard.cli import data

    try:
        data.update()
    except typer.Exit:
        return False
    return True


def _require(what: str, given: Iterable[str], known: Sequence[str]) -> None:
    for name in given:
        if name not in known:
            raise UsageError(values.unknown(what, name, known))


def _show_checks(checks: Sequence[Check], indent: str = "") -> None:
    width = max((len(check.subject) for check in checks), default=0)
    for check, following in zip(checks, [*checks[1:], None], strict=False):
        _show(f"{indent}{check.state:<8} {check.subject:<{width}}  {check.detail}")
        if check.fix and (following is None or following.fix != check.fix):
            _show(f"{indent}{'':<8} cure: {check.fix}")


def _show(text: str) -> None:
    lines = "".join(f"{printable(line)}\n" for line in redact(text).split("\n"))
    deliver(lambda stream: stream.write(lines))
