"""The candidates for a query, and what is known of each. docs/ranking.md says what the signals mean."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pinpack.core.records import Trait
from pinpack.retrieval.ranking.days import is_in_period, nearness_of, spans_of
from pinpack.retrieval.ranking.searcher import Searcher
from pinpack.retrieval.text.names import titles_in
from pinpack.retrieval.text.parse_query import ParsedQuery
from pinpack.retrieval.text.terms import query_vector
from pinpack.retrieval.visibility.bursts import Bursts, bursts_around
from pinpack.retrieval.visibility.columns import Floats, Ints, Mask, distinct, is_among, ranges
from pinpack.retrieval.visibility.view import View
from pinpack.retrieval.weights import RankingConfig

_REACH_TURNS = 16
_TITLES_READ = 24
_FEW_OF_ONE_TITLE = 4
# From the first of these sizes to the second, a burst turns from one discussion into a meeting with many.
_LONG_BURST_TURNS = 90, 400
# A match counts for a third at this distance.
_STRETCH_TURNS = 8
_GREATEST_RARITY = 4.0


@dataclass(frozen=True, slots=True)
class Matches:
    """What the search legs found. The arrays run over `slots`, which are in order."""

    slots: Ints
    words: Floats
    meaning: Floats
    identifier: Floats
    leads_part: Floats
    on_topic: bool
    """False when the best that was found is no better than chance."""
    best_cosine: float | None
    """None while many of the chunks have no vector."""


class Candidates(NamedTuple):
    slots: Ints
    signals: dict[str, Floats]
    is_relevant: Mask
    """The candidate is a good match, or stands near one."""
    burst: Ints


def candidates_of(view: View, parsed: ParsedQuery, matches: Matches, config: RankingConfig) -> Candidates:
    """The chunks that the legs found, and the start of each record that is near a good one in its burst."""
    bursts = bursts_around(view, view.record[matches.slots])
    is_good = _is_good(view, parsed, matches, config)
    matched_turns = bursts.turns_of(view.record[matches.slots])
    good_turns = distinct(matched_turns[is_good])
    near_turns = _within_reach(bursts, good_turns)
    unmatched_turns = near_turns[~is_among(near_turns, np.sort(matched_turns))]
    neighbours = view.first_slots(bursts.record[unmatched_turns])
    slots = np.sort(np.concatenate([matches.slots, neighbours]))
    turn = bursts.turns_of(view.record[slots])
    matched_at = np.searchsorted(slots, matches.slots)

    def by_candidate(by_match: Floats) -> Floats:
        values = np.zeros(len(slots))
        values[matched_at] = by_match
        return values

    words = by_candidate(matches.words)
    meaning = by_candidate(matches.meaning)
    traits = view.of_chunks("traits", slots)
    tells_time = _has_trait(traits, Trait.TELLS_TIME)
    length = np.log(np.clip(view.tokens_of(view.record[slots]), 4, 200) / 30)
    signals = {
        "base": np.ones(len(slots)),
        "words": words,
        "meaning": meaning,
        "meaning_root": np.sqrt(meaning),
        "identifier": by_candidate(matches.identifier),
        "leads_part": by_candidate(matches.leads_part),
        "named_author": by_named_author(view, parsed, view.record[slots]),
        "named_date": _date_match(view, parsed, slots),
        "length": length,
        "long": np.maximum(length - 1, 0),
        "first_person": _has_trait(traits, Trait.FIRST_PERSON),
        "routine": _has_trait(traits, Trait.ROUTINE),
        "tells_time": tells_time,
        "answers_when": tells_time & parsed.asks_when,
        **_surroundings(bursts, turn, words, meaning, _has_trait(traits, Trait.ASKS)),
    }
    # A weak record gains from a strong neighbour, but a record's weak chunks gain nothing from its strong one.
    is_neighbour = is_among(turn, near_turns) & ~is_among(turn, good_turns)
    is_relevant = (by_candidate(is_good.astype(float)) > 0) | is_neighbour
    as_floats = {name: np.asarray(values, float) for name, values in signals.items()}
    return Candidates(slots, as_floats, is_relevant, bursts.burst[turn])


def title_words(searcher: Searcher, parsed: ParsedQuery, slots: Ints, signals: dict[str, Floats]) -> Floats:
    """The share of its record's title that the query has. Only the titles of the strongest candidates are read."""
    view = searcher.view
    best = view.best(slots, strength_of(signals["words"], signals["meaning"]).round(6), _TITLES_READ)
    records = view.record[slots]
    shares = np.zeros(len(slots))
    if not any(context for context, _ in searcher.texts_at(slots[best[:_FEW_OF_ONE_TITLE]])):
        return shares  # Chat has no titles, and is spared the reading.
    for at, (context, _) in zip(best.tolist(), searcher.texts_at(slots[best]), strict=True):
        terms = {term for title in titles_in(context)[:1] for term in query_vector(title)}
        if terms:
            shares[records == records[at]] = len(terms & parsed.terms.keys()) / len(terms)
    # A title that many records share, such as a thread's subject, doesn't tell them apart.
    records_with_title = len(distinct(records[shares > 0.5]))
    return shares / max(records_with_title / _FEW_OF_ONE_TITLE, 1)


def by_named_author(view: View, parsed: ParsedQuery, records: Ints) -> Mask:
    authors = view.catalog.authors
    is_named = np.zeros(len(authors.values), bool)
    is_named[authors.numbers_of(parsed.authors)] = True
    named: Mask = is_named[view.catalog.records["author"][records]]
    return named


def strength_of(words: Floats, meaning: Floats) -> Floats:
    """Both legs in one number, which says what a match does for the records around it."""
    return 2.5 * words + 10 * meaning


def _is_good(view: View, parsed: ParsedQuery, matches: Matches, config: RankingConfig) -> Mask:
    strength = strength_of(matches.words, matches.meaning)
    is_strong = strength >= max(config.least_strength * strength.max(initial=0), 1e-6)
    is_in_named_period = is_in_period(view, parsed, view.record[matches.slots])
    is_good: Mask = is_strong | (matches.identifier > 0.5) | is_in_named_period
    return is_good


def _has_trait(traits: Ints, trait: Trait) -> Mask:
    return (traits & trait.value) > 0


def _within_reach(bursts: Bursts, turns: Ints) -> Ints:
    """Every turn that is close to one of `turns` and in the same burst, in order and without repeats."""
    burst = bursts.burst[turns]
    first = np.maximum(turns - _REACH_TURNS, bursts.burst_start[burst])
    end = np.minimum(turns + _REACH_TURNS + 1, bursts.burst_start[burst + 1])
    first[1:] = np.maximum(first[1:], end[:-1])
    return ranges(first, end)


def _date_match(view: View, parsed: ParsedQuery, slots: Ints) -> Floats:
    """A period counts for more the fewer records fall in it."""
    if not parsed.periods or not len(slots):
        return np.zeros(len(slots))
    records_in_period = max(view.count_records(spans_of(parsed.periods, near=True)), 1)
    rarity = min(np.log(view.count_records() / records_in_period), _GREATEST_RARITY)
    match: Floats = nearness_of(view, parsed, view.record[slots]) * rarity
    return match


def _surroundings(around: Bursts, turn: Ints, words: Floats, meaning: Floats, asks: Mask) -> dict[str, Floats]:
    """What the records around each candidate say for it. A record is as strong as its best chunk."""
    order = np.argsort(turn, kind="stable")
    turn_starts = np.flatnonzero(np.diff(turn[order], prepend=-1))
    turns = turn[order][turn_starts]
    turn_of_candidate = np.searchsorted(turns, turn)
    begins_burst = np.diff(around.burst[turns], prepend=-1) != 0
    burst_starts = np.flatnonzero(begins_burst)
    bursts = around.burst[turns][burst_starts]
    burst_of_turn = np.cumsum(begins_burst) - 1
    strength = np.maximum.reduceat(strength_of(words, meaning)[order], turn_starts)
    is_question = np.maximum.reduceat(asks[order], turn_starts)

    def of_neighbour(values: Floats, step: int) -> Floats:
        """For each turn, the value of the turn that is `step` further in the same burst, or 0."""
        at = np.minimum(np.searchsorted(turns, turns + step), len(turns) - 1)
        is_neighbour = (turns[at] == turns + step) & (burst_of_turn[at] == burst_of_turn)
        return np.where(is_neighbour, values[at], 0)

    strength_before = of_neighbour(strength, -1)
    by_turn = {
        "after_hit": strength_before,
        "after_stronger_hit": np.maximum(strength_before - strength, 0),
        "after_question": of_neighbour(strength * is_question, -1),
        "two_after_hit": of_neighbour(strength, -2),
        "before_hit": of_neighbour(strength, 1),
        "stretch": _in_stretch(turns, burst_of_turn, strength),
    }
    burst_size = around.burst_start[bursts + 1] - around.burst_start[bursts]
    by_burst = {
        "alone": burst_size == 1,
        "burst_size": np.log(burst_size),
        "long_burst": np.log(np.clip(burst_size, *_LONG_BURST_TURNS) / _LONG_BURST_TURNS[0]),
        "burst_best": np.maximum.reduceat(strength, burst_starts),
        "burst_total": np.log1p(np.add.reduceat(np.expm1(strength), burst_starts)),
        "burst_words": np.maximum.reduceat(np.maximum.reduceat(words[order], turn_starts), burst_starts),
    }
    by_turn |= {name: values[burst_of_turn] for name, values in by_burst.items()}
    return {name: values[turn_of_candidate] for name, values in by_turn.items()}


def _in_stretch(turns: Ints, burst: Ints, strength: Floats) -> Floats:
    """For each turn, how well the turns around it match, as a share of the most. A match that stands alone has 0."""
    reach = 3 * _STRETCH_TURNS
    # The turns are laid on a line, on which no gap is wider than it takes to be out of reach.
    gaps = np.where(np.diff(burst, prepend=-1) == 0, np.diff(turns, prepend=0), reach + 1)
    place = np.cumsum(np.minimum(gaps, reach + 1))
    line = np.zeros(place.max(initial=0) + 1)
    line[place] = strength**2
    closeness = np.exp(-np.abs(np.arange(-reach, reach + 1)) / _STRETCH_TURNS)
    closeness[reach] = 0
    around = np.convolve(line, closeness)[place + reach]
    total = np.where(around > 0, around + strength**2, 0)
    share: Floats = total / max(total.max(initial=0), 1e-9)
    return share
