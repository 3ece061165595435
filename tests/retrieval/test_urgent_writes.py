"""Agents' writes get their vectors ahead of a backlog, and snapshots still replay exactly."""

import threading

import pytest

import pinpack
from pinpack.core.snapshot import Snapshot
from pinpack.retrieval.index import worker
from tests.support.builders import keys
from tests.support.faults import until

QUERY = "Which car broke down?"


@pytest.fixture
def batches(monkeypatch):
    """The worker embeds one batch each time that this semaphore is released."""
    allowed = threading.Semaphore(0)
    embed_batch = worker._embed_batch
    monkeypatch.setattr(worker, "_embed_batch", lambda *given: allowed.acquire(blocking=False) and embed_batch(*given))
    return allowed


@pytest.mark.parametrize("store", ["folder", "postgres"], indirect=True)
def test_a_write_overtakes_a_backlog_and_the_packs_replay(batches, store):
    store.write_many({"text": f"Invoice {number} was paid."} for number in range(200))
    first = store.write("The automobile's engine failed on the motorway.", key="first")
    batches.release()
    until(lambda: Snapshot.parse(store.pack(QUERY).snapshot).urgent_seq == first.seq)
    store.write("The truck's gearbox gave out.", key="second")
    early = store.pack(QUERY, explain=True)
    assert early.covered_seq < 200
    assert keys(store.search(QUERY))[0] == "first"  # It shares no word with the query.
    assert "second" not in [candidate.key for candidate in early.explanation]

    batches.release(100)
    store.wait()
    assert "second" in keys(store.search(QUERY))
    store.reindex()
    replayed = store.pack(QUERY, snapshot=early.snapshot, explain=True)
    assert (replayed.text, replayed.explanation) == (early.text, early.explanation)


def test_an_early_vector_is_there_after_a_restart(batches, tmp_path):
    with pinpack.open(tmp_path) as store:
        store.write_many({"text": f"Invoice {number} was paid."} for number in range(200))
        store.write("The automobile's engine failed on the motorway.", key="first")
        batches.release()
        until(lambda: keys(store.search(QUERY))[:1] == ["first"])
    with pinpack.open(tmp_path) as store:
        assert keys(store.search(QUERY))[0] == "first"
        batches.release(100)
        assert store.doctor(repair=False).findings == []
