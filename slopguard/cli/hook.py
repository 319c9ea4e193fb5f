"""The help for `hook`. An agent's call is dispatched in main.py, and never reaches typer."""

from typing import Annotated

import typer

from slopguard.agents.events import AGENTS
from slopguard.config import values
from slopguard.errors import UsageError


def hook(agent: Annotated[str, typer.Argument(metavar="|".join(AGENTS))]) -> None:
    """Answer a coding agent's event on standard input. `init --agent` sets it up."""
    from slopguard.agents.hook import serve

    if agent not in AGENTS:
        raise UsageError(values.unknown("agent", agent, AGENTS))
    serve(agent)
