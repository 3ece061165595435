"""An erasure holds at its commit, and the files are scrubbed beside the work."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import pinpack
from pinpack.ledger.db.sqlite import SqliteDatabase
from pinpack.maintenance.forget import leave_unscrubbed
from pinpack.retrieval import rebuilder
from tests.support.builders import files_holding, folder_of, keys
from tests.support.faults import fill, until


def write_secret(store, key="secret"):
    store.write("The gateway's password is CANARY4711.", key=key)
    store.wait()
    assert key in keys(store.pack("gateway CANARY4711").items)


@pytest.fixture
def held_rebuild(monkeypatch):
    """Two events: a new index has been built, and it may be swapped in."""
    is_built = threading.Event()
    may_go_on = threading.Event()
    build_index = rebuilder.build_index

    def build_and_wait(*arguments):
        build_index(*arguments)
        is_built.set()
        assert may_go_on.wait(60)

    monkeypatch.setattr(rebuilder, "build_index", build_and_wait)
    yield is_built, may_go_on
    may_go_on.set()


def test_packs_and_writes_go_on_while_forget_rebuilds_the_index(store, held_rebuild):
    is_built, may_go_on = held_rebuild
    text = fill(store)
    write_secret(store)
    with ThreadPoolExecutor() as pool:
        forgetting = pool.submit(store.forget, "secret")
        assert is_built.wait(60)
        assert store.pack("gateway").text == text
        store.write("The walrus came late.", key="late")
        assert keys(store.search("walrus")) == ["late"]
        assert not forgetting.done()
        may_go_on.set()
        assert forgetting.result() == 1
    assert keys(store.search("walrus")) == ["late"]
    assert files_holding(folder_of(store), b"CANARY") == []
    assert store.doctor(repair=False).findings == []


@pytest.mark.every_backend
def test_without_waiting_no_answer_has_the_record_and_its_bytes_go_later(store, held_rebuild):
    _, may_go_on = held_rebuild
    text = fill(store)
    write_secret(store)
    assert store.forget("secret", wait=False) == 1
    assert store.status().unscrubbed == 1
    assert [entry.request["query"] for entry in store.audit()] == ["[erased]", "gateway"]
    assert store.pack("gateway").text == text
    with pytest.raises(pinpack.NotFound):
        store.history("secret")
    may_go_on.set()
    until(lambda: store.status().unscrubbed == 0)
    assert files_holding(folder_of(store), b"CANARY") == files_holding(folder_of(store), b"canary") == []


def test_erasures_share_a_scrub_and_closing_waits_for_it(tmp_path, monkeypatch):
    scrubbed = []
    scrub = SqliteDatabase.scrub
    monkeypatch.setattr(SqliteDatabase, "scrub", lambda database: scrubbed.append(scrub(database)))
    monkeypatch.setattr("pinpack.maintenance.forget._GATHER_SECONDS", 600)
    with pinpack.open(tmp_path) as store:
        store.write_many({"text": f"CANARY {number}", "key": f"k{number}"} for number in range(5))
        for number in range(5):
            store.forget(f"k{number}", wait=False)
        assert store.status().unscrubbed == 5
    assert len(scrubbed) == 2  # The ledger and the journal.
    assert files_holding(tmp_path, b"CANARY") == []


def test_the_next_opener_does_a_scrub_that_was_left(tmp_path, monkeypatch):
    monkeypatch.setattr("pinpack.maintenance.forget._GATHER_SECONDS", 600)
    with pinpack.open(tmp_path) as store:
        write_secret(store)
        store.forget("secret", wait=False)
        leave_unscrubbed(store._local)
    assert files_holding(tmp_path, b"CANARY")
    with pinpack.open(tmp_path) as store:
        assert store.status().unscrubbed == 0
    assert files_holding(tmp_path, b"CANARY") == []


def test_a_backup_from_before_the_scrub_has_no_trace(store, tmp_path, monkeypatch):
    monkeypatch.setattr("pinpack.maintenance.forget._Scrubber.scrub_soon", lambda _: None)
    write_secret(store)
    store.forget("secret", wait=False)
    store.backup(tmp_path / "backup")
    assert files_holding(tmp_path / "backup", b"CANARY") == files_holding(tmp_path / "backup", b"canary") == []
    assert store.status().unscrubbed == 1


@pytest.mark.parametrize("store", ["folder", "postgres"], indirect=True)
def test_a_large_index_is_rebuilt_by_a_child_process(store, monkeypatch):
    monkeypatch.setattr(rebuilder, "_FEW_POINTS", 0)
    monkeypatch.setattr(rebuilder, "build_index", None)  # The child has the real one.
    text = fill(store)
    write_secret(store)
    store.forget("secret")
    assert store.pack("gateway").text == text
    assert [path.name for path in folder_of(store).glob("index-*")] == []
    assert store.doctor(repair=False).findings == []
