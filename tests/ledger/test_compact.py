"""Compaction drops what is due, and changes neither what is true nor who may read it."""

import json
import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

import pinpack
from pinpack.core import times
from pinpack.core.access import OWNER
from pinpack.core.links import KEY, NEEDS
from pinpack.core.records import Link
from pinpack.core.validation import draft_from
from pinpack.ingest.prepare.chunking import chunk_draft
from tests.promises.game import GROUPS, HOUR, RULES, Game
from tests.support.builders import counts, files_holding, folder_of, keys, mail, mailbox, put

OLD = "2020-01-01"


def set_rule(store, **rule):
    store.set_rules({"rule": [rule]})


def test_old_records_go_from_every_file_and_a_dry_run_says_the_same(store):
    set_rule(store, kind="event", keep_days=30)
    store.write("CANARY happened.", key="old", kind="event", time=OLD)
    store.write("A standing order.", key="order", kind="event", time=OLD, standing=True)
    store.write("It follows.", key="fact", time=OLD, derived_from="old")
    store.write("Just now.", key="new", kind="event")
    store.put_scratch("x", "CANARY", run="r", ttl=1e-6)
    store.wait()
    pack = store.pack("happened")
    planned = store.compact(dry_run=True)
    assert store.pack("happened", snapshot=pack.snapshot) == pack
    assert store.compact() == planned
    assert (planned.records, planned.chunks, planned.vectors) == (2, 2, 2)
    text_bytes = len("CANARY happened.") + len('"CANARY"')
    vector_bytes = 384 * 4
    assert planned.bytes == 2 * text_bytes + 2 * vector_bytes  # A text is stored as a record and as a chunk.
    assert keys(store.records()) == ["order", "fact", "new"]
    assert files_holding(folder_of(store), b"CANARY") == []
    with pytest.raises(pinpack.SnapshotGone):
        store.pack("happened", snapshot=pack.snapshot)
    pack = store.pack("order")
    assert store.compact().bytes == 0
    assert store.pack("order", snapshot=pack.snapshot) == pack


def test_old_rules_and_other_models_vectors_go(store):
    set_rule(store, weight=2)
    set_rule(store, weight=3)
    with store._local.ledger.database.write_transaction() as transaction:
        transaction.execute("INSERT INTO vectors VALUES (x'00', 'another', x'00000000')")
    report = store.compact()
    assert (report.rules, report.vectors, store.rules()["rule"]) == (1, 1, [{"weight": 3}])
    with pytest.raises(pinpack.Forbidden):
        store.acting_as("ann").compact()


def test_the_newest_versions_stay_and_no_loser_is_promoted(store):
    store.set_rules({"rule": [{"keep_versions": 2}, {"key": "lock", "policy": "first"}]})
    store.write_many({"text": f"v{n}", "key": key} for n in range(1, 6) for key in ("k", "lock"))
    store.compact()
    assert [record.text for record in store.history("k")] == ["v4", "v5"]
    assert [(r.text, r.status) for r in store.history("lock")] == [("v1", "current"), ("v4", "lost"), ("v5", "lost")]


@pytest.mark.parametrize(
    ("readers", "spared", "owner_sees", "ann_sees"), [(None, 0, ["fact"], ["fact"]), (["hr"], 1, ["raw", "fact"], [])]
)
def test_a_source_stays_while_it_guards_what_was_extracted(store, readers, spared, owner_sees, ann_sees):
    set_rule(store, key="raw", keep_days=1)
    store.write("Raw.", key="raw", time=OLD, readers=readers)
    draft = replace(draft_from({"text": "Extracted.", "key": "fact"}), links=(Link(NEEDS, KEY + "raw"),))
    store._local.ledger.append(OWNER, [chunk_draft(draft)])
    assert store.compact().spared == spared
    assert keys(store.records()) == owner_sees
    assert keys(store.acting_as("ann").records()) == ann_sees


def test_unchanged_input_brings_nothing_back(store, tmp_path):
    lines = [{"text": f"v{n}", "key": "k"} for n in range(3)]
    lines.append({"text": "Pay.", "key": "pay", "time": OLD, "readers": ["hr"]})
    files = {
        "log.jsonl": "".join(json.dumps(line) + "\n" for line in lines),
        "a.mbox": mailbox(mail("As sent.")),
        "b.mbox": mailbox(mail("As sent. And the list's footer.")),
    }
    set_rule(store, keep_days=30, keep_versions=1)
    folder = put(tmp_path / "in", files)
    store.ingest(folder)
    assert store.compact().records == 4

    # Any erasure makes ingest forget the keys that have no record, so that only their tombstones are left.
    store.write("x", key="x")
    store.forget("x")
    added, updated, _, removed = counts(store.ingest(put(folder, files)))
    assert (added, updated, removed) == (0, 0, 0)
    assert [record.text for record in store.records()] == ["v2"]

    new_line = json.dumps({"text": "More pay.", "key": "pay"}) + "\n"
    store.ingest(put(folder, {"log.jsonl": files["log.jsonl"] + new_line}))
    assert (store.get("pay").text, store.get("pay").readers) == ("More pay.", ("hr",))


def test_a_file_that_goes_back_to_a_dropped_text_is_read(store, tmp_path):
    set_rule(store, keep_versions=1)
    for text in ("One.", "Another.", "One."):
        store.ingest(put(tmp_path / "in", {"a.md": text}))
        store.compact()
        assert [record.text for record in store.history("in/a.md")] == [text]


@pytest.mark.parametrize("seed", range(8))
def test_nothing_becomes_true_or_readable(store, monkeypatch, seed):
    rng = random.Random(seed)
    game = Game(store, rng)
    monkeypatch.setattr(times, "now", lambda: game.now)
    for _ in range(60):
        [move] = rng.choices([game.write, game.tick, game.settle], weights=[14, 3, 1])
        move()
    rules = [{"author": rng.choice(list(GROUPS)), "keep_days": 0.3}, {"key": "*/b", "keep_versions": rng.randint(1, 4)}]
    store.set_rules({"rule": RULES + rules})

    def statuses():
        return {(name, r.seq, r.status) for name, handle in game.handles.items() for r in handle.records()}

    def true_versions():
        moments = [datetime(2025, 3, 1, tzinfo=UTC) + n * 3 * HOUR for n in range(-4, 12)]
        return {(at, item.seq) for at in moments for item in store.search("gateway", limit=99, as_of=at)}

    statuses_before = statuses()
    true_before = true_versions()
    outdated_by_link = {version.replaces for version in game.model.readable("owner")}
    assert store.compact().records > 0
    assert statuses() <= statuses_before
    key_of = {version.seq: version.key for version in game.model.readable("owner")}
    assert {key_of[seq] for _, seq in true_versions() - true_before} <= outdated_by_link
    game.now += timedelta(days=9)
    store.set_rules({"rule": [{"keep_days": 1}]})
    store.compact()
    assert store.status().versions == 0
