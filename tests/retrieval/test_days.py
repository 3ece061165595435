"""The day that a record is shown and found by, and a request's time zone."""

from datetime import UTC, date, datetime

import pytest

import pinpack
from pinpack.core import times
from tests.support.builders import commit, keys, put

EVENING = "2025-06-30T19:15:00-07:00"
CHORES = [{"text": f"Watered plant {day}.", "key": str(day), "time": f"2025-06-{day}T12:00Z"} for day in range(10, 29)]


@pytest.mark.every_backend
def test_a_record_has_the_day_of_its_writers_clock(store):
    store.write_many([*CHORES, {"text": "Locked the shed.", "key": "shed", "time": EVENING}])
    store.wait()
    record = store.get("shed")
    assert (record.time, record.time.tzinfo) == (datetime(2025, 7, 1, 2, 15, tzinfo=UTC), UTC)
    assert (record.utc_offset, record.day) == (-420, date(2025, 6, 30))
    for timezone in (None, "Asia/Tokyo"):
        pack = store.pack("What happened on 30 June 2025?", timezone=timezone)
        assert max(pack.items, key=lambda item: item.score).key == "shed"
        assert " 2025-06-30\n" in pack.text
    assert "named_date" not in store.search("shed on 2 July 2025", explain=True)[0].contributions


def test_mails_commits_and_events_keep_their_zone(store, tmp_path):
    letter = "From: ann@example.org\nSubject: Shed\nDate: Mon, 30 Jun 2025 19:15:00 -0700\n\nLocked.\n"
    event = "BEGIN:VEVENT\nUID:1\nSUMMARY:Tidy up\nDTSTART;TZID=America/Los_Angeles:20250630T191500\nEND:VEVENT\n"
    files = {"a.eml": letter, "b.ics": f"BEGIN:VCALENDAR\nVERSION:2.0\n{event}END:VCALENDAR\n"}
    put(tmp_path / "files", files | {"c.jsonl": f'{{"text": "Swept.", "time": "{EVENING}"}}\n'})
    commit(tmp_path / "code", {"shed.py": "LOCKED = True\n"}, "Lock the shed", date=EVENING)
    store.ingest(tmp_path / "files")
    store.ingest(tmp_path / "code")
    assert [record.local_time.isoformat() for record in store.records()] == [EVENING] * 5


@pytest.mark.parametrize("store", ["folder", "http"], indirect=True)
@pytest.mark.parametrize("timezone", ["America/Los_Angeles", "-07:00", "UTC-7"])
def test_a_request_names_the_zone_of_its_days(store, monkeypatch, timezone):
    monkeypatch.setattr(times, "now", lambda: datetime(2025, 7, 2, 3, tzinfo=UTC))  # There it is still 1 July.
    records = {"late": "2025-07-01T02:15Z", "next": "2025-07-01T20:00Z", "dated": "2025-07-01"}
    store.write_many(
        [*CHORES, *({"text": f"Fixed a {key} lamp.", "key": key, "time": at} for key, at in records.items())]
    )
    store.wait()
    pack = store.pack("What happened yesterday?", timezone=timezone)
    assert max(pack.items, key=lambda item: item.score).key == "late"
    days = {item.key: str(item.day) for item in store.search("lamp", limit=3, timezone=timezone)}
    assert days == {"late": "2025-06-30", "next": "2025-07-01", "dated": "2025-07-01"}
    assert keys(store.pack(since="2025-07-01", timezone=timezone).items) == ["next"]
    assert "· 2025-06-30\n" in store.pack(min_seq=20, after=store.pack(timezone=timezone).id).text


@pytest.mark.parametrize("timezone", ["Mars/Olympus", "", "+15:00", "../etc/passwd", "Europe", "a\0", 2])
def test_what_is_no_zone_is_refused(store, timezone):
    with pytest.raises(pinpack.InvalidInput, match="no time zone"):
        store.pack("today", timezone=timezone)


def test_a_record_of_the_far_future_does_not_hide_the_others_days(store):
    store.write_many([*CHORES, {"text": "The certificate expires.", "time": "2099-01-01"}])
    store.wait()
    assert keys(store.search("What happened on 12 June?"))[0] == "12"
