"""All the search legs for one query, each on a scale that doesn't depend on the size of the store."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pinpack.core.times import from_micros
from pinpack.retrieval.embedders import Vector
from pinpack.retrieval.query import Query
from pinpack.retrieval.ranking.code_search import CodeMatches, best_named_files, search_code
from pinpack.retrieval.ranking.legs import NO_LEG, Leg, best_scores, search_leg
from pinpack.retrieval.ranking.searcher import Searcher
from pinpack.retrieval.ranking.signals import NEAR_ENOUGH, Matches, by_named_author, nearness, spans_of
from pinpack.retrieval.ranking.topic import Coverage, coverage_of
from pinpack.retrieval.text.intent import WORDS_FOR_WORK, Intent, asks_for_work
from pinpack.retrieval.text.parse_query import ParsedQuery, parse_query
from pinpack.retrieval.visibility.columns import Ints, Mask, distinct
from pinpack.retrieval.visibility.view import Focus, View

# A leg's score at this rank is its zero.
_ZERO_RANK = 200
_COSINE_NOISE = 0.12
# A query is on topic if one of the best chunks has this share of its words.
_LEAST_COVERAGE = 0.5
# In a query with more terms than this, an identifier that matches doesn't show that the query is on topic.
_MOST_TERMS_BESIDE_IDENTIFIER = 12
_FEW_IN_FOCUS = 20
# The best of a few records says less than the best of all.
_FOCUS_FACTOR = 0.5
_USUAL_BEST_MEANING = 0.3
_MOST_OF_THE_VECTORS = 0.9


class Meaning(NamedTuple):
    """The query's vector, and the factor and offset that put its model's cosines on the default model's scale."""

    vector: Vector
    calibration: tuple[float, float]


class Words(NamedTuple):
    """What is found without the query's vector."""

    lexical: Leg
    identifiers: Leg
    coverage: Coverage
    code: CodeMatches | None


def parse_in(view: View, query: Query) -> ParsedQuery:
    """Read the query with the names and the years that this view has."""
    names = view.authors_called if query.ranking.reads_authors else lambda word: ()
    today = from_micros(query.today_micros).date()
    if query.run and asks_for_work(query.text):
        return replace(parse_query(WORDS_FOR_WORK, names, today, view.years), intent=Intent.WORK)
    reads_code = view.repositories is not None
    return parse_query(
        query.text, names, today, view.years, reads_dates=query.ranking.reads_dates, reads_code=reads_code
    )


def search_words(searcher: Searcher, parsed: ParsedQuery) -> Words:
    view = searcher.view
    lexical = search_leg(searcher.index, view, parsed.terms, searcher.query.depth)
    identifiers = search_leg(searcher.index, view, parsed.identifiers, _ZERO_RANK)
    code = None
    if parsed.code and view.repositories:
        code = search_code(searcher, view.repositories, parsed, parsed.code)
    return Words(lexical, _share_of_best(identifiers), coverage_of(searcher, parsed, lexical), code)


def gather(searcher: Searcher, parsed: ParsedQuery, words: Words, meaning: Meaning | None) -> Matches:
    """Search by vector too, and put what all the legs found side by side."""
    view = searcher.view
    dense = _dense_leg(searcher, view, meaning)
    word_legs = [_share_of_best(words.lexical)]
    meaning_legs = [_above_noise(dense)]
    focus = _view_in_focus(view, parsed, words.lexical, dense)
    if focus is not None:
        focus_words = search_leg(searcher.index, focus, parsed.terms, searcher.query.depth)
        word_legs.append(_from_focus(_share_of_best(focus_words)))
        meaning_legs.append(_from_focus(_above_noise(_dense_leg(searcher, focus, meaning))))

    found = [leg.slots for leg in (*word_legs, *meaning_legs, words.identifiers)]
    slots = distinct(np.concatenate([*found, *_found_as_code(view, words.code)]))
    by_words = best_scores(slots, word_legs)
    by_meaning = best_scores(slots, meaning_legs)
    by_identifier = best_scores(slots, [words.identifiers]) * parsed.identifier_share**2
    # A chunk that has no vector yet is given the meaning that usually goes with its words.
    unembedded = ~view.has_vector(slots) | (meaning is None)
    by_meaning = np.where(unembedded, by_words * max(by_meaning.max(initial=0), _USUAL_BEST_MEANING), by_meaning)

    on_topic = (
        dense.scores.max(initial=0) >= searcher.query.ranking.least_best_cosine
        or words.coverage.of_terms >= _LEAST_COVERAGE
        or _names_code(words)
        or (Intent.WORK in parsed.intent and len(words.lexical.slots) > 0)
        or bool((unembedded & (by_words > 0.5)).any())
        or (len(words.identifiers.slots) > 0 and len(parsed.terms) <= _MOST_TERMS_BESIDE_IDENTIFIER)
        or bool(nearness(parsed.periods, view.of_records("time", slots)).max(initial=0) == 1)
    )
    has_meaning = meaning is not None and view.vector_share > _MOST_OF_THE_VECTORS
    best_cosine = float(dense.scores.max(initial=0)) if has_meaning else None
    return Matches(slots, by_words, by_meaning, by_identifier, on_topic, best_cosine)


def _names_code(words: Words) -> bool:
    """Code seldom has a high cosine with a question, so its names and words are enough to be on topic."""
    if words.code is None:
        return False
    return len(words.code.legs["defines"].slots) > 0 or words.coverage.of_telling_words >= _LEAST_COVERAGE


def _found_as_code(view: View, code: CodeMatches | None) -> list[Ints]:
    if code is None:
        return []
    named_files = np.array(best_named_files(view, code.files), np.intp)
    return [view.first_slots(named_files), *(leg.slots for leg in code.legs.values())]


def _dense_leg(searcher: Searcher, view: View, meaning: Meaning | None) -> Leg:
    if meaning is None:
        return NO_LEG
    slots, cosines = search_leg(searcher.index, view, meaning.vector, searcher.query.depth)
    factor, offset = meaning.calibration
    return Leg(slots, cosines * factor + offset)


def _view_in_focus(view: View, parsed: ParsedQuery, lexical: Leg, dense: Leg) -> View | None:
    """The view of the named authors and days, if a search of everything has passed most of them over."""
    if not parsed.authors and not parsed.periods:
        return None
    found = np.count_nonzero(_is_in_focus(view, parsed, view.record[distinct(np.append(lexical.slots, dense.slots))]))
    if found >= _FEW_IN_FOCUS:
        return None
    focus = Focus(parsed.authors or None, spans_of(parsed.periods, near=True) or None)
    view.load_first(focus, _FEW_IN_FOCUS)
    if parsed.periods:
        records = view.records_with("day", np.flatnonzero(nearness(parsed.periods, view.day_starts) > NEAR_ENOUGH))
    else:
        records = view.records_with("author", view.catalog.authors.numbers_of(parsed.authors))
    named = view.slots_of(records[_is_in_focus(view, parsed, records)])
    return view.narrowed(named, focus) if found < len(named) else None


def _is_in_focus(view: View, parsed: ParsedQuery, records: Ints) -> Mask:
    is_in_focus = np.ones(len(records), bool)
    if parsed.authors:
        is_in_focus &= by_named_author(view, parsed, records)
    if parsed.periods:
        is_in_focus &= nearness(parsed.periods, view.catalog.records["time"][records]) > NEAR_ENOUGH
    return is_in_focus


def _from_focus(leg: Leg) -> Leg:
    return Leg(leg.slots, leg.scores * _FOCUS_FACTOR)


def _zero_of(leg: Leg) -> float:
    if len(leg.scores) < _ZERO_RANK:
        return 0.0
    return float(np.partition(leg.scores, -_ZERO_RANK)[-_ZERO_RANK])


def _share_of_best(leg: Leg) -> Leg:
    """Scale BM25 from 0 at the leg's zero to 1 for its best."""
    best = leg.scores.max(initial=0)
    # The zero is kept below the best, so that the chunks of a leg that is all one tie get 1 and not 0.
    zero = min(_zero_of(leg), 0.8 * best)
    above_zero = np.maximum(leg.scores - zero, leg.scores / 1000)
    return Leg(leg.slots, above_zero / max(best - zero, 1e-9))


def _above_noise(leg: Leg) -> Leg:
    noise = max(_zero_of(leg), _COSINE_NOISE)
    return Leg(leg.slots, np.maximum(leg.scores - noise, 0))
