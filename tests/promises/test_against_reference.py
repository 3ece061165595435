"""Random histories of writes, contests, rules, reviews, ingests, erasures and clock moves, against the model."""

import os
import random
from functools import partial

import pytest

from pinpack.core import times
from tests.promises.game import GROUPS, Game
from tests.promises.reference import OWNER, UNTRUSTED
from tests.support.builders import put

SEEDS = range(int(os.environ.get("PINPACK_MODEL_SEEDS", "6")))
STEPS = 110


@pytest.mark.parametrize("seed", SEEDS)
def test_the_store_does_what_the_model_does(store, monkeypatch, tmp_path, seed):
    game = Game(store, random.Random(seed))
    monkeypatch.setattr(times, "now", lambda: game.now)
    for _ in moves_of(game, tmp_path, STEPS):
        pass
    assert game.model.head > 20


@pytest.mark.parametrize(("store", "steps"), [("folder", 40), ("postgres", 15)], indirect=["store"])
def test_spaces_with_the_same_keys_agents_and_groups_do_what_their_models_do(store, steps, monkeypatch, tmp_path):
    games = [
        Game(store.space(name, create=name != "default"), random.Random(name)) for name in ("default", "acme", "ACME")
    ]
    turns = [moves_of(game, put(tmp_path / str(number), {"a": ""}), steps) for number, game in enumerate(games)]
    for _ in range(steps):
        for game, moves in zip(games, turns, strict=True):
            monkeypatch.setattr(times, "now", lambda game=game: game.now)
            next(moves)
    assert all(game.model.head > steps // 4 for game in games)


def moves_of(game, folder, steps):
    """Make a move, compare the store with the model, and yield."""
    rng = game.rng
    weights = {
        game.write: 28,
        game.tick: 6,
        game.settle: 2,
        game.forget: 3,
        game.change_rules: 3,
        game.extract: 2,
        game.write_untrusted: 5,
        game.approve: 2,
        game.reject: 1,
        partial(game.ingest, folder): 4,
    }
    for step, move in enumerate(rng.choices(list(weights), list(weights.values()), k=steps)):
        move()
        game.compare_quarantine()
        for caller in (OWNER, rng.choice([*GROUPS, UNTRUSTED])):
            game.compare_reads(caller)
            game.compare_pins(caller)
            if step % 4 == 3:
                game.compare_recall(caller)
        yield
