"""Spaces as the tenants of one collection on a Qdrant server."""

import random
from contextlib import closing

import pytest

import pinpack
from pinpack.core import times
from pinpack.core.settings import Settings
from pinpack.retrieval.index.protocol import IndexIdentity, Point, Tenancy
from pinpack.retrieval.index.server import QdrantIndex
from pinpack.retrieval.index.server_filters import Selection
from tests.promises.game import Game
from tests.support.builders import keys
from tests.support.qdrant import local_qdrant, on_qdrant, on_qdrant_with_oracle

pytestmark = pytest.mark.filterwarnings("ignore:Local mode performs exact", "ignore:Payload indexes have no effect")


def points_of(client, space):
    [shared] = [found.name for found in client.get_collections().collections if found.name.endswith("-spaces")]
    points, _ = client.scroll(shared, limit=10_000)
    return [point for point in points if point.payload["space"] == space._backend.space.id]


def test_each_space_gives_the_results_of_an_index_of_its_own(tmp_path, monkeypatch):
    client = local_qdrant()
    rng = random.Random(0)
    with on_qdrant_with_oracle(client, tmp_path) as recalls, pinpack.open(tmp_path / "store") as store:
        games = [Game(store.space(name), rng) for name in ("acme", "globex")]
        for _ in range(50):
            game = rng.choice(games)
            monkeypatch.setattr(times, "now", lambda game=game: game.now)
            rng.choices([game.write, game.change_rules, game.forget], [20, 1, 1])[0]()
            game.store.wait()
            rng.choice(list(game.handles.values())).pack(f"gateway w{rng.randrange(30)}x by ann")
        assert sum(bool(recall.hits) for recall in recalls) > 25
    assert len(client.get_collections().collections) == 1


def test_the_collection_is_laid_out_for_tenants_and_loses_what_is_erased(tmp_path, monkeypatch):
    client = local_qdrant()
    sent = {}
    for name in ("create_collection", "create_payload_index"):
        method = getattr(client, name)

        def recorded(*arguments, method=method, **options):
            sent[arguments[1:2]] = (*arguments, options)
            return method(*arguments, **options)

        monkeypatch.setattr(client, name, recorded)
    with on_qdrant(client), pinpack.open(tmp_path) as store:
        acme, globex = store.space("acme"), store.space("globex")
        for space in (acme, globex):
            space.write_many({"text": f"The gateway has state {key}.", "key": key} for key in "ab")
            space.wait()
            assert len(space.search("gateway")) == 2
        assert sent[()][-1]["hnsw_config"].m == 0 < sent[()][-1]["hnsw_config"].payload_m
        assert sent["space",][2].is_tenant

        acme.forget("a")
        assert sorted(point.payload.get("point", 0) for point in points_of(client, acme)) == [0, 2]
        assert (keys(acme.search("gateway")), acme.doctor(repair=False).healthy) == (["b"], True)
        store.drop_space("acme")
        assert (len(points_of(client, acme)), len(points_of(client, globex))) == (0, 3)


def test_a_replica_that_an_erasure_has_overtaken_neither_searches_nor_puts_points_back(tmp_path):
    client = local_qdrant()
    slow, quick = (QdrantIndex(client, tmp_path, Settings.from_environment(), Tenancy("s", "t")) for _ in range(2))
    with closing(slow), closing(quick):
        slow.clear(IndexIdentity(1, "id", 0, "model"))
        slow.add([Point(1, 1, {7: 1.0})])
        quick.clear(IndexIdentity(1, "id", 1, "model"))
        with pytest.raises(LookupError):
            slow.search_in({7: 1.0}, Selection((), 1, plus=frozenset({1})), 5, None, exact=True)
        with pytest.raises(LookupError):
            slow.add([Point(2, 1, {7: 1.0})])
        with pytest.raises(pinpack.StoreError, match="later erasure"):
            slow.clear(IndexIdentity(1, "id", 0, "model"))
    assert [point.payload["generation"] for point in client.scroll("pinpack-s-spaces")[0]] == [1]
