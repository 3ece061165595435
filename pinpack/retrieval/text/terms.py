"""Text to BM25 terms. Qdrant's own tokenizer leaves `parseHTTPHeader` and a Japanese sentence as one token each."""

import re
import threading
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, pairwise

import Stemmer

from pinpack.core.normal_forms import normalised

Sparse = dict[int, float]

_K1 = 1.2
_B = 0.75
# The average length is fixed, because one that was measured over the store would let unreadable records move a score.
_AVERAGE_TERMS = 50

_CJK = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\uf900-\ufaff\u0e00-\u0e7f"
_WORD = rf"[^\W{_CJK}]+"
_TOKEN = re.compile(rf"[{_CJK}]+|{_WORD}(?:[-./:@']{_WORD})*")
_IS_CJK = re.compile(f"[{_CJK}]")
_PART = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![^\W\dA-Z_])|[A-Z]?[^\W\dA-Z_]+|\d+")
_PLAIN_WORD = re.compile(r"[(*\"]*([A-Za-z][a-z]{0,40})[.,:;!?)*\"]*")
_CLITIC = re.compile(r"(?:n't|'s|'re|'ve|'ll|'d|'m)$", re.IGNORECASE)
_LONGEST_TOKEN = 200
_CUE_CHARS = 4
_BEYOND_ASCII = re.compile(r"[^\s\x00-\x7f]+")
_UNBROKEN = re.compile(r"\S+")
STOP_WORDS = frozenset(
    """a about above after again against all also am an and any are as at be because been before being below between
    both but by ca can could did do does doing down during each few for from further had has have having he her here
    hers herself him himself his how i if in into is it its itself just me might more most must my myself no nor not
    now of off on once only or other our ours ourselves out over own same shall she should so some such than that the
    their theirs them themselves then there these they this those through to too under until up us very was we were
    what when where which while who whom whose why will with wo would you your yours yourself yourselves""".split()  # noqa: SIM905
)

_local = threading.local()


def tokens_of(text: str) -> list[str]:
    if not text.isascii():
        text = normalised("NFKC", text).replace("\u2019", "'")
    return _TOKEN.findall(text)


@lru_cache(maxsize=30_000)
def terms_of(token: str) -> tuple[int, ...]:
    """A word's stem; an identifier whole and in its parts; a run of CJK as bigrams."""
    if _IS_CJK.match(token):
        bigrams = [first + second for first, second in pairwise(token)]
        return tuple(map(term_id, bigrams or [token]))
    return *identifier_terms(token), *map(term_id, _stems_of_token(token))


@lru_cache(maxsize=100_000)
def terms_in_word(word: str) -> tuple[int, ...]:
    """The terms of what stands between two spaces. Splitting there and caching is faster than the tokenizer."""
    plain = _PLAIN_WORD.fullmatch(word)
    if plain is None:
        return tuple(chain.from_iterable(map(terms_of, tokens_of(word))))
    # Most words are plain, and have no parts to look for.
    lower = plain[1].lower()
    return () if lower in STOP_WORDS else (term_id(_stem(lower)),)


@lru_cache(maxsize=30_000)
def identifier_terms(token: str) -> tuple[int, ...]:
    """The terms that only the token as a whole gives: none for a plain word."""
    words = _words_of(token)
    pairs = [f"{first}-{second}" for first, second in pairwise(words)]
    compounds = [word for word in words if len(_PART.findall(word)) > 1]
    return tuple(term_id(term.casefold()) for term in pairs + compounds)


def stems_of(text: str) -> list[str]:
    """The stem of each word, and of each part of an identifier."""
    return [stem for token in tokens_of(text) for stem in _stems_of_token(token)]


@lru_cache(maxsize=30_000)
def _stems_of_token(token: str) -> tuple[str, ...]:
    return tuple(_stem(part) for part in _parts_of(token) if part not in STOP_WORDS)


def _words_of(token: str) -> list[str]:
    return re.split(r"[-./:@']", _CLITIC.sub("", _unaccented(token[:_LONGEST_TOKEN])))


def _parts_of(token: str) -> list[str]:
    return [part.casefold() for word in _words_of(token) for part in _PART.findall(word)]


def document_vector(text: str) -> Sparse:
    """BM25's term-frequency part. The IDF goes into the weights of a query's terms."""
    counts = Counter(chain.from_iterable(map(terms_in_word, text.split())))
    damping = _K1 * (1 - _B + _B * counts.total() / _AVERAGE_TERMS)
    return {term: count * (_K1 + 1) / (count + damping) for term, count in counts.items()}


def query_vector(text: str) -> Sparse:
    """An identifier's parts share one word's weight, or `ActionQueue` would count three times."""
    vector: Sparse = {}
    for token in dict.fromkeys(tokens_of(text)):
        terms = terms_of(token)
        weight = 1.0 if _IS_CJK.match(token) else 1 / max(len(terms), 1) ** 0.75
        for term in terms:
            vector[term] = max(weight, vector.get(term, 0))
    return vector


@lru_cache(maxsize=16)
def _cues_of(query: str) -> set[str]:
    """The first letters of the words that give the query's terms. A stem's last letter is left off: it may differ."""
    return set().union(*map(_cues_of_token, filter(terms_of, set(tokens_of(query)))))


@lru_cache(maxsize=30_000)
def _cues_of_token(token: str) -> set[str]:
    cues = {part: _stem(part)[:-1][:_CUE_CHARS] or part for part in _parts_of(token)}
    return {*cues.values(), *(part for part, cue in cues.items() if not part.startswith(cue))}


def matches_in(text: str, terms: Sparse, query: str) -> Iterator[tuple[int, int]]:
    """Each place in `text` that has one of the `terms` of `query`, with the term. It analyses only likely words."""
    lower = text.encode("ascii", "replace").decode().lower()
    places = [] if text.isascii() else [found.start() for found in _BEYOND_ASCII.finditer(text)]
    for cue in _cues_of(query):
        at = lower.find(cue)
        while at >= 0:
            places.append(at)
            at = lower.find(cue, at + 1)
    end = 0
    for at in sorted(places):
        rest_of_word = _UNBROKEN.match(text, at) if at >= end else None
        if rest_of_word is None:
            continue
        start = max(text.rfind(" ", end, at), text.rfind("\n", end, at), end - 1) + 1
        end = rest_of_word.end()
        found = chain.from_iterable(map(terms_in_word, text[start:end].split()))
        yield from ((at, term) for term in found if term in terms)


def _unaccented(token: str) -> str:
    if token.isascii():
        return token
    return "".join(char for char in unicodedata.normalize("NFD", token) if not "\u0300" <= char <= "\u036f")


def _stem(word: str) -> str:
    if not hasattr(_local, "stemmer"):
        _local.stemmer = Stemmer.Stemmer("english", 0)  # A stemmer is not thread-safe.
    return str(_local.stemmer.stemWord(word))


def term_id(term: str) -> int:
    return zlib.crc32(term.encode())
