"""Makes a route of a typed function. Its models check the input, and give the answer."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, NamedTuple, get_type_hints

from flask import Blueprint, Response, abort, request
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, TypeAdapter, ValidationError
from werkzeug.exceptions import UnprocessableEntity, UnsupportedMediaType

from slopguard.core.errors import UsageError
from slopguard.core.model import Name, is_valid_name, normalise
from slopguard.report.wording import clipped
from slopguard.server.access import needs
from slopguard.server.database.decisions import ApprovalRequest
from slopguard.server.database.events import EventRow
from slopguard.server.database.tokens import Role
from slopguard.server.database.trail import TrailEntry
from slopguard.server.deciding import status_of
from slopguard.server.inputs import MAX_ID, MAX_PAGE, MAX_TEXT, MAX_VERSION

_MOST_FAULTS = 10


def _project_name(spelling: str) -> Name:
    if not is_valid_name(spelling):
        raise ValueError("expected a project name")
    return normalise(spelling)


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("expected some text")
    return text.strip()


def _with_zone(time: datetime) -> datetime:
    return time if time.tzinfo else time.replace(tzinfo=UTC)


ProjectName = Annotated[Name, AfterValidator(_project_name)]
Text = Annotated[str, Field(max_length=MAX_TEXT)]
Reason = Annotated[Text, AfterValidator(_not_blank)]
Version = Annotated[str, Field(max_length=MAX_VERSION)]
Rules = Annotated[list[Annotated[str, Field(max_length=100)]], Field(max_length=100)]
Time = Annotated[datetime, AfterValidator(_with_zone), Field(description="UTC, if it has no zone")]


class Input(BaseModel):
    # A misspelt `versions` would otherwise approve every version.
    model_config = ConfigDict(extra="forbid")


class Paging(Input):
    limit: int = Field(100, ge=1, le=MAX_PAGE)
    before: int | None = Field(None, ge=0, le=MAX_ID, description="`next` of the page before")


class Operation(NamedTuple):
    method: str
    path: str
    role: Role
    function: Callable[..., object]
    status: int
    body: type[BaseModel] | None
    query: type[BaseModel] | None
    answer: type | None
    errors: tuple[int, ...]
    """The statuses that it may give besides those that any route may."""


routes = Blueprint("api", __name__, url_prefix="/api/v1")
OPERATIONS: list[Operation] = []


def operation(
    method: str, path: str, role: Role, status: int = 200, *, errors: tuple[int, ...] = ()
) -> Callable[[Callable[..., object]], None]:
    """The function's `body` and `query` parameters are filled in from the request."""

    def add_route(function: Callable[..., object]) -> None:
        hints = get_type_hints(function)
        body, query = hints.get("body"), hints.get("query")
        answer = None if hints["return"] is type(None) else hints["return"]
        adapter = TypeAdapter(hints["return"])

        @needs(role)
        def view(**arguments: Any) -> Response:
            try:
                if query:
                    arguments["query"] = query.model_validate(request.args.to_dict())
                if body:
                    arguments["body"] = _body(body)
            except ValidationError as error:
                raise UnprocessableEntity(_faults(error)) from None
            try:
                result = function(**arguments)
            except UsageError as error:
                abort(status_of(error) or 422, clipped(str(error)))
            text = adapter.dump_json(result, by_alias=True) + b"\n" if answer else b""
            return _response(text, status, getattr(result, "etag", None))

        routes.add_url_rule(path, function.__name__, view, methods=[method])
        OPERATIONS.append(
            Operation(method, path, role, function, status, body, query, answer, errors)
        )

    return add_route


def next_page(rows: Sequence[ApprovalRequest | EventRow | TrailEntry], limit: int) -> int | None:
    """`rows` were asked for with a limit of one more, which shows whether any follow."""
    return rows[limit - 1].id if len(rows) > limit else None


def _body(model: type[BaseModel]) -> BaseModel:
    # Another site's form cannot send this type, so a browser's saved password is no use to it.
    if not request.is_json:
        raise UnsupportedMediaType("send the body as JSON, with Content-Type: application/json")
    return model.model_validate_json(request.get_data())


def _response(text: bytes, status: int, etag: str | None) -> Response:
    response = Response(text, status, mimetype="application/json")
    if request.method == "GET":
        if etag:
            response.set_etag(etag)
        else:
            response.add_etag()
        response.make_conditional(request)
    return response


def _faults(error: ValidationError) -> str:
    faults = []
    for each in error.errors()[:_MOST_FAULTS]:
        field = ".".join(map(str, each["loc"])) or "body"
        faults.append(clipped(f"{field}: {each['msg'].removeprefix('Value error, ')}"))
    return "; ".join(faults)
