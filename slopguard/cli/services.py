"""The commands that serve others: the team server, the MCP server and the agent hook."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from slopguard.agents.events import AGENTS
from slopguard.agents.hook import serve
from slopguard.cli import options
from slopguard.cli.output import say, show_exactly
from slopguard.core.errors import UsageError
from slopguard.core.text import day_of, moment
from slopguard.store.config import values

if TYPE_CHECKING:
    from slopguard.server.database import Database as TeamDatabase
    from slopguard.server.database.tokens import Token

server_app = typer.Typer(help="Run a team's server, and manage its tokens.", no_args_is_help=True)
token_app = typer.Typer(help="Create, list, rotate and revoke tokens.", no_args_is_help=True)
server_app.add_typer(token_app, name="token")

Database = Annotated[
    str | None,
    typer.Option(
        "--database",
        metavar="URL",
        envvar="SLOPGUARD_DATABASE_URL",
        help="postgresql://... or sqlite:///PATH; by default, SQLite in the data folder.",
    ),
]
TokenName = Annotated[str, typer.Argument(metavar="NAME", help="A person, or a job such as ci.")]
TokenId = Annotated[
    int | None,
    typer.Option("--id", min=0, max=2**63 - 1, help="One of the name's tokens, as `list` shows."),
]


class RoleChoice(StrEnum):
    DEVELOPER = "developer"
    REVIEWER = "reviewer"
    ADMIN = "admin"


@server_app.command()
def run(
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Where to listen.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8620,
    policy: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The organisation's policy.")
    ] = None,
    database: Database = None,
    anonymous_installs: Annotated[
        bool, typer.Option("--anonymous-installs", help="Serve the index without a token.")
    ] = False,
    public_url: Annotated[
        str | None, typer.Option(metavar="URL", help="Its address for people, behind a proxy.")
    ] = None,
    refresh_minutes: Annotated[
        float,
        typer.Option(
            min=0.01, max=10_080, help="How often to look for new harm in what was served."
        ),
    ] = 15,
    keep_events_days: Annotated[
        int | None,
        typer.Option(min=1, max=36_500, help="Delete older events; by default all are kept."),
    ] = None,
    self_approval: Annotated[
        bool, typer.Option("--self-approval", help="Let reviewers approve their own requests.")
    ] = False,
    store_gigabytes: Annotated[
        float, typer.Option(min=0, max=10**6, help="Disk space for the files and pages served.")
    ] = 10,
    oidc_issuer: Annotated[
        str | None, typer.Option(metavar="URL", help="An OpenID Connect provider for signing in.")
    ] = None,
    oidc_client_id: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Its secret goes in SLOPGUARD_OIDC_CLIENT_SECRET."),
    ] = None,
    oidc_group: Annotated[
        list[str] | None,
        typer.Option(metavar="ROLE=GROUP", help="Give a group's members a role. Repeatable."),
    ] = None,
    oidc_name_claim: Annotated[
        str, typer.Option(metavar="CLAIM", help="Holds a person's name.")
    ] = "email",
    oidc_groups_claim: Annotated[
        str, typer.Option(metavar="CLAIM", help="Holds a person's groups.")
    ] = "groups",
) -> None:
    """Serve the index, the API and the pages."""
    if public_url:
        public_url = values.given("--public-url", values.address, public_url).rstrip("/")
    with _needing_the_extra():
        from slopguard.server import app, team
    chosen = team.ServerOptions(policy, anonymous_installs, public_url, refresh_minutes * 60)
    chosen = chosen._replace(store_bytes=int(store_gigabytes * 1e9), self_approval=self_approval)
    chosen = chosen._replace(keep_events_days=keep_events_days)
    if oidc_issuer or oidc_client_id or oidc_group:
        with _needing_the_extra():
            from slopguard.server.provider import configured
        claims = oidc_name_claim, oidc_groups_claim
        provider = configured(oidc_issuer, oidc_client_id, oidc_group or [], *claims)
        chosen = chosen._replace(provider=provider)
    app.run(database, chosen, host, port, say)


@token_app.command()
def create(
    name: TokenName,
    role: Annotated[RoleChoice, typer.Option(help="What it may do.")] = RoleChoice.DEVELOPER,
    installs_only: Annotated[
        bool, typer.Option("--installs-only", help="It cannot sign in to the pages.")
    ] = False,
    days: Annotated[
        int | None, typer.Option(min=1, max=3650, help="Until it expires; by default never.")
    ] = None,
    label: Annotated[str, typer.Option(metavar="TEXT", help="Where it is used.")] = "",
    for_person: Annotated[
        bool, typer.Option("--for-person", help="NAME may be of a provider's account.")
    ] = False,
    database: Database = None,
) -> None:
    """Print a new token. It cannot be shown again."""
    with _opened(database) as opened:
        from slopguard.server.database import tokens

        secret = tokens.create(
            opened,
            name,
            tokens.Role(role),
            label=label,
            installs_only=installs_only,
            days=days,
            for_person=for_person,
        )
    show_exactly([secret])


@token_app.command("list")
def list_tokens(database: Database = None) -> None:
    """Show each token's name, role, first day, id, last use and expiry."""
    with _opened(database) as opened:
        from slopguard.server.database import tokens

        found = tokens.find(opened)
    width = max((len(each.name) for each in found), default=0)
    show_exactly([f"{each.name:<{width}}  {each.role:<9}  {_terms(each)}" for each in found])


@token_app.command()
def rotate(
    name: TokenName,
    id: TokenId = None,
    overlap_hours: Annotated[
        int, typer.Option(min=0, max=8760, help="How long the old token goes on working.")
    ] = 24,
    database: Database = None,
) -> None:
    """Print a new token like the old one, which then expires."""
    with _opened(database) as opened:
        from slopguard.server.database import tokens

        _, secret = tokens.rotate(opened, name, id, overlap_hours)
    show_exactly([secret])


@token_app.command()
def revoke(name: TokenName, id: TokenId = None, database: Database = None) -> None:
    """End all of a name's tokens and browser sessions, or one token."""
    with _opened(database) as opened:
        from slopguard.server.database import tokens

        if not tokens.revoke(opened, name, id):
            raise UsageError(f"{name} has no such token; see `slopguard server token list`")
    say(f"The tokens of {name} are revoked." if id is None else f"Token {id} is revoked.")


def _terms(token: "Token") -> str:
    terms = [str(day_of(token.created_at)), f"id {token.id}"]
    terms.append(f"used {moment(token.last_used_at)}" if token.last_used_at else "no use recorded")
    if token.expires_at:
        terms.append(f"{'expired' if token.has_expired() else 'until'} {moment(token.expires_at)}")
    if token.installs_only:
        terms.append("installs only")
    return "  ".join([*terms, token.label]).rstrip()


@contextmanager
def _opened(address: str | None) -> Iterator["TeamDatabase"]:
    with _needing_the_extra():
        from slopguard.server import database
    with closing(database.Database(address)) as opened:
        yield opened


@contextmanager
def _needing_the_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise UsageError(
            f"the server needs {error.name}: install slopguard with its extra, `slopguard[server]`"
        ) from None


def mcp() -> None:
    """Serve read-only checks to a coding agent, over standard input."""
    try:
        from slopguard.agents.mcp_server import serve_mcp
    except ImportError as error:
        raise UsageError(
            f"the MCP server needs the `mcp` extra ({error}): install slopguard again from its "
            "checkout or git URL with it, as in `pipx install --force '.[mcp]'`"
        ) from None
    serve_mcp()


def hook(agent: Annotated[str, typer.Argument(metavar="|".join(AGENTS))]) -> None:
    """Answer a coding agent's event on standard input. `init --agent` sets it up."""
    options.require_known("agent", [agent], AGENTS)
    serve(agent)
