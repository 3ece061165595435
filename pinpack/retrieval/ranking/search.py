"""All the search legs for one query, each on a scale that doesn't depend on the size of the store."""

from dataclasses import replace
from datetime import date
from functools import partial
from typing import NamedTuple

import numpy as np

from pinpack.core.times import DAY_MICROS
from pinpack.core.zones import today_in, zone_named
from pinpack.retrieval.embedders import Vector
from pinpack.retrieval.query import Query
from pinpack.retrieval.ranking.code_search import CodeMatches, best_named_files, search_code
from pinpack.retrieval.ranking.days import NEAR_ENOUGH, in_any_zone, is_in_period, nearness_of, spans_of
from pinpack.retrieval.ranking.legs import NO_LEG, Leg, best_scores, search_leg
from pinpack.retrieval.ranking.searcher import Searcher
from pinpack.retrieval.ranking.signals import Matches, by_named_author, strength_of
from pinpack.retrieval.ranking.topic import Coverage, coverage_of, is_on_topic_by_words
from pinpack.retrieval.text.intent import WORDS_FOR_WORK, Intent, asks_for_work
from pinpack.retrieval.text.languages import ENGLISH, language_of
from pinpack.retrieval.text.parse_query import ParsedQuery, parse_query
from pinpack.retrieval.visibility.columns import Floats, Ints, Mask, distinct
from pinpack.retrieval.visibility.view import Focus, View

# A leg's score at this rank is its zero.
_ZERO_RANK = 200
_COSINE_NOISE = 0.12
# A query is on topic if one of the best chunks has this share of its words.
_LEAST_COVERAGE = 0.5
# In a query with more terms than this, an identifier that matches doesn't show that the query is on topic.
_MOST_TERMS_BESIDE_IDENTIFIER = 12
_MOST_YEARS = 45
_MOST_YEARS_AHEAD = 5
_FEW_IN_FOCUS = 20
# A part counts in full if its best BM25 score is this share of the whole query's.
_FULL_PART_SHARE = 0.4
_LEADING_CHUNKS = 5
_CHUNKS_FOR_LANGUAGE = 3
# A search among the named authors and days counts for less, since the best of a few records may be a poor match.
_FOCUS_FACTOR = 0.5
_USUAL_BEST_MEANING = 0.3
_MOST_OF_THE_VECTORS = 0.9


class Meaning(NamedTuple):
    """The query's vector, and the factor and offset that put its model's cosines on the default model's scale."""

    vector: Vector
    of_parts: list[Vector]
    """One for each part of the query, or none."""
    calibration: tuple[float, float]
    may_be_unread: bool
    """The model reads only English, and the query doesn't show that it is English."""


class Words(NamedTuple):
    """What is found without the query's vector."""

    lexical: Leg
    of_parts: list[Leg]
    identifiers: Leg
    coverage: Coverage
    code: CodeMatches | None


class _PartLegs(NamedTuple):
    words: Leg
    meaning: Leg
    on_topic: bool


def parse_in(view: View, query: Query) -> ParsedQuery:
    """Read the query with the names and the years that this view has."""
    names = view.authors_called if query.ranking.reads_authors else lambda word: ()
    zone = zone_named(query.timezone)
    today = today_in(zone, query.today_micros)
    years = _likely_years(view.years, today)
    if query.run and asks_for_work(query.text):
        return replace(parse_query(WORDS_FOR_WORK, names, today, years), intent=Intent.WORK)
    reads_code = view.repositories is not None
    config = query.ranking
    parsed = parse_query(
        query.text,
        names,
        today,
        years,
        reads_dates=config.reads_dates,
        reads_code=reads_code,
        reads_parts=config.reads_parts,
    )
    return replace(parsed, zone=zone)


def _likely_years(years: range, today: date) -> range:
    """Those that a date without a year may mean. One record with a wrong date must not push out all the others."""
    stop = min(years.stop, today.year + _MOST_YEARS_AHEAD + 1)
    return range(max(years.start, stop - _MOST_YEARS), stop)


def search_words(searcher: Searcher, parsed: ParsedQuery) -> Words:
    view = searcher.view
    lexical = search_leg(searcher.index, view, parsed.terms | parsed.inflections, searcher.query.depth)
    identifiers = search_leg(searcher.index, view, parsed.identifiers, _ZERO_RANK)
    code = None
    if parsed.code and view.repositories:
        code = search_code(searcher, view.repositories, parsed, parsed.code)
    of_parts = [searcher.search(part.terms, _ZERO_RANK) for part in parsed.parts]
    return Words(lexical, of_parts, _share_of_best(identifiers), coverage_of(searcher, parsed, lexical), code)


def gather(searcher: Searcher, parsed: ParsedQuery, words: Words, meaning: Meaning | None) -> Matches:
    """Search by vector too, and put what all the legs found side by side."""
    view = searcher.view
    dense = _dense_leg(searcher, view, meaning)
    is_unread = meaning is not None and meaning.may_be_unread and _finds_foreign_text(searcher, dense)
    if is_unread:
        meaning = None
        dense = NO_LEG
    word_legs = [_share_of_best(words.lexical)]
    meaning_legs = [_above_noise(dense)]
    parts = _part_legs(searcher, words, meaning)
    word_legs += [part.words for part in parts]
    meaning_legs += [part.meaning for part in parts]
    focus = _view_in_focus(view, parsed, words.lexical, dense)
    if focus is not None:
        focus_words = search_leg(searcher.index, focus, parsed.terms | parsed.inflections, searcher.query.depth)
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
        or (meaning is not None and bool(meaning.of_parts) and any(part.on_topic for part in parts))
        or words.coverage.of_terms >= _LEAST_COVERAGE
        or (is_unread and is_on_topic_by_words(searcher, parsed, words.lexical))
        or _names_code(words)
        or (Intent.WORK in parsed.intent and len(words.lexical.slots) > 0)
        or (not is_unread and bool((unembedded & (by_words > 0.5)).any()))
        or (len(words.identifiers.slots) > 0 and len(parsed.terms) <= _MOST_TERMS_BESIDE_IDENTIFIER)
        or bool(is_in_period(view, parsed, view.record[slots]).any())
    )
    has_meaning = meaning is not None and view.vector_share > _MOST_OF_THE_VECTORS
    best_cosine = float(dense.scores.max(initial=0)) if has_meaning else None
    return Matches(slots, by_words, by_meaning, by_identifier, _leads_of(view, slots, parts), on_topic, best_cosine)


def _part_legs(searcher: Searcher, whole: Words, meaning: Meaning | None) -> list[_PartLegs]:
    full_score = max(_FULL_PART_SHARE * whole.lexical.scores.max(initial=0), 1e-9)
    parts = []
    for number, words in enumerate(whole.of_parts):
        own_meaning = meaning._replace(vector=meaning.of_parts[number]) if meaning and meaning.of_parts else None
        dense = _dense_leg(searcher, searcher.view, own_meaning)
        # A part whose words hardly match, such as a greeting, must not make much of its best match.
        weight = min(words.scores.max(initial=0) / full_score, 1)
        on_topic = dense.scores.max() >= searcher.query.ranking.least_best_cosine if len(dense.slots) else weight == 1
        shares = _share_of_best(words)
        parts.append(_PartLegs(Leg(shares.slots, shares.scores * weight), _above_noise(dense), bool(on_topic)))
    return parts


def _leads_of(view: View, slots: Ints, parts: list[_PartLegs]) -> Floats:
    """1 for the best chunk of a part, a half for its second, and so on."""
    leads = np.zeros(len(slots))
    for part in parts:
        if part.on_topic:
            strength = strength_of(best_scores(slots, [part.words]), best_scores(slots, [part.meaning]))
            best = view.best(slots, strength.round(6), _LEADING_CHUNKS)
            leads[best] = np.maximum(leads[best], (strength[best] > 0) / np.arange(1, len(best) + 1))
    return leads


def _finds_foreign_text(searcher: Searcher, dense: Leg) -> bool:
    """To a model that reads only English, all texts in another language look alike, and like any query in it."""
    texts = [text for _, text in searcher.best_texts(dense, _CHUNKS_FOR_LANGUAGE)]
    return language_of(" ".join(texts)) not in (None, ENGLISH)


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
    found_slots = distinct(np.append(lexical.slots, dense.slots))
    found = np.count_nonzero(_is_in_focus(view, parsed, view.record[found_slots]))
    if found >= _FEW_IN_FOCUS:
        return None
    focus = Focus(parsed.authors or None, in_any_zone(spans_of(parsed.periods, near=True)))
    view.load_first(focus, _FEW_IN_FOCUS, passes=partial(_is_in_focus, view, parsed))
    if focus.times:
        firsts, lasts = np.array(focus.times).T[:, :, None]
        is_wanted_day = ((firsts < view.day_starts + DAY_MICROS) & (view.day_starts <= lasts)).any(axis=0)
        records = view.records_with("day", np.flatnonzero(is_wanted_day))
    else:
        records = view.records_with("author", view.catalog.authors.numbers_of(parsed.authors))
    named = view.slots_of(records[_is_in_focus(view, parsed, records)])
    return view.narrowed(named, focus) if found < len(named) else None


def _is_in_focus(view: View, parsed: ParsedQuery, records: Ints) -> Mask:
    is_in_focus = np.ones(len(records), bool)
    if parsed.authors:
        is_in_focus &= by_named_author(view, parsed, records)
    if parsed.periods:
        is_in_focus &= nearness_of(view, parsed, records) > NEAR_ENOUGH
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
