"""Makes a route of a typed function. Its models check the input, and describe it in OpenAPI."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from functools import wraps
from http import HTTPStatus
from typing import Annotated, Any, NamedTuple, get_type_hints

from flask import Response, current_app, request
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode
from werkzeug.exceptions import (
    Conflict,
    ServiceUnavailable,
    UnprocessableEntity,
    UnsupportedMediaType,
)

from slopguard import __version__
from slopguard.core.errors import UsageError
from slopguard.core.model import Name, is_valid_name, normalise
from slopguard.report.wording import clipped
from slopguard.server.access import MAX_ID, MAX_PAGE, MAX_TEXT, MAX_VERSION, needs
from slopguard.server.database.decisions import AlreadyDecided, ApprovalRequest
from slopguard.server.database.events import EventRow
from slopguard.server.database.tokens import Role
from slopguard.server.database.trail import TrailEntry
from slopguard.store.config.approvals import Unconfirmed

_MOST_FAULTS = 10
_PARAMETER = re.compile(r"<(int:)?(\w+)>")
_ERRORS_OF_ANY_ROUTE = (400, 401, 403, 429, 503)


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


class ProblemDetails(BaseModel):
    """An error, as in RFC 9457. `detail` begins with the field at fault, if there is one."""

    title: str
    status: int
    detail: str


class Operation(NamedTuple):
    status: int
    body: type[BaseModel] | None
    query: type[BaseModel] | None
    answer: type | None
    errors: tuple[int, ...]
    """The statuses that it may give besides those that any route may."""


class _SchemaGenerator(GenerateJsonSchema):
    def field_is_required(self, field: Any, total: bool) -> bool:
        """An answer has all its fields, even those that have a default."""
        return self.mode == "serialization" or super().field_is_required(field, total)


def operation(
    role: Role, status: int = 200, *, errors: tuple[int, ...] = ()
) -> Callable[[Callable[..., object]], Callable[..., Response]]:
    """The function's `body` and `query` parameters are filled in from the request."""

    def decorate(function: Callable[..., object]) -> Callable[..., Response]:
        hints = get_type_hints(function)
        answer = None if hints["return"] is type(None) else hints["return"]
        described = Operation(status, hints.get("body"), hints.get("query"), answer, errors)
        adapter = TypeAdapter(hints["return"])

        @needs(role)
        @wraps(function)
        def view(**arguments: Any) -> Response:
            try:
                if described.query:
                    arguments["query"] = described.query.model_validate(request.args.to_dict())
                if described.body:
                    arguments["body"] = _body(described.body)
            except ValidationError as error:
                raise UnprocessableEntity(_faults(error)) from None
            try:
                result = function(**arguments)
            except AlreadyDecided:
                raise Conflict("id: that request has been decided already") from None
            except Unconfirmed as error:
                raise ServiceUnavailable(clipped(str(error))) from None
            except UsageError as error:
                raise UnprocessableEntity(clipped(str(error))) from None
            text = adapter.dump_json(result, by_alias=True) + b"\n" if answer else b""
            return _response(text, status, getattr(result, "etag", None))

        vars(view)["operation"] = described
        return view

    return decorate


def next_page(rows: Sequence[ApprovalRequest | EventRow | TrailEntry], limit: int) -> int | None:
    """`rows` were asked for with a limit of one more, which shows whether any follow."""
    return rows[limit - 1].id if len(rows) > limit else None


@needs(Role.DEVELOPER)
def description() -> dict[str, Any]:
    """The OpenAPI document."""
    views = current_app.view_functions
    rules = [
        rule
        for rule in current_app.url_map.iter_rules()
        if hasattr(views[rule.endpoint], "operation")
    ]
    models: list[tuple[type | None, JsonSchemaMode]] = [(ProblemDetails, "serialization")]
    for rule in rules:
        each: Operation = vars(views[rule.endpoint])["operation"]
        models += [(each.body, "validation"), (each.query, "validation")]
        models += [(each.answer, "serialization")]
    _, found = TypeAdapter.json_schemas(
        [(model, mode, TypeAdapter(model)) for model, mode in models if model],
        ref_template="#/components/schemas/{model}",
        schema_generator=_SchemaGenerator,
    )
    paths: dict[str, dict[str, Any]] = {}
    for rule in rules:
        (method,) = set(rule.methods or ()) - {"HEAD", "OPTIONS"}
        methods = paths.setdefault(_PARAMETER.sub(r"{\2}", rule.rule), {})
        methods[method.lower()] = _operation(rule.rule, views[rule.endpoint], found["$defs"])
    return {
        "openapi": "3.1.0",
        "info": {"title": "slopguard", "version": __version__},
        "servers": [{"url": request.url_root.rstrip("/")}],
        "paths": paths,
        "security": [{"bearer": []}, {"basic": []}],
        "components": {
            "schemas": found["$defs"],
            "securitySchemes": {
                "bearer": {"type": "http", "scheme": "bearer"},
                "basic": {"type": "http", "scheme": "basic", "description": "Token as password"},
            },
        },
    }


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


def _operation(path: str, view: Any, schemas: Mapping[str, Any]) -> dict[str, Any]:
    operation: Operation = view.operation
    parameters = [
        _parameter(name, "path", {"type": "integer" if is_number else "string"}, required=True)
        for is_number, name in _PARAMETER.findall(path)
    ]
    errors = [*_ERRORS_OF_ANY_ROUTE, *operation.errors]
    described: dict[str, Any] = {
        "operationId": view.__name__,
        "summary": inspect.getdoc(view),
        "description": f"Needs the role {view.needs}.",
        "x-role": view.needs,
        "parameters": parameters,
    }
    if operation.query:
        errors.append(422)
        query = schemas[operation.query.__name__]
        for name, schema in query["properties"].items():
            is_required = name in query.get("required", ())
            parameters.append(_parameter(name, "query", schema, required=is_required))
    if operation.body:
        errors += (413, 415, 422)
        described["requestBody"] = {"required": True, **_content(operation.body)}
    answers = {status: ProblemDetails if status >= 400 else None for status in errors}
    described["responses"] = {
        str(status): {"description": HTTPStatus(status).phrase, **_content(model)}
        for status, model in {operation.status: operation.answer, **answers}.items()
    }
    return described


def _parameter(name: str, place: str, schema: object, *, required: bool) -> dict[str, Any]:
    return {"name": name, "in": place, "required": required, "schema": schema}


def _content(model: type | None) -> dict[str, Any]:
    if model is None:
        return {}
    kind = "application/problem+json" if model is ProblemDetails else "application/json"
    return {"content": {kind: {"schema": {"$ref": f"#/components/schemas/{model.__name__}"}}}}
