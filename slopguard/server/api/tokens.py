"""Making, listing and revoking tokens."""

from flask import Blueprint
from pydantic import BaseModel, Field
from werkzeug.exceptions import NotFound, UnprocessableEntity

from slopguard.core.errors import UsageError
from slopguard.server.api.operations import Input, Text, operation
from slopguard.server.database import tokens
from slopguard.server.database.tokens import Role, User
from slopguard.server.team import current_team

token_routes = Blueprint("tokens", __name__)


class NewToken(Input):
    name: Text
    role: Role


class TokenBody(NewToken):
    token: str = Field(description="Cannot be shown again")


class TokenList(BaseModel):
    tokens: list[User]


@token_routes.get("/tokens")
@operation(Role.ADMIN)
def list_tokens() -> TokenList:
    """Who has a token."""
    return TokenList(tokens=tokens.users(current_team().database))


@token_routes.post("/tokens")
@operation(Role.ADMIN, 201)
def add_token(body: NewToken) -> TokenBody:
    """Make a token."""
    try:
        token = tokens.create(current_team().database, body.name, body.role)
    except UsageError as error:
        raise UnprocessableEntity(f"name: {error}") from None
    return TokenBody(name=body.name, role=body.role, token=token)


@token_routes.delete("/tokens/<name>")
@operation(Role.ADMIN, 204, errors=(404,))
def revoke_token(name: str) -> None:
    """Revoke a token, on every replica at once."""
    if not tokens.revoke(current_team().database, name):
        raise NotFound("name: nobody of that name has a token")
