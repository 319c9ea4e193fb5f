"""The init command."""

from functools import partial
from typing import Annotated

import typer

from slopguard.agents.events import AGENTS
from slopguard.cli import options
from slopguard.cli.commands import data
from slopguard.cli.output import say, show
from slopguard.cli.setup.agents import add_agent_hook
from slopguard.cli.setup.auto_update import ask_about_auto_update, offer
from slopguard.cli.setup.init import STEPS, Job, Step, offer_data, run_steps
from slopguard.cli.stdin import ask
from slopguard.core.errors import UsageError
from slopguard.store import places
from slopguard.store.config.loading import start_for
from slopguard.store.root import find_root


def init(
    update_data: Annotated[
        bool | None,
        typer.Option(
            "--update-data/--no-update-data",
            help="Fetch data that is missing or stale. By default, asked at a terminal.",
        ),
    ] = None,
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
    """Set this repository up: settings, the pre-commit hook and data; or an agent's hook."""

    def offer_auto_update(job: Job) -> None:
        job.show(offer(auto_update, ask_about_auto_update, dry_run=job.dry_run))

    def wants_data() -> bool:
        if update_data is not None:
            return update_data
        return bool(ask("Known malware goes unseen without current data. Fetch it now?"))

    job = Job(find_root(start_for(())), dry_run, show, wants_data, _update_data)
    if not (dry_run or user):
        places.repositories().add(job.root)
    if not agent:
        if user:
            raise UsageError("--user needs --agent")
        raise typer.Exit(run_steps(job, say, [*STEPS, offer_auto_update]))
    options.require_known("agent", agent, AGENTS)
    steps: list[Step] = [partial(add_agent_hook, name, user) for name in dict.fromkeys(agent)]
    if update_data:
        steps.append(offer_data)
    if auto_update is not None:
        steps.append(offer_auto_update)
    raise typer.Exit(run_steps(job, say, steps))


def _update_data() -> bool:
    try:
        data.update()
    except typer.Exit:
        return False
    return True
