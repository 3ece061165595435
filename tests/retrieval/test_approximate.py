"""Stores above the exact limit, which is set low here."""

from contextlib import ExitStack, closing

import numpy as np
import pytest

import pinpack
from pinpack.core.errors import InvalidInput
from pinpack.core.settings import Settings
from pinpack.retrieval.index.edge import EdgeIndex
from pinpack.retrieval.index.protocol import Checkpoint, IndexIdentity, Point, PointFilter
from pinpack.retrieval.index.worker import is_flush_due
from tests.support.builders import files_holding, folder_of, keys
from tests.support.faults import until

LIMIT = "PINPACK_EXACT_LIMIT"
ALL = PointFilter()


def unit(rows):
    return (rows / np.linalg.norm(rows, axis=-1, keepdims=True)).astype(np.float32)


VECTORS = unit(np.random.default_rng(1).normal(size=(3000, 64)))
QUERY = VECTORS[0]
NEAREST = np.argsort(-(VECTORS @ QUERY)).tolist()


def fill(index, points):
    """The 500 points nearest to the query are of facet 2, and the others of 0 and 1."""
    near = set(NEAREST[:500])
    index.add([Point(point, 2 if point in near else point % 2, {1: 1.0}) for point in points])
    index.add_vectors([(point, VECTORS[point]) for point in points])


def assert_finds_the_best(index, among=ALL):
    best = index.search(QUERY, among, among, 20)
    assert best
    assert index.can_approximate()
    assert index.search(QUERY, among, among, 20, exact=False) == best


@pytest.fixture
def new_index(tmp_path, monkeypatch):
    """A function that gives an empty index with the given limit."""
    with ExitStack() as stack:

        def open_index(limit):
            monkeypatch.setenv(LIMIT, limit)
            index = stack.enter_context(closing(EdgeIndex(tmp_path / "index", Settings.from_environment())))
            index.clear()
            return index

        yield open_index


@pytest.fixture
def reopen(tmp_path, monkeypatch):
    """A function that closes the store if it is open, and opens it with the given limit."""
    with ExitStack() as stack:

        def open_store(limit):
            stack.close()
            monkeypatch.setenv(LIMIT, limit)
            return stack.enter_context(pinpack.open(tmp_path / "store"))

        yield open_store


@pytest.mark.parametrize(
    "among",
    [
        ALL,
        PointFilter((0, 2), frozenset(NEAREST[:5])),
        PointFilter((1,), plus=frozenset(NEAREST[3:6])),
        PointFilter(None, frozenset(NEAREST[:400])),
        PointFilter((), plus=frozenset(NEAREST[-7:])),
    ],
    ids=["all", "most", "far facet", "nearest hidden", "few"],
)
def test_results_are_full_filtered_and_scored_exactly(new_index, among):
    index = new_index("100")
    fill(index, range(1, 3000))
    assert (index.can_approximate(), index.maintain()) == (True, False)
    assert_finds_the_best(index, among)


def test_an_index_that_outgrows_the_limit_compresses_in_steps_across_gaps_and_restarts(new_index):
    index = new_index("2000")
    fill(index, [*range(300, 700), *range(1500, 2001)])
    assert (index.can_approximate(), index.maintain()) == (False, False)
    fill(index, range(2001, 2500))
    for _ in range(3):
        assert (index.maintain(), index.can_approximate()) == (True, False)
    checkpoint = Checkpoint(IndexIdentity(1, "store", 0, "model"), 2499, 2499)
    index.flush(checkpoint)
    index.close()
    assert index.open() == checkpoint
    while index.maintain():
        pass
    fill(index, range(2500, 3000))
    assert (index.can_approximate(), index.count()) == (True, (1900, 1900))
    assert len(index.search(QUERY, ALL, ALL, 3000, exact=False)) == 1900
    assert_finds_the_best(index)


def write_notes(store, count, **fields):
    store.write_many({"text": f"gateway retry note {number}", **fields} for number in range(count))
    store.wait()


def test_a_store_turns_approximate_by_itself_and_stays_so_after_a_restart(tmp_path, monkeypatch):
    monkeypatch.setenv(LIMIT, "20")
    with pinpack.open(tmp_path) as store:
        write_notes(store, 20)
        assert store.pack("gateway").exact
        store.write("The physician treated the patient.", key="doctor")
        store.wait()
        until(lambda: not store.pack("gateway").exact)
        pack = store.pack("gateway")
        assert not pack.exact
        assert store.pack(min_seq=21).exact  # Nothing was searched.
    with pinpack.open(tmp_path) as store:
        again = store.pack("gateway")
        assert (again.exact, again.text) == (False, pack.text)
        assert keys(store.search("medical care by a doctor"))[0] == "doctor"
        store.write("zebra crossing", key="new")
        assert keys(store.search("zebra"))[0] == "new"
        store.wait()
        assert store.doctor(repair=False).findings == []
    monkeypatch.delenv(LIMIT)
    with pinpack.open(tmp_path) as store:
        assert store.pack("gateway").exact


def test_catching_up_finishes_the_compression(reopen, monkeypatch):
    monkeypatch.setattr("pinpack.retrieval.index.edge._COMPRESS_POINTS", 1)
    store = reopen("100")
    write_notes(store, 30)
    assert store.pack("gateway").exact
    store = reopen("10")
    store._local.retriever.catch_up()
    assert not store.pack("gateway").exact


def test_the_limit_counts_what_the_caller_sees_and_unreadable_records_stay_out(reopen):
    store = reopen("0")
    write_notes(store, 15, readers=["ann"], source="ann")
    write_notes(store, 5, source="open")
    store = reopen("10")
    write_notes(store, 1, source="open")
    ann, bob = (store.acting_as(name) for name in ("ann", "bob"))
    assert [ann.pack("gateway").exact, bob.pack("gateway").exact] == [False, True]
    assert ann.pack("gateway", sources=["open"]).exact
    pack = reopen("2").acting_as("bob").pack("gateway")
    assert (pack.exact, {item.source for item in pack.items}) == (False, {"open"})


def test_forget_leaves_no_compressed_vector(reopen):
    store = reopen("0")
    store.write("canary-7731 was here", key="canary")
    store.wait()
    store.pack("canary")
    stored = [path.read_bytes()[:4096].strip(b"\0") for path in folder_of(store).glob("**/*-compressed/**/chunk_0*")]
    [content] = stored
    code = content[16:80]  # These bytes are a part of the canary's compressed vector.
    write_notes(store, 5)
    assert len(code) == 64
    assert files_holding(folder_of(store), code)
    store.forget("canary")
    assert files_holding(folder_of(store), code) == []
    assert not store.pack("gateway").exact


@pytest.mark.parametrize("setting", ["many", "-1"])
def test_a_bad_limit_is_named(reopen, setting):
    write_notes(reopen("10"), 1)
    store = reopen(setting)
    with pytest.raises(InvalidInput, match=LIMIT):
        store.pack("gateway")


def test_a_flush_waits_for_a_lull_but_not_for_ever():
    assert [is_flush_due(seconds, 5) for seconds in (29, 31)] == [False, True]
    assert [is_flush_due(seconds, 0) for seconds in (31, 121)] == [False, True]
