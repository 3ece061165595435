"""Calendars: a record for each event, task or journal entry. A series has one for each of its dates too."""

import logging
import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple

from pinpack.core.hashing import digest
from pinpack.core.records import PRIVATE, Draft
from pinpack.core.reserved_keys import series_date_key
from pinpack.core.times import parse_local_time, parse_time
from pinpack.core.validation import one_line
from pinpack.ingest.formats import left_out
from pinpack.ingest.formats.decoding import wide_encoding
from pinpack.ingest.formats.documents.calendar_dates import Dates, series_dates
from pinpack.ingest.formats.documents.calendar_rules import rule_in_words
from pinpack.ingest.formats.documents.html_blocks import html_text, parse_html
from pinpack.ingest.formats.protocol import Failed, Part, Reader, SourceFile, Unsettled
from pinpack.ingest.formats.sections import tidy
from pinpack.ingest.formats.sniffing import damaged, opening

log = logging.getLogger("pinpack")

# A component runs to its END line or, if that is missing, to the next component of its kind or the end of the file.
_COMPONENT = re.compile(
    r"^BEGIN:(?P<kind>VEVENT|VTODO|VJOURNAL|VTIMEZONE)$"
    r"(?:(?!^BEGIN:(?P=kind)$).)*?"
    r"(?:(?P<end>^END:(?P=kind)$)|(?=^BEGIN:(?P=kind)$)|\Z)",
    re.MULTILINE | re.DOTALL | re.IGNORECASE,
)
_FOLD = re.compile(rb"(?:\r\n|\r|\n)[ \t]")
_NAME_OR_DESCRIPTION = re.compile(r"(?im)^(?:X-WR-CALNAME|X-WR-CALDESC|NAME|DESCRIPTION)[^:\n]*:(.*\S)")
_NAME_AS_ADDRESS = re.compile(r"(?im)^X-WR-CALNAME[^:\n]*:([^\s@]+@[^\s@]+)$")
_SUMMARY = re.compile(r"(?im)^SUMMARY[^:\n]*:(.{1,80})")
_HTML_TAG = re.compile(r"<(br|p|a|b|div|ul|span)\b[^>]*>", re.IGNORECASE)
_FIRST_LINE = "BEGIN:VCALENDAR"
_REPLIES = {"ACCEPTED", "DECLINED", "TENTATIVE"}
_MAX_UID_CHARS = 500


class _Revision(NamedTuple):
    sequence: int
    """A calendar may hold an event several times. The copy with the highest SEQUENCE counts."""
    draft: Draft
    event: Any
    dates: Dates | None
    """The dates of a series."""


def _accepts(file: SourceFile) -> bool:
    return file.suffix in {".ics", ".ical"} or opening(file)[: len(_FIRST_LINE)].upper() == _FIRST_LINE


def _read(file: SourceFile) -> Iterator[Part]:
    text = _unfolded_text(file)
    if text.strip() and "BEGIN:V" not in text.upper():
        raise damaged(file, "it has no BEGIN:VCALENDAR line")
    components = list(_COMPONENT.finditer(text))
    if not components:
        yield from _read_empty_calendar(file, text)
        return
    _define_zones([component[0] for component in components if _is_zone(component)])
    yield from _read_events(file, [component for component in components if not _is_zone(component)], _owner(text))
    # A file that was cut off between two events must fail, so that the events which it lost are not retired.
    last = components[-1]
    if last["end"] and "END:VCALENDAR" not in text[last.end() :].upper():
        raise damaged(file, "it has no END:VCALENDAR line")


def _unfolded_text(file: SourceFile) -> str:
    """Long lines are folded by bytes, even inside a character, so they are joined before they are decoded."""
    data = file.path.read_bytes()
    charset = None
    if wide_encoding(data):  # The pattern for a fold doesn't match the bytes of UTF-16.
        charset = "utf-8"
        data = file.decode(data).encode(charset)
    text = file.decode(_FOLD.sub(b"", data), charset)
    # icalendar would drop a line that has a control character in it.
    return "\n".join(tidy(line) for line in text.split("\n"))


def _read_empty_calendar(file: SourceFile, text: str) -> Iterator[Draft]:
    import icalendar

    lines = [str(icalendar.vText.from_ical(line)) for line in _NAME_OR_DESCRIPTION.findall(text)]
    if lines:
        yield file.draft("\n".join(lines), "calendar")


def _is_zone(component: re.Match[str]) -> bool:
    return component["kind"].upper() == "VTIMEZONE"


def _define_zones(definitions: list[str]) -> None:
    """icalendar keeps each zone that it has parsed in a global cache, where the events then find it."""
    import icalendar
    from icalendar.timezone import tzp

    tzp.use_zoneinfo()  # This call forgets the zones that earlier files defined.
    for definition in definitions:
        try:
            icalendar.Calendar.from_ical(f"BEGIN:VCALENDAR\n{definition}\nEND:VCALENDAR\n")
        except ValueError:
            log.debug("A calendar's definition of a time zone can't be read, so the zone is looked up by its name")


def _owner(text: str) -> tuple[str, ...]:
    """Google names a person's calendar by that person's address."""
    return tuple(address.lower() for address in _NAME_AS_ADDRESS.findall(text)[:1])


def _read_events(file: SourceFile, components: list[re.Match[str]], owner: tuple[str, ...]) -> Iterator[Part]:
    """Each event is parsed by itself, so that a damaged one fails alone."""
    newest: dict[str | None, _Revision] = {}
    failures = []
    for number, component in enumerate(components, 1):
        try:
            revision = _parse_event(file, component)
        except (ValueError, TypeError, AttributeError, OverflowError) as error:
            summary = _SUMMARY.search(component[0])
            where = f"event {number} ({summary[1]})" if summary else f"event {number}"
            failures.append(Failed(where, str(damaged(file, error))))
            continue
        known = newest.get(revision.draft.key)
        if known is None or revision.sequence >= known.sequence:
            newest[revision.draft.key] = revision
    if any(revision.dates and revision.dates.goes_on for revision in newest.values()):
        yield Unsettled()
    yield from failures
    omitted = left_out.LeftOut()
    for revision in newest.values():
        draft = replace(revision.draft, readers=_readers(revision, newest.get(revision.draft.thread), owner))
        if not revision.dates:
            yield draft
            continue
        omitted[left_out.DATE] += revision.dates.left_out
        # A date that was changed has an event of its own.
        usual = [start for start in revision.dates.starts if _changed_key(draft.key or "", start) not in newest]
        first: Any = _date_value(revision.event, "DTSTART")
        if _changed_key(draft.key or "", first) in newest:
            notice = f"Changed or cancelled: {first:%Y-%m-%d}"
            draft = replace(draft, text=draft.text.replace("\nRepeats: ", f"\n{notice}\nRepeats: ", 1))
        yield draft
        yield from _dated_drafts(draft, revision.event, usual)
    yield from omitted.parts()


def _readers(revision: _Revision, series: _Revision | None, owner: tuple[str, ...]) -> tuple[str, ...] | None:
    """An event that isn't public is for its organiser and attendees. A changed date is as private as its series."""
    events = [revision.event, *([series.event] if series else [])]
    if all(_text_value(event, "CLASS").upper() in ("", "PUBLIC") for event in events):
        return None
    people = _values(revision.event, "ORGANIZER") + _values(revision.event, "ATTENDEE")
    addresses = {one_line(_address(person)).lower() for person in people if "@" in person}
    return (PRIVATE, *sorted(addresses | set(owner)))


def _dated_drafts(series: Draft, event: Any, starts: list[date]) -> Iterator[Draft]:
    """A short record for each date after the first, which the series' own record stands for."""
    first: Any = _date_value(event, "DTSTART")
    length = _as_clock_time(_end(event, first), first) - first
    where = tidy(_text_value(event, "LOCATION"))
    for start in starts:
        if start != first:
            lines = [series.text.partition("\n")[0], f"When: {_period_text(start, start + length)}"]
            if where:
                lines.append(f"Where: {where}")
            time = parse_local_time(start, "DTSTART")
            key = series_date_key(series.key or "", _instant(start))
            yield replace(series, text="\n".join(lines), key=key, time=time, url=None)


def _as_clock_time(end: date, start: date) -> Any:
    """The end in the form of the start. If a file mixes the forms, the event has no length."""
    is_alike = type(end) is type(start) and bool(getattr(end, "tzinfo", None)) == bool(getattr(start, "tzinfo", None))
    return end if is_alike else start


def _changed_key(series_key: str, start: date) -> str:
    return f"{series_key}/{_instant(start)}"


def _instant(start: date) -> str:
    return f"{parse_time(start, 'RECURRENCE-ID'):%Y%m%dT%H%M%SZ}"


def _series_dates(event: Any) -> Dates | None:
    start = _date_value(event, "DTSTART")
    is_series = "RRULE" in event or "RDATE" in event
    if not is_series or start is None or "RECURRENCE-ID" in event:
        return None
    if _text_value(event, "STATUS").upper() == "CANCELLED":
        return None
    return series_dates(start, _values(event, "RRULE"), _listed_dates(event, "RDATE"), _listed_dates(event, "EXDATE"))


def _parse_event(file: SourceFile, component: re.Match[str]) -> _Revision:
    import icalendar

    if not component["end"]:
        raise ValueError(f"it has no END:{component['kind']} line")
    event: Any = icalendar.Component.from_ical(component[0])
    draft = _draft(file, event)
    sequence = int(_first_value(event, "SEQUENCE") or 0)
    dates = None if file.is_attachment else _series_dates(event)
    return _Revision(sequence, draft, event, dates)


def _draft(file: SourceFile, event: Any) -> Draft:
    summary = tidy(_text_value(event, "SUMMARY"))
    start = _date_value(event, "DTSTART")
    occurrence = _date_value(event, "RECURRENCE-ID")  # Only a changed occurrence of a series has one.
    due = _date_value(event, "DUE")
    facts = _facts(event, start, occurrence, due)

    lines = [summary or "(no title)"]
    lines += [f"{name}: {fact}" for name, fact in facts.items() if fact]
    lines += ["", _description(event)]
    text = "\n".join(lines).rstrip()

    uid = one_line(_text_value(event, "UID"))[:_MAX_UID_CHARS] or digest(summary, str(start)).hex()
    series_key = f"{file.key}#{uid}"
    key = _changed_key(series_key, occurrence) if occurrence else series_key
    moment = start or due or _date_value(event, "DTSTAMP")
    return replace(
        file.draft(text, "calendar"),
        key=key,
        title=summary or file.name,
        author=one_line(facts["Organiser"]) or file.author,
        time=parse_local_time(moment, "DTSTART") if moment else file.time,
        url=_text_value(event, "URL") or None,
        thread=series_key if occurrence or facts["Repeats"] or facts["Also on"] else None,
    )


def _facts(event: Any, start: date | None, occurrence: date | None, due: date | None) -> dict[str, str]:
    """The lines below an event's title, by their labels. A fact that the event lacks is empty."""
    status = _text_value(event, "STATUS").lower().replace("-", " ")
    return {
        "Status": "" if status == "confirmed" else status,
        "When": _period_text(start, _end(event, start)) if start else "",
        "Due": _moment_text(due) if due else "",
        "Repeats": "; ".join(rule_in_words(rule) for rule in _values(event, "RRULE")),
        "Also on": _days_text(event, "RDATE"),
        "Except": _days_text(event, "EXDATE"),
        "In place of": _moment_text(occurrence) if occurrence and occurrence != start else "",
        "Where": tidy(_text_value(event, "LOCATION")),
        "Organiser": _person(_first_value(event, "ORGANIZER") or ""),
        "Attendees": ", ".join(_attendee(address) for address in _values(event, "ATTENDEE")),
    }


def _values(event: Any, name: str) -> list[Any]:
    """icalendar gives a list only for a property that occurs more than once."""
    value = event.get(name, [])
    return value if isinstance(value, list) else [value]


def _first_value(event: Any, name: str) -> Any:
    values = _values(event, name)
    return values[0] if values else None


def _text_value(event: Any, name: str) -> str:
    return str(_first_value(event, name) or "")


def _date_value(event: Any, name: str) -> date | None:
    value = _first_value(event, name)
    return None if value is None else value.dt


def _moment_text(moment: date) -> str:
    if isinstance(moment, datetime):
        return f"{moment:%A %Y-%m-%d %H:%M}{_zone_suffix(moment)}"
    return f"{moment:%A %Y-%m-%d}"


def _zone_suffix(moment: datetime) -> str:
    if not moment.tzinfo:
        return ""
    name = getattr(moment.tzinfo, "key", None) or moment.tzname()
    return f" {name}"


def _period_text(start: date, end: date) -> str:
    if not isinstance(start, datetime):
        last_day = end - timedelta(days=1)  # An all-day event's end is the first day after the event.
        if last_day.toordinal() > start.toordinal():
            return f"{_moment_text(start)} to {_moment_text(last_day)}, all day"
        return f"{_moment_text(start)}, all day"
    if end == start:
        return _moment_text(start)
    if isinstance(end, datetime) and end.date() == start.date() and _zone_suffix(end) == _zone_suffix(start):
        return f"{start:%A %Y-%m-%d %H:%M}–{end:%H:%M}{_zone_suffix(start)}"
    return f"{_moment_text(start)} to {_moment_text(end)}"


def _end(event: Any, start: date) -> date:
    end = _date_value(event, "DTEND")
    if end:
        return end
    duration = _first_value(event, "DURATION")
    return start if duration is None else start + duration.dt


def _listed_dates(event: Any, name: str) -> list[date]:
    values = [value.dt for listed in _values(event, name) for value in listed.dts]
    # icalendar gives a period as a tuple that begins with the period's start.
    return [value[0] if isinstance(value, tuple) else value for value in values]


def _days_text(event: Any, name: str) -> str:
    return ", ".join(f"{moment:%Y-%m-%d}" for moment in _listed_dates(event, name))


def _address(person: Any) -> str:
    return re.sub(r"(?i)^mailto:", "", person)


def _person(address: Any) -> str:
    name = getattr(address, "params", {}).get("CN")
    return tidy(str(name or _address(address)))


def _attendee(address: Any) -> str:
    reply = str(address.params.get("PARTSTAT", "")).upper()
    if reply in _REPLIES:
        return f"{_person(address)} ({reply.lower()})"
    return _person(address)


def _description(event: Any) -> str:
    text = _text_value(event, "DESCRIPTION")
    if _HTML_TAG.search(text):  # Google Calendar writes descriptions in HTML.
        return html_text(parse_html(text.replace("\n", "<br>")))
    return text


CALENDAR = Reader("calendar", _accepts, _read)
