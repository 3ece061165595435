"""The dates of a recurring event. They are many and alike, so only a query for their days gets them."""

from dataclasses import replace

import numpy as np
from msgspec import structs

from pinpack.core.reserved_keys import SERIES_DATE_PATTERN, is_series_date
from pinpack.retrieval.query import Query
from pinpack.retrieval.ranking.days import is_in_period
from pinpack.retrieval.ranking.score import Scored
from pinpack.retrieval.text.parse_query import ParsedQuery
from pinpack.retrieval.visibility.columns import Ints
from pinpack.retrieval.visibility.view import View


def series_dates_among(view: View, slots: Ints) -> Ints:
    """Indexes into `slots`."""
    events = np.flatnonzero(view.catalog.is_of_kind(view.record[slots], ("calendar",)))
    keys = [view.catalog.keys.values[key] for key in view.of_records("key", slots[events]).tolist()]
    dates: Ints = events[np.array([is_series_date(key) for key in keys], bool)]
    return dates


def asks_for_days(query: Query, parsed: ParsedQuery) -> bool:
    filters = query.filters
    return bool(parsed.periods) or any(bound is not None for bound in (filters.since, filters.until, filters.keys))


def on_named_days(view: View, parsed: ParsedQuery, scored: Scored, dates: Ints) -> Scored:
    """Drop the dates that lie outside the days that the query names."""
    if not parsed.periods or not len(dates):
        return scored
    is_kept = scored.is_kept.copy()
    is_kept[dates] &= is_in_period(view, parsed, view.record[scored.slots[dates]])
    return replace(scored, is_kept=is_kept)


def without_series_dates(query: Query) -> Query:
    """The query for a second search. The dates may have crowded everything else out of the first, even their series."""
    excluded = (*(query.filters.exclude_keys or ()), SERIES_DATE_PATTERN)
    return structs.replace(query, filters=structs.replace(query.filters, exclude_keys=excluded))
