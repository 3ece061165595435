"""Index terms that say what a chunk of code defines and calls. They stand beside its words in the sparse vector."""

import re
from functools import lru_cache

from pinpack.core.source_code import PROGRAM_SUFFIXES, called_names, defined_name
from pinpack.retrieval.text.names import title_term, titles_in
from pinpack.retrieval.text.terms import Sparse, document_vector, stems_of, term_id

# The context of a chunk of a file is the file's path, and then the definition that the chunk lies in.
_CODE_CONTEXT = re.compile(rf"(?is).*?\.(?:{'|'.join(sorted(PROGRAM_SUFFIXES))})(?: (?P<symbol>\S+))?")
# A chunk further down in a definition counts for less than the one with its first line.
_INSIDE_WEIGHT = 0.6


def point_vector(context: str, text: str) -> Sparse:
    """All the terms of a point. Those for code and titles don't count towards its length, and leave BM25 as it is."""
    vector = document_vector(f"{context}\n{text}")
    for name, weight in definitions_in(context, text).items():
        for term in (*definition_terms(name), *name_terms(name)):
            vector[term] = max(weight, vector.get(term, 0))
    for name in _calls_in(context, text):
        vector[call_term(name)] = 1.0
    for title in titles_in(context):
        vector[title_term(title)] = 1.0
    return vector


def definitions_in(context: str, text: str) -> dict[str, float]:
    """The names that a chunk defines, with the weight 1, and that of the definition which it lies in."""
    code = _CODE_CONTEXT.fullmatch(context)
    if code is None:
        return {}
    names = dict.fromkeys(filter(None, map(defined_name, text.split("\n"))), 1.0)
    if code["symbol"]:
        names.setdefault(re.split(r"\.|::", code["symbol"])[-1], _INSIDE_WEIGHT)
    return names


@lru_cache(maxsize=10_000)
def definition_terms(name: str) -> tuple[int, int]:
    """One term for the name as it is written, and one that `TypeToken`, `type_token` and "type token" share."""
    return term_id(f"defines {name}"), term_id(f"defines like {folded(name)}")


@lru_cache(maxsize=10_000)
def name_terms(name: str) -> tuple[int, ...]:
    """A term for each word in a name."""
    return tuple(map(name_word_term, stems_of(name)))


def name_word_term(stem: str) -> int:
    return term_id(f"named {stem}")


def call_term(name: str) -> int:
    return term_id(f"calls {name}")


def folded(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def _calls_in(context: str, text: str) -> set[str]:
    if _CODE_CONTEXT.fullmatch(context) is None:
        return set()
    calls: set[str] = set()
    for line in text.split("\n"):
        names = called_names(line)
        if names:
            calls.update(set(names) - {defined_name(line)})
    return calls
