"""The second hop: from a strong hit to the records whose title it names, or that share a rare name with it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pinpack.core.links import MOST_BEARERS
from pinpack.retrieval.ranking.follow_links import Pull
from pinpack.retrieval.ranking.searcher import ChunkText, Searcher
from pinpack.retrieval.text.names import Name, folded_name, has_name, links_in, names_in, title_term, titles_in
from pinpack.retrieval.text.parse_query import ParsedQuery
from pinpack.retrieval.text.terms import Sparse, matches_in, query_vector
from pinpack.retrieval.visibility.columns import Floats, Ints
from pinpack.retrieval.visibility.view import View

_SEEDS = 4
_SEEDS_OF_MENTIONS = 3
_SEED_MOST_BEHIND = 3.0
_MOST_NAMES = 24
# A query with more terms than this says by itself what it is about, so only links are followed.
_MOST_TERMS = 24
_ARRIVALS_PER_SEED = 8
_MOST_TITLES = 4
_MOST_ARRIVALS = 6
_CHUNKS_PER_TITLE = 6
_CHUNKS_OF_MENTIONS = 24
# In a search for a title, the words of a link's path and of the query only choose among its chunks.
_TITLE_WEIGHT = 100.0
_PATH_WEIGHT = 5.0
# A name is not rare if more chunks than this have its rarest word.
_MOST_MENTIONS = 60
# A hit that lacks less than this share of the query needs no record that merely shares a name with it.
_LEAST_REST = 0.1

# A hop's log odds are the sum of these parts. They are set by hand, after a logistic regression on labelled hops.
_BASE = -0.8
_BY_TITLE = 2.0
_AS_LINK = 2.0
_AS_ANY_WORD = -1.5
_SEVERAL_WORDS = 0.9
_FROM_NAMED_SEED = 1.0
# These are multiplied by a share or by log odds.
_PER_SHARE_OF_BEST = 1.5
_PER_SHARE_OF_QUERY = 1.8
_PER_SEED_ODDS = 0.3
_PER_OWN_ODDS = 0.2
# These are multiplied by the logarithm of a count.
_PER_SEED_PLACE = -1.0
_PER_MENTION = -0.45
_PER_BEARER = -0.6
_PER_RIVAL_NAME = -0.4
_PER_QUERY_LENGTH = -0.6
_USUAL_TERMS = 6
# A hop never overtakes the best hit, and is dropped if it is too far behind.
_LEAST_BEHIND = 1.0
_MOST_BEHIND = 5.0

_Counts = dict[int, int]
"""For each term, how many readable chunks have it."""


class _Found(NamedTuple):
    slot: int
    share: float
    """Of the best score of the search that found it."""
    text: ChunkText


class _Arrival(NamedTuple):
    found: _Found
    name: Name
    strength: float
    """How well the name leads here, in log odds."""


@dataclass(frozen=True, slots=True)
class _Seed:
    record: int
    log_odds: float
    is_named: bool
    """The query names its title."""
    names: list[Name]
    """Those that it has, and that are neither the query's nor its own."""
    rest: Sparse
    """The query's terms that it lacks."""


def second_hop(searcher: Searcher, parsed: ParsedQuery, slots: Ints, log_odds: Floats) -> list[Pull]:
    """`slots` and `log_odds` are those of the candidates that match. Only visible records are reached."""
    view = searcher.view
    seeds = _seeds(searcher, parsed, slots, log_odds)
    names = [name for seed in seeds for name in seed.names]
    if not names:
        return []
    name_terms = {term for name in names for term in (title_term(name.folded), *_words_of(name))}
    counts = view.count_having(searcher.index, sorted(name_terms | parsed.terms.keys()))
    shares = _shares_of_query(parsed.terms, counts, view.count_records())

    pulls: dict[int, Pull] = {}
    for place, seed in enumerate(seeds):
        leaving = _leaving(seed, place, parsed)
        arrivals = list(_by_title(searcher, seed, counts))
        if place < _SEEDS_OF_MENTIONS and sum(shares[term] for term in seed.rest) > _LEAST_REST:
            arrivals += _by_mention(searcher, seed, counts)
        for found, name, strength in sorted(arrivals, key=lambda arrival: -arrival.strength)[:_ARRIVALS_PER_SEED]:
            record = int(view.record[found.slot])
            of_record = log_odds[view.record[slots] == record]
            own_odds = float(of_record.max(initial=-searcher.query.ranking.most_behind))
            added = {term for _, term in matches_in("\n".join(found.text), seed.rest, parsed.text)}
            odds = leaving + strength + _PER_OWN_ODDS * own_odds
            odds += _PER_SHARE_OF_QUERY * sum(shares[term] for term in sorted(added))
            odds = round(min(odds, -_LEAST_BEHIND), 6)
            if odds > max(own_odds, pulls[record].log_odds if record in pulls else -_MOST_BEHIND):
                pulls[record] = Pull(found.slot, odds, seed.record, name.written)
    return _strongest(searcher, list(pulls.values()))


def _seeds(searcher: Searcher, parsed: ParsedQuery, slots: Ints, log_odds: Floats) -> list[_Seed]:
    """The best chunk of each of the best records."""
    view = searcher.view
    best: dict[int, int] = {}
    for at in view.best(slots, log_odds.round(6), 3 * _SEEDS).tolist():
        if log_odds[at] >= -_SEED_MOST_BEHIND and len(best) < _SEEDS:
            best.setdefault(int(view.record[slots[at]]), at)
    asked = folded_name(parsed.text)
    seeds = []
    for (record, at), (context, text) in zip(best.items(), searcher.texts_at(slots[list(best.values())]), strict=True):
        titles = titles_in(context)
        names = _names_that_lead_on(view, parsed, record, titles, text)
        names = [name for name in names if not any(has_name(known, name.folded) for known in (asked, *titles))]
        seen = {term for _, term in matches_in(f"{context}\n{text}", parsed.terms, parsed.text)} if names else set()
        rest = {term: weight for term, weight in parsed.terms.items() if term not in seen}
        is_named = any(has_name(asked, title) for title in titles)
        seeds.append(_Seed(record, float(log_odds[at]), is_named, names[:_MOST_NAMES], rest))
    return seeds


def _names_that_lead_on(view: View, parsed: ParsedQuery, record: int, titles: tuple[str, ...], text: str) -> list[Name]:
    if view.repositories and view.repositories.is_member[record]:
        # Code is full of names that say nothing, and a repository's links to files are followed as links.
        return [name for name in links_in(text) if not name.link.startswith(".")] if titles else []
    is_in_thread = bool(view.catalog.records["thread"][record] >= 0)
    # What a named person said in a conversation is found by its author, and takes no second step.
    if len(parsed.terms) > _MOST_TERMS or (is_in_thread and parsed.authors):
        return links_in(text)
    # In a conversation, a word with a capital is mostly a first name or a constant.
    names = names_in(text, also_single_words=not is_in_thread)
    author = view.catalog.authors.values[view.catalog.records["author"][record]]
    return [name for name in names if name.link or not _is_of_a_sender(name, author, text)]


def _is_of_a_sender(name: Name, author: str, text: str) -> bool:
    """Whether the name is that of the hit's author, or of someone whom it quotes. Neither says what it is about."""
    if has_name(folded_name(author), name.folded):
        return True
    return f"{name.written} <" in text or f"{name.written} wrote:" in text


def _shares_of_query(terms: Sparse, counts: _Counts, records: int) -> Sparse:
    """Rare terms have a larger share."""
    values = {term: weight * math.log1p(records / max(counts[term], 1)) for term, weight in terms.items()}
    total = max(sum(values.values()), 1e-9)
    return {term: value / total for term, value in values.items()}


def _leaving(seed: _Seed, place: int, parsed: ParsedQuery) -> float:
    """The log odds with which every hop from this seed starts."""
    length = math.log(max(len(parsed.terms) / _USUAL_TERMS, 1))
    of_seed = _PER_SEED_ODDS * seed.log_odds + _FROM_NAMED_SEED * seed.is_named + _PER_SEED_PLACE * math.log1p(place)
    return _BASE + of_seed + _PER_QUERY_LENGTH * length


def _by_title(searcher: Searcher, seed: _Seed, counts: _Counts) -> Iterator[_Arrival]:
    """Of each record with such a title, the chunk that has most of the rest of the query."""
    key_of = searcher.view.catalog.key_of
    titles = [name for name in seed.names if counts[title_term(name.folded)]]
    for name in sorted(titles, key=lambda name: -_strength_of(name, counts))[:_MOST_TITLES]:
        best: dict[int, _Found] = {}
        in_path = dict.fromkeys(query_vector(name.link), _PATH_WEIGHT)
        for found in _search(searcher, seed, in_path | {title_term(name.folded): _TITLE_WEIGHT}, _CHUNKS_PER_TITLE):
            record = int(searcher.view.record[found.slot])
            if name.folded in titles_in(found.text[0]) and name.may_mean(key_of(record), key_of(seed.record)):
                best.setdefault(record, found)
        # A title should belong to one record, so crowding costs twice as much as it does for a mention.
        strength = _BY_TITLE + _strength_of(name, counts) + 2 * _crowding(len(best), len(titles))
        yield from (_Arrival(found, name, strength) for found in best.values())


def _by_mention(searcher: Searcher, seed: _Seed, counts: _Counts) -> Iterator[_Arrival]:
    """One search, for all the rare names together with the rest of the query."""
    rare = [name for name in seed.names if 1 < _most_mentions(name, counts) <= _MOST_MENTIONS]
    terms: Sparse = {}
    for name in rare:
        words = _words_of(name)
        terms |= {term: weight / len(words) ** 0.5 for term, weight in words.items()}
    chunks = _search(searcher, seed, terms, _CHUNKS_OF_MENTIONS) if rare else []
    threads = searcher.view.catalog.records["thread"]
    own_thread = threads[seed.record]
    if own_thread >= 0:
        # The records of one thread share many names, and are each other's surroundings anyway.
        chunks = [found for found in chunks if threads[searcher.view.record[found.slot]] != own_thread]
    folded_texts = [folded_name("\n".join(found.text)) for found in chunks]
    for name in rare:
        having = [found for found, text in zip(chunks, folded_texts, strict=True) if has_name(text, name.folded)]
        bearers = {int(searcher.view.record[found.slot]) for found in having}
        if len(bearers) <= MOST_BEARERS:
            strength = _strength_of(name, counts) + _crowding(len(bearers), len(rare))
            yield from (_Arrival(found, name, strength + _PER_SHARE_OF_BEST * found.share) for found in having)


def _search(searcher: Searcher, seed: _Seed, terms: Sparse, depth: int) -> list[_Found]:
    """The chunks of other records than the seed's that best match these terms and the rest of the query."""
    view = searcher.view
    slots, scores = searcher.search(terms | seed.rest, depth)
    best = view.best(slots, scores, depth)
    best = best[(view.record[slots[best]] != seed.record) & (view.of_chunks("quoted", slots[best]) == 0)]
    shares = scores[best] / scores[best].max(initial=1e-9)
    return list(map(_Found, slots[best].tolist(), shares.tolist(), searcher.texts_at(slots[best])))


def _strength_of(name: Name, counts: _Counts) -> float:
    if name.link:
        return _AS_LINK
    if name.may_be_a_word:
        return _AS_ANY_WORD
    return _SEVERAL_WORDS * (" " in name.folded) + _PER_MENTION * math.log(max(_most_mentions(name, counts), 1))


def _most_mentions(name: Name, counts: _Counts) -> int:
    """No more chunks have a name than have its rarest word."""
    return min((counts[term] for term in _words_of(name)), default=0)


@lru_cache(maxsize=4096)
def _words_of(name: Name) -> Sparse:
    """The terms by which the name's mentions are found. A page's path, or what may be any word, has none."""
    return {} if name.may_be_a_word or "/" in name.link else query_vector(name.written)


def _crowding(bearers: int, rival_names: int) -> float:
    return _PER_BEARER * math.log(max(bearers, 1)) + _PER_RIVAL_NAME * math.log(rival_names)


def _strongest(searcher: Searcher, pulls: list[Pull]) -> list[Pull]:
    slots = np.array([pull.slot for pull in pulls], np.intp)
    log_odds = np.array([pull.log_odds for pull in pulls])
    return [pulls[at] for at in searcher.view.best(slots, log_odds, _MOST_ARRIVALS)]
