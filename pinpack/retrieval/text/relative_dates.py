"""Days that are counted from today: "yesterday", "3 days ago", "last Tuesday", "the past two weeks"."""

import math
import re
from calendar import monthrange
from collections.abc import Callable, Sequence
from datetime import MAXYEAR, MINYEAR, date
from functools import partial
from typing import NamedTuple

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
WEEKDAY = f"(?:{'|'.join(_WEEKDAYS)})"
_COUNTS = "one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_COUNT = rf"(?P<count>\d{{1,3}}|an?|{'|'.join(_COUNTS)})"
_VAGUE_COUNT = r"(?:a )?(?:couple(?: of)?|few)"
_DAYS_IN = {"minute": 1 / 1440, "hour": 1 / 24, "day": 1, "week": 7, "month": 30.44, "year": 365.25}
_UNIT = rf"(?P<unit>{'|'.join(_DAYS_IN)})s?"
_FEWEST, _MOST = 2, 5
"""What "a few" may mean."""
# Each phrase stands for a first and a last day, counted back from today. People use "week" and "month" loosely.
_DAYS_BACK = {
    "(?:the )?day before yesterday": (2, 2),
    "today|tonight|this (?:morning|afternoon|evening)": (0, 0),
    "yesterday|last night": (1, 1),
    "tomorrow": (-1, -1),
    "this week": (6, 0),
    "last week": (13, 1),
    "next week": (-1, -13),
    "last month": (61, 1),
}
_MONTHS_IN = {"month": 1, "quarter": 3, "year": 12}


class Period(NamedTuple):
    first: date
    last: date


def months_from(year: int, month: int, count: int) -> Period:
    """`count` whole months, all in one year."""
    last_month = month + count - 1
    return Period(date(year, month, 1), date(year, last_month, monthrange(year, last_month)[1]))


def _days_back(today: date, first: float, last: float) -> list[Period]:
    """`as_of` may lie at either end of the calendar, and then there is no such period."""
    days = [today.toordinal() - round(back) for back in (first, last)]
    if not all(1 <= day <= date.max.toordinal() for day in days):
        return []
    return [Period(*map(date.fromordinal, days))]


def _fixed(first: int, last: int, today: date, _: re.Match[str]) -> list[Period]:
    return _days_back(today, first, last)


def _ago(today: date, found: re.Match[str]) -> list[Period]:
    """ "Two weeks ago" is right to within half a week. "Five hours ago" may have been yesterday."""
    fewest, most = _counts(found)
    unit = _unit_days(found)
    if unit < 1:
        return _days_back(today, math.ceil(most * unit), math.floor(fewest * unit))
    return _days_back(today, most * unit + unit // 2, fewest * unit - unit // 2)


def _past(today: date, found: re.Match[str]) -> list[Period]:
    _, most = _counts(found)
    return _days_back(today, math.ceil(most * _unit_days(found)), 0)


def _weekday(today: date, found: re.Match[str]) -> list[Period]:
    """ "On Tuesday" may be today, and "last Tuesday" is not."""
    name = found["weekday"]
    weekday = _WEEKDAYS.index("saturday") if name is None else place_in(_WEEKDAYS, name)
    back = (today.weekday() - weekday) % 7
    further_days = 1 if name is None else 0  # A weekend goes on to Sunday.
    if found["last"] and back <= further_days:
        back += 7
    if found["next"] or (found["this"] and weekday > today.weekday()):
        back -= 7
    return _days_back(today, back, back - further_days)


def _calendar_unit(today: date, found: re.Match[str]) -> list[Period]:
    months = _MONTHS_IN[_spelling_in(list(_MONTHS_IN), found["unit"])]
    first_month = (today.year * 12 + today.month - 1) // months * months
    if found["next"]:
        first_month += months
    elif found["last"]:
        first_month -= months
    year, month = divmod(first_month, 12)
    return [months_from(year, month + 1, months)] if MINYEAR <= year <= MAXYEAR else []


def _counts(found: re.Match[str]) -> tuple[int, int]:
    """The least and the most that the count can mean."""
    if found["vague"]:
        return _FEWEST, _MOST
    count = found["count"] or "1"
    if count.isdigit():
        return int(count), int(count)
    number = 1 if count.lower() in ("a", "an") else place_in(_COUNTS, count) + 1
    return number, number


def _unit_days(found: re.Match[str]) -> float:
    return _DAYS_IN[_spelling_in(list(_DAYS_IN), found["unit"])]


def _spelling_in(words: Sequence[str], word: str) -> str:
    return words[place_in(words, word)]


def place_in(words: Sequence[str], word: str) -> int:
    """The index of `word` in `words`, in any case.

    A pattern compares them, since patterns also match letters, such as the dotless i, that `lower` leaves as they are.
    """
    return next(place for place, known in enumerate(words) if re.fullmatch(known, word, re.IGNORECASE))


_READERS: dict[str, Callable[[date, re.Match[str]], list[Period]]] = {
    rf"(?:{_COUNT}|(?P<vague>{_VAGUE_COUNT})) {_UNIT} ago": _ago,
    rf"(?:past |last (?=\S+ (?:of )?[a-z]+s\b))(?:{_COUNT} |(?P<vague>{_VAGUE_COUNT}) )?{_UNIT}": _past,
    rf"(?P<lead>(?:on|since|from|between|and|to|until|(?P<this>this)|(?P<last>last)|(?P<next>next)) )"
    rf"(?:(?P<weekday>{WEEKDAY})|weekend)": _weekday,
    **{phrase: partial(_fixed, *days) for phrase, days in _DAYS_BACK.items()},
    rf"(?:this|(?P<last>last)|(?P<next>next)) (?P<unit>{'|'.join(_MONTHS_IN)})": _calendar_unit,
}
# "The last week of June" is not counted from today. A date that has been read stands as NULs in the text.
RELATIVE_FORMS = [
    (re.compile(rf"\b(?:{form})\b(?! (?:of\b|\0))", re.IGNORECASE), read) for form, read in _READERS.items()
]
