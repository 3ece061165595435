"""The part of a chunk that bears most on a query."""

import re
from bisect import bisect_right
from collections import Counter

from pinpack.retrieval.text.terms import Sparse, matches_in

_SENTENCE_END = re.compile(r"[.!?](?<!\d.)[\"')\]]*\s+|[。！？]\s*|\n\s*\n|\n(?![a-z])")
# This is two or three sentences. One alone seldom says what it is about.
_LEAST_CHARS = 220
# Every stretch is worth this much, so that among those without a match the shortest wins.
_BASE_VALUE = 0.1


def best_stretch(text: str, terms: Sparse, query: str) -> tuple[int, int]:
    """The start and end of the shortest run of whole sentences or lines that has most of the query's terms."""
    offsets = sorted({0, len(text), *(found.end() for found in _SENTENCE_END.finditer(text))})
    sentences = len(offsets) - 1
    terms_in_sentence: list[set[int]] = [set() for _ in range(sentences)]
    for at, term in matches_in(text, terms, query):
        terms_in_sentence[bisect_right(offsets, at) - 1].add(term)
    # A term that is in every sentence doesn't tell which one to take.
    sentences_with = Counter(term for found in terms_in_sentence for term in found)
    value_of = {term: terms[term] / count**0.5 for term, count in sentences_with.items()}

    def chars(start: int, end: int) -> int:
        return len(text[offsets[start] : offsets[end]].strip())

    best = 0, len(text)
    best_value = -1.0
    end = 0
    for start in range(sentences):
        while end < sentences and chars(start, end) < _LEAST_CHARS:
            end += 1
        size = chars(start, end)
        if size < _LEAST_CHARS:
            break
        found_terms = sorted(set().union(*terms_in_sentence[start:end]))
        value = (_BASE_VALUE + sum(value_of[term] for term in found_terms)) / size**0.5
        if value > best_value:
            best = offsets[start], offsets[end]
            best_value = value
    return best
