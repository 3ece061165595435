"""The filters of a pack or a search. Checking, logging and applying them all follow the definitions here."""

import json
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from pinpack.core import times
from pinpack.core.errors import InvalidInput
from pinpack.core.key_patterns import check_patterns, matching
from pinpack.core.records import Record
from pinpack.core.rules import AccessLabel
from pinpack.core.validation import check_kind, check_names
from pinpack.core.where import check_where, is_met
from pinpack.core.zones import check_timezone, zone_named


class Filters(Struct, frozen=True):
    """Times are in microseconds, and both bounds are inclusive."""

    sources: tuple[str, ...] | None = None
    kinds: tuple[str, ...] | None = None
    authors: tuple[str, ...] | None = None
    since: int | None = None
    until: int | None = None
    as_of: int | None = None
    keys: tuple[str, ...] | None = None
    exclude_keys: tuple[str, ...] | None = None
    exclude_kinds: tuple[str, ...] | None = None
    exclude_sources: tuple[str, ...] | None = None
    where: str | None = None
    """As `check_where` gives it."""

    def keywords(self) -> dict[str, Any]:
        """The filters that are set, as JSON that `filters_from` takes."""
        keywords = {}
        for name in self.__struct_fields__:
            value = getattr(self, name)
            if value is not None:
                keywords[name] = times.from_micros(value).isoformat() if name in _TIME_FILTERS else value
        if self.where:
            keywords["where"] = json.loads(self.where)
        return keywords


FIELD_FILTERS = {"sources": "source", "kinds": "kind", "authors": "author"}
"""Each filter that lists the values which a field of a record may have, with that field."""
EXCLUDING_FILTERS = {"exclude_sources": "source", "exclude_kinds": "kind"}
"""Each filter that lists the values which a field must not have, with that field."""
PATTERN_FILTERS = ("keys", "exclude_keys")
_TIME_FILTERS = ("since", "until", "as_of")


def timezone_from(keywords: Mapping[str, Any]) -> str | None:
    name = keywords.get("timezone")
    return None if name is None else check_timezone(name, "timezone")


def filters_from(keywords: Mapping[str, Any]) -> Filters:
    """Check the filters among the keywords of a call. A time without a zone is in the call's `timezone`."""
    zone = zone_named(timezone_from(keywords))
    fields: dict[str, Any] = {}
    for name in Filters.__struct_fields__:
        value = keywords.get(name)
        if value is None:
            continue
        if name in _TIME_FILTERS:
            fields[name] = times.to_micros(times.parse_time(value, name, end_of_day=name != "since", zone=zone))
        elif name == "where":
            fields[name] = check_where(value)
        elif name in PATTERN_FILTERS:
            fields[name] = check_patterns(value, name)
        else:
            fields[name] = check_names(value, name)
    filters = Filters(**fields)
    for kind in (filters.kinds or ()) + (filters.exclude_kinds or ()):
        check_kind(kind)
    if filters.since is not None and filters.until is not None and filters.since > filters.until:
        since, until = keywords["since"], keywords["until"]
        raise InvalidInput(f"since ({since}) is later than until ({until}), so nothing could match. Swap them.")
    return filters


def fields_pass(record: Record | AccessLabel, filters: Filters) -> bool:
    """Whether the source, the kind and the author pass. Retrieval applies the same filters to whole columns."""
    for name, field in FIELD_FILTERS.items():
        wanted = getattr(filters, name)
        if wanted is not None and getattr(record, field) not in wanted:
            return False
    return all(
        getattr(record, field) not in (getattr(filters, name) or ()) for name, field in EXCLUDING_FILTERS.items()
    )


def passes(record: Record, filters: Filters) -> bool:
    """Whether one record passes all the filters."""

    def matches(patterns: tuple[str, ...]) -> bool:
        return bool(matching(patterns, [record.key], [record.source]))

    time = times.to_micros(record.time)
    if filters.since is not None and time < filters.since:
        return False
    if any(bound is not None and time > bound for bound in (filters.until, filters.as_of)):
        return False
    if filters.where and not is_met(filters.where, record.metadata):
        return False
    if filters.keys is not None and not matches(filters.keys):
        return False
    return fields_pass(record, filters) and not matches(filters.exclude_keys or ())
