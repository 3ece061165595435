"""A recurring event's rule, in words."""

from calendar import month_name
from collections.abc import Mapping
from typing import Any

_FREQUENCY_UNITS = {
    "SECONDLY": "second",
    "MINUTELY": "minute",
    "HOURLY": "hour",
    "DAILY": "day",
    "WEEKLY": "week",
    "MONTHLY": "month",
    "YEARLY": "year",
}
_WEEKDAYS = {
    "MO": "Monday",
    "TU": "Tuesday",
    "WE": "Wednesday",
    "TH": "Thursday",
    "FR": "Friday",
    "SA": "Saturday",
    "SU": "Sunday",
}
_ORDINAL_PHRASES = {
    "BYMONTHDAY": "on the {} day of the month",
    "BYYEARDAY": "on the {} day of the year",
    "BYWEEKNO": "in the {} week",
    "BYSETPOS": "(only the {} of these)",
}
_CLOCK_UNITS = {"BYHOUR": "hour", "BYMINUTE": "minute", "BYSECOND": "second"}
_ORDINAL_SUFFIXES = {1: "st", 2: "nd", 3: "rd"}


def rule_in_words(rule: Mapping[str, list[Any]]) -> str:
    """A recurrence rule as a phrase, such as "every 2 months on the last Friday, 5 times"."""
    frequency = str(rule.get("FREQ", [""])[0]).upper()
    if frequency not in _FREQUENCY_UNITS:
        raise ValueError("its RRULE has no FREQ")
    unit = _FREQUENCY_UNITS[frequency]
    interval = int(rule.get("INTERVAL", [1])[0])
    phrases = [f"every {unit}" if interval == 1 else f"every {interval} {unit}s"]
    if rule.get("BYDAY"):
        phrases.append("on " + ", ".join(_weekday(str(day).upper()) for day in rule["BYDAY"]))
    for name, phrase in _ORDINAL_PHRASES.items():
        if name in rule:
            ordinals = ", ".join(_ordinal(int(number)) for number in rule[name])
            phrases.append(phrase.format(ordinals))
    if rule.get("BYMONTH"):
        phrases.append("in " + ", ".join(_month(month) for month in rule["BYMONTH"]))
    for name, clock_unit in _CLOCK_UNITS.items():
        if name in rule:
            numbers = ", ".join(str(number) for number in rule[name])
            phrases.append(f"at {clock_unit} {numbers}")
    endings = [f"{count} times" for count in rule.get("COUNT", ())]
    endings += [f"until {last:%Y-%m-%d}" for last in rule.get("UNTIL", ())]
    return ", ".join([" ".join(phrases), *endings])


def _weekday(day: str) -> str:
    """FR is "Friday", and -1FR is "the last Friday"."""
    position, code = day[:-2], day[-2:]
    if position:
        return f"the {_ordinal(int(position))} {_WEEKDAYS[code]}"
    return _WEEKDAYS[code]


def _month(month: Any) -> str:
    number = int(month)
    return month_name[number] if 0 <= number <= 12 else str(month)


def _ordinal(number: int) -> str:
    if number == -1:
        return "last"
    if number < 0:
        return f"{_ordinal(-number)} last"
    if 11 <= number % 100 <= 13:
        return f"{number}th"
    suffix = _ORDINAL_SUFFIXES.get(number % 10, "th")
    return f"{number}{suffix}"
