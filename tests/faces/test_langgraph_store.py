"""The adapter for LangGraph's `BaseStore`, against LangGraph's own `InMemoryStore` and in a real graph."""

import asyncio
import random
from datetime import timedelta
from typing import TypedDict

import pytest

from pinpack.core import times
from tests.support.frameworks import needs

pytestmark = needs("langgraph")

LABELS = ["a", "ab", "a/b", "*x", "é [1]", "%2F", ":k"]
KEYS = ["k", "", "a", "b/c", "line\nbreak", " ", "x@run:r"]
FILTERS = [
    None,
    {"n": 1},
    {"n": {"$gte": 2}},
    {"n": {"$ne": 1, "$lt": 3}},
    {"in": {"tag": "x"}},
    {"l": [1]},
    {"no": None},
]


@pytest.fixture
def memory(store):
    from pinpack.adapters.langgraph import PinpackStore

    return PinpackStore(store.acting_as("graph"))


def plain(items):
    return sorted(((item.namespace, item.key, repr(item.value)) for item in items if item), key=repr)


@pytest.mark.parametrize(
    ("seed", "store"), [(0, "folder"), (1, "folder"), (2, "http"), (3, "postgres")], indirect=["store"]
)
def test_random_operations_agree_with_the_store_in_memory(store, memory, seed):
    from langgraph.store.base import GetOp, PutOp
    from langgraph.store.memory import InMemoryStore

    rng = random.Random(seed)
    oracle = InMemoryStore()
    labels = rng.sample(LABELS, 3)

    def namespace(least=1):
        return tuple(rng.choices(labels, k=rng.randint(least, 2)))

    def value():
        return {"n": rng.randrange(4), "in": {"tag": rng.choice("xy"), "more": 1.5}, "l": rng.choice([[1], [1, 2], []])}

    for _ in range(120):
        place = namespace(), rng.choice(KEYS)
        step = rng.random()
        if step < 0.35:
            arguments = (*place, value())
            index = rng.choice([None, False, ["in.tag"]])
            assert memory.put(*arguments, index=index) == oracle.put(*arguments, index=index)
        elif step < 0.45:
            assert memory.delete(*place) == oracle.delete(*place)
        elif step < 0.55:
            ops = [PutOp(*place, value()), GetOp(*place), PutOp(*place, rng.choice([None, value()]))]
            assert plain(asyncio.run(memory.abatch(ops))) == plain(oracle.batch(ops))
        elif step < 0.65:
            assert plain([memory.get(*place)]) == plain([oracle.get(*place)])
        elif step < 0.85:
            prefix = namespace(0)
            options = {"filter": rng.choice(FILTERS), "query": rng.choice([None, "tag x"])}
            store.wait()  # A vector that came between two pages would change the order.
            pages = [memory.search(prefix, limit=size, offset=offset, **options) for offset, size in ((0, 2), (2, 999))]
            assert plain(pages[0] + pages[1]) == plain(oracle.search(prefix, limit=999, **options))
        else:
            # The store in memory also lists namespaces that are empty. LangGraph's stores in databases don't.
            in_use = InMemoryStore()
            in_use.batch([PutOp(item.namespace, item.key, item.value) for item in oracle.search((), limit=999)])
            options = {
                "prefix": rng.choice([None, namespace(), ("*", labels[0])]),
                "suffix": rng.choice([None, None, namespace()]),
                "max_depth": rng.choice([None, 1]),
                "limit": rng.choice([2, 100]),
                "offset": rng.randrange(2),
            }
            assert memory.list_namespaces(**options) == in_use.list_namespaces(**options)


def test_it_searches_by_meaning_in_the_indexed_fields_of_one_namespace(store, memory):
    memory.put(("ann",), "food", {"text": "Loves pizza and pasta"})
    memory.put(("ann",), "job", {"text": "Works as a plumber", "note": "Italian dinner"}, index=["text"])
    memory.put(("ann",), "secret", {"text": "Italian dinner"}, index=False)
    memory.put(("anna",), "food", {"text": "Loves an Italian dinner"})
    store.wait()
    found = memory.search(("ann",), query="What Italian food would she like for dinner?")
    assert (found[0].key, len(found)) == ("food", 3)
    assert found[0].score > 0
    assert {item.key: item.score for item in found}["secret"] is None


def test_an_item_expires_unless_a_read_renews_it(memory, monkeypatch):
    start = times.now()

    def at(minutes):
        monkeypatch.setattr(times, "now", lambda: start + timedelta(minutes=minutes))

    at(0)
    for key in ("read", "searched", "peeked"):
        memory.put(("a",), key, {"name": key}, ttl=10)
    at(8)
    memory.get(("a",), "read")
    memory.search(("a",), filter={"name": "searched"})
    memory.get(("a",), "peeked", refresh_ttl=False)
    at(12)
    items = memory.search(("a",), refresh_ttl=False)
    assert {(item.key, item.updated_at) for item in items} == {("read", start), ("searched", start)}
    memory.put(("a",), "read", {})
    at(99)
    [item] = memory.search(("a",))
    assert (item.created_at, item.updated_at) == (start, start + timedelta(minutes=12))


def test_a_graph_remembers_across_threads(memory):
    from langgraph.graph import START, StateGraph

    class State(TypedDict):
        said: str
        known: list[str]

    async def remember(state, *, store):
        known = await store.asearch(("memories",), query=state["said"])
        await store.aput(("memories",), state["said"], {"text": state["said"]})
        return {"known": [item.value["text"] for item in known]}

    graph = StateGraph(State).add_node(remember).add_edge(START, "remember").compile(store=memory)
    assert asyncio.run(graph.ainvoke({"said": "I like tea"}))["known"] == []
    assert asyncio.run(graph.ainvoke({"said": "What do I like?"}))["known"] == ["I like tea"]


def test_a_search_stays_in_a_namespace_that_is_named_like_a_source(store):
    from pinpack.adapters.langgraph import PinpackStore

    ours, theirs = PinpackStore(store, source="memories"), PinpackStore(store, source="other")
    ours.put(("memories", "bob"), "k", {"text": "no meat"})
    theirs.put(("memories", "eve"), "k", {"text": "no meat"})
    assert ours.search(("bob",), query="meat") == ours.search(("eve",), query="meat") == []


def test_a_read_never_makes_the_reader_an_items_author(store, monkeypatch):
    from pinpack.adapters.langgraph import PinpackStore

    ann, bob = (PinpackStore(store.acting_as(name)) for name in ("ann", "bob"))
    ann.put(("notes",), "k", {"text": "Ann's own"}, ttl=60)
    later = times.now() + timedelta(minutes=30)
    monkeypatch.setattr(times, "now", lambda: later)
    for reader in (bob, PinpackStore(store)):
        assert reader.get(("notes",), "k")
    assert store.forget(author="ann") == 2
    assert bob.get(("notes",), "k") is None


def test_deleting_what_another_has_just_deleted_does_nothing(store, memory, monkeypatch):
    memory.put(("notes",), "k", {"text": "Soon gone"})
    current = memory._current

    def overtaken(key):
        record = current(key)
        store.retire(key)
        return record

    monkeypatch.setattr(memory, "_current", overtaken)
    memory.delete(("notes",), "k")
    assert memory.search(("notes",)) == []
