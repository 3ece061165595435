"""The days that a query names: "on 8 May 2023", "in June", "2024-03-02", "last week"."""

import re
from calendar import monthrange
from datetime import date, timedelta
from typing import NamedTuple

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_NUMBERS = {name[:3]: number for number, name in enumerate(_MONTHS, 1)}
_MONTH = "(?P<month>" + "|".join(f"{name[:3]}(?:{name[3:]})?" for name in _MONTHS) + r"|sept)\b\.?"
_DAY = r"(?P<day>\d{1,2})(?:st|nd|rd|th)?\b"
_YEAR = r"(?P<year>(?:19|20)\d\d)\b"
_LEAD = r"(?:in|of|during|around|since|from|between|and|early|mid|late|last|this)[ -]"
# The most specific form comes first. A month or a year alone needs a word before it: "may" is a verb, and 2048 a size.
_FORMS = [
    re.compile(rf"\b{form}", re.IGNORECASE)
    for form in (
        r"(?P<year>(?:19|20)\d\d)[-/](?P<month>\d\d)(?:[-/](?P<day>\d\d))?(?!\d)",
        rf"{_DAY} (?:of )?{_MONTH}(?:,? ?{_YEAR})?",
        rf"{_MONTH} {_DAY}(?:,? ?{_YEAR})?",
        rf"{_MONTH},? (?:of )?{_YEAR}",
        rf"{_LEAD}{_MONTH}",
        rf"(?:in|of|during|since|spring|summer|autumn|fall|winter) {_YEAR}",
    )
]
# Each phrase stands for a first and a last day, counted back from today.
_RECENT = {"today": (0, 0), "yesterday": (1, 1), "this week": (6, 0), "last week": (13, 1), "last month": (61, 1)}
# The phrases are told apart by their patterns, since those also match letters that `lower` doesn't turn into ASCII.
_RECENT_FORMS = {re.compile(rf"\b{phrase}\b", re.IGNORECASE): days_ago for phrase, days_ago in _RECENT.items()}


class Period(NamedTuple):
    first: date
    last: date


def named_periods(query: str, today: date, years: range) -> tuple[list[Period], str]:
    """The periods that `query` names, each once, and the query without them.

    A date with no year stands for each of `years`.
    """
    # A pasted log names the same few days on every line.
    periods_by_date: dict[tuple[int | None, ...], list[Period]] = {}

    def take(found: re.Match[str]) -> str:
        parts = found.groupdict()
        year, month, day = numbers = tuple(_number(parts.get(name)) for name in ("year", "month", "day"))
        if numbers not in periods_by_date:
            in_each_year = (_period(each, month, day) for each in ([year] if year else years))
            periods_by_date[numbers] = [period for period in in_each_year if period]
        return " " if periods_by_date[numbers] else found[0]

    for form in _FORMS:
        query = form.sub(take, query)
    periods = {period for named in periods_by_date.values() for period in named}
    for form, (first_days_ago, last_days_ago) in _RECENT_FORMS.items():
        # `as_of` may lie at the very start of the calendar.
        if form.search(query) and first_days_ago < today.toordinal():
            periods.add(Period(today - timedelta(first_days_ago), today - timedelta(last_days_ago)))
    return sorted(periods), query


def _number(part: str | None) -> int | None:
    """Read digits, or the name of a month."""
    if part is None:
        return None
    return int(part) if part.isdigit() else _MONTH_NUMBERS[part[:3].casefold()]


def _period(year: int, month: int | None, day: int | None) -> Period | None:
    """None if there is no such month or day."""
    if month is None:
        return Period(date(year, 1, 1), date(year, 12, 31))
    if not 1 <= month <= 12:
        return None
    _, days = monthrange(year, month)
    if day is None:
        return Period(date(year, month, 1), date(year, month, days))
    if not 1 <= day <= days:
        return None
    return Period(date(year, month, day), date(year, month, day))
