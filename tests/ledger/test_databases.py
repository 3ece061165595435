"""What the ledger needs of a database, asked of SQLite and of PostgreSQL; and replicas on one PostgreSQL."""

import os
import socket
import threading
import time
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

import pinpack
from pinpack.ledger.db.migrations import migrate
from pinpack.ledger.db.sqlite import SqliteDatabase
from pinpack.retrieval.embedders.minilm import MiniLM
from tests.support.builders import files_holding, keys, served


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    if request.param == "sqlite":
        database = SqliteDatabase(tmp_path / "db")
    else:
        from pinpack.ledger.db.postgres import PostgresDatabase

        database = PostgresDatabase(*request.getfixturevalue("postgres_url").split("?schema="))
        database.create()
    with closing(database):
        migrate(database, ["CREATE TABLE t (n INTEGER PRIMARY KEY, name TEXT, data BLOB) WITHOUT ROWID"])
        yield database


def rows(transaction):
    return transaction.execute("SELECT * FROM t ORDER BY name").fetchall()


def test_values_come_back_as_they_went_in_and_text_sorts_by_code_point(database):
    given = [(2**62, "B%?", b"\0\xff"), (-1, "a", None), (3, "é", b"")]
    with database.write_transaction() as transaction:
        transaction.executemany("INSERT INTO t VALUES (?, ?, ?)", reversed(given))
    with database.read_transaction() as transaction:
        assert rows(transaction) == given


def test_an_exception_undoes_a_write_and_a_reader_keeps_its_view(database):
    with database.read_transaction() as before:
        assert rows(before) == []
        with pytest.raises(pinpack.StoreError), database.write_transaction() as transaction:
            transaction.executemany("INSERT INTO t VALUES (1, 'a', ?)", [(None,), (None,)])
        with database.write_transaction() as transaction:
            transaction.execute("INSERT INTO t VALUES (2, 'b', NULL)")
        assert rows(before) == []
    with database.read_transaction() as after:
        assert rows(after) == [(2, "b", None)]


def test_no_reader_sees_seven_before_six(database):
    def write():
        for _ in range(25):
            with database.write_transaction() as transaction:
                (last,) = transaction.execute("SELECT coalesce(max(n), 0) FROM t").fetchone()
                transaction.execute("INSERT INTO t VALUES (?, 'x', NULL)", (last + 1,))

    writers = [threading.Thread(target=write) for _ in range(4)]
    for writer in writers:
        writer.start()
    count = 0
    while count < 100:
        is_over = not any(writer.is_alive() for writer in writers)
        with database.read_transaction() as transaction:
            count, highest = transaction.execute("SELECT count(*), coalesce(max(n), 0) FROM t").fetchone()
        assert count == highest
        assert count == 100 or not is_over
    for writer in writers:
        writer.join()


def test_more_transactions_can_be_open_than_connections_are_kept(database):
    with ExitStack() as stack:
        for _ in range(12):
            assert rows(stack.enter_context(database.read_transaction())) == []


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_has_connections_of_its_own(database):
    with database.write_transaction() as transaction:
        transaction.execute("INSERT INTO t VALUES (1, 'a', NULL)")
    child = os.fork()
    if child == 0:
        status = 1
        try:
            with database.write_transaction() as transaction:
                transaction.execute("INSERT INTO t VALUES (2, 'b', NULL)")
            database.close()
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0) == (child, 0)
    with database.read_transaction() as transaction:
        assert len(rows(transaction)) == 2


def test_a_server_that_is_not_there_is_a_quick_and_clear_error(tmp_path):
    pytest.importorskip("psycopg_pool")
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        port = not_listening.getsockname()[1]
        started = time.monotonic()
        with pytest.raises(pinpack.StoreError, match=r"PostgreSQL can't be used.*refused"):
            pinpack.open(f"postgresql://pinpack@127.0.0.1:{port}/postgres", index=tmp_path)
    assert time.monotonic() - started < 5


@pytest.fixture
def replicas(postgres_url, tmp_path):
    with ExitStack() as stack:
        yield [stack.enter_context(pinpack.open(postgres_url, index=tmp_path / name)) for name in "ab"]


def test_replicas_embed_each_chunk_once_and_give_the_same_bytes(replicas, monkeypatch):
    embedded = []
    embed_documents = MiniLM.embed_documents

    def noting_texts(self, texts):
        embedded.extend(texts)
        return embed_documents(self, texts)

    monkeypatch.setattr(MiniLM, "embed_documents", noting_texts)
    for number in range(4):
        replicas[number % 2].write_many({"text": f"The gateway was slow on day {number}.{n}."} for n in range(30))
        replicas[1 - number % 2].pack("gateway")
    for replica in replicas:
        replica.wait()
    assert len(embedded) == len(set(embedded)) == 120
    assert len({replica.pack("slow gateway", min_seq=118, budget=500).text for replica in replicas}) == 1


def test_keys_rules_limits_and_follow_ups_work_across_replicas(replicas):
    secret = replicas[0].create_key("ann").secret
    replicas[1].set_rules({"rule": [{"key": "hr/*", "readers": ["hr"]}]})
    replicas[0].set_limits(caller="ann", writes_per_minute=1)
    with ExitStack() as stack:
        urls = [stack.enter_context(served(replica)) for replica in replicas]
        one, other = (stack.enter_context(pinpack.open(url, api_key=secret)) for url in urls)
        first = one.pack(min_seq=one.write("Auth moved.", key="auth").seq)
        replicas[0].write_many([{"text": "Salaries.", "key": "hr/pay"}, {"text": "Lunch.", "key": "lunch"}])
        assert (keys(first.items), keys(other.pack(after=first.id).items)) == (["auth"], ["lunch"])
        with pytest.raises(pinpack.LimitExceeded):
            other.write("Again.")


def test_a_store_outlives_a_crash_of_postgres_and_never_shows_its_password(postgres, postgres_url, tmp_path):
    with pinpack.open(postgres_url.replace("pinpack@", "pinpack:hunter2@"), index=tmp_path) as store:
        store.write("The gateway is slow.", key="k")
        postgres.run(postgres.control("stop", "immediate"))
        try:
            with pytest.raises(pinpack.StoreError, match="PostgreSQL") as failure:
                store.get("k")
        finally:
            postgres.run(postgres.control("start"))
        store.wait()
        assert keys(store.search("gateway")) == ["k"]
        assert "hunter2" not in f"{store!r} {store.status()} {failure.value}"


def test_a_folder_moves_into_postgres_and_erasure_reaches_its_tables(store, postgres, postgres_url, tmp_path):
    store.write_many([{"text": "The gateway is slow."}, {"text": "CANARY\0 gateway", "key": "k"}])
    store.wait()
    store.export(tmp_path / "all.jsonl")
    with pinpack.open(postgres_url, index=tmp_path / "index") as copy:
        copy.import_(tmp_path / "all.jsonl")
        assert copy.pack("gateway").text == store.pack("gateway").text
        assert copy.export(tmp_path / "again.jsonl").head_seq == 2
        assert (copy.forget("k"), copy.doctor().findings) == (1, [])
    assert files_holding(Path(postgres.folder, "data", "base"), b"CANARY\0 gateway") == []
