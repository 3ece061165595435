"""Qdrant's local mode in the place of a server, and the embedded index as its oracle."""

import inspect
import threading
from contextlib import contextmanager
from functools import partial

import pytest
from qdrant_client import QdrantClient

from pinpack.retrieval.index.edge import EdgeIndex
from pinpack.retrieval.index.server import QdrantIndex
from pinpack.retrieval.index.server_collections import delete_tenant
from pinpack.retrieval.index.server_connection import Server
from pinpack.retrieval.ipc.shared_retriever import SharedRetriever
from pinpack.retrieval.retriever import Retriever


def local_qdrant():
    """Local mode is not safe between threads, as a server is, so its calls take turns."""
    client = QdrantClient(":memory:")
    lock = threading.RLock()

    def in_turn(method, *arguments, **options):
        with lock:
            return method(*arguments, **options)

    for name, _ in inspect.getmembers(QdrantClient, inspect.isfunction):
        if not name.startswith("_"):
            setattr(client, name, partial(in_turn, getattr(client, name)))
    return client


@contextmanager
def on_qdrant(client):
    """Every store gets its index on `client`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            SharedRetriever,
            "_new_index",
            lambda shared: QdrantIndex(client, shared._folder, shared._settings, shared._tenancy),
        )
        patch.setattr(
            SharedRetriever,
            "delete_tenant",
            lambda shared, tenancy: delete_tenant(Server(client, shared._settings.qdrant), tenancy),
        )
        yield


def assert_same_recall(found, expected):
    """The two engines round IDF differently, which may move a score's last digit."""
    assert [hit._replace(score=0) for hit in found.hits] == [hit._replace(score=0) for hit in expected.hits]
    assert [hit.score for hit in found.hits] == pytest.approx([hit.score for hit in expected.hits], abs=1e-4)
    for name in set(found.__struct_fields__) - {"hits", "reasons"}:
        assert getattr(found, name) == getattr(expected, name), name


@contextmanager
def on_qdrant_with_oracle(client, folder):
    """As `on_qdrant`, and each recall is compared with an embedded index's and listed."""
    oracles = {}
    recalls = []
    faults = []
    recall = SharedRetriever.recall
    close = SharedRetriever.close

    def compared_recall(shared, query):
        if shared not in oracles:
            index = EdgeIndex(folder / f"oracle-{id(shared)}", shared._settings)
            oracles[shared] = Retriever(shared._ledger, index, shared._settings)
            oracles[shared]._worker.stop()
        try:
            recalls.append(recall(shared, query))
            assert_same_recall(recalls[-1], oracles[shared].recall(query))
        except Exception as fault:  # A pack would go on without its search.
            faults.append(fault)
            raise
        return recalls[-1]

    def close_with_oracle(shared):
        if shared in oracles:
            oracles.pop(shared).close()
        close(shared)

    with on_qdrant(client), pytest.MonkeyPatch.context() as patch:
        patch.setattr(SharedRetriever, "recall", compared_recall)
        patch.setattr(SharedRetriever, "close", close_with_oracle)
        yield recalls
    if faults:
        raise faults[0]
