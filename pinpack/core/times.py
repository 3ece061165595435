"""Times are aware UTC datetimes in the API, and microseconds since 1970 in storage."""

import re
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo

from pinpack.core.errors import InvalidInput

DAY_MICROS = 86_400_000_000
LAST_MICROS = 253_402_300_799_999_999
"""The end of the year 9999, which is the last moment that a datetime can hold."""
When = datetime | date | str
Duration = timedelta | float | str

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNIT_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_DURATION = re.compile(r"([\d.]+) ?([smhdw]?)")
_LONGEST = timedelta(days=365_000)
_MICROSECOND = timedelta(microseconds=1)


def now() -> datetime:
    return datetime.now(UTC)


def to_micros(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND


def from_micros(micros: int) -> datetime:
    return _EPOCH + timedelta(microseconds=micros)


def shown_time(moment: datetime) -> str:
    """A time in UTC, to the minute, for a message."""
    return f"{moment:%Y-%m-%d %H:%M} UTC"


def parse_time(value: object, field: str, *, end_of_day: bool = False, zone: tzinfo | None = None) -> datetime:
    """Read a datetime, a date or ISO 8601 text, and give it in UTC. A time without a zone is in `zone`, or else UTC.

    A bare date is its first moment, or with `end_of_day` its last, so that an upper bound includes the day it names.
    """
    return parse_local_time(value, field, end_of_day=end_of_day, zone=zone).astimezone(UTC)


def parse_local_time(value: object, field: str, *, end_of_day: bool = False, zone: tzinfo | None = None) -> datetime:
    """As `parse_time`, but the time keeps its offset from UTC, and so its day."""
    moment = _as_time(value, end_of_day, zone or UTC)
    if moment is None:
        raise InvalidInput(
            f"{field} is {value!r}, which is not a time. Use ISO 8601: 2026-03-01 or 2026-03-01T09:30:00Z."
        )
    return moment


def _as_time(value: object, end_of_day: bool, zone: tzinfo) -> datetime | None:
    try:
        if isinstance(value, str):
            text = value.strip().upper()
            is_bare_date = len(text) <= len("2026-03-01")
            value = date.fromisoformat(text) if is_bare_date else datetime.fromisoformat(text)
        if not isinstance(value, date):
            return None
        moment = value if isinstance(value, datetime) else datetime.combine(value, time.max if end_of_day else time.min)
        moment = moment if moment.tzinfo else moment.replace(tzinfo=zone)
        return moment.astimezone(UTC).astimezone(timezone(moment.utcoffset() or timedelta()))
    except (ValueError, OverflowError):
        return None


def parse_duration(value: object, field: str) -> timedelta:
    """Read a timedelta, a number of seconds, or text such as `90s`, `15m`, `2h`, `7d` or `1w`."""
    duration = _as_duration(value)
    if duration is None or not timedelta(0) < duration <= _LONGEST:
        raise InvalidInput(
            f"{field} is {value!r}, which is not a length of time. Use seconds, or such as 15m, 2h or 7d."
        )
    return duration


def _as_duration(value: object) -> timedelta | None:
    try:
        if isinstance(value, str):
            found = _DURATION.fullmatch(value.strip())
            if found is None:
                return None
            number, unit = found.groups()
            return timedelta(seconds=float(number) * _UNIT_SECONDS[unit])
        if isinstance(value, int | float) and not isinstance(value, bool):
            return timedelta(seconds=value)
    except (ValueError, OverflowError):
        return None
    return value if isinstance(value, timedelta) else None
