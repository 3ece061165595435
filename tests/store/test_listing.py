"""Listing records, sources and runs."""

import pytest

import pinpack
from tests.support.builders import keys

pytestmark = pytest.mark.every_backend


def test_records_are_listed_by_time_filtered_and_paged(store):
    store.write_many({"text": f"Note {n}.", "key": f"a/{n}", "time": f"2024-05-{28 - n // 2}"} for n in range(30))
    store.write("Newer.", key="a/0", time="2024-06-01", run="r", thread="t", source="chat", kind="goal")
    store.write("Keyless.", time="2020-01-01")
    store.write("Hidden.", key="a/hidden", readers=["hr"])
    ann = store.acting_as("ann")
    listed = []
    cursor = None
    for _ in range(5):
        page = ann.list_records(prefix="a/", limit=7, cursor=cursor)
        listed += page.records
        cursor = page.next_cursor
    assert cursor is None
    assert [record.text for record in listed[:3]] == ["Newer.", "Note 1.", "Note 3."]
    assert listed[::-1] == ann.list_records(only_named=True, order="oldest").records
    for only in ({"run": "r"}, {"thread": "t"}, {"sources": "chat"}, {"kinds": ["goal"]}, {"since": "2024-05-29"}):
        assert keys(ann.list_records(**only).records) == ["a/0"]
    assert [record.text for record in ann.list_records(until="2021-01-01").records] == ["Keyless."]
    assert ann.list_records(authors=[]).records == ann.list_records(prefix="a_").records == []
    for mistake in ({"cursor": "7"}, {"cursor": "1_" + "9" * 30}, {"order": "best"}, {"limit": 0}):
        with pytest.raises(pinpack.InvalidInput):
            ann.list_records(**mistake)


def test_the_overview_names_only_what_the_caller_may_read(store):
    store.write("Old.", source="wiki", run="r1", time="2024-01-01")
    store.write("New.", source="chat", time="2024-02-01")
    store.write_many({"text": f"Secret {n}.", "source": "wiki", "run": "merger", "readers": []} for n in range(100))
    overview = store.acting_as("ann").overview()
    assert [(name, time.month) for name, time in overview.sources.items()] == [("chat", 2), ("wiki", 1)]
    assert list(overview.runs) == ["r1"]
    assert list(store.overview().runs) == ["merger", "r1"]
