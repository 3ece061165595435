"""`forget` on PostgreSQL either removes the text from the table files, or says why it couldn't."""

import secrets
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

import pinpack
from pinpack.maintenance import forget
from tests.support.builders import files_holding
from tests.support.postgres import running

postgres_scrub = pytest.importorskip("pinpack.ledger.db.postgres_scrub", exc_type=ImportError)


class Site:
    """A database of its own, with the roles `keeper`, which owns it, and `guest`. Neither is a superuser."""

    def __init__(self, server):
        self.server = server
        name = self.name = f"d{secrets.token_hex(4)}"
        self.canary = f"canary{secrets.token_hex(8)}"
        server.sql(
            f"CREATE ROLE keeper_{name} LOGIN; CREATE ROLE guest_{name} LOGIN",
            f"CREATE DATABASE {name} OWNER keeper_{name}",
            f"GRANT CREATE ON DATABASE {name} TO guest_{name}",
        )
        self.admin, self.keeper, self.guest = (
            f"postgresql://{role}@127.0.0.1:{server.port}/{name}"
            for role in ("pinpack", f"keeper_{name}", f"guest_{name}")
        )

    def sql(self, *statements):
        return self.server.sql(*statements, url=self.admin)

    def fill(self, store, key="secret"):
        # The second version is too large for its row, so it goes to the TOAST table.
        store.write(f"The {self.canary} is short.", key=key)
        store.write(f"{self.canary} {secrets.token_urlsafe(2400)}", key=key, title=self.canary)
        store.write("Lunch is at noon.", key="lunch")
        store.pack(self.canary)
        store.wait()

    def traces(self):
        [(oid,)] = self.sql("CHECKPOINT", "SELECT oid FROM pg_database WHERE datname = current_database()")
        return files_holding(Path(self.server.folder, "data", "base", str(oid)), self.canary.encode())


@pytest.fixture
def site(postgres, postgres_url, monkeypatch):
    monkeypatch.setattr(postgres_scrub, "PATIENCE_SECONDS", 0.5)
    site = Site(postgres)
    yield site
    postgres.sql(f"DROP DATABASE {site.name} WITH (FORCE)")


@contextmanager
def patient():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(postgres_scrub, "PATIENCE_SECONDS", 30)
        yield


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextmanager
def reader_of_another_role(site):
    with site.server.connect(site.guest) as connection:
        connection.execute("SET application_name = report; BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        yield f"open transaction of report .*role guest_{site.name}.* session {connection.info.backend_pid}"


@contextmanager
def writer_in_another_database(site):
    with site.server.connect() as connection:
        connection.execute("BEGIN; SELECT pg_current_xact_id()")
        yield f"open transaction of .* session {connection.info.backend_pid}"


@contextmanager
def prepared_transaction(site):
    site.sql("BEGIN; SELECT pg_current_xact_id(); PREPARE TRANSACTION 'payroll'")
    try:
        yield "prepared transaction 'payroll'. Commit it"
    finally:
        site.sql("ROLLBACK PREPARED 'payroll'")


@contextmanager
def logical_slot(site):
    site.sql("ANALYZE", "SELECT pg_create_logical_replication_slot('feed', 'pgoutput')")
    try:
        yield "replication slot 'feed'"
    finally:
        site.sql("SELECT pg_drop_replication_slot('feed')")


@contextmanager
def query_on_a_standby(site):
    with running(standby_of=site.server) as standby, standby.connect() as connection:
        standby.sql("ALTER SYSTEM SET hot_standby_feedback = on", "SELECT pg_reload_conf()")
        connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        until(lambda: site.sql("SELECT 1 FROM pg_stat_replication WHERE backend_xmin IS NOT NULL"))
        yield "query on the standby"


@contextmanager
def lock_on_a_table(site):
    with site.server.connect(site.admin) as connection:
        connection.execute("BEGIN; LOCK pinpack.records IN ACCESS SHARE MODE")
        yield f"open transaction of .* session {connection.info.backend_pid}"


@pytest.mark.parametrize(
    "obstacle",
    [
        reader_of_another_role,
        writer_in_another_database,
        prepared_transaction,
        logical_slot,
        query_on_a_standby,
        lock_on_a_table,
    ],
)
def test_forget_names_what_keeps_the_text_and_doctor_finishes(site, obstacle):
    with pinpack.open(site.keeper) as store:
        site.fill(store, key=site.canary)
        site.sql("ANALYZE")  # This samples the key.
        with obstacle(site) as named:
            with pytest.raises(pinpack.StoreError, match=f"traces of them .*{named}.*pinpack doctor"):
                store.forget(site.canary)
            assert site.traces()
            assert [finding.part for finding in store.doctor(repair=False).findings] == ["erasure"]
        with patient():
            assert store.doctor().healthy
    assert site.traces() == []


def test_a_rewrite_that_kept_rows_for_an_unknown_reason_is_noticed(site, monkeypatch):
    monkeypatch.setattr(postgres_scrub._Scrub, "_older_than", lambda *_, catalog: [])
    with pinpack.open(site.keeper) as store:
        site.fill(store)
        with reader_of_another_role(site), pytest.raises(pinpack.StoreError, match="kept deleted rows"):
            store.forget("secret")
    assert site.traces()


def test_a_role_that_does_not_own_the_tables_is_told_and_the_owner_finishes_by_opening(site):
    with pinpack.open(site.keeper) as store:
        site.fill(store)
    site.sql(
        f"GRANT USAGE ON SCHEMA pinpack, pinpack_journal TO guest_{site.name}",
        f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA pinpack, pinpack_journal TO guest_{site.name}",
    )
    with pinpack.open(site.guest) as store, pytest.raises(pinpack.StoreError, match=f"belongs to keeper_{site.name}"):
        store.forget("secret")
    assert site.traces()
    until(lambda: pinpack.open(site.keeper).close() or not site.traces())


def test_opening_does_not_wait_and_a_running_process_finishes_by_itself(site, monkeypatch, caplog):
    monkeypatch.setattr(forget, "_FIRST_RETRY_SECONDS", 0.1)
    with pinpack.open(site.keeper) as store:
        site.fill(store)
        with reader_of_another_role(site):
            with pytest.raises(pinpack.StoreError):
                store.forget("secret")
            monkeypatch.setattr(postgres_scrub, "PATIENCE_SECONDS", 600)
            pinpack.open(site.keeper).close()
        until(lambda: not forget.is_erasing(store._local))
    assert site.traces() == []


def test_text_is_never_sampled_so_a_role_that_owns_only_the_tables_can_erase_it(site):
    with pinpack.open(site.guest) as store, patient():
        site.fill(store)
        site.sql("ANALYZE")
        assert store.forget("secret") == 2
    assert site.traces() == []


def test_samples_from_an_earlier_release_need_the_owner_of_the_database_once(site):
    with pinpack.open(site.guest) as store, patient():
        site.fill(store)
        site.sql("ALTER TABLE pinpack.records ALTER text SET STATISTICS -1", "ANALYZE")
        for _ in range(2):
            with pytest.raises(pinpack.StoreError, match=r"samples of records\.text.*database's owner"):
                store.forget("secret")
        assert site.traces()
        site.sql(f"ALTER DATABASE {site.name} OWNER TO guest_{site.name}")
        assert store.doctor().healthy
    assert site.traces() == []


def test_the_samples_of_a_table_that_is_empty_now_are_dropped(site):
    with pinpack.open(site.keeper) as store, patient():
        store.write_many({"text": f"Note {n}.", "key": f"{site.canary}/{n}", "source": "s"} for n in range(2))
        site.sql("ANALYZE")
        assert store.forget(source="s") == 2
        assert store.write("Again.").seq == 3
    assert site.traces() == []
