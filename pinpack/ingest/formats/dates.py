"""Dates as people write them. Only a whole value is read, and none is guessed."""

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta, timezone

from pinpack.core.errors import InvalidInput

# English, German, French and Spanish. The first three letters or more stand for a month, where they fit only one.
_MONTHS = (
    "january januar janvier enero",
    "february februar février febrero",
    "march märz mrz mars marzo",
    "april avril abril",
    "may mai mayo",
    "june juni juin junio",
    "july juli juillet julio",
    "august août agosto",
    "september septembre septiembre",
    "october oktober octobre octubre",
    "november novembre noviembre",
    "december dezember décembre diciembre",
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_TIME = (
    r"(?:(?:T|,? | at )(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r"(?: ?(?P<am_pm>[ap])m)?(?: ?(?P<zone>Z|UTC|GMT|[+-]\d\d(?::?\d\d)?))?)?"
)
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_MONTH_NAME = r"(?P<month>[^\W\d_]{3,10})\.?"


def _form(pattern: str) -> re.Pattern[str]:
    return re.compile(_WEEKDAY + pattern + _TIME, re.IGNORECASE)


# 15/03/2024 or 3/15/24. This is the only form in which the groups `day` and `month` may be the wrong way round.
_EITHER_ORDER = _form(r"(?P<day>\d\d?)(?P<separator>[/-])(?P<month>\d\d?)(?P=separator)(?P<year>\d{4}|(?<=/)\d\d)")
_FORMS = (
    _EITHER_ORDER,
    # 2024-03-15
    _form(r"(?P<year>\d{4})(?P<separator>[/-])(?P<month>\d\d?)(?P=separator)(?P<day>\d\d?)"),
    # 2024年3月15日
    _form(r"(?P<year>\d{4})年(?P<month>\d\d?)月(?P<day>\d\d?)日"),
    # 15.03.2024. The year needs four digits, since 15.03.24 could be a version.
    _form(r"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{4})"),
    # 15 March 2024 or 15/Mar/24
    _form(rf"{_DAY}(?:\.? |[/-]){_MONTH_NAME}(?:,? |[/-])(?P<year>\d{{4}}|\d\d)"),
    # March 15th, 2024
    _form(rf"{_MONTH_NAME} {_DAY},? (?P<year>\d{{4}})"),
)

MIN_DATE_CHARS = 6
_MAX_DATE_CHARS = 60
_YEARS = range(1800, 2201)
_CENTURY_PIVOT = 69  # As in POSIX, the two-digit years from this one on are in the 1900s.
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_SECONDS_PER_DAY = 86_400


class AmbiguousDate(InvalidInput):
    """Day and month could be either way round."""


def read_date(text: str, day_first: bool | None = None) -> date | None:
    """A `date`, a `datetime` (with a zone only if the text has one), or None for text that is neither.

    01/02/2024 raises `AmbiguousDate` unless `day_first` settles the order.
    """
    match = _match(text)
    if match is None:
        return None
    day, month = match["day"], match["month"]
    if match.re is _EITHER_ORDER:
        shown_order = _shows_day_first(match)
        if shown_order is not None:
            day_first = shown_order
        if day_first is None and int(day) != int(month) and _build_date(match, day, month):
            raise AmbiguousDate(f"{text.strip()} could have the day or the month first; write it as YYYY-MM-DD")
        if not day_first:
            day, month = month, day
    return _build_date(match, day, month)


def unambiguous_date(text: str | None) -> date | None:
    """Read a date that a document gives for itself. One that is missing or ambiguous counts as none."""
    try:
        return read_date(text or "")
    except AmbiguousDate:
        return None


def is_day_first(texts: Iterable[str]) -> bool | None:
    """The order that dates such as 31/01/2024 show for their column. None if no date shows one, or they disagree."""
    orders: set[bool | None] = set()
    for text in texts:
        match = _EITHER_ORDER.fullmatch(text.strip())
        if match:
            orders.add(_shows_day_first(match))
    orders.discard(None)
    return orders.pop() if len(orders) == 1 else None


def from_spreadsheet_days(days: float) -> datetime:
    """The time that a spreadsheet stores as a count of days, to the second."""
    return _SPREADSHEET_EPOCH + timedelta(seconds=round(days * _SECONDS_PER_DAY))


def date_text(moment: date) -> str:
    """ISO 8601, without the parts that are zero."""
    if not isinstance(moment, datetime):
        return moment.isoformat()
    if moment.tzinfo is None and moment.time() == datetime.min.time():
        return moment.date().isoformat()
    precision = "auto" if moment.second or moment.microsecond else "minutes"
    return moment.isoformat(" ", precision)


def _match(text: str) -> re.Match[str] | None:
    text = " ".join(text.split())
    if not MIN_DATE_CHARS <= len(text) <= _MAX_DATE_CHARS:
        return None
    for form in _FORMS:
        match = form.fullmatch(text)
        if match:
            return match
    return None


def _shows_day_first(match: re.Match[str]) -> bool | None:
    """A number above 12 can only be the day. Without one, the order is unknown."""
    first, second = int(match["day"]), int(match["month"])
    if 1 <= second <= 12 < first <= 31:
        return True
    if 1 <= first <= 12 < second <= 31:
        return False
    return None


def _build_date(match: re.Match[str], day: str, month: str) -> date | None:
    """Returns None if there is no such day or time."""
    year = int(match["year"])
    if len(match["year"]) == 2:
        year += 2000 if year < _CENTURY_PIVOT else 1900
    if year not in _YEARS:
        return None
    try:
        if not match["hour"]:
            return date(year, _month_number(month), int(day))
        fraction = match["fraction"] or ""
        return datetime(
            year,
            _month_number(month),
            int(day),
            hour=_hour(match),
            minute=int(match["minute"]),
            second=int(match["second"] or 0),
            microsecond=int(fraction.ljust(6, "0")[:6]),
            tzinfo=_zone(match["zone"]),
        )
    except ValueError:
        return None


def _month_number(text: str) -> int:
    """Returns 0, which no date accepts, for a name that fits no month or several."""
    if text.isdigit():
        return int(text)
    word_start = f" {text.lower()}"
    numbers = [number for number, names in enumerate(_MONTHS, 1) if word_start in f" {names}"]
    return numbers[0] if len(numbers) == 1 else 0


def _hour(match: re.Match[str]) -> int:
    hour = int(match["hour"])
    if not match["am_pm"]:
        return hour
    if match["am_pm"].lower() == "p":
        return hour % 12 + 12
    return hour % 12


def _zone(text: str | None) -> timezone | None:
    if not text:
        return None
    digits = re.sub(r"\D", "", text).ljust(4, "0")  # Z, UTC and GMT come to 0000.
    offset = timedelta(hours=int(digits[:2]), minutes=int(digits[2:]))
    return timezone(-offset if text.startswith("-") else offset)
