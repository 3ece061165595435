"""Reading a query: whom and which days it names, and what is left for each search leg."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date, tzinfo

from pinpack.retrieval.text.code_query import CodeQuery, is_long, question_of, read_code_query
from pinpack.retrieval.text.intent import LATEST_OR_FIRST, Intent, intent_of, is_framing
from pinpack.retrieval.text.languages import ENGLISH, LATIN_LANGUAGES, language_of, without_function_words
from pinpack.retrieval.text.parts import Part, parts_of, weighted_by_repeats
from pinpack.retrieval.text.query_dates import Dates, named_periods
from pinpack.retrieval.text.relative_dates import Period
from pinpack.retrieval.text.terms import (
    Sparse,
    identifier_terms,
    inflection_terms,
    query_tokens,
    query_vector,
    terms_of,
)

_NAME_PART = re.compile(r"[^\W\d_]{3,}")
_WORD = re.compile(r"\w[\w.@-]*\w(?:['’]s\b)?")
_COUNT_OR_BRANCH = re.compile(r"(?i)(?<= )\d{1,3}(?= )|\bon (?:the |this )?(?:main|master|trunk)\b|\bbranch\b")
_ASKS_WHEN = re.compile(r"\s*(?:when|how long|(?:in )?(?:what|which) (?:day|date|month|year|time))\b", re.IGNORECASE)
# The weight of a query's names and dates as search terms. A record seldom has its own author's name or its own date in
# its text, but they still count a little, as in "the mail to Ann".
ASIDE_WEIGHT = 0.1
_MOST_KEYWORDS = 5
_MOST_CHARS_WITH_PART_VECTORS = 600

Names = Callable[[str], Sequence[str]]
"""Gives the authors whom a word can stand for."""


@dataclass(frozen=True, slots=True)
class ParsedQuery:
    text: str
    terms: Sparse
    meaning: str
    """The text to embed. A named author becomes "I", as in what that author wrote."""
    identifiers: Sparse
    identifier_share: float
    """How much of the query is identifiers."""
    authors: frozenset[str]
    periods: list[Period]
    asks_when: bool
    question: str
    """The part of the text that says what is asked."""
    intent: Intent
    telling_words: dict[str, int]
    """The words that name its topic, each with the term that a text which has the word must have."""
    code: CodeQuery | None
    """None where there is no repository to ask."""
    parts: tuple[Part, ...]
    language: str | None
    inflections: Sparse
    """The terms that other forms of its words have, in texts that aren't English."""
    zone: tzinfo | None = None
    """The asker's, in which the records that have no zone of their own get their day."""

    @property
    def texts_to_embed(self) -> tuple[str, ...]:
        """The parts of a long text gain nothing from vectors of their own, which would double its time."""
        parts = self.parts if len(self.text) <= _MOST_CHARS_WITH_PART_VECTORS else ()
        return self.meaning, *(part.meaning for part in parts)

    @property
    def is_foreign(self) -> bool:
        return self.language not in (None, ENGLISH)


def words_for(author: str) -> set[str]:
    """An author goes by the whole name, and by each capitalised part of it."""
    words = author.replace(",", " ").split()
    parts = [word for word in words if word[0].isupper() and _NAME_PART.fullmatch(word)]
    return {author.casefold(), *parts}


def parse_query(
    text: str,
    names: Names,
    today: date,
    years: range,
    *,
    reads_dates: bool = True,
    reads_code: bool = False,
    reads_parts: bool = True,
) -> ParsedQuery:
    periods, undated, topic = named_periods(text, today, years) if reads_dates else Dates([], text, text)
    authors, person_words = _named_authors(undated, names)

    question = question_of(text)
    intent = _intent(text, question)
    code = read_code_query(text) if reads_code else None

    language = language_of(text)
    content = without_function_words(_without(undated, person_words), language)
    all_terms = query_vector(without_function_words(text, language))
    terms = dict.fromkeys(all_terms, ASIDE_WEIGHT) | query_vector(content)
    meaning = _in_first_person(undated, person_words)
    parts: tuple[Part, ...] = ()
    if code and is_long(text):  # A bug report is about one thing, however long it is.
        terms = code.terms
        meaning = code.prose
    elif reads_parts:
        terms = weighted_by_repeats(terms, content)
        parts = parts_of(meaning, terms)
    identifiers_by_token = [identifier_terms(token) for token in query_tokens(text) if terms_of(token)]
    identifier_count = sum(1 for identifiers in identifiers_by_token if identifiers)
    authors_and_paths = [*sorted(authors), *(code.paths if code else ())]
    return ParsedQuery(
        text=text,
        terms=terms,
        meaning=meaning if query_vector(meaning) else text,
        identifiers={term: 1.0 for identifiers in identifiers_by_token for term in identifiers},
        identifier_share=identifier_count / max(len(identifiers_by_token), 1),
        authors=authors,
        periods=periods,
        asks_when=bool(_ASKS_WHEN.match(text)),
        question=question,
        intent=intent,
        code=code,
        parts=parts,
        language=language,
        inflections=_inflections(content, language),
        telling_words=_telling_words(_without_counts(topic, intent), person_words, authors_and_paths),
    )


def _inflections(text: str, language: str | None) -> Sparse:
    """A few keywords don't show their language, so they are stemmed in each."""
    words = text.split()
    languages = [each for each in LATIN_LANGUAGES if language in (each, None)]
    if language is None and len(words) > _MOST_KEYWORDS:
        return {}
    return {term: 1.0 for each in languages for word in words for term in inflection_terms(word, each)}


def _intent(text: str, question: str) -> Intent:
    # The title of a bug report states a fault. Its "test" or "version" doesn't ask for one.
    if is_long(text) and not question.rstrip().endswith("?"):
        return Intent.NONE
    return intent_of(question)


def _without_counts(text: str, intent: Intent) -> str:
    """In "the last 3 commits on the main branch", neither the count nor the branch is a topic."""
    if Intent.HISTORY not in intent or not intent & LATEST_OR_FIRST:
        return text
    return _COUNT_OR_BRANCH.sub(" ", text)


def _telling_words(text: str, person_words: set[str], authors_and_paths: list[str]) -> dict[str, int]:
    for name in authors_and_paths:
        if not name.isalpha():  # An author such as `billing` is an ordinary word too.
            text = text.replace(name, " ")
    words = {}
    for token in dict.fromkeys(query_tokens(_without(text, person_words))):
        # The parts of `client.send` or "cross-origin" may well stand apart in a text, but those of a version can't.
        parts = [token] if any(map(str.isdigit, token)) else re.split(r"[-./:@]", token)
        for word in map(_without_possessive, parts):
            terms = terms_of(word)
            whole = identifier_terms(word)
            if whole:
                words[word] = whole[-1]  # The last term of 1.19.0 is also one of v1.19.0.
            elif terms and not is_framing(word):
                words[word] = terms[0]
    return words


def _named_authors(text: str, names: Names) -> tuple[frozenset[str], set[str]]:
    """The authors that `text` names, and those of its words that are people's names.

    An author such as `user` or `billing` is an ordinary word too, so it is no person's name and stays in the query.
    """
    words = {_without_possessive(word) for word in _WORD.findall(text)}
    authors: set[str] = set()
    for word in words:
        matching = names(word) or names(word.casefold())
        # "Ann Roe" names that author alone, and not every Ann.
        named_in_full = [author for author in matching if author in text]
        authors.update(named_in_full or matching)
    return frozenset(authors), {word for word in words if word[0].isupper() and names(word)}


def _without(text: str, person_words: set[str]) -> str:
    if not person_words:
        return text
    return _WORD.sub(lambda found: "" if _without_possessive(found[0]) in person_words else found[0], text)


def _in_first_person(text: str, person_words: set[str]) -> str:
    if not person_words:
        return text

    def pronoun(found: re.Match[str]) -> str:
        word = _without_possessive(found[0])
        if word not in person_words:
            return found[0]
        return "I" if word == found[0] else "my"

    # A first and a last name would give two pronouns in a row.
    return re.sub(r"\bI (?=(?:I|my)\b)", "", _WORD.sub(pronoun, text))


def _without_possessive(word: str) -> str:
    return word.removesuffix("'s").removesuffix("’s")
