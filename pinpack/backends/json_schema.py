"""The JSON form of each operation, derived from its signature."""

import inspect
import os
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, get_type_hints

import msgspec

from pinpack.backends.operations import LOCAL_ARGUMENTS, OPERATIONS, Operation
from pinpack.core.times import Duration, When
from pinpack.core.validation import Names
from pinpack.core.where import Where

_Field = tuple[str, Any] | tuple[str, Any, Any]
"""A name, a type and perhaps a default, as `msgspec.defstruct` takes them."""

# The JSON type of each Python type that differs from it. No path is accepted, so a caller can't have a file opened.
_JSON_TYPES: dict[Any, Any] = {
    When | None: str | None,
    Duration: float | str,
    Duration | None: float | str | None,
    Names: list[str] | str | None,
    Iterable[str]: list[str] | str,
    Where: dict[str, Any] | None,
    Mapping[str, str] | None: dict[str, str] | None,
    str | os.PathLike[str] | Mapping[str, Any]: dict[str, Any],
}
_BATCH_OF_RECORDS = Iterable[Mapping[str, Any]]


@cache
def request_type(operation: Operation) -> type[msgspec.Struct]:
    name = operation.name.title().replace("_", "") + "Request"
    return msgspec.defstruct(name, _request_fields(operation), kw_only=True, forbid_unknown_fields=True)


def result_type(operation: Operation) -> Any:
    return _type_hints(operation)["return"]


def arguments_from(operation: Operation, body: object, *, strict: bool = True) -> dict[str, Any]:
    """Check a request's body, and return the arguments that it gives. Raises `msgspec.ValidationError`."""
    request = msgspec.convert(body, request_type(operation), strict=strict)
    assert isinstance(body, dict)
    arguments = {}
    for name, as_sent in body.items():
        # The records of a batch were checked as structs, but the operation takes them as mappings.
        is_batch = _type_hints(operation).get(name) == _BATCH_OF_RECORDS
        arguments[name] = as_sent if is_batch else getattr(request, name)
    return arguments


@cache
def _type_hints(operation: Operation) -> dict[str, Any]:
    return get_type_hints(operation.function)


def _request_fields(operation: Operation) -> list[_Field]:
    _self, *parameters = inspect.signature(operation.function).parameters.values()
    fields: list[_Field] = []
    for parameter in parameters:
        if parameter.kind == parameter.VAR_KEYWORD:
            record_fields = _request_fields(_record_operation())
            fields.extend(field for field in record_fields if field[0] not in operation.fixed_fields)
        elif parameter.name not in LOCAL_ARGUMENTS:
            json_type = _json_type(_type_hints(operation)[parameter.name])
            if parameter.default is parameter.empty:
                fields.append((parameter.name, json_type))
            else:
                fields.append((parameter.name, json_type, parameter.default))
    return fields


def _json_type(hint: Any) -> Any:
    if hint == _BATCH_OF_RECORDS:
        return list[request_type(_record_operation())]  # type: ignore[misc]
    return _JSON_TYPES.get(hint, hint)


def _record_operation() -> Operation:
    return next(operation for operation in OPERATIONS.values() if operation.defines_record)
