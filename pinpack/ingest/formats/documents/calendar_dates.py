"""The dates of a recurring event."""

from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime, time, timedelta
from heapq import merge
from itertools import groupby, islice, takewhile
from typing import Any, NamedTuple

from pinpack.core import times

_DAYS_AHEAD = 366
_MOST_FUTURE_DATES = 100
_MOST_PAST_DATES = 1000
# A rule with more dates than this, such as one for every minute, is not followed to the present.
_MOST_COUNTED_DATES = 100_000


class Dates(NamedTuple):
    starts: list[date]
    left_out: int
    """How many earlier dates are beyond the limit."""
    goes_on: bool
    """Whether the series has later dates, which come within reach as time passes."""


def series_dates(start: date, rules: Iterable[Any], added: Iterable[date], excepted: Iterable[date]) -> Dates:
    """The dates from the start of a series to a year from now. Each is a `datetime` if `start` is one."""
    first = _as_time(start, start)
    now = times.now() if first.tzinfo else times.now().replace(tzinfo=None)
    horizon = max(now, first) + timedelta(days=_DAYS_AHEAD)
    exceptions = {_as_time(moment, start) for moment in excepted}
    listed = sorted([first, *(_as_time(moment, start) for moment in added)])
    from_rules = [_followed(rule, first) for rule in rules]
    in_order = (moment for moment, _ in groupby(merge(listed, *from_rules)))  # A date that comes twice counts once.

    past: list[datetime] = []
    future: list[datetime] = []
    goes_on = False
    for moment in islice(in_order, _MOST_COUNTED_DATES):
        goes_on = moment > horizon or len(future) == _MOST_FUTURE_DATES
        if goes_on:
            break
        if moment not in exceptions:
            side = past if moment <= now else future
            side.append(moment)
    kept = past[-_MOST_PAST_DATES:] + future
    starts: list[date] = [moment if isinstance(start, datetime) else moment.date() for moment in kept]
    return Dates(starts, len(past) + len(future) - len(kept), goes_on)


def _followed(rule: Any, first: datetime) -> Iterator[datetime]:
    """A series keeps the time on its own zone's clock, when that clock is put forward or back."""
    from dateutil.rrule import rrulestr

    # dateutil refuses an end whose form differs from the start's, which many programs write.
    endless = type(rule)({name: value for name, value in rule.items() if name != "UNTIL"})
    moments: Iterator[datetime] = iter(rrulestr(endless.to_ical().decode(), dtstart=first))
    if "UNTIL" not in rule:
        return moments
    until = rule["UNTIL"][0]
    last = _as_time(until if isinstance(until, datetime) else datetime.combine(until, time.max), first)
    return takewhile(lambda moment: moment <= last, moments)


def _as_time(moment: date, start: date) -> datetime:
    """The moment in the form of the series' start, so that the two can be compared."""
    if not isinstance(start, datetime):
        return datetime(moment.year, moment.month, moment.day)
    if not isinstance(moment, datetime):
        return datetime.combine(moment, start.timetz())
    if moment.tzinfo is None:
        return moment.replace(tzinfo=start.tzinfo)
    return moment.astimezone(start.tzinfo or UTC).replace(tzinfo=start.tzinfo)
