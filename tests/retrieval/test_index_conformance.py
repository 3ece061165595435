"""One suite for every index. Qdrant is the client's local mode, and also a server if PINPACK_TEST_QDRANT_URL is set."""

import json
import math
import os
import random
import re
import uuid
from contextlib import ExitStack, closing
from functools import partial

import numpy as np
import pytest
from qdrant_client.common.version_check import is_compatible
from qdrant_client.http.exceptions import ResponseHandlingException

import pinpack
from pinpack.core.retry import RetryPolicy
from pinpack.core.settings import Settings
from pinpack.ledger.history import read_head
from pinpack.ledger.index_feed import last_point
from pinpack.ledger.ledger import read_state
from pinpack.retrieval.index import edge, server_connection, term_points
from pinpack.retrieval.index.edge import EdgeIndex
from pinpack.retrieval.index.follower import Follower
from pinpack.retrieval.index.protocol import Checkpoint, Corpus, IndexIdentity, Point, PointFilter
from pinpack.retrieval.index.server import QdrantIndex
from pinpack.retrieval.text.terms import document_vector
from tests.support.builders import PROJECT
from tests.support.qdrant import local_qdrant

pytestmark = pytest.mark.filterwarnings("ignore:Local mode performs exact", "ignore:Payload indexes have no effect")

ALL = PointFilter()
FACETS = (-(2**62) - 1, 7, 2**62 + 1)
_random = random.Random(8)
POINTS = [
    Point(n, _random.choice(FACETS), {term: _random.uniform(0.2, 2) for term in _random.sample(range(12), n % 5)})
    for n in range(1, 161)
    if n % 20  # Erasures leave gaps.
]
VECTORS = [(point.id, np.random.default_rng(point.id).normal(size=8).astype(np.float32)) for point in POINTS]
TERMS = {1: 1.0, 4: 0.5, 9: 1.0, 2**32 - 1: 1.0}
FILTERS = [
    ALL,
    PointFilter(FACETS[:2]),
    PointFilter(None, frozenset(range(30))),
    PointFilter(FACETS[2:], frozenset(range(50)), frozenset({2, 3, 99})),
    PointFilter(FACETS[:2], frozenset(range(50)), frozenset({2, 3, 99}), other_facets=FACETS[2:]),
    PointFilter((), plus=frozenset({2, 3, 4})),
    PointFilter(()),
]
STORE = uuid.uuid4().hex
QDRANTS = ["local", "local-shards", "server", "server-shards"]
every_index = pytest.mark.parametrize("client", ["edge", *QDRANTS], indirect=True)
every_qdrant = pytest.mark.parametrize("client", QDRANTS, indirect=True)


def identity(generation=0, store=STORE):
    return IndexIdentity(1, store, generation, "some model")


def collections(client, store=STORE):
    return [found.name for found in client.get_collections().collections if store in found.name]


@pytest.fixture
def client(request, monkeypatch):
    """A client of Qdrant, or None for the Edge index. The collections that it makes are deleted afterwards."""
    kind = getattr(request, "param", "local")
    monkeypatch.setenv("PINPACK_QDRANT_SHARDS", "3" if kind.endswith("shards") else "1")
    if kind == "edge":
        yield None
        return
    if kind.startswith("local"):
        client = local_qdrant()
    elif os.environ.get("PINPACK_TEST_QDRANT_URL"):
        client = server_connection.Server(
            os.environ["PINPACK_TEST_QDRANT_URL"], Settings.from_environment().qdrant
        ).client
    else:
        pytest.skip("set PINPACK_TEST_QDRANT_URL to a Qdrant server")
    made = set()
    create_collection = client.create_collection

    def recorded_create_collection(name, **options):
        made.add(name)
        return create_collection(name, **options)

    monkeypatch.setattr(client, "create_collection", recorded_create_collection)
    with closing(client):
        yield client
        for name in made:
            client.delete_collection(name)


@pytest.fixture
def replica(client, tmp_path):
    """A function that gives a new index object. Replicas of the same name share a folder."""
    with ExitStack() as stack:

        def new_replica(name="a"):
            folder = tmp_path / name
            index_settings = Settings.from_environment()
            index = QdrantIndex(client, folder, index_settings) if client else EdgeIndex(folder, index_settings)
            return stack.enter_context(closing(index))

        yield new_replica


def filled(index, points=POINTS, vectors=VECTORS):
    index.clear(identity())
    index.add(points)
    if vectors:
        index.add_vectors(vectors)
    return index


def passes(point, point_filter):
    is_in_facets = point_filter.facets is None or point.facet in point_filter.facets
    return point.id in point_filter.plus or (is_in_facets and point.id not in point_filter.without)


def chosen(points, point_filter):
    return [point for point in points if passes(point, point_filter)]


def corpus_of(points, point_filter=ALL):
    return Corpus(point_filter, np.isin(np.arange(200), [point.id for point in chosen(points, point_filter)]))


WHOLE = corpus_of(POINTS)


def bm25(points, among=ALL, corpus=ALL):
    """The scores for TERMS, worked out without Qdrant."""
    in_corpus = chosen(points, corpus)
    idf = {}
    for term in TERMS:
        having = sum(term in point.sparse for point in in_corpus)
        idf[term] = math.log((len(in_corpus) + 1) / (having + 0.5))
    scores = {}
    for point in chosen(points, among):
        shared = TERMS.keys() & point.sparse
        if shared:
            scores[point.id] = sum(TERMS[term] * idf[term] * point.sparse[term] for term in shared)
    return scores


def assert_ranks(found, scores):
    assert [point for point, _ in found] == sorted(scores, key=scores.get, reverse=True)
    assert dict(found) == pytest.approx(scores, abs=1e-4)


@every_index
def test_bm25_works_before_any_vector_and_takes_its_idf_from_the_corpus(replica):
    index = filled(replica(), vectors=None)
    assert index.count() == (len(POINTS), 0)
    for among in FILTERS:
        for corpus in (ALL, among):
            assert_ranks(index.search(TERMS, among, corpus_of(POINTS, corpus), 500), bm25(POINTS, among, corpus))
    assert_ranks(index.search(TERMS, ALL, WHOLE, 500, exact=False), bm25(POINTS))


@every_index
@pytest.mark.parametrize("cache_bytes", [500, 10**6])
def test_idf_follows_new_points(replica, monkeypatch, cache_bytes):
    monkeypatch.setattr(term_points, "_MOST_BYTES", cache_bytes)
    index = filled(replica(), POINTS[:50], None)
    assert_ranks(index.search(TERMS, ALL, corpus_of(POINTS[:50]), 500), bm25(POINTS[:50]))
    index.add(POINTS[50:])
    assert_ranks(index.search(TERMS, ALL, WHOLE, 500), bm25(POINTS))


@every_index
def test_bm25_scores_are_the_same_to_the_last_bit_in_every_build(replica):
    rng = random.Random(1)
    vectors = [{term: rng.uniform(0.2, 2) for term in rng.sample(range(40), 12)} for _ in range(100)]
    query = {term: rng.uniform(0.2, 1) for term in range(40)}
    builds = []
    for number in range(3):
        index = replica(str(number))
        index.clear(identity(number))
        index.add([Point(n, 7, terms) for n, terms in enumerate(rng.sample(vectors, len(vectors)), 1)])
        builds.append([score for _, score in index.search(query, ALL, Corpus(ALL, np.arange(101) > 0), 500)])
    assert len(builds[0]) == 100
    assert builds[0] == builds[1] == builds[2]


@every_index
def test_dense_search_keeps_to_the_point_filter_the_limit_and_the_floor(replica):
    index, vectors = filled(replica(), vectors=VECTORS[:140]), dict(VECTORS[:140])
    assert index.count() == (len(POINTS), 140)
    query = VECTORS[0][1]
    for among in FILTERS:
        scores = {point.id: float(vectors[point.id] @ query) for point in chosen(POINTS, among) if point.id in vectors}
        found = index.search(query, among, WHOLE, 500)
        assert_ranks(found, scores)
        assert index.search(query, among, WHOLE, 2) == found[:2]
        assert index.search(query, among, WHOLE, 500, 0.5) == [hit for hit in found if hit[1] > 0.5]


@every_index
def test_read_returns_what_was_added_to_a_facet(replica):
    point = POINTS[1]
    index = filled(replica(), vectors=VECTORS[:2])
    found = index.read(point.facet, [point.id for point in POINTS])
    assert found.keys() == {other.id for other in POINTS if other.facet == point.facet}
    assert found[point.id][0] == pytest.approx(point.sparse)
    assert found[point.id][1].tobytes() == VECTORS[1][1].tobytes()
    assert found[max(found)][1] is None


@every_index
def test_an_index_opens_at_its_checkpoint_and_starts_empty_after_an_erasure(replica):
    index = replica()
    checkpoint = Checkpoint(identity(), POINTS[-1].id, POINTS[-1].id, "ab")
    assert index.open(identity()) is None
    filled(index).flush(checkpoint)
    index.close()
    index = replica()
    assert index.open(identity()) == checkpoint
    assert index.is_stored()
    assert index.count() == (len(POINTS), len(POINTS))
    index.clear(identity(1))
    assert index.count() == (0, 0)
    assert index.search(TERMS, ALL, WHOLE, 5) == []


@pytest.mark.parametrize("client", ["edge", "local"], indirect=True)
def test_checkpoints_and_collections_are_stored_as_released_indexes_have_them(replica, client, tmp_path):
    released = identity(generation=2, store="5e1f")
    index = replica("a")
    index.clear(released)
    index.flush(Checkpoint(released, 3, 1, "ab"))
    expected = {"basis": "1 5e1f 2 some model", "indexed_point": 3, "vector_point": 1, "last_digest": "ab"}
    if client:
        assert collections(client, "5e1f") == ["pinpack-5e1f-2-f85d69dc"]
        assert json.loads(client.get_collection("pinpack-5e1f-2-f85d69dc").config.metadata["mark"]) == expected
    else:
        expected |= {"compressed_point": 0, "packed_point": 0}
    assert json.loads((tmp_path / "a" / "mark.json").read_text()) == expected


@every_qdrant
@pytest.mark.parametrize("damaged", ["", "[]", '{"basis": 1}', '{"basis": "1 2"}'])
def test_a_replica_with_a_damaged_checkpoint_takes_the_shared_one(replica, tmp_path, damaged):
    checkpoint = Checkpoint(identity(), 1, 0, "ab")
    filled(replica("a"), POINTS[:1], None).flush(checkpoint)
    (tmp_path / "a" / "mark.json").write_text(damaged)
    assert replica("a").open(identity()) == checkpoint


@every_qdrant
def test_a_lagging_replica_harms_nothing_and_sees_no_further_than_it_has_come(replica):
    ahead = filled(replica("a"))
    behind = filled(replica("b"), POINTS[:50], VECTORS[:10])
    assert ahead.count() == (len(POINTS), len(POINTS))
    assert behind.count() == (50, 10)
    assert_ranks(behind.search(TERMS, ALL, WHOLE, 500), bm25(POINTS[:50]))
    assert len(behind.search(VECTORS[0][1], ALL, WHOLE, 500)) == 10


@every_qdrant
def test_a_replica_that_is_overtaken_in_the_middle_of_an_add_wipes_no_vector(replica, client, monkeypatch):
    ahead = filled(replica("a"))
    monkeypatch.setattr(client, "retrieve", lambda *arguments, **options: [])
    filled(replica("b"), vectors=None)
    assert ahead.count() == (len(POINTS), len(POINTS))


@every_qdrant
def test_points_that_the_ledger_does_not_bear_out_are_replaced(replica):
    filled(replica("a"))
    restored = [point._replace(sparse=other.sparse) for point, other in zip(POINTS[::2], POINTS, strict=False)]
    index = filled(replica("b"), restored, None)
    assert index.count() == (len(restored), 0)
    assert_ranks(index.search(TERMS, ALL, WHOLE, 500), bm25(restored))


@every_qdrant
def test_an_erasure_deletes_older_collections_for_good_and_spares_other_stores(replica, client):
    other, behind = uuid.uuid4().hex, filled(replica("a"))
    replica("b").clear(identity(store=other))
    replica("c").clear(identity(10))
    assert not behind.is_stored()
    with pytest.raises(pinpack.StoreError, match="later erasure"):
        behind.clear(identity(9))
    assert [client.count(name).count for name in collections(client)] == [0]
    assert len(collections(client, other)) == 1


@every_qdrant
def test_two_followers_share_a_collection_and_the_second_uploads_nothing(replica, client, store, monkeypatch):
    def follow(follower):
        with store._local.ledger.database.read_transaction() as transaction:
            state = read_state(transaction)
            follower.catch_up(read_head(store._local.ledger.database, transaction), last_point(transaction))
            assert follower.check(transaction, state, 0).wrong_points == 0
            assert follower.check(transaction, state, 10**6).fault is None
        follower.flush()
        return follower.index.search(document_vector("deploy"), ALL, WHOLE, 10)

    first, second = Follower(replica("a")), Follower(replica("b"))
    store.write_many([{"text": "deploy " + "word " * n, "key": f"k{n}"} for n in range(3)])
    store.wait()
    found = follow(first)
    with monkeypatch.context() as patch:
        patch.setattr(client, "upsert", None)
        patch.setattr(client, "update_vectors", None)
        assert follow(second) == found
    store.write("deploy again and again")
    assert len(follow(second)) == 4
    assert first.index.search(document_vector("deploy"), ALL, WHOLE, 10) == found
    store.forget("k0")
    assert len(follow(first)) == 3
    assert follow(second) == follow(first)


@every_qdrant
def test_packs_are_those_of_the_embedded_index(client, tmp_path, monkeypatch):
    texts = ["The deploy failed on Friday", "Deploy keys rotate monthly", "Lunch is at noon", "The rollback worked"]
    records = [
        {"text": text, "key": f"k{n}", "time": f"2024-05-0{n + 1}", "readers": ["ann"] if n == 1 else None}
        for n, text in enumerate(texts)
    ]

    def packs(folder):
        with pinpack.open(folder) as store:
            store.write_many(records)
            store.wait()
            made = [store.acting_as(name).pack("why did the deploy fail").text for name in ("ann", "bob")]
            store.forget("k0")
            return [*made, store.pack("deploy").text]

    embedded = packs(tmp_path / "embedded")
    assert texts[0] in embedded[0]
    monkeypatch.setattr(edge, "EdgeIndex", partial(QdrantIndex, client))
    assert packs(tmp_path / "remote") == embedded
    assert not (tmp_path / "remote" / "index" / "shard").exists()


def test_a_pack_says_when_it_is_past_the_exact_limit(client, tmp_path, monkeypatch):
    monkeypatch.setenv("PINPACK_EXACT_LIMIT", "1")
    monkeypatch.setattr(edge, "EdgeIndex", partial(QdrantIndex, client))
    with pinpack.open(tmp_path / "store") as store:
        for text, exact in (("The deploy failed", True), ("The rollback worked", False)):
            store.write(text)
            store.wait()
            pack = store.pack(text)
            assert (pack.exact, text in pack.text) == (exact, True)


def test_an_outage_loses_no_write_and_causes_no_rebuild(client, tmp_path, monkeypatch, caplog):
    def refuse(*arguments, **options):
        raise ResponseHandlingException(ConnectionRefusedError("refused"))

    monkeypatch.setattr(server_connection, "_RETRIES", RetryPolicy(first_pause_seconds=0, most_pauses=1))
    monkeypatch.setattr(edge, "EdgeIndex", partial(QdrantIndex, client))
    with pinpack.open(tmp_path / "store") as store:
        store.write("The deploy failed")
        assert len(store.search("deploy")) == 1
        with monkeypatch.context() as patch:
            patch.setattr(client, "upsert", refuse)
            store.write("The rollback worked", key="late")
            with pytest.raises(pinpack.StoreError, match="failed 2 times"):
                store.search("rollback")
        assert store.search("rollback")[0].key == "late"
    assert "rebuilt" not in caplog.text


def test_what_local_mode_ignores_is_sent(client, tmp_path, monkeypatch):
    sent = {}

    def record(name, method):
        def recorded(*arguments, **options):
            sent.setdefault(name, []).append(options | {"arguments": arguments})
            return method(*arguments, **options)

        monkeypatch.setattr(client, name, recorded)

    writes = ["create_payload_index", "upsert", "delete", "update_vectors", "create_vector_name"]
    for name in ["create_collection", "query_points", "retrieve", *writes]:
        record(name, getattr(client, name))
    monkeypatch.setenv("PINPACK_QDRANT_SHARDS", "2")
    monkeypatch.setenv("PINPACK_QDRANT_REPLICATION_FACTOR", "3")
    index = filled(QdrantIndex(client, tmp_path, Settings.from_environment()))
    assert index.search(VECTORS[0][1], ALL, WHOLE, 5) == index.search(VECTORS[0][1], ALL, WHOLE, 5, exact=False)
    [made], [query, approximate] = sent["create_collection"], sent["query_points"]
    assert (made["shard_number"], made["replication_factor"], made["write_consistency_factor"]) == (2, 3, 2)
    assert [call["arguments"][1] for call in sent["create_payload_index"]] == [
        "facet",
        "terms",
        "gates",
        "parts",
        "point",
        "first_time",
        "last_time",
    ]
    assert [len(call["arguments"][1]) for call in sent["upsert"]] == [128, len(POINTS) - 128]
    assert all(call["wait"] and call["ordering"] == "medium" for name in writes for call in sent[name])
    assert query["search_params"].exact
    assert not approximate["search_params"].exact
    # Any other consistency than the default would stop all searches when one node is down.
    assert not any("consistency" in call for call in (query, *sent["retrieve"]))


@pytest.mark.parametrize(("copies", "needed"), [("1", 1), ("2", 1), ("3", 2)])
def test_writes_go_on_with_one_copy_down(client, monkeypatch, copies, needed):
    monkeypatch.setenv("PINPACK_QDRANT_REPLICATION_FACTOR", copies)
    assert server_connection.Server(client, Settings.from_environment().qdrant).write_consistency_factor == needed


def test_the_image_has_a_client_that_accepts_the_server_in_the_compose_file():
    [client_version] = re.findall(r"qdrant-client==([\d.]+\d)", (PROJECT / "Dockerfile").read_text())
    [server_version] = re.findall(r"qdrant/qdrant:v([\d.]+)", (PROJECT / "compose.yaml").read_text())
    assert is_compatible(client_version, server_version)
