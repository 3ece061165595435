"""What is peculiar to SQLite: forks, old versions, and the meaning of its errors."""

import ast
import re
import sqlite3
from contextlib import closing

import pytest

import pinpack
from pinpack.ledger.db.sqlite import SqliteDatabase
from tests.support.builders import PROJECT, python
from tests.support.faults import found, run_sql

# What SQLite has gained since the oldest version that is supported.
NEWER_SQL = re.compile(
    r"\b(RETURNING|MATERIALIZED|STRICT|NULLS (FIRST|LAST)|DISTINCT FROM|(RIGHT|FULL)( OUTER)? JOIN|DROP COLUMN"
    r"|GENERATED ALWAYS|sqlite_schema)\b|\bFILTER \(|->>|\b(iif|concat|concat_ws|string_agg|octet_length|unixepoch"
    r"|unhex|substring|floor|ceil)\(|^UPDATE [^(]* FROM "
)
SQL = re.compile(r"\b(SELECT|INSERT|UPDATE|DELETE|CREATE|ALTER|WHERE|ORDER BY|RETURNING)\b")


def printed_by(script, *arguments):
    with python(script, *arguments) as process:
        try:
            return process.communicate(timeout=60)[0].split()
        finally:
            process.kill()


def test_a_fork_waits_for_a_thread_that_uses_two_databases_and_a_thread_pool(tmp_path):
    script = """
        import os, sys, threading, time
        from pathlib import Path
        from pinpack.ledger.db.sqlite import SqliteDatabase
        from concurrent.futures import ThreadPoolExecutor

        def use(outer, inner):
            with outer.write_transaction():
                begun.set()
                time.sleep(0.1)  # The fork begins meanwhile.
                with inner.write_transaction(), ThreadPoolExecutor() as pool:
                    pool.submit(print, "used").result()

        databases = [SqliteDatabase(Path(sys.argv[1], name)) for name in "ab"]
        for order in (databases, databases[::-1]):
            begun = threading.Event()
            threading.Thread(target=use, args=order).start()
            begun.wait()
            if os.fork() == 0:
                with order[0].write_transaction(), order[1].write_transaction():
                    print("forked")
                os._exit(0)
            os.wait()
    """
    assert printed_by(script, tmp_path) == ["used", "forked"] * 2


def test_a_fork_gets_its_turn_among_transactions_that_overlap(tmp_path):
    script = """
        import os, sys, threading, time
        from pathlib import Path
        from pinpack.ledger.db.sqlite import SqliteDatabase

        def read():
            while True:
                with database.read_transaction():
                    time.sleep(0.005)

        database = SqliteDatabase(Path(sys.argv[1], "db"))
        for _ in range(8):
            threading.Thread(target=read, daemon=True).start()
        time.sleep(0.1)
        if os.fork():
            print("forked")
        os._exit(0)
    """
    assert printed_by(script, tmp_path) == ["forked"]


def test_a_child_that_is_forked_inside_a_transaction_is_refused_the_store(tmp_path):
    script = """
        import os, sys, pinpack
        from pathlib import Path
        from pinpack.ledger.db.sqlite import SqliteDatabase

        database = SqliteDatabase(Path(sys.argv[1], "db"))
        with database.read_transaction():
            if os.fork() == 0:
                try:
                    with database.write_transaction():
                        print("unsafe")
                except pinpack.StoreError:
                    print("refused")
                database.close()
                os._exit(0)
            os.wait()
        with database.write_transaction():
            print("written")
    """
    assert printed_by(script, tmp_path) == ["refused", "written"]


def test_no_statement_needs_a_newer_sqlite():
    statements = [
        node.value
        for file in (PROJECT / "pinpack" / "ledger").rglob("*.py")
        if not file.name.startswith("postgres")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and SQL.search(node.value)
    ]
    assert len(statements) > 100
    assert [statement for statement in statements if NEWER_SQL.search(statement)] == []


def test_a_sqlite_that_is_too_old_is_refused_before_anything_is_made(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 26, 0))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.26.0")
    with pytest.raises(pinpack.StoreError, match=r"has SQLite 3\.26\.0.* needs 3\.\d+ or later"):
        pinpack.open(tmp_path / "store")
    assert not (tmp_path / "store").exists()


def test_a_statement_that_fails_is_not_blamed_on_the_disk_and_doctor_notices(closed):
    folder, _ = closed
    run_sql(folder, "CREATE TRIGGER newer AFTER INSERT ON points BEGIN SELECT from_a_later_version(); END")
    with pinpack.open(folder) as store:
        with pytest.raises(pinpack.StoreError, match=r"no such function.*report") as failure:
            store.write("The zeppelin landed")
        checkup = store.doctor()
    assert "space" not in str(failure.value)
    assert (checkup.healthy, found(checkup)) == (False, [("ledger", False)])
    assert checkup.findings[0].remedy == str(failure.value)


@pytest.mark.parametrize("replaceable", [False, True])
def test_a_file_that_another_thread_has_just_made_is_not_taken_for_lost(tmp_path, monkeypatch, replaceable):
    with closing(SqliteDatabase(tmp_path / "new.sqlite", replaceable=replaceable)) as database:
        look = database._inode

        def look_and_be_overtaken():
            seen = look()
            monkeypatch.setattr(database, "_inode", look)
            with database.write_transaction() as transaction:
                transaction.execute("CREATE TABLE first (x)")
            return seen

        monkeypatch.setattr(database, "_inode", look_and_be_overtaken)
        with database.read_transaction() as transaction:
            assert database.has_table(transaction, "first")
