"""Describes the API's operations in OpenAPI."""

import inspect
import re
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from flask import request
from pydantic import BaseModel, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode

from slopguard import __version__
from slopguard.server.access import needs
from slopguard.server.api.operations import OPERATIONS, Operation, routes
from slopguard.server.database.tokens import Role

_PARAMETER = re.compile(r"<(int:)?(\w+)>")
_ERRORS_OF_ANY_ROUTE = (400, 401, 403, 429, 503)


class ProblemDetails(BaseModel):
    """An error, as in RFC 9457. `detail` begins with the field at fault, if there is one."""

    title: str
    status: int
    detail: str


class _SchemaGenerator(GenerateJsonSchema):
    def field_is_required(self, field: Any, total: bool) -> bool:
        """An answer has all its fields, even those that have a default."""
        return self.mode == "serialization" or super().field_is_required(field, total)


@needs(Role.DEVELOPER)
def description() -> dict[str, Any]:
    models: list[tuple[type | None, JsonSchemaMode]] = [(ProblemDetails, "serialization")]
    for each in OPERATIONS:
        models += [(each.body, "validation"), (each.query, "validation")]
        models += [(each.answer, "serialization")]
    _, found = TypeAdapter.json_schemas(
        [(model, mode, TypeAdapter(model)) for model, mode in models if model],
        ref_template="#/components/schemas/{model}",
        schema_generator=_SchemaGenerator,
    )
    paths: dict[str, dict[str, Any]] = {}
    for each in OPERATIONS:
        path = _PARAMETER.sub(r"{\2}", f"{routes.url_prefix}{each.path}")
        paths.setdefault(path, {})[each.method.lower()] = _described(each, found["$defs"])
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


def _described(operation: Operation, schemas: Mapping[str, Any]) -> dict[str, Any]:
    parameters = [
        _parameter(name, "path", {"type": "integer" if is_number else "string"}, required=True)
        for is_number, name in _PARAMETER.findall(operation.path)
    ]
    errors = [*_ERRORS_OF_ANY_ROUTE, *operation.errors]
    described: dict[str, Any] = {
        "operationId": operation.function.__name__,
        "summary": inspect.getdoc(operation.function),
        "description": f"Needs the role {operation.role}.",
        "x-role": operation.role,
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
