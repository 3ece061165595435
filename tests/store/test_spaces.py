"""Spaces: what keeps them apart, and how they are made, copied, closed and dropped."""

import asyncio
import io
import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import psycopg
import pytest

import pinpack
from pinpack.backends import space_pool
from pinpack.maintenance import spaces as upkeep
from tests.support.builders import files_holding, keys, put, python, served
from tests.support.faults import until

PLAN = "customer/plan"
on_folder_and_postgres = pytest.mark.parametrize("store", ["folder", "postgres"], indirect=True)


def names(store):
    return [space.name for space in store.list_spaces()]


def pool_of(store):
    return store._backend.spaces.pool


@pytest.fixture
def quick_upkeep(monkeypatch):
    for name, seconds in {"TICK_SECONDS": 0.02, "FIRST_ROUND_SECONDS": 0, "ROUND_SECONDS": 0.1}.items():
        monkeypatch.setattr(upkeep, name, seconds)


@pytest.mark.every_backend
def test_spaces_share_no_key_seq_rule_limit_or_log(store):
    acme, globex = store.space("acme"), store.space("../globex, Ünï/%41")
    store.write("The default plan.", key=PLAN)
    acme.set_limits(caller="support", requests_per_minute=2)
    receipts = [space.acting_as("support").write(f"Plan {n}.", key=PLAN) for n, space in enumerate((acme, globex))]
    assert [(receipt.seq, receipt.version) for receipt in receipts] == [(1, 1), (1, 1)]
    globex.set_rules({"rule": [{"key": "customer/*", "readers": ["support"]}]})

    pack = acme.acting_as("support").pack("plan", min_seq=1)
    assert [item.text for item in pack.items] == ["Plan 0."]
    with pytest.raises(pinpack.LimitExceeded):
        acme.acting_as("support").get(PLAN)
    assert [item.text for item in globex.acting_as("support").search("plan")] == ["Plan 1."]
    assert (acme.rules(), globex.limits(), globex.audit(), store.audit()) == ({"rule": []}, {}, [], [])
    with pytest.raises(pinpack.NotFound):
        globex.replay(pack.id)
    with pytest.raises(pinpack.SnapshotGone):
        globex.pack("plan", snapshot=pack.snapshot)
    assert (acme.status().space, acme.status().records, acme.whoami().space) == ("acme", 1, "acme")

    assert acme.forget(PLAN) == 1
    assert [space.get(PLAN).text for space in (store, globex)] == ["The default plan.", "Plan 1."]


@pytest.mark.every_backend
def test_spaces_are_made_listed_and_dropped(store):
    with pytest.raises(pinpack.NotFound, match="no space 'b'"):
        store.space("b", create=False)
    made = [store.create_space(name) for name in ("b", "c", "a", "b")]
    assert made[0] == made[3]
    assert names(store) == ["a", "b", "c"]
    assert store.list_spaces(after="a", limit=1) == [made[0]]
    assert store.space("default", create=False).whoami().space == "default"

    old = store.space("b")
    old.write("Text.")
    store.drop_space("b")
    assert names(store) == ["a", "c"]
    for call in (old.position, lambda: store.drop_space("b")):
        with pytest.raises(pinpack.NotFound, match="'b'"):
            call()
    assert store.space("b").position().head_seq == 0


@pytest.mark.every_backend
@pytest.mark.parametrize("name", ["", " a", "a\nb", "x" * 201, 7, "default"])
def test_a_bad_name_is_refused(store, name):
    for call in (store.create_space, store.drop_space, store.space):
        with pytest.raises(pinpack.InvalidInput):
            call(name)
    assert names(store) == []


@pytest.mark.every_backend
def test_a_handle_never_leaves_its_space(store):
    acme = store.space("acme")
    store.space("globex")
    calls = [lambda: acme.space("globex"), lambda: acme.space("default"), lambda: store.acting_as("ann").space("acme")]
    calls += [acme.list_spaces, lambda: acme.create_space("new"), lambda: acme.drop_space("globex")]
    for call in calls:
        with pytest.raises(pinpack.Forbidden):
            call()
    assert acme.acting_as("ann").space("acme").whoami().name == "ann"


@on_folder_and_postgres
def test_a_key_is_bound_to_its_space(store):
    acme, globex = store.space("acme"), store.space("globex")
    for space in (acme, globex):
        space.write(f"Of {space.whoami().space}.", key=PLAN)
    secret = acme.create_key("boss", role="admin").secret
    with served(store) as url, httpx.Client(base_url=url, trust_env=False) as http:
        assert http.get("/v1/status").status_code == 401
        with pinpack.open(url, api_key=secret) as boss:
            assert boss.get(PLAN).text == boss.space("acme").get(PLAN).text == "Of acme."
            for name in ("globex", "default", "no such space"):
                with pytest.raises(pinpack.Forbidden, match="bound to the space 'acme'"):
                    boss.space(name, create=False)
            agent = boss.create_key("support").secret
            assert [key.name for key in boss.list_keys()] == ["boss", "support"]
        assert store.list_keys() == globex.list_keys() == []
        assert store.with_key(agent).whoami() == pinpack.Identity("support", (), "write", "normal", "acme")
        with pytest.raises(pinpack.Forbidden):
            globex.with_key(agent)
        assert http.get("/metrics", headers={"Authorization": f"Bearer {secret}"}).status_code == 403

        namesake = pinpack.open(url, api_key=store.create_key("support").secret)
        with namesake, pytest.raises(pinpack.Forbidden, match="default space"):
            namesake.space("acme")
        with pinpack.open(url, api_key=store.create_key("root", role="admin").secret) as root:
            assert root.space("globex").acting_as("ann").get(PLAN).text == "Of globex."


def test_a_server_still_asks_for_keys_when_the_only_space_with_any_is_dropped(store):
    secret = store.space("acme").create_key("ann").secret
    store.drop_space("acme")
    store.space("acme")
    with served(store) as url:
        for api_key in (None, secret):
            with pinpack.open(url, api_key=api_key) as remote, pytest.raises(pinpack.Unauthorized):
                remote.position()


def test_opening_with_a_bound_key_gives_its_space_and_closes_all(tmp_path):
    with pinpack.open(tmp_path) as store:
        secret = store.space("acme").create_key("ann").secret
    with pinpack.open(tmp_path, api_key=secret) as ann:
        assert (ann.write("Text.").seq, ann.whoami().space) == (1, "acme")
    with pytest.raises(pinpack.StoreError, match="closed"):
        ann.position()


def test_mcp_over_http_keeps_to_a_space(store):
    store.space("acme").write("The plan is gold.", key=PLAN)
    store.space("globex").write("The plan is free.", key=PLAN)
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "get", "arguments": {"key": PLAN}}}
    with served(store) as url, httpx.Client(base_url=url, trust_env=False) as http:
        http.headers["Accept"] = "application/json, text/event-stream"
        assert "is gold" in http.post("/mcp?space=acme", json=call).text
        http.headers["Authorization"] = f"Bearer {store.space('globex').create_key('ann').secret}"
        assert "is free" in http.post("/mcp", json=call).text
        assert http.post("/mcp?space=acme", json=call).status_code == 403


def test_the_command_line_takes_a_space(cli, tmp_path):
    cli("write", "The plan is gold.", "--key", PLAN, "--space", "acme")
    cli("ingest", put(tmp_path / "wiki", {"a.md": "The plan is free."}), PINPACK_SPACE="globex")
    assert "no space 'acne'" in cli("pack", "plan", "--space", "acne", status=1).stderr
    assert "gold" not in cli("pack", "plan").stdout
    assert "gold" in cli("pack", "plan", "--space", "acme").stdout
    with pinpack.open(tmp_path / "store") as holder:
        holder._local.retriever.take_index()
        text = cli("pack", "plan", "--space", "globex").stdout
        assert ("free" in text, "gold" in text, holder._local.retriever.answered_calls) == (True, False, 1)
    cli("export", "acme.jsonl", "--space", "acme")
    cli("import", "acme.jsonl", "--space", "copy")
    cli("spaces", "drop", "acme")
    cli("spaces", "create", "new")
    assert [space["name"] for space in json.loads(cli("spaces", "list", "--json").stdout)] == ["copy", "globex", "new"]
    assert "gold" in cli("get", PLAN, "--space", "copy").stdout


@on_folder_and_postgres
def test_a_space_comes_back_from_its_export_with_its_keys(store, caplog):
    acme = store.space("acme")
    acme.write("The plan is gold.", key=PLAN, metadata={"seats": 3})
    secret = acme.create_key("boss", role="admin").secret
    exported = io.BytesIO()
    acme.export(exported)
    # While a space has a key, no copy gets it, least of all the default space.
    for copy in (store.space("copy"), store):
        copy.import_(io.BytesIO(exported.getvalue()))
        assert (copy.get(PLAN).metadata, copy.list_keys()) == ({"seats": 3}, [])
    assert "belong to another space" in caplog.text
    assert store.with_key(secret).whoami().space == "acme"

    store.drop_space("acme")
    store.space("restored").import_(io.BytesIO(exported.getvalue()))
    assert store.with_key(secret).whoami().space == "restored"
    exported = io.BytesIO()
    store.export(exported)
    assert b"restored" not in exported.getvalue()
    assert "default space alone" in caplog.text


def test_a_backup_has_one_space_or_all(store, tmp_path):
    for name in ("acme", "globex"):
        store.space(name).write(f"CANARY of {name}.", key=PLAN)
    secret = store.space("acme").create_key("ann").secret
    store.backup(tmp_path / "all")
    store.space("acme").backup(tmp_path / "one")
    with pytest.raises(pinpack.InvalidInput, match="own folder"):
        store.space("acme").backup(tmp_path / "store" / "copy")
    with pinpack.open(tmp_path / "all") as whole, pinpack.open(tmp_path / "one") as one:
        assert keys(whole.space("globex", create=False).search("canary")) == [PLAN]
        assert whole.with_key(secret).get(PLAN).text == one.with_key(secret).get(PLAN).text == "CANARY of acme."
        assert names(one) == []
    assert files_holding(tmp_path / "one", b"globex") == []


HOLDER = """
    import sys, pinpack
    with pinpack.open(sys.argv[1]) as store:
        space = store.space("CANARYcorp")
        print(len(space.search("secret")))
        input()
        try:
            space.write("CANARY again.")
        except pinpack.NotFound as error:
            print("dropped")
"""


def test_dropping_erases_a_space_from_every_file_while_another_process_has_it_open(store, tmp_path):
    store.space("kept").write("Kept.")
    store.space("CANARYcorp").write("The secret is CANARY.")
    store.space("CANARYcorp").create_key("CANARYagent")
    with python(HOLDER, store.location) as holder:
        assert holder.stdout.readline() == "1\n"
        store.drop_space("CANARYcorp")
        assert holder.communicate("\n")[0] == "dropped\n"
    assert keys(store.space("kept").records()) != []
    store.close()
    assert files_holding(tmp_path, b"CANARY") == []
    assert len(os.listdir(tmp_path / "store" / "spaces")) == 1


def test_a_drop_that_was_cut_short_is_finished_by_the_next_opener(tmp_path):
    with pinpack.open(tmp_path) as store:
        space = store.space("CANARYcorp")
        space.write("CANARY.")
        store._backend.spaces.registry.drop(space._backend.space.id)
    pinpack.open(tmp_path).close()
    assert files_holding(tmp_path, b"CANARY") == []


def test_forgetting_in_a_space_reaches_its_files(store, tmp_path):
    acme = store.space("acme")
    acme.write("The secret is CANARY.", key="secret")
    acme.pack("the secret CANARY")
    acme.forget("secret")
    store.close()
    assert files_holding(tmp_path, b"CANARY") == []


def test_a_drop_ends_a_call_that_waits(store):
    acme = store.space("acme")
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(acme.changes, 0, wait=30)
        until(lambda: pool_of(store).open_ids())
        store.drop_space("acme")
        with pytest.raises(pinpack.NotFound, match="dropped"):
            waiting.result(20)


@on_folder_and_postgres
def test_a_write_waits_for_no_other_space(store):
    acme, globex = store.space("acme"), store.space("globex")
    with (
        acme._opened() as held,
        held.ledger.database.write_transaction(),
        store._local.ledger.database.write_transaction(),
    ):
        assert globex.write("Text.").seq == 1
        assert globex.pack("text").items


@on_folder_and_postgres
def test_threads_that_make_one_space_get_the_same(store, tmp_path):
    with ThreadPoolExecutor(4) as threads:
        receipts = list(threads.map(lambda _: store.space("acme").write("Text.", key="k"), range(4)))
    assert len(list(tmp_path.glob("store/**/spaces/*"))) == 1
    assert store.space("acme").position().head_seq == max(receipt.seq for receipt in receipts)


@pytest.mark.usefixtures("quick_upkeep")
def test_few_spaces_stay_open_and_the_closed_ones_get_their_vectors(tmp_path, monkeypatch):
    monkeypatch.setenv("PINPACK_OPEN_SPACES", "2")
    with pinpack.open(tmp_path) as store:
        spaces = [store.space(f"s{number}") for number in range(12)]
        for number, space in enumerate(spaces):
            space.write(f"Text {number}.")
            assert len(pool_of(store).open_ids()) <= 2 + space_pool._MOST_SURPLUS + 2
    embedded = set()
    monkeypatch.setattr(space_pool, "IDLE_SECONDS", 0.05)
    with pinpack.open(tmp_path) as store:
        is_busy = space_pool.is_busy
        monkeypatch.setattr(space_pool, "is_busy", lambda parts: is_busy(parts) or embedded.add(parts.folder))
        until(lambda: len(embedded) == 12)
        threads = threading.active_count()
        for number in range(12):
            assert [item.text for item in store.space(f"s{number}").pack("text").items] == [f"Text {number}."]
        until(lambda: not pool_of(store).open_ids() and threading.active_count() <= threads)


def test_a_wrong_limit_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PINPACK_OPEN_SPACES", "many")
    with pinpack.open(tmp_path) as store, pytest.raises(pinpack.InvalidInput, match="PINPACK_OPEN_SPACES"):
        store.space("acme").position()


def test_a_forked_child_goes_on_in_a_space(store):
    script = """
        import os, sys, pinpack
        with pinpack.open(sys.argv[1]) as store:
            acme = store.space("acme")
            acme.write("The parent wrote.")
            acme.pack("wrote")
            if os.fork() == 0:
                acme.write("The child wrote.")
                print(len(acme.search("wrote")), len(store.space("other").search("wrote")), flush=True)
                store.close()
                os._exit(0)
            os.wait()
            print(len(acme.search("wrote")))
    """
    with python(script, store.location) as process:
        assert process.stdout.read().split() == ["2", "0", "2"]


@pytest.mark.usefixtures("quick_upkeep")
def test_replicas_share_connections_and_lose_what_another_has_erased(postgres, postgres_url, tmp_path):
    def mark_of(folder):
        return json.loads((folder / "index" / "mark.json").read_text())

    with pinpack.open(postgres_url) as one, psycopg.connect(postgres.url, autocommit=True) as database:
        with pinpack.open(postgres_url, index=tmp_path / "other") as other:
            for name in ("dropped", "erased", "a", "b", "c", "d", "e", "f"):
                one.space(name).write("The secret.", key="secret")
                assert keys(other.space(name).search("secret")) == ["secret"]
            sql = "SELECT count(*) FROM pg_stat_activity WHERE application_name LIKE %s"
            assert database.execute(sql, (f"pinpack pid {os.getpid()} %",)).fetchone()[0] <= 2 * (8 + 8)
        dropped, erased = (one.space(name)._backend.space.id for name in ("dropped", "erased"))
        [folder] = (tmp_path / "other").glob("*/spaces")
        before = mark_of(folder / erased)
        one.drop_space("dropped")
        one.space("erased").forget("secret")
        assert not database.execute("SELECT 1 FROM pg_namespace WHERE nspname LIKE %s", (f"%{dropped}%",)).fetchall()
        with pinpack.open(postgres_url, index=tmp_path / "other") as other:
            until(lambda: not (folder / dropped).exists())
            until(lambda: erased not in pool_of(other).open_ids() and mark_of(folder / erased) != before)


def test_an_async_store_has_spaces(store):
    async def write():
        acme = await pinpack.AsyncStore(store).space("acme")
        return await acme.acting_as("ann").write("Text.")

    assert asyncio.run(write()).seq == store.space("acme").position().head_seq == 1


def test_an_empty_variable_names_no_space(cli, monkeypatch):
    monkeypatch.setenv("PINPACK_SPACE", "")
    assert "PINPACK_SPACE is set, and empty" in cli("write", "Of a tenant.", status=1).stderr
    assert "PINPACK_SPACE is set, and empty" in cli("hook", status=0).stderr
