"""Time zones. They decide only which day a moment belongs to."""

import re
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from functools import lru_cache

from pinpack.core.errors import InvalidInput
from pinpack.core.times import DAY_MICROS, from_micros

MINUTE_MICROS = 60_000_000
FURTHEST_OFFSET_MINUTES = 14 * 60

_MINUTE = timedelta(minutes=1)
_OFFSET = re.compile(r"(?:UTC|GMT)?([+-])(\d\d?)(?::?([0-5]\d))?", re.IGNORECASE)


class Dated:
    """What has a `time` in UTC, and the `utc_offset` of the clock that gives its day."""

    __slots__ = ()
    time: datetime
    utc_offset: int

    @property
    def local_time(self) -> datetime:
        return self.time.astimezone(timezone(self.utc_offset * _MINUTE)) if self.utc_offset else self.time

    @property
    def day(self) -> date:
        return self.local_time.date()


def check_timezone(value: object, field: str) -> str:
    if not isinstance(value, str) or zone_named(value.strip()) is None:
        raise InvalidInput(
            f"{field} is {value!r}, which is no time zone's name. Use one such as Europe/Berlin, or an offset: -07:00."
        )
    return value.strip()


@lru_cache(maxsize=64)
def zone_named(name: str | None) -> tzinfo | None:
    """A name in the IANA database, or an offset from UTC."""
    if not name:
        return None
    if name.upper() in ("UTC", "Z"):
        return UTC
    offset = _OFFSET.fullmatch(name)
    if offset:
        minutes = int(offset[2]) * 60 + int(offset[3] or 0)
        sign = -1 if offset[1] == "-" else 1
        return timezone(sign * minutes * _MINUTE) if minutes <= FURTHEST_OFFSET_MINUTES else None
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return None


def offset_of(moment: datetime) -> int:
    """By how many minutes the moment's own clock is ahead of UTC. An offset that no clock has counts as none."""
    minutes = (moment.utcoffset() or timedelta()) // _MINUTE
    return minutes if abs(minutes) <= FURTHEST_OFFSET_MINUTES else 0


def offset_in(zone: tzinfo, time_micros: int) -> int:
    """The offset for a record that has none of its own. Midnight in UTC is a bare date, which no zone moves."""
    return 0 if time_micros % DAY_MICROS == 0 else offset_of(in_zone(zone, time_micros))


def today_in(zone: tzinfo | None, now_micros: int) -> date:
    return in_zone(zone or UTC, now_micros).date()


def in_zone(zone: tzinfo, micros: int) -> datetime:
    try:
        return from_micros(micros).astimezone(zone)
    except OverflowError:  # It lies at an end of the calendar.
        return from_micros(micros)
