"""Each signal's part in each candidate's score, for `explain=True`."""

import numpy as np

from pinpack.core.fates import Fate
from pinpack.retrieval.query import Reasons
from pinpack.retrieval.ranking.score import Scored
from pinpack.retrieval.visibility.columns import Floats, Ints
from pinpack.retrieval.visibility.view import View
from pinpack.retrieval.weights import ODDS_POWER, Weights


def reasons_for(view: View, scored: Scored, weights: Weights, *, on_topic: bool) -> list[Reasons]:
    """The reasons of every candidate, best first."""
    order = view.best(scored.slots, scored.scores, len(scored.slots))
    hits = scored.hits_at(view, order)
    signals = _rows(scored.signals, order)
    contributions = _rows(_contributions(scored, weights), order)
    dropped = Fate.TOO_WEAK if on_topic else Fate.OFF_TOPIC
    fates = [None if is_kept else dropped for is_kept in scored.is_kept[order].tolist()]
    return list(map(Reasons, hits, signals, contributions, fates))


def _contributions(scored: Scored, weights: Weights) -> dict[str, Floats]:
    """What each signal adds to the log odds. `base` takes the remainder, so that they add up to the score's."""
    parts = {}
    for name, values in scored.signals.items():
        weight = sum(way.get(name, 0) * share for way, share in zip(weights.values(), scored.shares, strict=True))
        parts[name] = values * weight
    is_linked = np.array([slot in scored.pulls and bool(scored.pulls[slot].via) for slot in scored.slots.tolist()])
    parts |= {
        "link": scored.pull_gain * is_linked,
        "timeline": scored.pull_gain * (1 - is_linked),
        "repeat": scored.repeat_loss,
        "freshness": ODDS_POWER * np.log(scored.freshness),
        "rules": ODDS_POWER * np.log(scored.rule_weight),
    }
    log_odds = np.log(np.maximum(scored.scores, 1e-6)) * ODDS_POWER
    parts["base"] += log_odds - sum(parts.values())
    return parts


def _rows(columns: dict[str, Floats], order: Ints) -> list[dict[str, float]]:
    """One mapping for each candidate, without the values that are 0."""
    table = np.stack(list(columns.values()), axis=1)[order].round(4).tolist()
    return [{name: value for name, value in zip(columns, row, strict=True) if value} for row in table]
