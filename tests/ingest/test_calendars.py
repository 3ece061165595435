"""Each date of a series is a record, and a private event is for those who take part."""

from datetime import UTC, datetime, timedelta

import pytest

from pinpack.core import times
from pinpack.core.records import Draft
from pinpack.ingest.formats.protocol import Unsettled
from tests.ingest.test_documents import calendar
from tests.support.builders import keys, mail, put
from tests.support.formats import left_out, parts_of, read

PRIVATE = "UID:p\nSUMMARY:Interview\nCLASS:PRIVATE\nDTSTART:20240301T100000Z\nATTENDEE:MAILTO:Ann@example.org"


def starts(tmp_path, event):
    drafts = [part for part in read(tmp_path, "a.ics", calendar(f"UID:u\n{event}")) if isinstance(part, Draft)]
    return [f"{draft.time:%m-%d %H:%M%z}" for draft in drafts]


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        (
            "DTSTART;TZID=Europe/Oslo:20240324T090000\nRRULE:FREQ=WEEKLY;UNTIL=20240331",
            ["03-24 09:00+0100", "03-31 09:00+0200"],
        ),
        (
            "DTSTART;VALUE=DATE:20240301\nRRULE:FREQ=DAILY;COUNT=3\nEXDATE;VALUE=DATE:20240302",
            ["03-01 00:00+0000", "03-03 00:00+0000"],
        ),
        ("DTSTART:20240301T090000\nRDATE:20240505T100000Z", ["03-01 09:00+0000", "05-05 10:00+0000"]),
        ("DTSTART:20240301T090000Z\nRRULE:FREQ=DAILY;COUNT=3\nSTATUS:CANCELLED", ["03-01 09:00+0000"]),
    ],
)
def test_the_dates_of_a_series(tmp_path, event, expected):
    assert starts(tmp_path, event) == expected


def test_an_endless_series_has_a_limited_number_of_dates(tmp_path):
    parts = read(tmp_path, "a.ics", calendar("UID:u\nDTSTART:20000101T090000Z\nRRULE:FREQ=DAILY"))
    drafts = [part for part in parts if isinstance(part, Draft)]
    assert (len(drafts), left_out(parts)[0].endswith("dates of series")) == (1101, True)
    assert drafts[-1].time > times.now() + timedelta(days=99)


def test_only_a_series_that_goes_on_makes_every_ingest_read_its_calendar(tmp_path):
    for ending, is_read_again in (("", True), (";COUNT=3", False)):
        parts = parts_of(tmp_path, "a.ics", calendar(f"UID:u\nDTSTART:20240301T090000Z\nRRULE:FREQ=MONTHLY{ending}"))
        assert (parts[0] == Unsettled()) == is_read_again


def test_what_was_on_last_tuesday(store, tmp_path):
    weekly = "UID:{0}\nSUMMARY:{0}\nDTSTART:2024010{1}T090000Z\nRRULE:FREQ=WEEKLY;COUNT=20"
    store.ingest(put(tmp_path / "in", {"a.ics": calendar(weekly.format("Budget", 2), weekly.format("Hiring", 4))}))
    store.wait()
    pack = store.pack("what was on last Tuesday?", as_of=datetime(2024, 3, 14, tzinfo=UTC), budget=600)
    assert [key for key in keys(pack.items) if "recurs" in key] == ["in/a.ics#Budget/recurs-20240312T090000Z"]
    assert keys(store.pack("when is the hiring meeting?").items)[-1:] == ["in/a.ics#Hiring"]
    assert not any("recurs" in key for key in keys(store.search("hiring")))


def test_a_series_says_that_its_first_date_was_changed(tmp_path):
    moved = "UID:u\nRECURRENCE-ID:20240301T090000Z\nDTSTART:20240302T090000Z"
    series, *_ = read(tmp_path, "a.ics", calendar("UID:u\nDTSTART:20240301T090000Z\nRRULE:FREQ=WEEKLY;COUNT=2", moved))
    assert "Changed or cancelled: 2024-03-01" in series.text


@pytest.mark.parametrize("place_readers", [None, ["team"]])
def test_a_private_event_is_for_those_who_take_part(store, tmp_path, place_readers):
    def seen_by(name):
        return len(store.acting_as(name, ["team"]).list_records().records)

    series = PRIVATE + "\nRRULE:FREQ=DAILY;COUNT=3"
    moved = "UID:p\nRECURRENCE-ID:20240302T100000Z\nDTSTART:20240302T120000Z\nATTENDEE:mailto:ann@example.org"
    folder = put(tmp_path / "in", {"a.ics": calendar(series, moved)})
    store.ingest(folder, readers=place_readers)
    assert (seen_by("ann@example.org"), seen_by("bo")) == (3, 0)

    store.ingest(put(folder, {"a.ics": "BEGIN:VCALENDAR\nBEGIN:VEVENT\n"}))
    assert seen_by("bo") == 0
    store.ingest(put(folder, {"a.ics": calendar(PRIVATE.replace("PRIVATE", "PUBLIC"))}))
    assert seen_by("bo") == 1
    with pytest.raises(LookupError):
        store.acting_as("bo", ["team"]).history("in/a.ics#p/recurs-20240303T100000Z")


def test_a_private_invitation_is_not_opened_by_its_mail(tmp_path):
    body = f"--b\n\nSee you.\n--b\nContent-Type: text/calendar\n\n{calendar(PRIVATE)}\n--b--"
    parts = read(tmp_path, "a.eml", mail(body, Content_Type="multipart/mixed; boundary=b"))
    assert [part.readers for part in parts] == [("(private)", "ann@example.org")] * 2
