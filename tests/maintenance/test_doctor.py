"""Damage to a store's files is noticed, and what is derived is mended."""

import os
import random
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

import pinpack
from pinpack.core.settings import Settings
from pinpack.retrieval.index.edge import EdgeIndex
from pinpack.retrieval.index.protocol import Point
from tests.support.builders import folder_of, keys, put, served
from tests.support.faults import fill, found, held_elsewhere, overwrite, run_sql

PAGE_BYTES = 4096


def test_doctor_finds_nothing_in_a_store_with_a_past(store, tmp_path):
    assert store.doctor().findings == []
    fill(store)
    wiki = put(tmp_path / "wiki", {"a.md": "# Plan\n\n" + "Ship it soon. " * 300, "b.md": "Gone soon"})
    store.ingest(wiki, readers=["ann"])
    (wiki / "b.md").unlink()
    store.ingest(wiki)
    store.write("the", key="note/1")
    store.forget("note/11")
    with served(store) as url, pinpack.open(url) as remote:
        checkup = remote.doctor()
        assert (checkup.healthy, checkup.findings, len(checkup.checked)) == (True, [], 6)
        with pytest.raises(pinpack.InvalidInput, match="server doesn't offer"):
            remote.backup(tmp_path / "copy")
    for call in (lambda agent: agent.doctor(), lambda agent: agent.backup(tmp_path / "copy")):
        with pytest.raises(pinpack.Forbidden):
            call(store.acting_as("ann"))


@pytest.mark.parametrize("wrong", ["facet", "terms", "vector"])
def test_doctor_mends_a_wrong_point_in_an_index_that_another_process_holds(closed, wrong):
    folder, text = closed
    with closing(sqlite3.connect(folder / "pinpack.sqlite")) as connection:
        (facet,) = connection.execute("SELECT facet FROM points WHERE id = 3").fetchone()
    with closing(EdgeIndex(folder / "index", Settings.from_environment())) as index:
        checkpoint = index.open()
        terms, vector = index.read(facet, [3])[3]
        if wrong == "facet":
            facet += 1
        elif wrong == "terms":
            terms = {1: 1.0}
        else:
            vector = np.roll(vector, 1)
        index.add([Point(3, facet, terms)])
        index.add_vectors([(3, vector)])
        index.flush(checkpoint)
    with held_elsewhere(folder), pinpack.open(folder) as store:
        checkup = store.doctor(repair=False)
        assert (checkup.healthy, found(checkup)) == (False, [("index", False)])
        assert "lacks 1 of" in checkup.findings[0].problem
        assert found(store.doctor()) == [("index", True)]
        assert (store.doctor().findings, store.pack("gateway").text) == ([], text)


@pytest.mark.parametrize(
    "script",
    [
        "DELETE FROM vectors WHERE rowid = 2",
        "UPDATE vectors SET vector = substr(vector, 1, 1532) WHERE rowid = 1",
        f"UPDATE vectors SET vector = x'{'0000c07f' * 384}' WHERE rowid = 2",
        "UPDATE store SET embedded_point = 99",
    ],
    ids=["missing", "short", "nan", "ahead"],
)
def test_doctor_embeds_again_what_has_no_sound_vector(closed, script):
    folder, text = closed
    run_sql(folder, script)
    with pinpack.open(folder) as store:
        assert ("vectors", False) in found(store.doctor(repair=False))
        assert found(store.doctor()) == [("vectors", True)]
        assert (store.doctor().findings, store.pack("gateway").text) == ([], text)


@pytest.mark.parametrize(
    ("script", "problem"),
    [
        ("UPDATE store SET head_seq = 11", "beyond the head: 12."),
        ("UPDATE records SET key = 'note/0' WHERE seq = 2", "out of order: 2."),
        ("DELETE FROM chunks WHERE seq = 4", "lack chunks: 4."),
        ("DELETE FROM points WHERE id > 2", "lacks its point: 3, 4, 5, 6, 7 and 5 more."),
        ("DELETE FROM records WHERE seq = 4", "are there: 4."),
        ("UPDATE records SET text = x'ff' WHERE seq = 4", "not UTF-8: 4."),
        ("UPDATE points SET text = x'41' WHERE id = 4", "has changed: 4."),
    ],
)
def test_doctor_reports_a_broken_ledger_and_leaves_it_alone(closed, script, problem):
    folder, _ = closed
    run_sql(folder, script)
    before = (folder / "pinpack.sqlite").read_bytes()
    with pinpack.open(folder) as store:
        checkup = store.doctor()
    assert (checkup.healthy, found(checkup)[0]) == (False, ("ledger", False))
    assert checkup.findings[0].problem.endswith(problem)
    assert (folder / "pinpack.sqlite").read_bytes() == before


@pytest.mark.parametrize("where", ["header", "records", "all"])
def test_a_damaged_ledger_is_a_clear_error(closed, cli, where):
    ledger = closed[0] / "pinpack.sqlite"
    with closing(sqlite3.connect(ledger)) as connection:
        (page,) = connection.execute("SELECT rootpage FROM sqlite_master WHERE name = 'records'").fetchone()
    if where == "header":
        overwrite(ledger, 0)
    elif where == "records":
        overwrite(ledger, (page - 1) * PAGE_BYTES)
    else:
        os.truncate(ledger, 0)
    with pytest.raises(pinpack.StoreError, match=r"damaged.*backup"), pinpack.open(closed[0]) as store:
        store.get("note/1")
    result = cli("doctor", status=1)
    assert "from a backup" in result.stdout + result.stderr


def test_no_write_is_acknowledged_into_a_deleted_ledger(store):
    fill(store)
    (folder_of(store) / "pinpack.sqlite").unlink()
    with pytest.raises(pinpack.StoreError, match="removed or replaced"):
        store.write("This would be lost")


@pytest.mark.parametrize("offset", [0, PAGE_BYTES])
def test_a_damaged_journal_is_set_aside_under_an_open_store(closed, cli, offset):
    folder, text = closed
    overwrite(folder / "journal.sqlite", offset, 2 * PAGE_BYTES)
    with pinpack.open(folder) as store:
        with pytest.raises(pinpack.StoreError, match="pinpack doctor"):
            store.pack("gateway")
        assert "journal  PROBLEM" in cli("doctor", "--check-only", status=1).stdout
        assert "journal  repaired" in cli("doctor").stdout
        assert (store.pack("gateway").text, store.status().packs) == (text, 1)
        (aside,) = folder.glob("damaged-journal-*/journal.sqlite")
        assert random.Random(0).randbytes(100) in aside.read_bytes()
        store.forget("note/1")
        assert not aside.exists()


def test_a_journal_that_is_deleted_while_open_starts_anew(store):
    text = fill(store)
    (folder_of(store) / "journal.sqlite").unlink()
    with pytest.raises(pinpack.StoreError, match="pinpack doctor"):
        store.pack("gateway")
    assert found(store.doctor()) == [("journal", True)]
    assert store.pack("gateway").text == text


def test_damage_to_any_file_of_a_closed_index_is_noticed(closed):
    folder, text = closed
    files = sorted(path for path in (folder / "index").rglob("*") if path.is_file() and path.stat().st_size)
    for path in files:
        with path.open("r+b") as file:
            first = file.read(1)
            os.pwrite(file.fileno(), bytes([first[0] ^ 1]), 0)
            assert EdgeIndex(folder / "index", Settings.from_environment()).open() is None, path
            os.pwrite(file.fileno(), first, 0)
    with closing(EdgeIndex(folder / "index", Settings.from_environment())) as index:
        assert index.open()
    os.truncate(next(folder.rglob("chunk_0.mmap")), 100)
    with pinpack.open(folder) as store:
        assert store.pack("gateway").text == text


def test_a_shard_is_tried_once_after_its_holder_dies_and_then_rebuilt(closed):
    folder, text = closed

    def segments():
        return os.listdir(folder / "index" / "shard" / "segments")

    first = segments()
    for _ in range(2):
        with held_elsewhere(folder) as holder:
            holder.kill()
        assert segments() == first
    for path in folder.rglob("*.mmap"):
        overwrite(path, 0)
    with pinpack.open(folder) as store:
        assert store.pack("gateway").text == text
    assert segments() != first


def test_an_index_that_is_deleted_while_open_comes_back(store):
    text = fill(store)
    index = folder_of(store) / "index"
    shutil.rmtree(index)
    assert store.pack("gateway").text == text
    assert found(store.doctor()) == [("index", True)]
    shutil.rmtree(index)
    store.write("The zeppelin landed", key="new")
    assert keys(store.search("zeppelin"))[0] == "new"
    store.close()
    with pinpack.open(index.parent) as again:
        assert (keys(again.search("zeppelin"))[0], again.doctor().findings) == ("new", [])
