"""Text to BM25 terms. Qdrant's own tokenizer leaves `parseHTTPHeader` and a Japanese sentence as one token each."""

import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, pairwise

from pinpack.core.normal_forms import normalised
from pinpack.retrieval.text.languages import LATIN_LANGUAGES, STOP_WORDS, language_of, language_of_script, stem
from pinpack.retrieval.text.spelling import (
    GROUPED_AMOUNT,
    digits_of_amount,
    is_stop_word_as_name,
    unaccented,
    with_commas_in_amounts,
    with_digraphs,
)

Sparse = dict[int, float]

_K1 = 1.2
_B = 0.75
# The average length is fixed, because one that was measured over the store would let unreadable records move a score.
_AVERAGE_TERMS = 50

# One Chinese character or Korean syllable can be a word.
_WORD_SIGNS = "\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\uf900-\ufaff"
# With those, kana, Thai, Lao, Burmese and Khmer: the scripts in which no space shows where a word ends.
_UNSPACED = f"{_WORD_SIGNS}\u3040-\u30ff\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
# The vowel signs of scripts such as Devanagari are marks, which `\w` doesn't match.
_MARKS = "".join(char for char in map(chr, range(0x300, 0xE00)) if unicodedata.category(char).startswith("M"))
_WORD = rf"[^\W{_UNSPACED}]+(?:[{_MARKS}]+[^\W{_UNSPACED}]*)*"
_TOKEN = re.compile(rf"[{_UNSPACED}]+|{GROUPED_AMOUNT}|{_WORD}(?:[-./:@']{_WORD})*")
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]")
_WORD_SIGN = re.compile(f"[{_WORD_SIGNS}]")
_PART = re.compile(rf"[A-Z]{{2,}}s(?![a-z])|[A-Z]+(?![^\W\dA-Z_])|[A-Z]?(?:[^\W\dA-Z_]+[{_MARKS}]*)+|\d+")
_PLAIN_WORD = re.compile(r"[(*\"]*([A-Za-z][a-z]{0,40})[.,:;!?)*\"]*")
_CLITIC = re.compile(r"(?:n't|'s|'re|'ve|'ll|'d|'m)$", re.IGNORECASE)
_DOTTED_ACRONYM = re.compile(r"[A-Z](?:\.[A-Z])+")
# A capital says nothing at the start of a sentence, as in "Will it rain?", or among others, as in "DO NOT".
_CAPITALS_BY_POSITION = re.compile(
    r"(?:^|(?<=[.!?:\n\"]))[^\w\n.!?:\"]{0,8}[A-Z][a-z]+(?= (?!is\b|was\b|has\b|\w+ed\b)\w)"
    r"|\b[A-Z]{2,}(?: [A-Z]{2,}\b)+"
)
_LONGEST_TOKEN = 200
_CUE_CHARS = 4
# With more cues than this, it is quicker to analyse every word.
_MOST_CUES = 40
_BEYOND_ASCII = re.compile(r"[^\s\x00-\x7f]+")
# An exponent or a footnote's mark is no part of the word or number before it.
_SUPERSCRIPT = re.compile("[⁰¹²³⁴-⁹]+")
_UNBROKEN = re.compile(r"\S+")
_SIGN_WEIGHT = 0.5


def tokens_of(text: str) -> list[str]:
    if not text.isascii():
        text = normalised("NFKC", _SUPERSCRIPT.sub(r" \g<0> ", text)).replace("\u2019", "'")
    return _TOKEN.findall(with_commas_in_amounts(text))


@lru_cache(maxsize=30_000)
def terms_of(token: str) -> tuple[int, ...]:
    """A word's stem; an identifier whole and in its parts; a run of CJK as bigrams, and then as single characters."""
    if is_unspaced(token):
        bigrams = [first + second for first, second in pairwise(token)]
        return tuple(map(term_id, [*bigrams, *_WORD_SIGN.findall(token)] or [token]))
    plain_forms = [*_joined_forms(token), *_stems_of_token(token)]
    if with_digraphs(token) != token.lower():
        plain_forms += [other for other in _stems_of_token(with_digraphs(token)) if other not in plain_forms]
    return *identifier_terms(token), *map(term_id, plain_forms)


@lru_cache(maxsize=100_000)
def terms_in_word(word: str) -> tuple[int, ...]:
    """The terms of what stands between two spaces. Splitting there and caching is faster than the tokenizer."""
    plain = _PLAIN_WORD.fullmatch(word)
    if plain is None or is_stop_word_as_name(plain[1]):
        return tuple(chain.from_iterable(map(terms_of, tokens_of(word))))
    # Most words are plain, and have no parts to look for.
    lower = plain[1].lower()
    return () if lower in STOP_WORDS else (term_id(_stem(lower)),)


@lru_cache(maxsize=30_000)
def identifier_terms(token: str) -> tuple[int, ...]:
    """The terms that only the token as a whole gives: none for a plain word."""
    if "," in token or _DOTTED_ACRONYM.fullmatch(token):
        return ()
    words = _words_of(token)
    pairs = [f"{first}-{second}" for first, second in pairwise(words)]
    compounds = [word for word in words if len(_PART.findall(word)) > 1]
    return tuple(term_id(term.casefold()) for term in pairs + compounds)


@lru_cache(maxsize=100_000)
def inflection_terms(word: str, language: str) -> tuple[int, ...]:
    """The terms of a word's stems in a language other than English. They meet only each other."""
    parts = [part.lower() for token in tokens_of(word) for part in _PART.findall(token[:_LONGEST_TOKEN])]
    return tuple(term_id(f"inflects {unaccented(stem(part, language))}") for part in parts if part.isalpha())


def is_unspaced(token: str) -> bool:
    return _IS_UNSPACED.match(token) is not None


def stems_of(text: str) -> list[str]:
    """The stem of each word, and of each part of an identifier."""
    return [stem for token in tokens_of(text) for stem in _stems_of_token(token)]


@lru_cache(maxsize=30_000)
def _stems_of_token(token: str) -> tuple[str, ...]:
    return tuple(_stem(part) for part in _parts_of(token) if part not in STOP_WORDS)


def _joined_forms(token: str) -> list[str]:
    """What the parts of a token would lose: an amount's digits, an acronym, or a stop word that is a name."""
    digits = digits_of_amount(token)
    if digits:
        return [digits]
    undotted = token.replace(".", "")
    words = [undotted] if _DOTTED_ACRONYM.fullmatch(token) else _words_of(token)
    is_dotted_word = undotted != token and words == [undotted]
    if is_dotted_word and not is_stop_word_as_name(undotted):
        return [_stem(undotted.lower())]
    if token.endswith("'t"):  # The "Do" of "Don't" is no name.
        return []
    return [word for word in words if is_stop_word_as_name(word)]


def _words_of(token: str) -> list[str]:
    return re.split(r"[-./:@',]", _CLITIC.sub("", unaccented(token[:_LONGEST_TOKEN])))


def _parts_of(token: str) -> list[str]:
    return [part.casefold() for word in _words_of(token) for part in _PART.findall(word)]


def document_vector(text: str) -> Sparse:
    """BM25's term-frequency part. The IDF goes into the weights of a query's terms."""
    words = with_commas_in_amounts(text).split()
    counts = Counter(chain.from_iterable(map(terms_in_word, words)))
    damping = _K1 * (1 - _B + _B * counts.total() / _AVERAGE_TERMS)
    language = language_of(text)
    if language in LATIN_LANGUAGES:
        counts.update(term for word in words for term in inflection_terms(word, language))
    return {term: count * (_K1 + 1) / (count + damping) for term, count in counts.items()}


@lru_cache(maxsize=8)
def query_tokens(text: str) -> tuple[str, ...]:
    """As `tokens_of`, but a stop word has its capitals only where they show that it is a name."""

    def lower_stop_words(found: re.Match[str]) -> str:
        return re.sub(r"\w+", lambda word: word[0].lower() if is_stop_word_as_name(word[0]) else word[0], found[0])

    return tuple(tokens_of(_CAPITALS_BY_POSITION.sub(lower_stop_words, text)))


def query_vector(text: str) -> Sparse:
    vector: Sparse = {}
    for token in dict.fromkeys(query_tokens(text)):
        for term, weight in _weighted_terms_of(token):
            vector[term] = max(weight, vector.get(term, 0))
    return vector


@lru_cache(maxsize=30_000)
def _weighted_terms_of(token: str) -> list[tuple[int, float]]:
    """An identifier's parts share one word's weight, or `ActionQueue` would count three times."""
    terms = terms_of(token)
    if is_unspaced(token):
        bigrams = max(len(token) - 1, 1)
        return [(term, 1.0 if place < bigrams else _SIGN_WEIGHT) for place, term in enumerate(terms)]
    return [(term, 1 / len(terms) ** 0.75) for term in terms]


@lru_cache(maxsize=16)
def _cues_of(query: str) -> set[str]:
    """The first letters of the words that give the query's terms. A stem's last letter is left off: it may differ."""
    return set().union(*map(_cues_of_token, filter(terms_of, set(query_tokens(query)))))


@lru_cache(maxsize=30_000)
def _cues_of_token(token: str) -> set[str]:
    spellings = {token, with_digraphs(token), token.replace(".", "") if _DOTTED_ACRONYM.fullmatch(token) else token}
    parts = [part for spelling in spellings for part in _parts_of(spelling)]
    cues = set()
    for part in parts:
        cue = _cue_of_part(part)
        cues.add(cue)
        if cue not in part:
            cues.add(part)
    if token.isupper() and token.isalpha():  # An acronym's letters may have dots.
        cues.add(".".join(token[:2].lower()))
    return cues


def _cue_of_part(part: str) -> str:
    if part.isdigit():
        return part[-3:]  # An amount's digits may be grouped.
    return _stem(part)[:-1][:_CUE_CHARS] or part


def matches_in(text: str, terms: Sparse, query: str) -> Iterator[tuple[int, int]]:
    """Each place in `text` that has one of the `terms` of `query`, with the term. It analyses only likely words."""
    text = with_commas_in_amounts(text)
    cues = _cues_of(query)
    if len(cues) > _MOST_CUES:
        for word in _UNBROKEN.finditer(text):
            for term in terms_in_word(word[0]):
                if term in terms:
                    yield word.start(), term
        return
    lower = text.encode("ascii", "replace").decode().lower()
    places = [] if text.isascii() else [found.start() for found in _BEYOND_ASCII.finditer(text)]
    for cue in cues:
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


def _stem(word: str) -> str:
    return stem(word, language_of_script(word))


def term_id(term: str) -> int:
    return zlib.crc32(term.encode())
