"""The days that a query names: "on 8 May 2023", "15.11.2026", "Q3", "from March to May", "last Tuesday"."""

import re
from calendar import monthrange
from collections.abc import Callable, Iterable, Iterator
from datetime import date, timedelta
from functools import cache, partial
from itertools import chain
from typing import NamedTuple

from pinpack.retrieval.text.relative_dates import RELATIVE_FORMS, WEEKDAY, Period, months_from, place_in

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_NUMBERS = {name[:3]: number for number, name in enumerate(_MONTHS, 1)}
_ORDINALS = ("first", "second", "third", "fourth")
_MONTH = "(?P<month>" + "|".join(f"{name[:3]}(?:{name[3:]})?" for name in _MONTHS) + r"|sept)\b\.?"
_TO = r"(?: ?(?:[-–—]|\.\.) ?| (?:to|until|till|through|thru) (?:the )?)"
_DAYS = rf"(?P<day>\d\d?)(?:st|nd|rd|th)?(?:(?:{_TO}| and )(?P<last_day>\d\d?)(?:st|nd|rd|th)?)?\b"
_CENTURY = r"(?:19|20)\d\d"
_YEAR = rf"(?P<year>{_CENTURY})\b"
_ON = rf"(?:{WEEKDAY},? (?:the )?)?"
_LEAD = r"(?:in|during|around|since|early|mid|late|last|this|until|through)[ -]"
# After these words, "Jan" or "April Smith" is a person.
_LOOSE_LEAD = rf"(?:of|from|between|and) (?={'|'.join(_MONTHS)})(?!\w+ (?-i:[A-Z][a-z]))"
_QUARTER = r"(?:Q(?P<quarter>[1-4])\b|(?P<ordinal>first|second|third|fourth|1st|2nd|3rd|4th)[ -]quarter\b)"
# The most specific form comes first. A month or a year alone needs a word before it: "may" is a verb, and 2048 a size.
_FORMS = [
    re.compile(rf"(?<![A-Za-z\d_]){form}", re.IGNORECASE)
    for form in (
        rf"{_ON}(?<!\d\.)(?P<year>{_CENTURY})[-/](?P<month>\d\d)(?:[-/](?P<day>\d\d)|(?![-/]\d))(?!\d)",
        rf"(?P<year>{_CENTURY})(?P<mark>[./])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)(?!\.?\d)",
        rf"(?P<year>{_CENTURY})年(?P<month>\d\d?)月(?:(?P<day>\d\d?)[日号])?",
        rf"{_ON}(?<!\d\.)(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?{_YEAR}",
        rf"{_ON}(?P<day>\d\d?)(?P<either_order>[-/])(?P<month>\d\d?)(?P=either_order)(?P<year>{_CENTURY}|(?<=/)\d\d)\b",
        rf"{_ON}{_DAYS}(?:\.? (?:of )?|-){_MONTH}(?:(?:,? ?|-){_YEAR})?",
        rf"{_ON}{_MONTH} {_DAYS}(?:,? ?{_YEAR})?",
        rf"{_MONTH},? (?:of )?{_YEAR}",
        rf"(?P<lead>{_LEAD}|{_LOOSE_LEAD}){_MONTH}",
        # These are the ends of a range. A date that has been read stands as NULs in the text.
        rf"{_MONTH}(?={_TO}(?:\0|{'|'.join(_MONTH_NUMBERS)}))",
        rf"(?<=\0)(?P<lead>{_TO}){_MONTH}",
        rf"(?:(?P<early_year>{_CENTURY})[ -]?)?{_QUARTER}(?:(?: of |[ ,/-]{{1,2}})(?:FY ?)?{_YEAR})?",
        rf"(?:between|from) {_YEAR}(?:{_TO}| and )(?P<last_year>{_CENTURY})\b",
        rf"(?P<lead>(?:in|of|during|since|spring|summer|autumn|fall|winter) ){_YEAR}",
    )
]
_CUE = re.compile(
    rf"(?i){_CENTURY}|\d/\d|\b(?:{'|'.join(_MONTH_NUMBERS)}|q\d|quarter|ago|past|last|this|next|to[dmn]|yes|weekend)|day\b"
)
_CUE_REACH_CHARS = 32
_JOINS_A_RANGE = re.compile(_TO, re.IGNORECASE)
_OPENING_WORD = re.compile(r"\b(?:(?P<between>between)|(?P<since>since)) (?:the )?$", re.IGNORECASE)
_OPENING_CHARS = 12
_WEEK = timedelta(7)


class Dates(NamedTuple):
    periods: list[Period]
    """Each once, in order."""
    undated: str
    """The query without the dates that only say when to look. "Q3" and "yesterday" stay, since records say them too."""
    topic: str
    """The query without any date."""


class _Mention(NamedTuple):
    start: int
    date_start: int
    """Where the date itself begins, after a word such as "in"."""
    end: int
    readings: list[Period]
    is_wording: bool


def named_periods(query: str, today: date, years: range) -> Dates:
    """`years` are those of the records. A date with no year stands for each of them."""
    mentions = _mentions(query, today, years)
    periods: set[Period] = set()
    place = 0
    while place < len(mentions):
        mention = mentions[place]
        opening = _OPENING_WORD.search(query, max(mention.date_start - _OPENING_CHARS, 0), mention.date_start)
        following = mentions[place + 1] if place + 1 < len(mentions) else None
        joint = query[mention.end : following.date_start] if following else ""
        is_range = _JOINS_A_RANGE.fullmatch(joint) or (opening and opening["between"] and joint.lower() == " and ")
        if following and is_range and (spans := _ranges(mention.readings, following.readings)):
            periods.update(spans)
            place += 1
        elif following and joint in (" ", " of ") and (within := _within(mention.readings, following.readings)):
            periods.update(within)
            place += 1
        elif opening and opening["since"]:
            periods.update(_ranges(mention.readings, [Period(today, today)]) or mention.readings)
        else:
            periods.update(mention.readings)
        place += 1

    # A date outside the records' years can't be when a record was written. So it stays in the query, as a search term.
    says_when = [each for each in mentions if not each.is_wording and _touch(each.readings, years)]
    return Dates(sorted(periods), _without(query, says_when), _without(query, mentions))


def _mentions(query: str, today: date, years: range) -> list[_Mention]:
    # A pasted log names the same few days on every line.
    calendar_reading = partial(_calendar_readings, years=years, period=cache(_period))
    readers: list[tuple[re.Pattern[str], Callable[[re.Match[str]], list[Period]], bool]] = [
        *((form, calendar_reading, "quarter" in form.groupindex) for form in _FORMS),
        *((form, partial(read, today), True) for form, read in RELATIVE_FORMS),
    ]
    # The patterns are slow, so they run only near a match of `_CUE`, which every date contains.
    windows = _windows_around(_CUE, query)
    mentions = []
    for form, read, is_wording in readers:
        found = []
        for match in chain.from_iterable(form.finditer(query, *window) for window in windows):
            readings = read(match)
            if readings:
                date_start = match.start() + len(match.groupdict().get("lead") or "")
                found.append(_Mention(match.start(), date_start, match.end(), readings, is_wording))
        if found:
            query = _without(query, found, "\0")
        mentions += found
    return sorted(mentions)


def _windows_around(cue: re.Pattern[str], text: str) -> list[tuple[int, int]]:
    """Stretches of whole words that don't overlap."""
    windows: list[tuple[int, int]] = []
    for found in cue.finditer(text):
        start = max(found.start() - _CUE_REACH_CHARS, 0)
        end = text.find(" ", found.end() + _CUE_REACH_CHARS, found.end() + 2 * _CUE_REACH_CHARS)
        if windows and start <= windows[-1][1]:
            start, _ = windows.pop()
        windows.append((start, end if end >= 0 else found.end() + 2 * _CUE_REACH_CHARS))
    return windows


def _calendar_readings(found: re.Match[str], years: range, period: Callable[..., Period | None]) -> list[Period]:
    """03/04/2025 has two readings, and "3 April" one for each year."""
    parts = found.groupdict()
    year, month, day, last_day, last_year = (
        _number(parts.get(name)) for name in ("year", "month", "day", "last_day", "last_year")
    )
    if year is not None and year < 100:
        year += 2000
    year = year or _number(parts.get("early_year"))
    each_year = [year] if year else years
    quarter = _quarter(parts.get("quarter") or parts.get("ordinal"))
    if quarter:
        return [months_from(each, 3 * quarter - 2, 3) for each in each_year]
    orders = {(month, day), (day, month)} if parts.get("either_order") else {(month, day)}
    readings = []
    for each in each_year:
        for month, day in orders:
            first = period(each, month, day)
            last = period(last_year or each, month, last_day or day)
            if first and last and first <= last:
                readings.append(Period(first.first, last.last))
    return sorted(readings)


def _ranges(starts: list[Period], ends: list[Period]) -> list[Period]:
    """Of the readings of two dates, each start with the end that follows it, if no other start lies between."""
    ranges = {}
    # Asked on a Wednesday, "from Monday to Friday" has its Friday before its Monday. So the start goes back a week.
    is_in_between = len(starts) == len(ends) == 1 and timedelta(0) < starts[0].first - ends[0].last < _WEEK
    if is_in_between and starts[0].first - date.min >= _WEEK:
        starts = [Period(starts[0].first - _WEEK, starts[0].last)]
    for start in sorted(starts):
        end = min((end.last for end in ends if end.last >= start.first), default=None)
        if end:
            ranges[end] = Period(start.first, end)
    return list(ranges.values())


def _within(periods: list[Period], outer: list[Period]) -> list[Period]:
    """For "June last year"."""
    return [each for each in periods if any(first <= each.first and each.last <= last for first, last in outer)]


def _touch(periods: Iterable[Period], years: range) -> bool:
    return any(first.year < years.stop and last.year >= years.start for first, last in periods)


def _without(query: str, mentions: Iterable[_Mention], blank: str = " ") -> str:
    """Every other character keeps its place."""

    def parts() -> Iterator[str]:
        done = 0
        for mention in mentions:
            yield query[done : mention.start] + blank * (mention.end - mention.start)
            done = mention.end
        yield query[done:]

    return "".join(parts())


def _quarter(part: str | None) -> int | None:
    if part is None:
        return None
    if part[0].isdigit():
        return int(part[0])
    return place_in(_ORDINALS, part) + 1


def _number(part: str | None) -> int | None:
    """Read digits, or the name of a month."""
    if part is None:
        return None
    return int(part) if part.isdigit() else _MONTH_NUMBERS[part[:3].casefold()]


def _period(year: int, month: int | None, day: int | None) -> Period | None:
    """None if there is no such month or day."""
    if month is None:
        return months_from(year, 1, 12)
    if not 1 <= month <= 12:
        return None
    if day is None:
        return months_from(year, month, 1)
    if not 1 <= day <= monthrange(year, month)[1]:
        return None
    return Period(date(year, month, day), date(year, month, day))
