"""Random histories of writes, contests, rules, reviews, ingests, erasures and clock moves, against the model."""

import os
import random
from functools import partial

import pytest

from pinpack.core import times
from tests.promises.game import GROUPS, Game
from tests.promises.reference import OWNER, UNTRUSTED

SEEDS = range(int(os.environ.get("PINPACK_MODEL_SEEDS", "6")))
STEPS = 110


@pytest.mark.parametrize("seed", SEEDS)
def test_the_store_does_what_the_model_does(store, monkeypatch, tmp_path, seed):
    rng = random.Random(seed)
    game = Game(store, rng)
    monkeypatch.setattr(times, "now", lambda: game.now)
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
        partial(game.ingest, tmp_path): 4,
    }
    for step, move in enumerate(rng.choices(list(weights), list(weights.values()), k=STEPS)):
        move()
        game.compare_quarantine()
        for caller in (OWNER, rng.choice([*GROUPS, UNTRUSTED])):
            game.compare_reads(caller)
            game.compare_pins(caller)
            if step % 4 == 3:
                game.compare_recall(caller)
    assert game.model.head > 20
