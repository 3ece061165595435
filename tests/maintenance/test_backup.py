"""A backup is whole, or can't be taken for one that is."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import pinpack
from tests.support.builders import python
from tests.support.faults import NOTES, fill, until


def test_a_backup_made_during_writes_is_whole_and_gives_the_same_packs(store, tmp_path, cli):
    def write_pairs():
        while not stop.is_set():
            store.write_many([{"text": "first of two", "readers": []}, {"text": "second of two", "readers": []}])

    fill(store)
    pack = store.acting_as("ann").pack("gateway")
    stop = threading.Event()
    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write_pairs)
        try:
            until(lambda: store.position().head_seq > len(NOTES))
            made = store.backup(tmp_path / "copy")
        finally:
            stop.set()
        writer.result()
    assert (tmp_path / "copy").stat().st_mode & 0o777 == 0o700
    with pinpack.open(tmp_path / "copy", create=False) as copy:
        assert made.head_seq % 2 == 0
        assert copy.records(limit=100_000) == store.records(limit=made.head_seq)
        assert (copy.status().packs, copy.doctor().findings) == (2, [])
        assert copy.acting_as("ann").pack("gateway").text == pack.text
        with pytest.raises(pinpack.SnapshotGone):
            copy.pack("gateway", snapshot=pack.snapshot)
    for taken in (tmp_path / "copy", tmp_path, tmp_path / "store" / "inner", ""):
        with pytest.raises(pinpack.InvalidInput):
            store.backup(taken)
    assert "Backed up to seq" in cli("backup", "second").stdout


def test_a_backup_that_is_killed_cannot_be_taken_for_a_whole_one(closed, tmp_path):
    script = """
        import os, signal, sys, pinpack
        os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
        pinpack.open(sys.argv[1]).backup(sys.argv[2])
    """
    with python(script, closed[0], tmp_path / "copy") as process:
        assert process.wait(60) == -signal.SIGKILL
    with pytest.raises(pinpack.StoreError, match="not finished"):
        pinpack.open(tmp_path / "copy")
