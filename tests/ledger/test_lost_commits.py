"""A ledger that has lost its last commits gives out the same numbers again. Nothing derived may go by them alone."""

import sqlite3
from contextlib import closing

import pytest

import pinpack
from pinpack.ledger.index_feed import keep_vectors
from tests.support.builders import keys
from tests.support.postgres import running
from tests.support.relay import relay_to

WORDS = ("walrus", "zeppelin", "quince", "marmot", "tundra")
LAST = "The last line is the same."


def write(store, *words):
    store.write_many({"text": f"A note on the {word}.", "key": word} for word in words)
    store.wait()


def answers(store):
    ann = store.acting_as("ann")
    return {word: [(hit.key, round(hit.score, 4)) for hit in ann.search(word)] for word in WORDS}


def hide(store, key):
    store.set_rules({"rule": [{"key": key, "readers": ["hr"]}]})


def write_then_the_same(store, word):
    write(store, word)
    store.write(LAST, key="last")


# Each pair is what was done and lost, and what was done in its place.
LOSSES = {
    "shorter": (lambda store: write(store, "zeppelin", "tundra"), lambda store: write(store, "quince")),
    "longer": (
        lambda store: write_then_the_same(store, "zeppelin"),
        lambda store: (write_then_the_same(store, "quince"), write(store, "tundra")),
    ),
    "other rules": (lambda store: hide(store, "walrus"), lambda store: hide(store, "marmot")),
    "other erasure": (lambda store: store.forget("walrus"), lambda store: store.forget("marmot")),
}


def copy_schema(postgres, schema, copy):
    tables = postgres.sql(f"SELECT tablename FROM pg_tables WHERE schemaname = '{schema}'")
    postgres.sql(
        f"CREATE SCHEMA {copy}; CREATE SCHEMA {copy}_journal",
        *(f"CREATE TABLE {copy}.{table} (LIKE {schema}.{table} INCLUDING ALL)" for (table,) in tables),
        *(f"INSERT INTO {copy}.{table} SELECT * FROM {schema}.{table}" for (table,) in tables),
    )


@pytest.mark.parametrize("loss", LOSSES)
def test_a_running_and_a_restarted_replica_follow_a_restored_ledger(loss, postgres, postgres_url, tmp_path):
    lost, instead = LOSSES[loss]
    schema = postgres_url.partition("?schema=")[2]
    with pinpack.open(postgres_url, index=tmp_path / "running") as replica:
        write(replica, "walrus", "marmot", "end")
        copy_schema(postgres, schema, f"{schema}_copy")
        with pinpack.open(f"{postgres_url}_copy", index=tmp_path / "copy") as copy:
            instead(copy)
            copy.wait()
            expected = answers(copy)
        lost(replica)
        replica.wait()
        assert answers(replica) != expected
        with pinpack.open(postgres_url, index=tmp_path / "restarted") as restarted:
            assert answers(restarted) == answers(replica)

        # The swap is one transaction, so the replica never sees the ledger shorter than it ends up.
        postgres.sql(f"ALTER SCHEMA {schema} RENAME TO {schema}_lost; ALTER SCHEMA {schema}_copy RENAME TO {schema}")
        assert answers(replica) == expected
    with pinpack.open(postgres_url, index=tmp_path / "restarted") as restarted:
        assert answers(restarted) == expected
        assert restarted.doctor(repair=False).findings == []


def test_a_replica_notices_a_failover_that_lost_commits(postgres, postgres_url, tmp_path, caplog):
    with relay_to(postgres.port) as relay, pinpack.open(relay.url_for(postgres_url)) as replica:
        write(replica, "walrus")
        early = replica.pack("walrus")
        with running(standby_of=postgres) as standby:
            standby.sql("SELECT pg_promote()")
            write(replica, "zeppelin")
            lost = replica.pack("zeppelin")
            with pinpack.open(postgres_url.replace(postgres.url, standby.url), index=tmp_path / "other") as other:
                write(other, "quince", "tundra")
                expected = answers(other)
            relay.target_port = standby.port
            relay.cut()

            assert answers(replica) == expected
            assert caplog.text.count("so the index is rebuilt") == 1
            assert replica.pack("walrus", snapshot=early.snapshot).text == early.text
            with pytest.raises(pinpack.SnapshotGone, match="failover"):
                replica.pack("zeppelin", snapshot=lost.snapshot)
            replica.close()


def test_a_ledger_that_lost_nothing_keeps_its_index(postgres, postgres_url, caplog, monkeypatch):
    from pinpack.retrieval.index.edge import EdgeIndex

    with pinpack.open(postgres_url) as store:
        write(store, "walrus", "marmot")
        store.forget("marmot")
        cleared = []
        monkeypatch.setattr(EdgeIndex, "clear", lambda *_: cleared.append(1))
        write(store, "quince")
        hide(store, "walrus")
        answers(store)
        postgres.sql(f"VACUUM FULL {postgres_url.partition('?schema=')[2]}.store")  # This looks like a restore.
        expected = answers(store)
    with pinpack.open(postgres_url) as store:
        assert answers(store) == expected
    assert not cleared


def test_a_sqlite_ledger_that_is_restored_in_place_is_noticed(store, tmp_path):
    write(store, "walrus")
    (tmp_path / "copy").mkdir()
    with closing(sqlite3.connect(tmp_path / "store" / "pinpack.sqlite")) as live:
        with closing(sqlite3.connect(tmp_path / "copy" / "pinpack.sqlite")) as backup:
            live.backup(backup)
        with pinpack.open(tmp_path / "copy") as copy:
            write(copy, "quince", "tundra")
            expected = answers(copy)
        write(store, "zeppelin")
        assert keys(store.search("zeppelin"))[0] == "zeppelin"
        with closing(sqlite3.connect(tmp_path / "copy" / "pinpack.sqlite")) as backup:
            backup.backup(live)
    assert answers(store) == expected


def test_vectors_of_lost_points_do_not_make_their_successors_count_as_embedded(store, monkeypatch):
    monkeypatch.setattr("pinpack.retrieval.index.worker._embed_next", lambda *_: False)
    store.write("A note on the quince.")
    ledger = store._local.ledger
    keep_vectors(ledger, ledger.state(), {b"the digest of a lost point": b""}, embedded_point=1)
    assert ledger.state().embedded_point == 0
