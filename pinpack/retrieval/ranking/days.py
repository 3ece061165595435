"""How near a record's day is to the days that a query names. A record has the day that its writer's clock showed."""

from collections.abc import Sequence
from datetime import date

import numpy as np

from pinpack.core.times import DAY_MICROS
from pinpack.core.zones import FURTHEST_OFFSET_MINUTES, MINUTE_MICROS, offset_in
from pinpack.retrieval.text.parse_query import ParsedQuery
from pinpack.retrieval.text.relative_dates import Period
from pinpack.retrieval.visibility.columns import Floats, Ints, Mask
from pinpack.retrieval.visibility.view import TimeSpan, View

NEAR_ENOUGH = 0.5
"""A record counts as one of a named period if its `nearness` is above this."""
_REPORT_LAG_DAYS = 7
_NEAR_DAYS = int(-_REPORT_LAG_DAYS * np.log(NEAR_ENOUGH))
_EPOCH_ORDINAL = date(1970, 1, 1).toordinal()


def nearness_of(view: View, parsed: ParsedQuery, records: Ints) -> Floats:
    if not parsed.periods:
        return np.zeros(len(records))
    time = view.catalog.records["time"][records]
    offset = view.catalog.records["utc_offset"][records].astype(np.int64)
    if parsed.zone:
        zoneless = offset == 0
        offset[zoneless] = [offset_in(parsed.zone, micros) for micros in time[zoneless].tolist()]
    return nearness(parsed.periods, time + offset * MINUTE_MICROS)


def is_in_period(view: View, parsed: ParsedQuery, records: Ints) -> Mask:
    is_in: Mask = nearness_of(view, parsed, records) == 1
    return is_in


def nearness(periods: Sequence[Period], time_micros: Ints) -> Floats:
    """1 within a named period, and fading after it, since people tell of a thing in the days that follow."""
    if not periods:
        return np.zeros(len(time_micros))
    day = time_micros // DAY_MICROS + _EPOCH_ORDINAL
    firsts, lasts = np.array([(first.toordinal(), last.toordinal()) for first, last in sorted(periods)]).T
    # Of the periods that have begun by a day, the one that ends last is the nearest. So one pass serves them all.
    begun = np.searchsorted(firsts, day, "right")
    latest_end = np.maximum.accumulate(lasts)[begun - 1]
    days_after = np.maximum(day - latest_end, 0)
    return np.where(begun > 0, np.exp(-days_after / _REPORT_LAG_DAYS), 0)


def spans_of(periods: Sequence[Period], *, near: bool = False) -> tuple[TimeSpan, ...]:
    """The times in UTC whose `nearness` is 1 or, with `near`, is enough."""
    days_after = _NEAR_DAYS if near else 0
    days = [(first.toordinal(), last.toordinal() + 1 + days_after) for first, last in periods]
    return tuple(
        ((first - _EPOCH_ORDINAL) * DAY_MICROS, (end - _EPOCH_ORDINAL) * DAY_MICROS - 1) for first, end in days
    )


def in_any_zone(spans: Sequence[TimeSpan]) -> tuple[TimeSpan, ...] | None:
    """The moments at which some clock shows a time in these spans, as a `Focus` takes them."""
    margin = FURTHEST_OFFSET_MINUTES * MINUTE_MICROS
    return tuple((first - margin, last + margin) for first, last in spans) or None
