"""A follow-up question, such as "and where is it tested?", read with the topic of the queries before it."""

import re
from collections.abc import Sequence
from datetime import date

from pinpack.retrieval.text.code_query import question_of
from pinpack.retrieval.text.intent import asks_for_work, is_framing, is_small_talk
from pinpack.retrieval.text.query_dates import named_periods
from pinpack.retrieval.text.terms import query_tokens

_CONTINUES = re.compile(r"(?i)\W*(?:(?:ok|okay|so|thanks)\W+)?(?:and|also|but|what about|how about|what else)\b")
_IS_QUESTION = re.compile(r"(?i)\?|^\W*(?:why|how|what|when|where|which|who|show|tell|explain)\b")
_PRONOUN = re.compile(
    r"\b(?:(?<!time is )[Ii]ts?(?! (?:possible|true|safe|ok|okay|better)\b)"
    r"|[Tt]he(?:y|m|ir)|[Ss]?[Hh]e|[Hh](?:im|is|er)"
    r"|[Tt]h(?:is|at|ese|ose)(?=\W*$| (?:one|function|class|method|file|is|was|mean|work|happen|\w+ed)\b))\b"
)
_MOST_QUERIES_BACK = 5
_ANY_DAY = date(2024, 6, 15)
_MOST_CHARS = 200
_MOST_OWN_WORDS = 3
_MOST_TOPIC_WORDS = 8


def with_its_topic(query: str, earlier: Sequence[str]) -> str:
    """`earlier` are the queries before it, newest first. A query that stands by itself comes back as it is."""
    if not earlier or not _leans_on_another(query):
        return query
    before, *older = earlier[:_MOST_QUERIES_BACK]
    before = with_its_topic(before, older)
    if is_small_talk(before) or not _topic_of(before):
        return with_its_topic(query, older)
    words = " ".join(_carried_over(question_of(before), query)[:_MOST_TOPIC_WORDS])
    if not words:
        return query
    resolved, count = _PRONOUN.subn(lambda _: words, query, count=1)
    return resolved if count else f"{words}, {query}"


def _carried_over(before: str, query: str) -> list[str]:
    """In "and in Q3?" or "and Bob?", the new date or name takes the old one's place."""
    if _undated(query) != query:
        before = _undated(before)
    own = _topic_of(_undated(query))
    is_a_name = bool(own) and all(word.istitle() for word in own)
    known = {word.casefold() for word in own}
    return [word for word in _topic_of(before) if word.casefold() not in known and not (is_a_name and word.istitle())]


def _undated(text: str) -> str:
    return named_periods(text, _ANY_DAY, range(_ANY_DAY.year, _ANY_DAY.year + 1)).topic


def _leans_on_another(query: str) -> bool:
    continues = _CONTINUES.match(query)
    if len(query) > _MOST_CHARS or not (continues or _IS_QUESTION.search(query)):
        return False
    own = _topic_of(_undated(query))
    if is_small_talk(query) or asks_for_work(query):
        return False
    if continues:
        return len(own) <= _MOST_OWN_WORDS
    # With more words of its own, the pronoun is likely to stand for one of them, or for nothing, as in "it takes".
    if _PRONOUN.search(query):
        return len(own) <= 1 and not any(word.istitle() for word in own)
    return not _topic_of(query) and len(query.split()) <= 2


def _topic_of(text: str) -> list[str]:
    return [token for token in dict.fromkeys(query_tokens(text)) if not is_framing(token)]
