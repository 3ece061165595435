"""A process that is suspended, or otherwise stuck, while it holds something that the others need."""

import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

import pinpack
from pinpack.core import processes, waiting
from pinpack.packer.notices import INDEX_UNAVAILABLE
from tests.support.builders import files_holding, keys, python
from tests.support.faults import NOTES, held_elsewhere, until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells who holds a lock")

IN_A_TRANSACTION = """
    import sqlite3, sys
    connection = sqlite3.connect(sys.argv[1], isolation_level=None)
    connection.executescript(sys.argv[2])
    print("holding")
    exec(sys.argv[3])
    sys.stdin.read()
"""
NEVER = 10**6


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr(waiting, "_PATIENCE_SECONDS", 0.5)
    monkeypatch.setattr(waiting, "_LONGEST_WAIT_SECONDS", 60)


@contextmanager
def in_a_transaction(file, sql="BEGIN IMMEDIATE", then=""):
    with python(IN_A_TRANSACTION, file, sql, then) as holder:
        try:
            assert holder.stdout.readline() == "holding\n"
            yield holder
        finally:
            holder.kill()


@contextmanager
def suspended(process):
    """Yields the pattern of a message that names the process."""
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)
    try:
        yield f"Process {process.pid} holds .* is suspended"
    finally:
        process.send_signal(signal.SIGCONT)


@contextmanager
def stalled(file, sql="BEGIN IMMEDIATE"):
    with in_a_transaction(file, sql) as holder, suspended(holder) as named:
        yield named


@pytest.fixture
def folder(closed):
    return closed[0]


@pytest.fixture
def opened(folder):
    with pinpack.open(folder) as store:
        yield store


def test_writes_fail_naming_a_suspended_writer_and_never_turn_up(folder):
    with stalled(folder / "pinpack.sqlite") as named, pinpack.open(folder) as store, ThreadPoolExecutor() as pool:
        for write in [pool.submit(store.write, "Lost") for _ in range(4)]:
            with pytest.raises(pinpack.StoreError, match=named) as failure:
                write.result(60)
            assert failure.type is pinpack.StoreError
        assert len(store.pack(min_seq=1).items) == len(NOTES)
        [finding] = store.doctor().findings
        assert (finding.part, "is suspended" in finding.remedy) == ("ledger", True)
    with pinpack.open(folder) as store:
        assert store.write("Kept").seq == len(NOTES) + 1


def test_a_write_warns_and_outlasts_a_short_stall(folder, opened, monkeypatch, caplog):
    monkeypatch.setattr(waiting, "_PATIENCE_SECONDS", NEVER)
    monkeypatch.setattr(waiting, "_SHORT_PATIENCE_SECONDS", 0.1)
    with ThreadPoolExecutor() as pool:
        with stalled(folder / "pinpack.sqlite"):
            write = pool.submit(opened.write, "Late")
            until(lambda: "is suspended" in caplog.text)
        assert write.result(60).seq == len(NOTES) + 1


@pytest.mark.parametrize("is_named", [True, False])
def test_a_write_gives_up_on_a_holder_that_does_nothing(folder, opened, monkeypatch, is_named):
    if not is_named:
        monkeypatch.setattr(processes, "_LOCKS", folder / "as on a system without it")
    with in_a_transaction(folder / "pinpack.sqlite") as holder:
        who = f"Process {holder.pid}" if is_named else "Another process"
        with pytest.raises(pinpack.StoreError, match=f"{who} holds the lock"):
            opened.write("Lost")


@pytest.mark.parametrize("sign", ["cpu", "log"])
def test_a_write_waits_for_a_holder_that_works(folder, opened, monkeypatch, sign):
    work = "pass"
    if sign == "log":
        monkeypatch.setattr(processes, "_LOCKS", folder / "as on a system without it")
        work = "connection.execute('INSERT INTO t VALUES (zeroblob(100000))'); time.sleep(0.02)"
    begin = "PRAGMA cache_size = 1; BEGIN IMMEDIATE; CREATE TABLE t (data)"
    then = f"import time\nend = time.monotonic() + 1.5\nwhile time.monotonic() < end: {work}\nconnection.close()"
    with in_a_transaction(folder / "pinpack.sqlite", begin, then):
        assert opened.write("Patient").seq == len(NOTES) + 1


def test_a_write_does_not_wait_for_ever_for_a_holder_that_works(folder, opened, monkeypatch):
    monkeypatch.setattr(waiting, "_LONGEST_WAIT_SECONDS", 0.2)
    with (
        in_a_transaction(folder / "pinpack.sqlite", then="while True: pass") as holder,
        pytest.raises(pinpack.StoreError, match=f"Process {holder.pid} holds"),
    ):
        opened.write("Lost")


def test_opening_names_a_suspended_process_that_has_the_whole_file(folder):
    with (
        stalled(folder / "pinpack.sqlite", "PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE") as named,
        pytest.raises(pinpack.StoreError, match=named),
    ):
        pinpack.open(folder)


def test_closing_does_not_wait_for_the_lock_that_embedding_needs(folder, opened, monkeypatch, caplog):
    monkeypatch.setattr(waiting, "_PATIENCE_SECONDS", NEVER)
    monkeypatch.setattr(waiting, "_LONGEST_WAIT_SECONDS", NEVER)
    monkeypatch.setattr(waiting, "_SHORT_PATIENCE_SECONDS", 0.1)
    opened.write("The zeppelin landed")
    opened.close()
    with ThreadPoolExecutor() as pool, stalled(folder / "pinpack.sqlite"):
        store = pinpack.open(folder)
        until(lambda: "is suspended" in caplog.text)
        pool.submit(store.close).result(30)
    assert "held up" not in caplog.text


def test_packs_are_made_logged_and_followed_up_while_the_journal_is_held(closed, opened, monkeypatch, tmp_path):
    monkeypatch.setattr(waiting, "_PATIENCE_SECONDS", NEVER)
    folder, text = closed
    with stalled(folder / "journal.sqlite"):
        assert opened.pack("gateway").text == text
        first = opened.acting_as("ann").pack(min_seq=1)
        opened.write("The zeppelin landed", key="new")
        with pinpack.open(folder) as other:
            second = other.acting_as("ann").pack(after=first.id)
        assert keys(second.items) == ["new"]
        assert [entry.id for entry in opened.audit(caller="ann")] == [second.id, first.id]
        assert opened.audit(caller="ann", limit=1) == opened.audit()[:1]
        logged = opened.audit()
    opened.backup(tmp_path / "copy")
    with pinpack.open(tmp_path / "copy") as copy:
        assert copy.audit() == opened.audit() == logged
    assert (len(logged), list(folder.glob("journal-deferred/*"))) == (4, [])


def test_the_next_pack_moves_deferred_entries_into_the_journal(folder, opened):
    with stalled(folder / "journal.sqlite"):
        opened.pack(min_seq=1)
    opened.pack(min_seq=2)
    assert (opened.status().packs, list(folder.glob("journal-deferred/*"))) == (3, [])


def test_erasure_reaches_deferred_entries(folder, opened):
    opened.write("The password is xylophone77", key="secret")
    with stalled(folder / "journal.sqlite") as named:
        pack = opened.pack("xylophone77")
        with pytest.raises(pinpack.StoreError, match=named):
            opened.forget("secret")
    (folder / "journal-deferred" / "0-cut-short").write_text('{"pack": {"request": {"query": "xylophone77')
    assert opened.forget("secret") == 1
    assert (opened.audit()[0].id, files_holding(folder, b"xylophone77")) == (pack.id, [])


def test_limits_bind_while_the_journal_is_held_and_their_use_is_saved_once(folder, opened):
    ann = opened.acting_as("ann")
    opened.set_limits(caller="ann", requests_per_minute=2, tokens=100_000)
    opened.set_limits(caller="bob", requests_per_minute=3)
    ann.pack(min_seq=1)
    with stalled(folder / "journal.sqlite"):
        opened.acting_as("bob").pack(min_seq=1)
        assert ann.pack(min_seq=1).items
        with pytest.raises(pinpack.StoreError):
            opened.set_limits(caller="ann", requests_per_minute=100)
        with pytest.raises(pinpack.LimitExceeded):
            ann.pack(min_seq=1)
    for _ in range(2):
        opened.acting_as("bob").pack(min_seq=1)
    with pinpack.open(folder) as other:
        for name, used in (("ann", 2), ("bob", 3)):
            with pytest.raises(pinpack.LimitExceeded, match=f": {used} used"):
                other.acting_as(name).pack(min_seq=1)


def test_a_suspended_holder_of_the_index_is_remembered_until_it_resumes(closed, monkeypatch):
    folder, text = closed
    looks = []
    look = waiting.Watch.look
    monkeypatch.setattr(waiting.Watch, "look", lambda *args, **kwargs: looks.append(look(*args, **kwargs)))
    with held_elsewhere(folder) as holder, pinpack.open(folder) as store:
        with suspended(holder) as named:
            with pytest.raises(pinpack.StoreError, match=named):
                store.search("gateway")
            looks.clear()
            # These are more calls than the socket's backlog holds.
            monkeypatch.setattr("pinpack.retrieval.ipc.unix_socket._SILENCE_SECONDS", 0.001)
            for _ in range(80):
                pack = store.pack("gateway", min_seq=len(NOTES))
                assert (keys(pack.items), pack.notices) == (["note/11"], [INDEX_UNAVAILABLE])
            assert len(looks) == 80
        assert store.pack("gateway").text == text


def test_pins_come_though_the_holder_is_suspended_before_it_listens(folder, opened, monkeypatch, caplog):
    monkeypatch.setattr(waiting, "_PATIENCE_SECONDS", NEVER)
    script = "import fcntl, sys; lock = open(sys.argv[1]); fcntl.flock(lock, fcntl.LOCK_EX); print(); sys.stdin.read()"
    with python(script, folder / "index.lock") as holder:
        holder.stdout.readline()
        with suspended(holder):
            assert len(opened.pack("gateway", min_seq=1).items) == len(NOTES)
    assert f"Process {holder.pid} holds the index" in caplog.text


def test_forget_names_a_suspended_reader_and_the_store_still_opens(folder, opened, monkeypatch):
    monkeypatch.setattr("pinpack.ledger.db.sqlite._SCRUB_PAUSE_SECONDS", 0.01)
    with stalled(folder / "pinpack.sqlite", "BEGIN; SELECT count(*) FROM records") as named:
        with pytest.raises(pinpack.StoreError, match=f"traces of them.*{named}"):
            opened.forget("note/1")
        monkeypatch.setattr(waiting, "_PATIENCE_SECONDS", NEVER)
        with pinpack.open(folder) as other:
            assert len(other.pack(min_seq=1).items) == len(NOTES) - 1
    assert [(finding.part, finding.repaired) for finding in opened.doctor().findings] == [("erasure", True)]


def test_erasures_and_backups_wait_for_each_other_unless_one_is_suspended(folder, opened, tmp_path):
    script = "import fcntl, os, sys; fcntl.flock(os.open(sys.argv[1], 0), fcntl.LOCK_EX); print(); sys.stdin.read()"
    with ThreadPoolExecutor() as pool:
        with python(script, folder) as holder:
            holder.stdout.readline()
            with suspended(holder) as named:
                with pytest.raises(pinpack.StoreError, match=named):
                    opened.forget("note/1")
                with pytest.raises(pinpack.StoreError, match=named):
                    opened.backup(tmp_path / "copy")
            forget = pool.submit(opened.forget, "note/1")
            time.sleep(2 * waiting._PATIENCE_SECONDS)
            assert not forget.done()
        assert forget.result(60) == 1
