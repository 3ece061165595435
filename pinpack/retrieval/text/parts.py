"""The parts of a long or many-part query. Each is searched by itself, so that one topic doesn't crowd out the rest."""

import math
import re
from collections import Counter
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from pinpack.retrieval.text.terms import Sparse, query_tokens, terms_in_word, terms_of

# A clause ends with a sentence, a paragraph or an item of a list, and before "and how" or "and where".
_CLAUSE_END = re.compile(
    r"\n *(?:[-*•]|\d+[.)]) |\n[ \t\r]*\n|(?<=[.?!:])\r?\n|(?<=[a-z)\"'`\d]{3}\.) +|(?<=[?!;]) +|(?<=[。？！；])"
    r"|(?:,| and| also| plus) (?=(?:how|what|when|why)\b)| and (?=(?:where|which|who|then|also)\b)"
)
_MOST_PARTS = 4
_LEAST_TERMS = 2
_MOST_CLAUSE_CHARS = 400
# A word that a query repeats counts for the number of times, to this power.
_REPEAT_POWER = 0.75


class Part(NamedTuple):
    terms: Sparse
    meaning: str
    """The clause to embed: the one that has most of the words which the query repeats."""


def weighted_by_repeats(terms: Sparse, text: str) -> Sparse:
    """A long text comes back to its subject, and mentions other things once."""
    counts = _term_counts(text)
    return {term: weight * max(counts[term], 1) ** _REPEAT_POWER for term, weight in terms.items()}


def parts_of(text: str, terms: Sparse) -> tuple[Part, ...]:
    """None if the query is one clause. `terms` are those of the whole query."""
    clauses = _CLAUSE_END.split(text)
    if len(clauses) < 2:
        return ()
    counts = _term_counts(text)
    terms_in = {clause: _terms_in(clause, terms) for clause in clauses}
    clauses = [clause for clause, own in terms_in.items() if len(own) >= _LEAST_TERMS]
    if len(clauses) < 2:
        return ()

    def centrality(clause: str) -> float:
        return sum(math.log(max(counts[term], 1)) for term in terms_in[clause]) / math.sqrt(len(terms_in[clause]))

    count = min(len(clauses), _MOST_PARTS)
    bounds = [len(clauses) * number // count for number in range(count + 1)]
    parts = []
    for start, end in pairwise(bounds):
        own = {term: terms[term] for clause in clauses[start:end] for term in terms_in[clause]}
        parts.append(Part(own, max(clauses[start:end], key=centrality)[:_MOST_CLAUSE_CHARS]))
    return tuple(parts)


def _terms_in(clause: str, terms: Sparse) -> list[int]:
    return list(dict.fromkeys(term for word in clause.split() for term in terms_in_word(word) if term in terms))


@lru_cache(maxsize=2)
def _term_counts(text: str) -> Counter[int]:
    return Counter(term for token in query_tokens(text) for term in terms_of(token))
