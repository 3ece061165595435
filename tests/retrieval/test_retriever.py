"""Which failures during a query make the retriever rebuild its index, and which leave the index alone."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import pinpack
from pinpack.retrieval.index.edge import EdgeIndex
from pinpack.retrieval.visibility.catalog import Catalog
from tests.support.builders import folder_of, keys


class Panic(BaseException):
    """What a library written in Rust raises."""


@pytest.fixture
def rebuilds(store, monkeypatch):
    """Make `store` the holder of an index with one record, and list the rebuilds that follow."""
    store.write("The gateway is slow", key="slow")
    store.wait()
    assert keys(store.search("gateway")) == ["slow"]
    rebuilds = []
    clear = EdgeIndex.clear

    def recorded_clear(index, identity):
        rebuilds.append(identity)
        clear(index, identity)

    monkeypatch.setattr(EdgeIndex, "clear", recorded_clear)
    return rebuilds


def raising(error):
    def fail(*arguments, **options):
        raise error

    return fail


@pytest.mark.parametrize(
    ("step", "error"),
    [
        ("Retriever._view", IndexError("a bug")),
        ("parse_in", ValueError("a bug")),
        ("parse_in", ConnectionResetError("a bug")),
        ("rank", Panic("a bug")),
        ("rank", KeyError("a bug")),
    ],
)
def test_a_bug_in_a_query_reaches_the_caller_and_spares_the_index(store, rebuilds, monkeypatch, step, error):
    # `store` holds the index, so a second store on the same folder asks it over the socket.
    with pinpack.open(folder_of(store)) as other:
        with monkeypatch.context() as patch:
            patch.setattr(f"pinpack.retrieval.retriever.{step}", raising(error))
            with pytest.raises(type(error), match="a bug"):
                store.acting_as("ann").search("gateway")
            with pytest.raises(pinpack.StoreError, match=r"holds the index failed: .*a bug"):
                other.acting_as("ann").search("gateway")
        assert keys(other.acting_as("ann").search("gateway")) == ["slow"]
    assert keys(store.search("gateway")) == ["slow"]
    assert rebuilds == []


@pytest.mark.parametrize("method", ["search", "add"])
@pytest.mark.parametrize("error", [RuntimeError("damaged"), Panic("damaged")])
def test_an_index_that_fails_once_is_rebuilt_and_the_query_is_answered(store, rebuilds, monkeypatch, method, error):
    working = getattr(EdgeIndex, method)

    def fail_until_rebuilt(*arguments, **options):
        if not rebuilds:
            raise error
        return working(*arguments, **options)

    monkeypatch.setattr(EdgeIndex, method, fail_until_rebuilt)
    store.write("The gateway is back", key="back")
    assert sorted(keys(store.search("gateway"))) == ["back", "slow"]
    assert len(rebuilds) == 1


def test_an_index_that_fails_after_its_rebuild_is_an_error(store, rebuilds, monkeypatch):
    monkeypatch.setattr(EdgeIndex, "search", raising(RuntimeError("damaged")))
    with pytest.raises(pinpack.StoreError, match="can't be built: RuntimeError: damaged"):
        store.search("gateway")


@pytest.mark.parametrize(
    ("error", "blames_the_disk"),
    [(RuntimeError("damaged"), False), (OSError(28, "No space"), True), (Exception("IO: full (os error 28)"), True)],
)
def test_only_a_failure_of_the_disk_is_blamed_on_it(store, rebuilds, monkeypatch, error, blames_the_disk):
    monkeypatch.setattr(EdgeIndex, "search", raising(error))
    with pytest.raises(pinpack.StoreError) as caught:
        store.search("gateway")
    assert ("free space" in str(caught.value)) == blames_the_disk


@pytest.mark.parametrize(
    ("step", "error"),
    [
        ("visibility.catalog_follower.read_growth", ValueError("a bug")),
        ("index.follower.read_points", RuntimeError("a bug")),
        ("index.follower.point_vector", ValueError("a bug")),
        ("index.edge._sparse", TypeError("a bug")),
        ("retriever.parse_in", KeyError("a bug")),
    ],
)
def test_a_bug_beside_the_index_spares_it_and_the_pins(store, rebuilds, monkeypatch, caplog, step, error):
    monkeypatch.setattr("pinpack.retrieval.index.worker._RETRY_SECONDS", 0.05)
    with monkeypatch.context() as patch:
        patch.setattr(f"pinpack.retrieval.{step}", raising(error))
        receipt = store.write("The gateway is back", key="back")
        pack = store.pack("gateway", min_seq=receipt.seq)
    assert (keys(pack.items), pack.degraded) == (["back"], True)
    assert "a bug" in caplog.text
    assert "free space" not in caplog.text
    assert sorted(keys(store.search("gateway"))) == ["back", "slow"]
    assert rebuilds == []


def test_a_catalog_that_a_bug_left_half_grown_is_loaded_anew(store, rebuilds, monkeypatch):
    extend = Catalog.extend

    def extend_in_part(catalog, growth, upto_seq):
        head_seq = catalog.head_seq
        extend(catalog, growth, upto_seq)
        catalog.head_seq = head_seq
        raise ValueError("a bug")

    with monkeypatch.context() as patch:
        patch.setattr(Catalog, "extend", extend_in_part)
        store.write("The gateway is back", key="back")
        with pytest.raises(pinpack.StoreError, match="ValueError: a bug"):
            store.search("gateway")
    assert sorted(keys(store.search("gateway"))) == ["back", "slow"]
    assert len(store._local.retriever._retriever._synced._catalog.catalog.records["time"]) == 2
    assert rebuilds == []


def test_searches_that_queue_behind_a_silent_server_fail_together(store, rebuilds, monkeypatch):
    callers = 4
    ready = threading.Barrier(callers)
    waits = []

    def silent(index, *arguments, **options):
        waits.append(index)
        time.sleep(1.1)
        raise pinpack.StoreError("The server is silent.")

    def search():
        ready.wait()
        with pytest.raises(pinpack.StoreError, match="silent"):
            store.search("gateway")

    with monkeypatch.context() as patch, ThreadPoolExecutor(callers) as pool:
        patch.setattr(EdgeIndex, "search", silent)
        for searching in [pool.submit(search) for _ in range(callers)]:
            searching.result()
    assert len(waits) == 1
    assert keys(store.search("gateway")) == ["slow"]
