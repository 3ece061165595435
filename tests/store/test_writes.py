"""Writes, versions and errors."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime

import pytest

import pinpack
from pinpack.ledger.db.migrations import MIGRATIONS, migrate
from pinpack.ledger.db.sqlite import SqliteDatabase
from tests.support.builders import files_holding, folder_of, keys

pytestmark = pytest.mark.every_backend


def test_seq_has_no_gaps_across_threads_and_refusals(store):
    def write(number):
        with pytest.raises(pinpack.VersionConflict):
            store.write_many([{"text": "undone"}, {"text": "refused", "key": "k", "expect_version": 9}])
        return store.write(f"note {number}").seq

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(write, range(40))) == list(range(1, 41))


def test_the_latest_time_is_current_and_recall_shows_it_once(store):
    for month in (1, 2, 3, 4, 5, 6, 7, 8, 10):
        store.write(f"The limit is {month}", key="limit", time=f"2024-{month:02}-01")
    late = store.write("The limit is 9", key="limit", time="2024-09-01")
    assert (late.version, late.won) == (10, False)
    assert store.get("limit").text == "The limit is 10"
    assert [record.status for record in store.history("limit")] == ["replaced"] * 8 + ["current", "lost"]
    assert [item.text for item in store.pack("limit").items] == ["The limit is 10"]
    assert [item.text for item in store.search("limit", as_of="2024-09-15")] == ["The limit is 9"]


def test_two_facts_about_one_subject_both_stand(store):
    store.write("Ann likes tea")
    store.write("Ann likes chess")
    assert len(store.search("Ann likes")) == 2


def test_a_backfilled_event_keeps_its_time(store):
    key = store.write("old news", time="2019-02-03T04:05:06+02:00").key
    assert store.get(key).time == datetime(2019, 2, 3, 2, 5, 6, tzinfo=UTC)


def test_an_idempotency_key_repeats_the_receipt_for_its_own_caller_only(store):
    first = store.write("once", idempotency_key="i")
    assert store.write("once", idempotency_key="i") == first
    assert store.acting_as("ann").write("once", idempotency_key="i").seq == 2
    with pytest.raises(pinpack.InvalidInput, match="another write"):
        store.write("something else", idempotency_key="i")


def test_expect_version(store):
    store.write("one", key="k", expect_version=0)
    with pytest.raises(pinpack.VersionConflict, match="version 1, not 0"):
        store.write("two", key="k", expect_version=0)
    assert store.write("two", key="k", expect_version=1).version == 2


def test_odd_characters_are_stored_counted_and_packed(store):
    receipt = store.write("a <|endoftext|> b \ud800 c \x00 d", title="t\ud800\x00")
    store.wait()
    assert store.get(receipt.key).text == "a <|endoftext|> b \ufffd c \x00 d"
    assert store.get(receipt.key).text in store.pack("endoftext \ud800 \x00").text


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda store: store.write(""), "text is empty"),
        (lambda store: store.write(" \n"), "text is empty"),
        (lambda store: store.write(b"x"), "must be a string"),
        (lambda store: store.write("x", kind="note"), "not a kind"),
        (lambda store: store.write("x", time="yesterday"), "ISO 8601"),
        (lambda store: store.write("x", key="a\nb"), "control character"),
        (lambda store: store.write("x", readers=[1]), "readers"),
        (
            lambda store: store.write_many([{"text": "x"}, {"txet": "y"}]),
            "Record 2: Unknown field 'txet'|`txet` - at `..records.1",
        ),
        (lambda store: store.pack("x", budget=0), "at least 1"),
        (lambda store: store.pack("x", budget=5), "Even an empty pack"),
        (lambda store: store.pack("x", min_seq=2), "last write is 0"),
        (lambda store: store.pack("x", overflow="drop"), "'page'|'drop'"),
        (lambda store: store.pack("x", snapshot="nonsense"), "not a snapshot"),
        (lambda store: store.pack("x", since="2025-01-01", until="2024-01-01"), "later than until"),
        (lambda store: store.search(" "), "query is empty"),
        (lambda store: store.ingest("/no/such/path"), "does not exist"),
        (lambda store: store.ingest(), "No path"),
        (lambda store: store.get("nope"), "no record with the key 'nope'"),
        (lambda store: store.history("nope"), "no record"),
        (lambda store: store.forget("nope"), "no record"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(store, call, message):
    before = store.status()
    with pytest.raises(pinpack.PinpackError, match=message):
        call(store)
    assert store.status() == before


def test_a_tokenizer_that_gives_no_number_is_named(store):
    with pytest.raises(pinpack.InvalidInput, match="number of tokens"):
        store.pack("x", tokenizer=str.split)


def test_a_closed_store_says_so(store):
    store.close()
    with pytest.raises(pinpack.StoreError, match="closed"):
        store.write("x")


def test_no_store_is_made_among_other_files(tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(pinpack.InvalidInput, match="holds other files"):
        pinpack.open(tmp_path)


@pytest.mark.on_files
def test_another_model_is_refused_by_both_names(store):
    with pytest.raises(pinpack.ModelError, match=r"all-MiniLM-L6-v2.*other/model"):
        pinpack.open(folder_of(store), model="other/model")


@pytest.mark.on_files
def test_forget_leaves_neither_text_nor_vector_in_any_file(store):
    folder = folder_of(store)
    store.write_many({"text": f"ordinary note {number}"} for number in range(60))
    store.write("canary-7731 was here", key="canary-7731/key")
    store.write("canary-7731 is still here. " * 900, key="canary-7731/key", title="canary-7731")
    kept = store.write("the canary in the coal mine")
    store.wait()
    snapshot = store.pack("canary").snapshot
    with closing(sqlite3.connect(folder / "pinpack.sqlite")) as ledger:
        sql = "SELECT vector FROM vectors JOIN points USING (digest) WHERE CAST(text AS TEXT) LIKE '%was here'"
        [(vector,)] = ledger.execute(sql)
    assert any("index" in path.parts for path in files_holding(folder, vector[:64]))

    assert store.forget("canary-7731/key") == 2
    assert files_holding(folder, b"canary-7731") == files_holding(folder, vector[:64]) == []
    assert keys(store.pack("canary", snapshot=snapshot).items) == [kept.key]
    assert store.write("seq is never given out twice").seq == 64


@pytest.mark.on_files
def test_migrations_run_once_and_in_order_and_a_newer_store_is_refused(store):
    store.write("kept", key="k")
    folder = folder_of(store)
    store.close()
    with closing(SqliteDatabase(folder / "pinpack.sqlite")) as database:
        later = [*MIGRATIONS, "CREATE TABLE extra (n BIGINT)", "INSERT INTO extra SELECT count(*) FROM records"]
        with pytest.raises(pinpack.StoreError):
            migrate(database, [*later, "NOT SQL"])
        pinpack.open(folder).close()  # The failed migration was undone whole.
        migrate(database, later)
        migrate(database, later)
        with database.read_transaction() as transaction:
            assert transaction.execute("SELECT n FROM extra").fetchall() == [(1,)]
    with pytest.raises(pinpack.StoreError, match="Upgrade Pinpack"):
        pinpack.open(folder)


def test_records_lists_what_is_current_and_readable_in_pages(store):
    store.write_many({"text": f"v{n}", "key": f"k{n % 3}", "readers": ["hr"] if n % 3 == 1 else None} for n in range(6))
    agent = store.acting_as("ann")
    assert [record.text for record in agent.records()] == ["v3", "v5"]
    assert [record.text for record in agent.records(after_seq=agent.records(limit=1)[0].seq)] == ["v5"]
