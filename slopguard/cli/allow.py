"""The allow command."""

from typing import Annotated, Any

import typer

from slopguard.cli import options
from slopguard.cli.output import say
from slopguard.cli.progress import progress_bar
from slopguard.config import values
from slopguard.config.files import display
from slopguard.config.loading import load_settings
from slopguard.errors import EXIT_UNVERIFIED, UsageError
from slopguard.model import Project


def allow(
    name: options.ProjectName,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why it can be trusted.")],
    user: Annotated[
        bool, typer.Option("--user", help="Record it for you, not for this project.")
    ] = False,
    versions: Annotated[str, typer.Option(metavar="SPECIFIER", help="Only these versions.")] = "",
    paths: Annotated[
        list[str] | None, typer.Option("--path", metavar="GLOB", help="Only here; repeatable.")
    ] = None,
    rules: Annotated[
        list[str] | None, typer.Option("--rule", metavar="RULE", help="Only this rule; repeatable.")
    ] = None,
    expires: Annotated[
        str | None, typer.Option(metavar="YYYY-MM-DD", help="The last day it holds.")
    ] = None,
    index_url: options.IndexUrl = None,
) -> None:
    """Record an approval, tied to whoever holds the name now."""
    from slopguard.config.approvals import NoAnswer, approve, terms
    from slopguard.engine import Engine

    project = options.project_name(name)
    scope: dict[str, Any] = {"versions": versions, "paths": paths or (), "rules": rules or ()}
    try:
        scope["expires"] = None if expires is None else values.day(expires)
    except values.Invalid as fault:
        raise UsageError(f"expires: {fault}") from None
    terms(project, reason, **scope)  # Refuse bad usage before the index is asked.
    settings = load_settings(index_url=index_url)
    with progress_bar() as progress, Engine(settings, progress=progress) as engine:
        answer = engine.answer(project)
    try:
        path = approve(project, reason, answer, settings, user=user, **scope)
    except NoAnswer as error:
        say(f"error: {error}")
        raise typer.Exit(EXIT_UNVERIFIED) from None
    say(f"Approved {project} in {display(path)}. {_limits(answer.project, rules or [])}")


def _limits(project: Project | None, rules: list[str]) -> str:
    if project is None:
        return "The index has no such project; whoever registers it later is not covered."
    if project.status == "quarantined" and "quarantined" not in rules:
        return "It is quarantined, which only `--rule quarantined` covers."
    if project.first_upload is None and not project.owners:
        return "The index gives no dates or owners, so a change of hands will go unnoticed."
    return "The approval lapses if the name changes hands."
