"""On PostgreSQL, neither a suspended process nor a network that fails makes a call hang."""

import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest

import pinpack
from tests.support.builders import keys, python
from tests.support.relay import relay_to

postgres_waits = pytest.importorskip("pinpack.ledger.db.postgres_waits", exc_type=ImportError)

STALL_SECONDS = 1
HANG_SECONDS = 60
HOLDER = """
    import sys, threading
    import pinpack
    from pinpack.ledger.db.postgres import PostgresDatabase

    url, schema, how = sys.argv[1:]
    database = PostgresDatabase(url, schema)

    def queue():
        try:
            with database.write_transaction():
                pass
        except pinpack.StoreError:
            pass

    def stop():
        if how == "with a queue":
            for _ in range(3):
                threading.Thread(target=queue).start()
            with database.read_transaction() as reader:
                while reader.execute("SELECT count(*) FROM pg_locks WHERE NOT granted").fetchone() != (3,):
                    pass
        print("holding")
        sys.stdin.readline()

    def rows():
        yield from [(str(n),) for n in range(1000)]
        stop()

    try:
        if how == "job":
            with database.try_job_lock("embedding 0"):
                stop()
        else:
            with database.write_transaction() as transaction:
                transaction.execute("CREATE TABLE undone (name TEXT)")
                transaction.executemany("INSERT INTO undone VALUES (?)", rows()) if how == "sending" else stop()
        print("done")
    except pinpack.StoreError:
        print("failed")
    database.close()
"""


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr(postgres_waits, "LOOK_SECONDS", 0.1)
    monkeypatch.setattr(postgres_waits, "LOST_SECONDS", 0.7)
    monkeypatch.setattr(postgres_waits, "STALL_SECONDS", STALL_SECONDS)
    monkeypatch.setattr(postgres_waits, "PROMPT_STALL_SECONDS", 0.7)


def soon(call, *arguments, **options):
    """Fail in place of hanging."""
    pool = ThreadPoolExecutor(1)
    try:
        return pool.submit(call, *arguments, **options).result(HANG_SECONDS)
    finally:
        pool.shutdown(wait=False)


@contextmanager
def suspended_holder(url, how, schema_suffix=""):
    address, _, schema = url.partition("?schema=")
    with python(HOLDER, address, schema + schema_suffix, how) as holder:
        try:
            assert holder.stdout.readline() == "holding\n"
            holder.send_signal(signal.SIGSTOP)
            yield holder
        finally:
            holder.kill()


def resume(holder):
    holder.send_signal(signal.SIGCONT)
    return holder.communicate("\n", HANG_SECONDS)[0].strip()


def waiting_sessions(postgres):
    return postgres.sql("SELECT pid FROM pg_locks WHERE NOT granted")


@pytest.mark.parametrize("how", ["with a queue", "sending"])
def test_a_suspended_writer_loses_its_lock_and_its_write(postgres, postgres_url, how, caplog):
    with pinpack.open(postgres_url) as store:
        store.write("Don't deploy.", key="first")
        store.wait()  # The holder counts the sessions that queue, and the embedder must not be one of them.
        with suspended_holder(postgres_url, how) as holder:
            assert keys(soon(store.pack, min_seq=1).items) == ["first"]
            assert soon(store.write, "Deploy.").seq == 2
            assert f"pinpack pid {holder.pid} on {socket.gethostname()[:20]}" in caplog.text
            assert resume(holder) == "failed"
    assert postgres.sql("SELECT 1 FROM pg_tables WHERE tablename = 'undone'") == []


def test_pins_do_not_wait_for_a_suspended_holder_of_the_audit_log(postgres_url, monkeypatch):
    monkeypatch.setattr(postgres_waits, "STALL_SECONDS", 10 * HANG_SECONDS)
    with pinpack.open(postgres_url) as store:
        store.pack(min_seq=store.write("Don't deploy.", key="first").seq)
        with suspended_holder(postgres_url, "idle", "_journal"):
            assert keys(soon(store.pack, min_seq=1).items) == ["first"]
        assert len(store.audit()) == 2


def test_a_suspended_embedder_loses_its_job(postgres_url):
    with pinpack.open(postgres_url) as store, suspended_holder(postgres_url, "job") as holder:
        store.write("Don't deploy.")
        soon(store.wait)
        assert resume(holder) == "done"


def test_a_holder_that_this_role_may_not_end_is_named(postgres, postgres_url):
    role = postgres_url.partition("?schema=")[2]
    postgres.sql(f"CREATE ROLE {role} LOGIN; GRANT CREATE ON DATABASE postgres TO {role}")
    with pinpack.open(postgres_url.replace("pinpack@", f"{role}@")) as store:
        with suspended_holder(postgres_url, "idle") as holder:
            with pytest.raises(pinpack.StoreError, match=f"pinpack pid {holder.pid} on .*Resume it or end it"):
                soon(store.write, "Deploy.")
            soon(wait_for, lambda: not waiting_sessions(postgres))
        assert soon(store.write, "Deploy.").seq == 1


def test_a_session_of_another_program_is_named_and_never_ended(postgres, postgres_url):
    with pinpack.open(postgres_url) as store, postgres.connect() as connection:
        schema = postgres_url.partition("?schema=")[2]
        connection.execute(f"SET application_name = psql; BEGIN; LOCK {schema}.records IN SHARE MODE")
        with pytest.raises(pinpack.StoreError, match=rf"psql \(role pinpack, .* {connection.info.backend_pid}\) holds"):
            soon(store.write, "Deploy.")
        connection.execute("COMMIT")
        assert soon(store.write, "Deploy.").seq == 1


def test_a_holder_that_is_busy_in_python_or_in_the_server_is_waited_for(postgres_url):
    with pinpack.open(postgres_url) as store, ThreadPoolExecutor(2) as pool:
        with store._local.ledger.database.write_transaction() as transaction:
            writes = [pool.submit(store.write, f"Note {n}.") for n in range(2)]
            time.sleep(1.7 * STALL_SECONDS)
            transaction.execute("SELECT pg_sleep(?)", (1.7 * STALL_SECONDS,))
            assert not any(write.done() for write in writes)
        assert sorted(write.result(HANG_SECONDS).seq for write in writes) == [1, 2]


def wait_for(condition):
    for _ in range(HANG_SECONDS * 50):
        if condition():
            return
        time.sleep(0.02)


@pytest.fixture
def relay(postgres):
    with relay_to(postgres.port) as relay:
        yield relay


@pytest.fixture
def relayed(relay, postgres_url):
    with pinpack.open(relay.url_for(postgres_url) + "&connect_timeout=2") as store:
        store.write("Don't deploy.", key="first")
        store.wait()
        yield store


def test_dead_connections_in_the_pool_are_replaced(relay, relayed):
    for fault in (relay.silence_open_connections, relay.cut):
        fault()
        seq = soon(relayed.write, "Deploy.", key="next").seq
        assert keys(soon(relayed.pack, min_seq=seq).items) == ["next"]


@pytest.mark.parametrize(("last_words", "is_made"), [(b"INSERT INTO chunks", False), (b"COMMIT\0", True)])
def test_a_write_whose_connection_goes_silent_fails_and_can_be_repeated(
    relay, postgres_url, last_words, is_made, monkeypatch
):
    monkeypatch.setattr("pinpack.retrieval.index.worker._embed_next", lambda *_: False)
    with pinpack.open(relay.url_for(postgres_url)) as store:
        relay.silence_after = last_words
        with pytest.raises(pinpack.StoreError, match="connection was lost") as failure:
            soon(store.write, "Deploy.", idempotency_key="once")
        assert ("may or may not" in str(failure.value)) == is_made
        assert store.position().head_seq == is_made
        assert soon(store.write, "Deploy.", idempotency_key="once").seq == store.position().head_seq == 1


def test_a_process_that_is_cut_off_with_the_lock_stops_nobody_and_comes_back(relay, relayed, postgres_url, tmp_path):
    def write_while_cut_off():
        with relayed._local.ledger.database.write_transaction() as transaction:
            relay.is_silent = True
            assert other.write("Deploy.", key="second").seq == 2
            transaction.execute("DELETE FROM records")

    with pinpack.open(postgres_url, index=tmp_path / "other") as other:
        with pytest.raises(pinpack.StoreError, match="doesn't answer"):
            soon(write_while_cut_off)
        assert keys(other.pack(min_seq=1).items) == ["first", "second"]
    relay.is_silent = False
    assert soon(relayed.write, "Done.", key="third").seq == 3
    assert keys(soon(relayed.pack, "deploy", min_seq=1).items) == ["first", "second", "third"]


def test_a_reader_that_was_cut_off_does_not_keep_erased_rows(relay, relayed):
    with relayed._local.ledger.database.read_transaction() as transaction:
        transaction.execute("SELECT 1 FROM records")
        relay.silence_open_connections()
        with pytest.raises(pinpack.StoreError):
            soon(transaction.execute, "SELECT 1")
    assert soon(relayed.forget, "first") == 1


def test_a_broken_connection_is_a_store_error_at_once_so_that_the_index_is_not_blamed(relay, relayed):
    with relayed._local.ledger.database.read_transaction() as transaction:
        relay.cut()
        with pytest.raises(pinpack.StoreError):
            transaction.execute("SELECT 1")


def test_a_transaction_in_which_a_statement_failed_is_not_acknowledged(relayed):
    database = relayed._local.ledger.database
    with pytest.raises(pinpack.StoreError, match="undone"), database.write_transaction() as t, suppress(Exception):
        t.execute("SELECT 1 / 0")


def test_a_commit_that_no_standby_confirms_fails_and_its_retry_is_not_acknowledged(postgres, postgres_url):
    def require_standby(name):
        postgres.sql(f"ALTER SYSTEM SET synchronous_standby_names = '{name}'", "SELECT pg_reload_conf()", "CHECKPOINT")

    with pinpack.open(postgres_url) as store:
        require_standby("absent")
        try:
            for _ in range(2):
                with pytest.raises(pinpack.StoreError, match="Bring a standby back"):
                    soon(store.write, "Deploy.", idempotency_key="once")
        finally:
            require_standby("")
        assert soon(store.write, "Deploy.", idempotency_key="once").seq == store.position().head_seq == 1
