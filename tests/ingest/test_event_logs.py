"""Logs of events: each line is a write, and a key follows its lines as they change."""

import json

import pytest

from tests.support.builders import counts, put

pytestmark = pytest.mark.every_backend

OPS = {"readers": ["ops"]}
BOTH = {"readers": ["dev", "ops"]}
ALL = {"readers": ["*"]}


def log_of(*lines):
    rows = ({"key": "db", "text": text, "time": f"2024-05-{day:02}", **more} for text, day, more in lines)
    return {"log.jsonl": "".join(json.dumps(row) + "\n" for row in rows)}


def test_events_are_writes_and_an_append_adds_only_the_new(store, tmp_path):
    events = [
        {"text": "started", "author": "ann", "run": "r1", "time": "2020-01-01T10:00:00Z", "readers": ["ops"]},
        {"text": "tick"},
        {"text": "tick"},
        *({"text": state, "key": "light"} for state in ("on", "off", "on")),
    ]
    lines = [*map(json.dumps, events), "", "{broken", '{"text": "x", "colour": "red"}']
    log = put(tmp_path, {"log.jsonl": "\n".join(lines)}) / "log.jsonl"
    report = store.ingest(log)
    assert counts(report) == (4, 2, 0, 0)
    assert [reason[:6] for _, reason in report.failed] == ["line 8", "line 9"]
    started = store.get(store.search("started")[0].key)
    assert (started.author, started.run, started.time.year, started.readers) == ("ann", "r1", 2020, ("ops",))
    assert store.get("light").text == "on"
    put(tmp_path, {"log.jsonl": "\n".join([*lines, '{"text": "tick"}'])})
    assert counts(store.ingest(log)) == (1, 0, 6, 0)


def test_guarded_events_can_be_restricted_and_rotated(store, tmp_path):
    repeated = {"text": "salary a", "idempotency_key": "i"}
    events = [repeated, repeated, {"text": "salary b", "key": "k", "expect_version": 0}]
    logs = put(tmp_path / "logs", {"e.jsonl": "\n".join(map(json.dumps, events))})
    assert counts(store.ingest(logs)) == (2, 0, 0, 0)
    assert counts(store.ingest(logs, readers=["hr"])) == (0, 2, 0, 0)
    (logs / "e.jsonl").rename(logs / "e.old")
    assert store.ingest(logs).failed == []
    assert store.get("k").text == "salary b"
    assert "salary" not in store.acting_as("bob", ["staff"]).pack("salary", min_seq=1).text


def test_correcting_an_early_line_of_a_log_leaves_the_last_one_current(store, tmp_path):
    for first in ("mysq", "mysql"):
        lines = (json.dumps({"text": text, "key": "db"}) for text in (first, "postgres"))
        store.ingest(put(tmp_path / "logs", {"e.jsonl": "\n".join(lines)}))
    assert store.get("db").text == "postgres"


def test_a_key_follows_its_log_when_the_newest_line_is_deleted_edited_or_put_back(store, tmp_path):
    old, new, corrected = ("We use MySQL.", 2, {}), ("We use Oracle.", 5, {}), ("We use SQLite.", 3, {})
    logs = put(tmp_path / "logs", log_of(old, new))
    store.ingest(logs)
    for lines, current in (([old], old), ([old, new], new), ([old, corrected], corrected), ([old, new], new)):
        put(logs, log_of(*lines))
        rehearsed = store.ingest(logs, dry_run=True)
        assert store.ingest(logs).removed == rehearsed.removed
        assert store.get("db").text == current[0]
        assert [item.text for item in store.pack("which database do we use").items] == [current[0]]
        head_seq = store.position().head_seq
        store.ingest(put(logs, log_of(*lines)))
        assert store.position().head_seq == head_seq


def test_an_earlier_line_takes_over_without_opening_the_key(store, tmp_path):
    logs = put(tmp_path / "logs", log_of(("Public.", 2, {}), ("For ops.", 5, {"readers": ["ops"]})))
    store.ingest(logs)
    assert store.ingest(put(logs, log_of(("Public.", 2, {})))).removed == 1
    assert (store.get("db").text, store.get("db").readers) == ("Public.", ("ops",))


def test_deleting_a_line_leaves_a_later_write_and_brings_back_an_earlier_one(store, tmp_path):
    logs = put(tmp_path / "logs", log_of(("First.", 1, {}), ("Second.", 2, {}), ("Fourth.", 4, {})))
    store.ingest(logs)
    store.write("Third.", key="db", time="2024-05-03")
    store.ingest(put(logs, log_of(("First.", 1, {}), ("Second.", 2, {}))))
    assert store.get("db").text == "Third."
    assert store.ingest(put(logs, log_of(("First.", 1, {})))).removed == 0
    assert store.get("db").text == "Third."


@pytest.mark.parametrize(
    ("before", "after", "readers"),
    [
        ([("A", 3, {})], [("S", 1, OPS), ("T", 2, {})], ("ops",)),
        ([("A", 1, {}), ("B", 2, {})], [("A", 1, OPS), ("B", 2, {})], ("ops",)),
        ([("A", 1, {}), ("B", 2, {})], [("S", 1, OPS), ("B", 2, {})], ("ops",)),
        ([("A", 1, OPS), ("B", 2, {})], [("A", 1, BOTH), ("B", 2, {})], ("dev", "ops")),
        ([("A", 1, OPS), ("B", 2, {}), ("C", 3, ALL)], [("A", 1, OPS), ("B", 2, {})], ("ops",)),
        ([("A", 1, ALL), ("B", 2, OPS)], [("A", 1, ALL)], ("ops",)),
    ],
)
def test_readers_follow_the_lines_and_a_deletion_adds_none(store, tmp_path, before, after, readers):
    logs = tmp_path / "logs"
    for lines in (before, after):
        store.ingest(put(logs, log_of(*lines)))
    current = store.get("db")
    assert (current.text, current.readers) == (after[-1][0], readers)
    store.ingest(put(logs, log_of(*after)))
    assert store.get("db") == current


def test_reading_a_contested_log_again_adds_nothing(store, tmp_path):
    store.set_rules({"rule": [{"key": "db", "policy": "contested"}]})
    for _ in range(2):
        store.ingest(put(tmp_path / "logs", log_of(("A", 1, {"author": "a"}), ("B", 2, {"author": "b", **OPS}))))
    assert len(store.history("db")) == 2
