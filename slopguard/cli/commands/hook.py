"""The help for `hook`. An agent's call is dispatched in main.py, and never reaches typer."""

from typing import Annotated

import typer

from slopguard.agents.events import AGENTS
from slopguard.agents.hook import serve
from slopguard.cli import options


def hook(agent: Annotated[str, typer.Argument(metavar="|".join(AGENTS))]) -> None:
    """Answer a coding agent's event on standard input. `init --agent` sets it up."""
    options.require_known("agent", [agent], AGENTS)
    serve(agent)
