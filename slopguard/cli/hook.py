"""The help for `hook`. An agent's call is dispatched in main.py, and never reaches typer."""

from typing import Annotated

import typer

from slopguard.agents.events import AGENTS
from slopguard.core.errors import UsageError
from slopguard.store.config import values


def hook(agent: Annotated[str, typer.Argument(metavar="|".join(AGENTS))]) -> None:
    """Answer a coding agent's event on standard input. `init --agent` sets it up."""
    from slopguard.agents.hook import serve

    if agent not in AGENTS:
        raise UsageError(values.unknown("agent", agent, AGENTS))
    serve(agent)
