"""A catalog and views that have followed each change answer as those that are made anew, or loaded from a file."""

import random
import shutil

import pytest

import pinpack
from pinpack.core import times
from pinpack.retrieval.visibility import catalog_follower
from tests.promises.game import Game
from tests.support.faults import fill, overwrite


def answers(game):
    """What each caller finds, and with which scores."""
    game.store.wait()
    return [
        [(item.seq, item.score) for item in handle.search("gateway w3x w20x", limit=500, **filters)]
        for handle in game.handles.values()
        for filters in ({}, {"authors": ["ann"]})
    ]


@pytest.mark.parametrize("seed", range(3))
def test_following_gives_what_starting_over_gives(store, monkeypatch, tmp_path, seed):
    rng = random.Random(seed)
    game = Game(store, rng)
    monkeypatch.setattr(times, "now", lambda: game.now)
    moves = [game.write, game.extract, game.tick, game.forget, game.change_rules, lambda: game.ingest(tmp_path)]
    for _ in range(3):
        for move in rng.choices(moves, weights=[14, 1, 2, 2, 1, 2], k=14):
            move()
            for handle in game.handles.values():
                handle.search("gateway")
                handle.search("gateway", authors=["ann"])
        followed = answers(game)
        store._local.retriever.rebuild()
        assert any(followed)
        assert answers(game) == followed


@pytest.fixture
def saved(tmp_path, monkeypatch):
    """The folder of a closed store with a saved catalog, and the text of its pack."""
    monkeypatch.setattr(catalog_follower, "_LEAST_UNSAVED_RECORDS", 1)
    with pinpack.open(tmp_path / "store") as store:
        text = fill(store)
    assert (tmp_path / "store/index/catalog").exists()
    return tmp_path / "store", text


def test_a_saved_catalog_spares_reading_the_ledger(saved, monkeypatch):
    folder, text = saved
    monkeypatch.setattr(catalog_follower, "read_growth", None)
    with pinpack.open(folder) as store:
        assert store.pack("gateway").text == text


def test_a_damaged_catalog_is_passed_over(saved):
    folder, text = saved
    overwrite(folder / "index/catalog", 300, 20)
    with pinpack.open(folder) as store:
        assert store.pack("gateway").text == text


def test_an_outdated_catalog_catches_up(saved, tmp_path):
    folder, _ = saved
    shutil.copy(folder / "index/catalog", tmp_path)
    with pinpack.open(folder) as store:
        store.forget("note/3")
        store.write("The gateway is private now.", key="note/4", readers=["hr"])
        store.wait()
        text = store.acting_as("ann").pack("gateway").text
    shutil.copy(tmp_path / "catalog", folder / "index")
    with pinpack.open(folder) as store:
        assert store.acting_as("ann").pack("gateway").text == text
