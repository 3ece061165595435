"""Searching a Qdrant server without a catalog: the embedded index's results, from requests of a steady size."""

import random
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import pinpack
from pinpack.core import times
from pinpack.ledger import postings
from pinpack.retrieval.cluster import publisher
from pinpack.retrieval.index import worker
from pinpack.retrieval.retriever import Retriever
from tests.promises.game import Game
from tests.retrieval.qdrant_requests import measure, recorded_qdrant
from tests.support.builders import commit, files_holding, keys, mail, mailbox, put
from tests.support.faults import fill
from tests.support.qdrant import local_qdrant, on_qdrant, on_qdrant_with_oracle

pytestmark = pytest.mark.filterwarnings("ignore:Local mode performs exact", "ignore:Payload indexes have no effect")


@pytest.fixture
def client():
    return local_qdrant()


@pytest.fixture
def recalls(client, tmp_path, monkeypatch):
    """Each recall is compared with the embedded index's. Nothing is published until `publish` or a search needs it."""
    monkeypatch.setattr(Retriever, "_maintain", lambda retriever: retriever._synced.maintain())
    with on_qdrant_with_oracle(client, tmp_path) as recalls:
        yield recalls


def publish(store):
    store.wait()
    store._local.retriever.catch_up()


def has_catalog(store):
    return store._local.retriever._retriever._synced.keeps_catalog


@pytest.mark.parametrize(("seed", "store"), [(0, "folder"), (15, "folder"), (9, "postgres")], indirect=["store"])
def test_versions_ties_and_rules_give_the_embedded_results(recalls, store, seed, monkeypatch, tmp_path):
    rng = random.Random(seed)
    game = Game(store, rng)
    monkeypatch.setattr(times, "now", lambda: game.now)
    moves = {
        game.write: 16,
        game.extract: 2,
        game.settle: 1,
        game.write_untrusted: 1,
        game.approve: 1,
        game.tick: 3,
        game.change_rules: 1,
        game.forget: 0.5,
        lambda: game.ingest(tmp_path): 2,
        lambda: publish(store): 6,
    }
    snapshots = []
    for move in rng.choices(list(moves), list(moves.values()), k=70):
        move()
        store.wait()
        handle = rng.choice(list(game.handles.values()))
        filters = rng.choice([{}, {}, {"authors": ["ann"]}, {"since": game.now}, {"keys": ["latest/*", "*.txt"]}])
        snapshots.append(handle.pack(f"gateway w{rng.randrange(30)}x by ann today", **filters).snapshot)
        if rng.random() < 0.3:
            handle.pack("gateway", snapshot=rng.choice(snapshots))
    assert sum(bool(recall.hits) for recall in recalls) > 30
    assert not has_catalog(store)


def test_ranking_loads_what_no_search_has_found(recalls, store, tmp_path, monkeypatch):
    for module in ("packing.candidates", "packing.search"):
        monkeypatch.setattr(f"pinpack.{module}.LEAST_DEPTH", 2)
    monkeypatch.setattr("pinpack.retrieval.ranking.legs._PAST_THE_LIMIT", 1)
    project = tmp_path / "shop"
    files = {
        "src/pay/retry.py": "def charge_card(card):\n    return card.charge()\n",
        "src/cart.py": "def total(items):\n    return sum(items)\n",
        "CHANGELOG.md": "# Changes\n\n## 1.1.0\n\n- Faster carts.\n",
    }
    commit(project, files, "Start the shop", date="2024-03-01T12:00:00Z")
    files["src/pay/retry.py"] = "def charge_card(card):\n    card.wait()\n    return card.charge()\n"
    commit(project, files, "Banks throttle us, see PAY-7", date="2024-03-02T12:00:00Z")
    first = "Shall we relicense the walrus library?\nIts terms have confused several of our customers."
    quote = "".join(f"> {line}\n" for line in first.splitlines())
    reply = mail(f"Agreed, done.\n\n{quote}", id="b@x", sender="Bo <bo@x>", In_Reply_To="<a@example.org>")
    store.ingest(project)
    store.ingest(put(tmp_path / "mail", {"list.mbox": mailbox(mail(first), reply)}))
    store.write("PAY-7: the acquirer's rate limit is ten a second.")
    store.put_scratch("plan", "walrus first", run="r")
    store.write_many(
        {
            "text": f"Lunch number {n} was fine.",
            "kind": "message",
            "thread": f"t{n // 5}",
            "author": author,
            "time": time,
        }
        for n in range(40)
        for author, time in [(("Ann Roe", "Cy Diaz")[n % 7 == 0], f"2024-02-{1 + n // 5:02}T{n % 5:02}:00")]
    )
    publish(store)
    for question in (
        "Why is charge_card written so?",
        "What are the latest commits?",
        "What changed in the latest release?",
        'File "src/cart.py", line 2, in total',
        "Show me the retry module",
        "How did the walrus thread end?",
        "What was discussed on 1 May 2024?",
        "What did Cy say about dinner in February?",
        "How was lunch number 12?",
    ):
        assert store.pack(question, budget=300).items, question
        for filters in ({"kinds": ["commit"]}, {"keys": ["*.py"]}, {"until": "2024-03-01"}, {"run": "r"}):
            store.pack(question, budget=300, **filters)
    assert not has_catalog(store)


def test_a_backlog_of_embedding_gives_the_embedded_results(recalls, store, monkeypatch):
    monkeypatch.setattr(worker, "_embed_next", lambda *_: False)
    store.write_many({"text": f"Invoice {number} was paid."} for number in range(120))
    store.write("The automobile's engine failed on the motorway.", key="urgent")
    degraded = []
    for _ in range(3):
        worker._embed_batch(store._local.ledger, store._local.settings)
        assert keys(store.search("Which car broke down?"))[0] == "urgent"
        degraded.append(store.pack("invoice 100").degraded)
    assert degraded == [True, False, False]


def test_as_of_takes_the_catalog(recalls, store):
    store.write("The gateway was slow.", key="k", time="2024-01-01")
    store.write("The gateway is fast.", key="k", time="2024-06-01")
    assert [item.version for item in store.search("gateway", as_of="2024-02-01")] == [1]
    assert [item.version for item in store.search("gateway")] == [2]


def test_requests_and_catalogs_do_not_grow_with_the_store(tmp_path, monkeypatch):
    monkeypatch.setattr("pinpack.packing.candidates.LEAST_DEPTH", 5)
    monkeypatch.setattr("pinpack.packing.candidates._TOKENS_PER_HIT", 1000)
    monkeypatch.setattr("pinpack.retrieval.ranking.legs._PAST_THE_LIMIT", 4)
    monkeypatch.setattr("pinpack.retrieval.cluster.recall.LEAST_CHUNKS", 5)
    with recorded_qdrant() as requests:
        small, large = (measure(tmp_path / str(count), count, requests) for count in (100, 500))
    for name, (_, largest_bytes, loaded_records) in large.items():
        assert largest_bytes < 1.02 * small[name][1]
        assert loaded_records < 125


def test_searches_run_side_by_side(client, tmp_path):
    both_are_there = threading.Barrier(2, timeout=30)
    query_points = client.query_points

    def meet_and_query(*arguments, **options):
        both_are_there.wait()
        return query_points(*arguments, **options)

    with on_qdrant(client), pinpack.open(tmp_path) as store, ThreadPoolExecutor() as pool:
        fill(store)
        publish(store)
        client.query_points = meet_and_query
        assert [len(found) for found in pool.map(store.search, ["gateway"] * 2)] == [10, 10]


def test_a_search_is_made_again_if_a_payload_changes_under_it(recalls, client, store):
    text = fill(store)
    publish(store)
    snapshot = store.pack("gateway").snapshot
    count = client.count

    def publish_and_count(*arguments, **options):
        client.count = count
        store.write("Gone.", key="note/3")
        with ThreadPoolExecutor() as pool:
            pool.submit(publish, store).result()
        return count(*arguments, **options)

    client.count = publish_and_count
    assert store.pack("gateway", snapshot=snapshot).text == text


@pytest.mark.parametrize("has_vectors", [True, False])
def test_a_search_is_made_again_if_an_erasure_takes_its_collection(client, tmp_path, monkeypatch, caplog, has_vectors):
    count = client.count

    def forget_and_count(*arguments, **options):
        client.count = count
        store.forget("note/3", wait=False)
        store._local.retriever._retriever._synced.catch_up()
        return count(*arguments, **options)

    monkeypatch.setattr(Retriever, "_maintain", lambda _: False)
    with on_qdrant(client), pinpack.open(tmp_path) as store:
        fill(store)
        if not has_vectors:
            store._local.retriever._retriever._cluster._embed = lambda *_: None
        publish(store)
        client.count = forget_and_count
        assert len(store.search("gateway", limit=50)) == 11
    assert "rebuilt" not in caplog.text


def test_a_payload_from_commits_that_a_restore_has_lost_is_not_believed(client, tmp_path):
    with on_qdrant(client):
        with pinpack.open(tmp_path / "store") as store:
            store.write("The zebra deploy is on Friday.", key="k")
            publish(store)
        shutil.copytree(tmp_path / "store", tmp_path / "restored")
        with pinpack.open(tmp_path / "store") as store:
            store.write("See the calendar.", key="k")
            publish(store)
        with pinpack.open(tmp_path / "restored") as store:
            assert keys(store.search("zebra")) == ["k"]


def test_a_search_ends_if_a_replica_on_another_qdrant_keeps_taking_the_tables(recalls, store, monkeypatch):
    fill(store)
    publish(store)
    publishing = store._local.retriever._retriever._cluster.publisher
    step = publishing.step

    def take_the_tables():
        with store._local.ledger.database.write_transaction() as transaction:
            postings.write_published(transaction, postings.read_published(transaction)._replace(collection_id="other"))

    take_the_tables()
    monkeypatch.setattr(publishing, "step", lambda: (step(), take_the_tables())[0])
    with pytest.raises(pinpack.StoreError, match="same Qdrant"):
        publishing.keep_close()


def test_a_payload_that_was_not_uploaded_changes_no_result(recalls, store, monkeypatch):
    fill(store)
    publish(store)
    store.write("The gateway is private now.", key="note/3", readers=["hr"])
    monkeypatch.setattr(publisher.Publisher, "_upload", lambda _: False)
    store._local.retriever._retriever._publish()
    assert len(store.acting_as("ann").search("gateway", limit=50)) == 11
    assert len(store.search("gateway", limit=50)) == 12


def test_a_deleted_collection_is_filled_again_and_an_erasure_leaves_no_name(recalls, client, store, tmp_path):
    text = fill(store)
    store.write("Lunch.", author="CANARY", readers=["CANARY"])
    publish(store)
    client.delete_collection(client.get_collections().collections[0].name)
    assert store.acting_as("ann").pack("gateway").text == text
    store.forget(author="CANARY")
    assert files_holding(tmp_path / "store", b"CANARY") == []
    assert "note/3" in keys(store.search("invoice 3"))


def test_replicas_embed_side_by_side_and_nothing_twice(postgres_url, tmp_path, monkeypatch):
    both_are_there = threading.Barrier(2, timeout=30)
    embedded = []
    embed_texts = worker._embed_texts

    def meet_and_embed(model, texts, settings):
        if len(embedded) < 2:
            both_are_there.wait()
        embedded.extend(texts)
        return embed_texts(model, texts, settings)

    monkeypatch.setattr(worker, "_embed_texts", meet_and_embed)
    with pinpack.open(postgres_url, index=tmp_path / "a") as one, pinpack.open(postgres_url, index=tmp_path / "b"):
        one.write_many({"text": f"Invoice {number} was paid."} for number in range(100))
        one.wait()
    assert len(embedded) == len(set(embedded)) == 100


def test_second_hops_parts_and_local_days_give_the_embedded_results(recalls, store):
    store.write_many({"text": f"Watered plant {n}.", "time": f"2025-07-01T{n % 24:02}:30Z"} for n in range(60))
    store.write("The lead of the Heron project is Tove Aas, of Fjord Labs.", time="2025-06-30T19:15-07:00")
    store.write("A geologist.", title="Tove Aas", time="2025-01-01")
    store.write("Fjord Labs rents a barn.", time="2025-01-02")
    publish(store)
    assert store.pack("Where does the lead of the Heron project live?").text.count("linked to") == 2
    assert "barn" in store.pack("Who watered the plants? Who rents a barn?").text
    assert "Heron" in store.pack("What happened on 30 June 2025?").text
    store.pack("What are the latest events of 30 June 2025?", timezone="-02:00")
    assert len(recalls) == 4
    assert not has_catalog(store)
