"""What the holder of an index does with any message from another process of its store."""

import pytest
from msgspec import msgpack

from pinpack.core.access import Caller
from pinpack.core.filters import Filters
from pinpack.packing.snapshots import take_snapshot
from pinpack.retrieval.index.edge import EdgeIndex
from pinpack.retrieval.ipc.unix_socket import receive, send
from pinpack.retrieval.query import Query
from pinpack.retrieval.weights import RankingConfig
from tests.fuzz.harness import capped, draws
from tests.support.faults import fill

VALUES = [None, True, 0, -1, -100, 1, 2**31, 2**63, -(2**63), 0.5, float("nan"), "", "*", b"\xff", [], [0], ["x"], {}]
_ANSWER_SECONDS = 60


@pytest.fixture
def holder(store, monkeypatch):
    """The store's side of the socket. After the test, the store must pack as before, and from the same index."""
    text = fill(store)
    rebuilds = []
    clear = EdgeIndex.clear
    monkeypatch.setattr(EdgeIndex, "clear", lambda *arguments: (rebuilds.append(arguments), clear(*arguments)))
    yield store._local.retriever
    assert store.pack("gateway").text == text
    assert not rebuilds


def request_of(store):
    snapshot = take_snapshot(store._local.ledger.state())
    ranking = RankingConfig(most_behind=8.0)  # The default would be left out of the message.
    query = Query.at(snapshot, text="gateway today", caller=Caller("ann"), filters=Filters(), depth=5, ranking=ranking)
    return msgpack.encode(("recall", (query,)))


def with_a_wrong_value(rng, value):
    if not value or not isinstance(value, list | dict) or rng.random() < 0.03:
        return rng.choice(VALUES)
    place = rng.choice(list(value)) if isinstance(value, dict) else len(value) - 1
    value[place] = with_a_wrong_value(rng, value[place])
    return value


def with_wrong_bytes(rng, message):
    start = rng.randrange(len(message))
    # Among these are the openings of lists, maps and texts that claim to have billions of elements.
    inserted = rng.choice([rng.randbytes(1), b"", b"\x91" * 100_000, b"\xdd\xff\xff\xff\xff", b"\xdf\x7f\xff\xff\xff"])
    return message[:start] + inserted + message[start + rng.choice([0, 1, 1, len(message)]) :]


def test_every_message_gets_an_answer(store, holder):
    request = request_of(store)
    answered = set()
    with holder._holder._connect() as connection:
        connection.settimeout(_ANSWER_SECONDS)
        for rng in draws("messages", 150):
            wrong_value = msgpack.encode(with_a_wrong_value(rng, msgpack.decode(request)))
            other_call = msgpack.encode((rng.choice(["check", "close", "__init__"]), [rng.choice(VALUES)]))
            for message in (wrong_value, other_call, with_wrong_bytes(rng, request) or request):
                with capped(message):
                    send(connection, message)
                    error_name, _ = msgpack.decode(receive(connection))
                    answered.add(error_name)
    assert {None, "StoreError"} <= answered


def test_a_broken_frame_holds_up_no_other_connection(store, holder):
    request = request_of(store)
    for rng in draws("frames", 12):
        frame = rng.choice([b"", b"\xff\xff\xff\xff", len(request).to_bytes(4)]) + rng.randbytes(rng.randrange(9))
        with capped(frame), holder._holder._connect() as broken, holder._holder._connect() as connection:
            broken.sendall(frame)
            connection.settimeout(_ANSWER_SECONDS)
            send(connection, request)
            assert msgpack.decode(receive(connection))[0] is None
