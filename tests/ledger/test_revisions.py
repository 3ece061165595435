"""A copy of the ledger's rows that follows `revisions_between` stays equal to one that is read anew."""

import random

import pytest

from pinpack.core import times
from pinpack.ledger import generations
from pinpack.ledger.generations import Revisions, revisions_between
from pinpack.ledger.index_feed import read_growth, read_growth_at, read_points
from pinpack.ledger.ledger import read_state
from pinpack.ledger.rows import LATEST
from tests.promises.game import RULES, Game
from tests.promises.reference import OWNER
from tests.support.builders import fresh_store


def since(store, generation):
    with store._local.ledger.database.read_transaction() as transaction:
        return revisions_between(transaction, generation, read_state(transaction).generation)


def point_ids(transaction, after=0):
    return {point.id for point in read_points(transaction, "", after, LATEST, LATEST)}


class Copy:
    def __init__(self):
        self.head_seq = self.generation = self.last_point = 0
        self.records = set()
        self.links = set()
        self.points = set()

    def follow_and_compare(self, transaction):
        state = read_state(transaction)
        revised = revisions_between(transaction, self.generation, state.generation)
        again = read_growth_at(transaction, revised.seqs)
        new = read_growth(transaction, self.head_seq, state.head_seq)
        self.records = {row for row in self.records if row[0] not in revised.seqs} | {*again.records, *new.records}
        self.links = {row for row in self.links if row[0] not in revised.seqs} | {*again.links, *new.links}
        self.points = (self.points - revised.points) | point_ids(transaction, self.last_point)
        self.last_point = max([self.last_point, *self.points])
        self.head_seq, self.generation = state.head_seq, state.generation

        whole = read_growth(transaction, 0, state.head_seq)
        assert (self.records, self.links) == (set(whole.records), set(whole.links))
        assert self.points == point_ids(transaction) == {row[2] for row in whole.chunks}
        assert state.embedded_point in {0, *self.points}


@pytest.mark.parametrize("seed", range(3))
def test_a_copy_follows_erasures_and_compactions(store, monkeypatch, seed):
    rng = random.Random(seed)
    game = Game(store, rng)
    monkeypatch.setattr(times, "now", lambda: game.now)
    copy = Copy()

    def compare():
        with store._local.ledger.database.read_transaction() as transaction:
            copy.follow_and_compare(transaction)

    def forget():
        for record in store.records()[:1]:
            assert store.forget(record.key) == game.model.forget(OWNER, key=record.key)

    for _ in range(80):
        [move] = rng.choices([game.write, game.tick, game.forget, forget, compare], weights=[14, 2, 3, 1, 4])
        move()
    compare()
    store.set_rules({"rule": [*RULES, {"keep_versions": 1}]})
    assert store.compact().records > 0
    compare()
    assert copy.generation > 2


@pytest.mark.parametrize("store", ["folder", "postgres"], indirect=True)
def test_the_records_that_an_erasure_changes_are_named_and_no_point_id_returns(store):
    store.write("Older.", key="k", author="bob", time="2024-01-01")
    store.write("A note.", key="note", mentions=["gone"])
    store.write("Untouched.")
    store.write("Newer.", key="k", author="ann", readers=["hr"])
    store.write("Gone.", key="gone", author="ann")
    store.wait()
    store.forget(author="ann")
    assert since(store, 0) == Revisions(seqs={1, 2, 4, 5}, points={4, 5})
    assert since(store, 1) == Revisions(seqs=set(), points=set())

    last = store.write("The next.")
    store.wait()
    state = store._local.ledger.state()
    assert (state.embedded_point, state.covered_seq) == (6, last.seq)


def test_what_cannot_be_told_is_none(store, monkeypatch, tmp_path):
    monkeypatch.setattr(generations, "KEPT_GENERATIONS", 2)
    monkeypatch.setattr(generations, "MOST_ROWS", 5)
    store.write_many({"text": f"Note {n}.", "key": f"k{n}", "run": f"r{n // 3}"} for n in range(12))
    for key in ("k0", "k1", "k2"):
        store.forget(key)
    assert [since(store, generation) is not None for generation in range(4)] == [False, True, True, True]
    store.forget(run="r1")
    assert since(store, 3) is None
    store.reindex()
    store.forget("k6")
    assert since(store, 4).seqs == {7}

    store.forget("k11")
    store.export(tmp_path / "export")
    with fresh_store() as copy:
        copy.import_(tmp_path / "export")
        assert since(copy, 0) is None
        copy.write("New.")
        with copy._local.ledger.database.read_transaction() as transaction:
            assert max(point_ids(transaction)) == 13
