"""One spelling for a column's numbers and dates, so that a table gives the same text wherever it was saved.

A column is judged as a whole, and is left as written unless every value with a digit in it is of one kind. Those
values are called the column's figures.
"""

import re
from collections.abc import Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from typing import NamedTuple

from pinpack.ingest.formats.dates import (
    MIN_DATE_CHARS,
    AmbiguousDate,
    date_text,
    from_spreadsheet_days,
    is_day_first,
    read_date,
)
from pinpack.ingest.formats.sections import tidy

_DIGIT = re.compile(r"\d")
# A number, by its decimal separator. A leading zero or plus shows a code or a phone number, and matches neither.
_NUMBERS = {
    ".": re.compile(r"-?(0|[1-9][0-9]*|[1-9][0-9]{0,2}([, '’])[0-9]{3}(\2[0-9]{3})*)(\.[0-9]+)?([eE][+-]0[0-9])?"),
    ",": re.compile(r"-?(0|[1-9][0-9]*|[1-9][0-9]{0,2}([. '’])[0-9]{3}(\2[0-9]{3})*)(,[0-9]+)?([eE][+-]0[0-9])?"),
}
_DECIMAL_OR_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")  # 1.234
_DIGIT_GROUPS = re.compile(r"-?\d{1,3}([., '’]\d{3}){2,}|-?\d{1,3}[ '’]\d{3}")  # 612 345 678 or 101,102,103
_SURELY_THOUSANDS = re.compile(r"-?\d\d?(,\d{3}){2,}|.*\D000")  # 1,234,567 or 250 000
_WHOLE_NUMBER_OR_FLOAT = re.compile(r"[1-9]\d*(\.0)?|0\.0")  # 42 or 42.0
_PADDED_FRACTION = re.compile(r"\.\d*[1-9]0+$")  # 3.10 or 19.90
_ZERO_FRACTION = re.compile(r"\.0+$")
_SPREADSHEET_DAYS = re.compile(r"[2-5]\d{4}")  # The years 1954 to 2064.

# The words of a column's name, which may be in camel case, hint at what the column holds.
_NAME_WORD = re.compile(r"[A-ZÀ-Þ]?[a-zß-ÿ]+|[A-ZÀ-Þ]+(?![a-z])|#")
_RELEASE_WORDS = {"version", "versions", "ver", "v", "release", "build", "rev", "revision", "milestone"}
_PLATFORM_WORDS = {"api", "sdk", "os", "firmware"}
_OUTLINE_WORDS = {"section", "chapter", "clause", "wbs"}
_VERSION_WORDS = _RELEASE_WORDS | _PLATFORM_WORDS | _OUTLINE_WORDS
_CODE_WORDS = {"id", "ids", "key", "no", "nr", "number", "#", "code", "ref", "sku", "serial", "hash", "commit"}
_CONTACT_WORDS = {"phone", "tel", "telephone", "telefon", "mobile", "fax", "zip", "postcode", "account", "ip"}
_ID_WORDS = _CODE_WORDS | _CONTACT_WORDS
_DATE_WORDS = {"date", "datum", "fecha"}
_EVENT_WORDS = {"created", "updated", "modified", "opened", "closed", "joined", "hired", "due", "start", "end", "day"}


class Doubt(NamedTuple):
    """Why a column was left as written."""

    position: int
    """The position in the column of the first value that could be read in two ways."""
    reason: str


class Column(NamedTuple):
    values: Sequence[str]
    doubt: Doubt | None = None


def cell_text(value: object) -> str:
    """The text of a workbook's cell. The cell has a type, so nothing needs guessing."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return _float_text(value)
    if isinstance(value, date):
        return date_text(value)
    if isinstance(value, time):
        return value.isoformat("seconds" if value.second else "minutes")
    if isinstance(value, timedelta):
        return _duration_text(value)
    return tidy(str(value))


def _float_text(value: float) -> str:
    if value.is_integer() and abs(value) < 2**63:
        return str(int(value))
    text = f"{value:.15g}"  # Spreadsheets show 15 digits, and the rest is rounding noise.
    if 1e-9 <= abs(value) < 1:
        return format(Decimal(text), "f")  # 0.00001, and not 1e-05.
    return text


def _duration_text(duration: timedelta) -> str:
    sign = "-" if duration < timedelta() else ""
    minutes, seconds = divmod(round(abs(duration.total_seconds())), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{sign}{hours}:{minutes:02}:{seconds:02}"


def normalise_column(name: str, values: Sequence[str], decimal_separators: str) -> Column:
    """`decimal_separators` are those that the file may use. A workbook has none, as its numbers are not text."""
    distinct = set(values)
    if {value.lower() for value in distinct} <= {"true", "false", ""}:
        return Column([value.lower() for value in values])
    figures = {value for value in distinct if _DIGIT.search(value)}
    if not figures:
        return Column(values)

    words = {word.lower() for word in _NAME_WORD.findall(name)}
    is_date = bool(words & _DATE_WORDS)
    is_version = bool(words & _VERSION_WORDS) and not is_date
    is_id = bool(words & _ID_WORDS) and not is_date and "of" not in words  # "Number of seats" is an amount.

    if is_id:
        # pandas writes the id 42 as 42.0 if its column has gaps.
        if decimal_separators and not is_version and _all_match(_WHOLE_NUMBER_OR_FLOAT, figures):
            return Column([value.removesuffix(".0") for value in values])
        return Column(values)
    if is_date and _all_match(_SPREADSHEET_DAYS, figures):
        days = {value: from_spreadsheet_days(int(value)).date().isoformat() for value in figures}
        return _respelled(values, days)
    if words & _EVENT_WORDS and not is_version and _all_match(_SPREADSHEET_DAYS, figures):
        reason = "could be a number or a spreadsheet's count of days; write dates as YYYY-MM-DD"
        return _doubted(values, figures, reason)
    if is_version and any("." in value for value in figures):
        return Column(values)
    dates = _as_dates(values, figures)
    if dates is not None:
        return dates
    if decimal_separators and name:
        return _as_numbers(values, figures, decimal_separators)
    return Column(values)


def _as_dates(values: Sequence[str], figures: set[str]) -> Column | None:
    """Returns None unless every figure is a date."""
    if any(len(value) < MIN_DATE_CHARS for value in figures):
        return None
    day_first = is_day_first(figures)
    spellings = {}
    ambiguous = set()
    for value in figures:
        try:
            moment = read_date(value, day_first)
        except AmbiguousDate:
            ambiguous.add(value)
            continue
        if moment is None:
            return None
        spellings[value] = date_text(moment)
    if ambiguous:
        return _doubted(values, ambiguous, "could have the day or the month first; write dates as YYYY-MM-DD")
    return _respelled(values, spellings)


def _as_numbers(values: Sequence[str], figures: set[str], decimal_separators: str) -> Column:
    formatted = {value for value in figures if not _is_plain_integer(value)}
    fitting = [separator for separator in decimal_separators if _all_match(_NUMBERS[separator], formatted)]
    if not formatted or not fitting:
        return Column(values)

    ambiguous = {value for value in formatted if _DECIMAL_OR_THOUSANDS.fullmatch(value)}
    perhaps_no_amounts = {value for value in formatted if _could_be_code_or_list(value)}
    clear = formatted - ambiguous - perhaps_no_amounts
    shows_its_separators = any("." in value or "," in value for value in clear)
    if not shows_its_separators:
        if ambiguous:
            return _doubted(values, ambiguous, "could have a decimal or a thousands mark; save it without the latter")
        if perhaps_no_amounts:
            return Column(values)

    spellings = {value: _plain_number(value, fitting[0]) for value in formatted}
    # Beside 3.10 or 19.90, the zeros of 4.00 are meant. Elsewhere they go.
    if not any(_PADDED_FRACTION.search(number) for number in spellings.values()):
        spellings = {value: _ZERO_FRACTION.sub("", number) for value, number in spellings.items()}
    return _respelled(values, spellings)


def _is_plain_integer(value: str) -> bool:
    return value == "0" or (value.isascii() and value.isdigit() and value[0] != "0")


def _could_be_code_or_list(value: str) -> bool:
    return bool(_DIGIT_GROUPS.fullmatch(value)) and not _SURELY_THOUSANDS.fullmatch(value)


def _plain_number(value: str, decimal_separator: str) -> str:
    """The number with a decimal point, and with neither thousands separators nor an exponent."""
    ungrouped = re.sub(rf"[^\deE+{decimal_separator}-]", "", value)
    text = ungrouped.replace(decimal_separator, ".")
    if "e" in text.lower():
        return format(Decimal(text).normalize(), "f")
    return text


def _all_match(pattern: re.Pattern[str], values: set[str]) -> bool:
    return all(map(pattern.fullmatch, values))


def _respelled(values: Sequence[str], spellings: dict[str, str]) -> Column:
    return Column([spellings.get(value, value) for value in values])


def _doubted(values: Sequence[str], ambiguous: set[str], reason: str) -> Column:
    position = next(position for position, value in enumerate(values) if value in ambiguous)
    return Column(values, Doubt(position, f"{values[position]} {reason}"))
