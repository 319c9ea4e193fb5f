"""The commands that set slopguard up and take it out: init, shims, doctor and uninstall."""

import sys
from functools import partial
from typing import Annotated

import tomlkit
import typer

from slopguard.agents.events import AGENTS
from slopguard.cli import options
from slopguard.cli.output import at_terminal, confirm, say, show
from slopguard.cli.setup import checks, doctor, init, removal, shims
from slopguard.core.errors import EXIT_OK, EXIT_USAGE, UsageError
from slopguard.core.installers import GUARDED
from slopguard.store.cache_folders import repositories
from slopguard.store.config.files import read_file, short_path, user_path
from slopguard.store.config.loading import start_for
from slopguard.store.disk import PRIVATE, find_root

_TITLES = [installer.title for installer in GUARDED]

shims_app = typer.Typer(
    help=f"Guard {', '.join(_TITLES[:-1])} and {_TITLES[-1]} under their own names.",
    no_args_is_help=True,
)


def init_command(
    update_data: Annotated[
        bool,
        typer.Option(
            "--update-data/--no-update-data",
            help="Fetch data that is missing or stale now, and not at the first check.",
        ),
    ] = False,
    auto_update: options.AutoUpdate = None,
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
    """Set this repository up: settings and the pre-commit hook; or an agent's hook."""
    job = init.InitRun(find_root(start_for(())), dry_run)
    if not (dry_run or user):
        repositories().add(job.root)
    if user and not agent:
        raise UsageError("--user needs --agent")
    options.require_known("agent", agent or (), AGENTS)
    hooks = [partial(init.add_agent_hook, name, user) for name in dict.fromkeys(agent or ())]
    steps: list[init.Step] = [*(hooks or init.STEPS)]
    if update_data:
        steps.append(init.fetch_data)
    if auto_update is not None:
        steps.append(lambda job: _set_auto_update(auto_update, dry_run=dry_run))
    raise typer.Exit(init.run_steps(job, steps))


def doctor_command(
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
    options.require_known("installer", unversioned, shims.SHIM_NAMES)
    everything: list[checks.Check] = []
    for title, section in doctor.examine(installers or (), offline=offline):
        show(title)
        checks.show_checks(section, "  ")
        everything += section
    raise typer.Exit(checks.exit_code(everything))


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
    auto_update: options.AutoUpdate = None,
) -> None:
    """Write the shims, make every pip hand over, and show or add the shell's set-up line."""
    options.require_known("shell", shell or (), list(shims.SHELLS))
    for change in shims.install(shell or (), found_only=found_only):
        show(change)
    if auto_update is not None:
        _set_auto_update(auto_update)
    if shell:
        show("Open a new shell, then run `slopguard doctor`.")
        return
    show("The shims guard nothing until your shell loads its line. Add it, or use --shell NAME.")
    for name, each in shims.SHELLS.items():
        files = " and ".join(map(str, each.startup_files()))
        show(f"\n{name}, in {files}:\n  {each.line(shims.folder())}")
    if sys.platform == "win32":
        show(
            f"\ncmd.exe has no start-up file. Put this first in your PATH:\n  {shims.bin_folder()}"
        )


@shims_app.command()
def remove() -> None:
    """Remove the shims, and the lines that `install` added."""
    for change in shims.remove():
        show(change)


@shims_app.command()
def status() -> None:
    """Show what each installer's name leads to. Exits 1 if one is unguarded."""
    found = shims.status()
    checks.show_checks(found)
    raise typer.Exit(checks.exit_code(found))


def uninstall(
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    purge: Annotated[
        bool,
        typer.Option("--purge", help="Also your settings, approvals, history and undone files."),
    ] = False,
    repository: Annotated[
        bool, typer.Option("--repository", help="Also the hooks in this repository's own files.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list what would go.")] = False,
) -> None:
    """Remove this machine's shims, hooks and caches."""
    parts = list(removal.on_machine())
    kept: list[str] = []
    for flag, is_given, further in (
        ("--repository", repository, removal.in_repository()),
        ("--purge", purge, removal.irreplaceable()),
    ):
        if is_given:
            parts += further
        else:
            kept += (f"keep, unless you add {flag}: {each.what}, {each.path}" for each in further)
    for part in parts:
        show(f"{'remove' if part.remove else 'remove by hand'}: {part.what}, {part.path}")
    for line in kept:
        show(line)
    if not parts:
        show("There is nothing to remove.")
    if dry_run or not parts:
        return
    if not (yes or (at_terminal() and confirm("Remove these?"))):
        show("Nothing was removed." + ("" if at_terminal() else " Add --yes to confirm."))
        return
    left = [part for part in parts if not _removed(part)]
    if left:
        show("Still there: " + ", ".join(str(part.path) for part in left))
    else:
        removal.tidy()
        show("Removed. Remove the program as you installed it, such as `pipx uninstall slopguard`.")
    raise typer.Exit(EXIT_USAGE if left else EXIT_OK)


def _removed(part: removal.Removable) -> bool:
    """One that fails does not hold up the others."""
    try:
        if part.remove:
            part.remove()
    except (UsageError, ValueError) as error:
        say(f"error: {error}")
        return False
    return part.remove is not None


def _set_auto_update(choice: bool, *, dry_run: bool = False) -> None:
    path, line = user_path(), f"auto-update = {str(choice).lower()}"
    text = checks.read_text(path) or ""
    stated = read_file(path).table.get("auto-update") if text else None
    if stated == choice or dry_run:
        show(f"{'kept' if stated == choice else 'would set'} {line} in {short_path(path)}")
        return
    body = text.removeprefix("\ufeff")
    if stated is None:
        # At the top it belongs to no table, and parts no comment from its subject.
        edited = line + checks.line_end(body) + body
    else:
        document = tomlkit.parse(body)
        document["auto-update"] = choice
        edited = tomlkit.dumps(document)
    checks.write_text(path, text.removesuffix(body) + edited, PRIVATE)
    show(f"set {line} in {short_path(path)}")
