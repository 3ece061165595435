"""Scrubbing a SQLite file in place, while others write to it."""

import random
import sqlite3
import threading
from contextlib import closing

import pytest

from pinpack.ledger.db import sqlite
from pinpack.ledger.db.sqlite import SqliteDatabase
from tests.support.builders import files_holding

ROWS = 4000


def insert(transaction, rng, word):
    """Keys in no order, and texts of all sizes, make SQLite balance its trees again and again."""
    text = f"{rng.random()} {word} " + "x" * rng.choice([10, 100, 300, 9000] if rng.random() < 0.1 else [10, 100])
    transaction.execute("INSERT INTO notes VALUES (?, ?)", (text[:200], text))


@pytest.fixture
def database(tmp_path, monkeypatch):
    """A database that a scrub won't rewrite. All its canaries are deleted, and some have left copies."""
    monkeypatch.setattr(sqlite, "_FEW_PAGES", 0)
    rng = random.Random(0)
    with closing(SqliteDatabase(tmp_path / "notes.sqlite")) as database, database.write_transaction() as transaction:
        transaction.execute("CREATE TABLE notes (name TEXT PRIMARY KEY, text TEXT) WITHOUT ROWID")
        for number in range(ROWS):
            insert(transaction, rng, "kept" if number % 10 else "CANARY")
        transaction.execute("DELETE FROM notes WHERE name LIKE '%CANARY%'")
    # Reading the files drops this process's locks on them, so it is done only while no other process will come.
    assert files_holding(tmp_path, b"CANARY")
    with closing(SqliteDatabase(tmp_path / "notes.sqlite")) as database:
        yield database


def rows_of(database):
    with database.read_transaction() as transaction:
        return transaction.execute("SELECT * FROM notes").fetchall()


def test_a_scrub_removes_the_copies_and_changes_no_row(database, tmp_path):
    rows = rows_of(database)
    size = (tmp_path / "notes.sqlite").stat().st_size
    database.scrub()
    assert files_holding(tmp_path, b"CANARY") == []
    assert (tmp_path / "notes.sqlite").stat().st_size == size
    assert (rows_of(database), database.damage()) == (rows, None)


def test_a_writer_brings_no_copy_back_from_its_cache(database, tmp_path):
    rng = random.Random(1)
    is_scrubbed = threading.Event()
    written = []

    def write():
        while not is_scrubbed.wait(0.002):
            with database.write_transaction() as transaction:
                insert(transaction, rng, "new")
            written.append(1)

    before = rows_of(database)
    writer = threading.Thread(target=write)
    writer.start()
    try:
        database.scrub()
    finally:
        is_scrubbed.set()
        writer.join()
    assert written
    assert len(rows_of(database)) == len(before) + len(written)
    with database.write_transaction() as transaction:
        transaction.execute("UPDATE notes SET text = upper(text)")
    assert files_holding(tmp_path, b"CANARY") == []
    assert database.damage() is None


def test_a_file_with_pointer_maps_is_rewritten(database, tmp_path, monkeypatch):
    with closing(sqlite3.connect(tmp_path / "notes.sqlite")) as connection:
        connection.executescript("PRAGMA auto_vacuum = FULL; VACUUM")
    monkeypatch.setattr(sqlite, "run_in_child", None)
    database.scrub()
    assert database.damage() is None
