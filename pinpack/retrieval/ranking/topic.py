"""Whether the store has anything on a query's topic, and which of the query's words it lacks."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from pinpack.retrieval.query import Hit
from pinpack.retrieval.ranking.legs import Leg
from pinpack.retrieval.ranking.searcher import Searcher
from pinpack.retrieval.text.intent import VERSION, Intent
from pinpack.retrieval.text.languages import LATIN_LANGUAGES, language_of
from pinpack.retrieval.text.parse_query import ASIDE_WEIGHT, ParsedQuery
from pinpack.retrieval.text.terms import Sparse, document_vector, inflection_terms, matches_in

_BEST_CHUNKS = 3
_CHUNKS_PER_PROBE = 8
_MOST_TELLING_WORDS = 16
LEAST_CHUNKS = 100
# These bounds were set on questions with and without an answer. docs/evaluation.md says what they catch.
_MOST_WORDS_IN_DOUBT = 7
_LEAST_SHARE_OF_NAMES = 0.25
_COVERAGE_DESPITE_A_NAME = 0.7
_COSINE_DESPITE_A_NAME = 0.6
_LOW_COVERAGE = 0.5
_COSINE_DESPITE_A_WORD = 0.46
_LOW_COSINE = 0.38
_LEAST_SHARE_OF_WORDS = 0.2
_LEAST_SHARE_OF_KNOWN_WORDS = 0.35


class Coverage(NamedTuple):
    of_terms: float
    """The largest share of the query's terms, by weight, that one of the best chunks has."""
    of_telling_words: float
    unseen_words: tuple[str, ...]
    """The telling words that the best chunks lack, as the query writes them."""
    is_of_a_small_store: bool
    """A few pages lack most ordinary words, so there such a word's absence says nothing."""


class Doubt(NamedTuple):
    is_doubtful: bool
    """Whether the best hit is unlikely to answer."""
    missing_words: tuple[str, ...]
    """The telling words that no visible chunk has. They may be left out if there is a hit and no doubt."""


def coverage_of(searcher: Searcher, parsed: ParsedQuery, lexical: Leg) -> Coverage:
    telling = dict.fromkeys(parsed.telling_words.values(), 1.0)
    in_chunks = _terms_in_best(searcher, parsed, parsed.terms | telling, lexical, _BEST_CHUNKS)
    of_terms = max((_share(parsed.terms, found) for found in in_chunks), default=0.0)
    of_telling_words = max((_share(telling, found) for found in in_chunks), default=0.0)
    is_small = searcher.view.size < LEAST_CHUNKS
    # A long text always has words that occur nowhere else, and only in English is it known which words tell.
    if len(telling) > _MOST_TELLING_WORDS or parsed.is_foreign:
        return Coverage(of_terms, of_telling_words, (), is_small)
    seen = set().union(*in_chunks)
    unseen_words = tuple(word for word, term in parsed.telling_words.items() if term not in seen)
    return Coverage(of_terms, of_telling_words, unseen_words, is_small)


def is_on_topic_by_words(searcher: Searcher, parsed: ParsedQuery, lexical: Leg) -> bool:
    """Whether one of the best chunks has enough of the query's words, in any form. Rare words count for more."""
    view = searcher.view
    records = view.count_records()
    counts = view.count_having(searcher.index, sorted(parsed.terms | parsed.inflections))
    as_typed = {term: weight for term, weight in parsed.terms.items() if weight > ASIDE_WEIGHT}
    # A few pages lack most ordinary words, so there only the words that occur at all count.
    least_share = _LEAST_SHARE_OF_WORDS if view.size >= LEAST_CHUNKS else 0
    for context, text in searcher.best_texts(lexical, _BEST_CHUNKS):
        searched = f"{context}\n{text}"
        language = language_of(searched)
        asked = as_typed
        if language in LATIN_LANGUAGES:
            stems = (term for word in parsed.text.split() for term in inflection_terms(word, language))
            asked = {term: 1.0 for term in stems if term in parsed.inflections} or asked
        values = {term: weight * math.log1p(records / (counts[term] + 0.5)) for term, weight in asked.items()}
        known = {term: value for term, value in values.items() if counts[term]}
        found = set(document_vector(searched))
        if _share(values, found) >= least_share and _share(known, found) >= _LEAST_SHARE_OF_KNOWN_WORDS:
            return True
    return False


def doubt_of(
    searcher: Searcher, parsed: ParsedQuery, coverage: Coverage, best_cosine: float | None, best_hit: Hit | None
) -> Doubt:
    is_passage = best_hit is not None and best_hit.is_passage
    is_doubtful_without = partial(_is_doubtful, parsed, coverage, best_cosine, is_passage=is_passage)
    # Finding the missing words takes more searches, which are spared if no outcome of theirs would raise a doubt.
    ordinary_words = [word for word in coverage.unseen_words if not _is_name(parsed, word)]
    outcomes = (coverage.unseen_words, ordinary_words, ())
    if best_hit is not None and not any(map(is_doubtful_without, outcomes)):
        return Doubt(is_doubtful=False, missing_words=())
    missing_words = _missing_words(searcher, parsed, coverage.unseen_words)
    return Doubt(is_doubtful_without(missing_words), missing_words)


def _missing_words(searcher: Searcher, parsed: ParsedQuery, words: Sequence[str]) -> tuple[str, ...]:
    """Those of the words that no visible chunk has. The unseen terms are searched for until a search finds nothing."""
    unseen = {parsed.telling_words[word] for word in words}
    while unseen:
        terms = dict.fromkeys(sorted(unseen), 1.0)
        found = _terms_in_best(searcher, parsed, terms, searcher.search(terms, _CHUNKS_PER_PROBE), _CHUNKS_PER_PROBE)
        if not found:
            break
        # A term that the index has and the text doesn't is a clash of hashes, and is given up on.
        unseen -= set().union(*found) or unseen
    return tuple(word for word in words if parsed.telling_words[word] in unseen)


def _terms_in_best(searcher: Searcher, parsed: ParsedQuery, terms: Sparse, leg: Leg, count: int) -> list[set[int]]:
    texts = [f"{context}\n{text}" for context, text in searcher.best_texts(leg, count)]
    return [{term for _, term in matches_in(text, terms, parsed.text)} for text in texts]


def _share(terms: Sparse, found: set[int]) -> float:
    found_weight = sum(weight for term, weight in terms.items() if term in found)
    return found_weight / max(sum(terms.values()), 1e-9)


def _is_doubtful(
    parsed: ParsedQuery,
    coverage: Coverage,
    best_cosine: float | None,
    missing_words: Sequence[str],
    *,
    is_passage: bool,
) -> bool:
    """Whether the best hit is unlikely to answer. `is_passage` says that it is code, a document, a mail or a commit.

    A message or a note is too short to have most of a question's words, so there only missing names count. They must
    be a good part of the question, since people in a conversation often call a thing by another name.
    """
    if len(parsed.telling_words) > _MOST_WORDS_IN_DOUBT or parsed.is_foreign or (parsed.code and parsed.code.frames):
        return False
    # A number in a question is often an example, and not what is asked about.
    missing = [word for word in missing_words if _is_name(parsed, word) or not any(map(str.isdigit, word))]
    cosine = 0.0 if best_cosine is None else best_cosine
    names = [word for word in missing if _is_name(parsed, word)]
    if names and (is_passage or len(names) >= _LEAST_SHARE_OF_NAMES * len(parsed.telling_words)):
        return coverage.of_telling_words < _COVERAGE_DESPITE_A_NAME and cosine < _COSINE_DESPITE_A_NAME
    if not is_passage or coverage.is_of_a_small_store or coverage.of_telling_words > _LOW_COVERAGE:
        return False
    if best_cosine is None:
        return len(missing) > 1
    if missing:
        return cosine < _COSINE_DESPITE_A_WORD
    names_code = parsed.code is not None and 1 in parsed.code.names.values()
    return not names_code and len(parsed.telling_words) > 2 and cosine < _LOW_COSINE


def _is_name(parsed: ParsedQuery, word: str) -> bool:
    """A name is a word with a capital that doesn't begin the query, an identifier, or a release that is asked for."""
    if Intent.RELEASE in parsed.intent and VERSION.fullmatch(word):
        return True
    has_capital = word[0].isupper() and not parsed.text.lstrip().startswith(word)
    return has_capital or (word[0].isalpha() and "_" in word)
