"""`where`, the filter on a record's metadata. It is written as in MongoDB: `{"plan": "pro", "seats": {"$gte": 10}}`."""

import json
import operator
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from pinpack.core.errors import InvalidInput
from pinpack.core.fields import MAX_METADATA_BYTES, check_json

Where = Mapping[str, Any] | None

_MOST_FIELDS = 32
_RANGES: dict[str, Callable[[Any, Any], bool]] = {
    "$gt": operator.gt,
    "$gte": operator.ge,
    "$lt": operator.lt,
    "$lte": operator.le,
}
_OPERATORS = ("$eq", "$ne", "$in", "$nin", *_RANGES, "$exists")
_MISSING = object()


def check_where(where: object) -> str | None:
    """The filter as JSON in one fixed form, which can be compared and hashed. None if it asks for nothing."""
    if not isinstance(where, Mapping):
        raise InvalidInput(f'where must be an object, such as {{"plan": "pro"}}, not {type(where).__name__}.')
    checked = check_json(dict(where), "where", MAX_METADATA_BYTES)
    if len(checked) > _MOST_FIELDS:
        raise InvalidInput(f"where names {len(checked):,} fields; the limit is {_MOST_FIELDS}.")
    for field, condition in checked.items():
        if field.startswith("$"):
            raise InvalidInput(f"where has {field!r} in the place of a field. Name the fields; all must match.")
        for name, operand in _tests_in(condition).items():
            _check_test(f"where[{field!r}]", name, operand)
    return json.dumps(checked, sort_keys=True, ensure_ascii=False) if checked else None


def _check_test(place: str, name: str, operand: object) -> None:
    if name not in _OPERATORS:
        raise InvalidInput(f"{place} has {name!r}. Use {', '.join(_OPERATORS)}, or a dot for an inner field.")
    if name in ("$in", "$nin") and not isinstance(operand, list):
        raise InvalidInput(f"{place}: {name} takes a list; got {operand!r}.")
    if name in _RANGES and _sort_of(operand) not in (float, str):
        raise InvalidInput(f"{place}: {name} takes a number or a string; got {operand!r}.")
    if name == "$exists" and not isinstance(operand, bool):
        raise InvalidInput(f"{place}: $exists takes true or false; got {operand!r}.")


def is_met(where: str, metadata: Mapping[str, Any] | None) -> bool:
    """`where` is what `check_where` returned."""
    return all(_passes(_value_at(metadata or {}, field), name, operand) for field, name, operand in _parsed(where))


@lru_cache(maxsize=256)
def _parsed(where: str) -> list[tuple[str, str, Any]]:
    conditions = json.loads(where).items()
    return [(field, *test) for field, condition in conditions for test in _tests_in(condition).items()]


def _tests_in(condition: object) -> dict[str, Any]:
    if isinstance(condition, dict) and any(name.startswith("$") for name in condition):
        return condition
    return {"$eq": condition}


def _value_at(fields: object, path: str) -> object:
    """A field whose own name has a dot goes before an inner one."""
    if not isinstance(fields, Mapping):
        return _MISSING
    if path in fields:
        return fields[path]
    outer, dot, inner = path.partition(".")
    return _value_at(fields.get(outer), inner) if dot else _MISSING


def _passes(value: object, name: str, operand: Any) -> bool:
    """A list passes if it does as a whole, or if one of its members does."""
    if name == "$exists":
        return (value is not _MISSING) is operand
    values = [value, *value] if isinstance(value, list) else [value]
    if name in _RANGES:
        return any(_sort_of(each) is _sort_of(operand) and _RANGES[name](each, operand) for each in values)
    wanted = operand if name in ("$in", "$nin") else [operand]
    is_among = any(_is_same(each, one) for each in values for one in wanted)
    return is_among is (name in ("$eq", "$in"))


def _is_same(one: object, other: object) -> bool:
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_is_same, one, other))
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_is_same(one[name], other[name]) for name in one)
    return one == other and _sort_of(one) is _sort_of(other)


def _sort_of(value: object) -> type:
    """Python takes True for 1, and JSON doesn't."""
    return float if type(value) is int else type(value)
