"""The OpenAPI document, from the same types that requests are checked against."""

import inspect
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import msgspec

from pinpack.backends.json_schema import request_type, result_type
from pinpack.backends.operations import Operation
from pinpack.server.errors import MEDIA_TYPE, Problem

_Schema = dict[str, Any]


def openapi_document(operations: Sequence[Operation]) -> _Schema:
    types: list[Any] = [Problem]
    for operation in operations:
        types += [request_type(operation), result_type(operation)]
    schemas, components = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    problem, requests, results = schemas[0], schemas[1::2], schemas[2::2]
    failure = {"description": "An error.", "content": {MEDIA_TYPE: {"schema": problem}}}

    paths = {}
    for operation, request, result in zip(operations, requests, results, strict=True):
        common = {
            "summary": operation.name,
            "description": f"{inspect.getdoc(operation.function)}\n\nRole: {operation.role}.",
            "responses": {"200": {"description": "The result.", **_json_content(result)}, "default": failure},
        }
        body = {"required": True, **_json_content(request)}
        methods: _Schema = {"post": {"operationId": operation.name, "requestBody": body, **common}}
        if operation.by_get:
            parameters = _query_parameters(components[request_type(operation).__name__])
            methods["get"] = {"operationId": f"{operation.name}_by_get", "parameters": parameters, **common}
        paths[f"/v1/{operation.name}"] = methods
    return {
        "openapi": "3.1.0",
        "info": {"title": "Pinpack", "version": version("pinpack")},
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
        "security": [{"key": []}, {}],
    }


def _query_parameters(request: _Schema) -> list[_Schema]:
    required = request.get("required", ())
    return [
        {"name": name, "in": "query", "required": name in required, "schema": schema}
        for name, schema in request["properties"].items()
    ]


def _json_content(schema: _Schema) -> _Schema:
    return {"content": {"application/json": {"schema": schema}}}
