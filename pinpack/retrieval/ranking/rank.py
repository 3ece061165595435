"""Ranking as one call: from what the legs found to the hits and their reasons."""

from pinpack.retrieval.query import Recall
from pinpack.retrieval.ranking.explain import reasons_for
from pinpack.retrieval.ranking.legs import is_approximate
from pinpack.retrieval.ranking.score import best_hits, score
from pinpack.retrieval.ranking.search import Meaning, Words, gather
from pinpack.retrieval.ranking.searcher import Searcher
from pinpack.retrieval.ranking.series import asks_for_days, on_named_days, series_dates_among
from pinpack.retrieval.ranking.topic import doubt_of
from pinpack.retrieval.text.intent import VERSION, is_small_talk
from pinpack.retrieval.text.parse_query import ParsedQuery
from pinpack.retrieval.text.terms import Sparse

_IDENTIFIER_GAIN = 4.0
# A recall is degraded if less than this share of what it searched has a vector.
_LEAST_VECTOR_SHARE = 0.5


def rank(searcher: Searcher, parsed: ParsedQuery, words: Words, meaning: Meaning | None) -> Recall:
    """The hits, and the reasons of every candidate if the query asks for them."""
    view = searcher.view
    query = searcher.query
    exact = not is_approximate(searcher.index, view)
    degraded = view.vector_share < _LEAST_VECTOR_SHARE
    names_a_definition = " " not in parsed.text.strip() and words.code and len(words.code.legs["defines"].slots)
    if is_small_talk(parsed.text) and not query.every_match and not names_a_definition:
        return Recall([], query.covered_seq, exact=exact, degraded=degraded)
    matches = gather(searcher, parsed, words, meaning)
    scored = score(searcher, parsed, matches, words.code)
    dates = series_dates_among(view, scored.slots)
    scored = on_named_days(view, parsed, scored, dates)
    names = (*VERSION.findall(parsed.question), *(parsed.code.names if parsed.code else ()))
    hits = best_hits(view, query, scored)
    doubt = doubt_of(searcher, parsed, words.coverage, matches.best_cosine, hits[0] if hits else None)
    return Recall(
        hits=hits,
        covered_seq=query.covered_seq,
        exact=exact,
        degraded=degraded,
        terms=_terms_to_show(parsed),
        reasons=reasons_for(view, scored, query.ranking.weights, on_topic=matches.on_topic) if query.explain else [],
        names=names,
        missing_words=doubt.missing_words,
        is_doubtful=doubt.is_doubtful,
        has_stray_dates=bool(len(dates)) and not asks_for_days(query, parsed),
    )


def _terms_to_show(parsed: ParsedQuery) -> Sparse:
    """The weights by which a passage's lines are chosen. In code, a whole identifier says more than a word does."""
    if parsed.code is None:
        return parsed.terms
    whole = parsed.identifiers.keys() & parsed.terms.keys()
    return parsed.terms | {term: parsed.terms[term] * _IDENTIFIER_GAIN for term in whole}
