"""Making, listing, rotating and revoking tokens."""

from pydantic import BaseModel, Field
from werkzeug.exceptions import NotFound

from slopguard.server.access import user_name
from slopguard.server.api.operations import Input, Text, operation
from slopguard.server.database import tokens
from slopguard.server.database.tokens import OVERLAP_HOURS, NoSuchToken, Role, Token
from slopguard.server.inputs import MAX_ID
from slopguard.server.team import current_team


class NewToken(Input):
    name: Text
    role: Role
    label: Text = ""
    installs_only: bool = Field(False, description="It cannot sign in to the pages")
    days: int | None = Field(
        None, ge=1, le=tokens.MAX_DAYS, description="Until it expires; by default never"
    )
    for_person: bool = Field(False, description="The name may be of a provider's account")


class WhichToken(Input):
    id: int | None = Field(None, ge=0, le=MAX_ID, description="One of the name's tokens")


class Rotation(WhichToken):
    overlap_hours: float = Field(OVERLAP_HOURS, ge=0, le=8760, description="For the old token")


class TokenBody(BaseModel):
    name: str
    role: Role
    token: str = Field(description="Cannot be shown again")


class TokenList(BaseModel):
    tokens: list[Token]


@operation("GET", "/tokens", Role.ADMIN)
def list_tokens() -> TokenList:
    """Every token that has not been revoked."""
    return TokenList(tokens=tokens.find(current_team().database))


@operation("POST", "/tokens", Role.ADMIN, 201)
def add_token(body: NewToken) -> TokenBody:
    """Make a token."""
    secret = tokens.create(current_team().database, **body.model_dump(), by=user_name())
    return TokenBody(name=body.name, role=body.role, token=secret)


@operation("POST", "/tokens/<name>/rotate", Role.ADMIN, 201, errors=(404,))
def rotate_token(name: str, body: Rotation) -> TokenBody:
    """Make a token like the old one, which goes on working for a while."""
    database = current_team().database
    try:
        old, secret = tokens.rotate(database, name, body.id, body.overlap_hours, user_name())
    except NoSuchToken as error:
        raise NotFound(f"name: {error}") from None
    return TokenBody(name=name, role=old.role, token=secret)


@operation("DELETE", "/tokens/<name>", Role.ADMIN, 204, errors=(404,))
def revoke_token(name: str, query: WhichToken) -> None:
    """Revoke one token, or all of a name's tokens and sessions, on every replica at once."""
    if not tokens.revoke(current_team().database, name, query.id, user_name()):
        raise NotFound("name: nobody of that name has such a token")
