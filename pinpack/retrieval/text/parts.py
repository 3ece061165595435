"""The parts of a long or many-part query. Each is searched by itself, so that one topic doesn't crowd out the rest."""

import re
from collections import Counter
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
# A word that a query repeats counts for the number of times, to this power.
_REPEAT_POWER = 0.75


class Part(NamedTuple):
    terms: Sparse
    meaning: str


def weighted_by_repeats(terms: Sparse, text: str) -> Sparse:
    """A long text comes back to its subject, and mentions other things once."""
    counts = Counter(term for token in query_tokens(text) for term in terms_of(token))
    return {term: weight * max(counts[term], 1) ** _REPEAT_POWER for term, weight in terms.items()}


def parts_of(text: str, terms: Sparse) -> tuple[Part, ...]:
    """Empty if the query is one clause. `terms` are those of the whole query."""
    clauses = _CLAUSE_END.split(text)
    if len(clauses) < 2:
        return ()
    terms_in = {clause: _terms_in(clause, terms) for clause in clauses}
    clauses = [clause for clause, own in terms_in.items() if len(own) >= _LEAST_TERMS]
    if len(clauses) < 2:
        return ()

    count = min(len(clauses), _MOST_PARTS)
    bounds = [len(clauses) * number // count for number in range(count + 1)]
    parts = []
    for start, end in pairwise(bounds):
        own = {term: terms[term] for clause in clauses[start:end] for term in terms_in[clause]}
        parts.append(Part(own, " ".join(clauses[start:end])))
    return tuple(parts)


def _terms_in(clause: str, terms: Sparse) -> list[int]:
    return list(dict.fromkeys(term for word in clause.split() for term in terms_in_word(word) if term in terms))
