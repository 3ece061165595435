"""A follow-up question, such as "and where is it tested?", read with the topic of the queries before it."""

import re
from collections.abc import Sequence

from pinpack.retrieval.text.code_query import question_of
from pinpack.retrieval.text.intent import asks_for_work, is_framing, is_small_talk
from pinpack.retrieval.text.terms import query_tokens

_CONTINUES = re.compile(r"(?i)\W*(?:(?:ok|okay|so|thanks)\W+)?(?:and|also|but|what about|how about|what else)\b")
_IS_QUESTION = re.compile(r"(?i)\?|^\W*(?:why|how|what|when|where|which|who|show|tell|explain)\b")
_PRONOUN = re.compile(
    r"\b(?:[Ii]ts?(?! (?:possible|true|safe|ok|okay|better)\b)|[Tt]he(?:y|m|ir)|[Ss]?[Hh]e|[Hh](?:im|is|er)"
    r"|[Tt]h(?:is|at|ese|ose)(?=\W*$| (?:one|function|class|method|file|is|was|mean|work|happen|\w+ed)\b))\b"
)
_MOST_QUERIES_BACK = 5
_MOST_CHARS = 200
_MOST_OWN_WORDS = 3
_MOST_TOPIC_WORDS = 8


def with_its_topic(query: str, earlier: Sequence[str]) -> str:
    """`earlier` are the queries before it, newest first. A query that stands by itself comes back as it is."""
    if not earlier or not _leans_on_another(query):
        return query
    before, *older = earlier[:_MOST_QUERIES_BACK]
    own = {word.casefold() for word in _topic_of(query)}
    topic = [word for word in _topic_of(question_of(with_its_topic(before, older))) if word.casefold() not in own]
    if not topic or is_small_talk(before):
        return with_its_topic(query, older)
    words = " ".join(topic[:_MOST_TOPIC_WORDS])
    resolved, count = _PRONOUN.subn(lambda _: words, query, count=1)
    return resolved if count else f"{words}, {query}"


def _leans_on_another(query: str) -> bool:
    continues = _CONTINUES.match(query)
    if len(query) > _MOST_CHARS or not (continues or _IS_QUESTION.search(query)):
        return False
    if is_small_talk(query) or asks_for_work(query) or len(_topic_of(query)) > _MOST_OWN_WORDS:
        return False
    pronoun = _PRONOUN.search(query)
    if pronoun:  # In "What is the limit, and why is it 3?", the pronoun stands for a word of the same query.
        return len(_topic_of(query[: pronoun.start()])) <= (0 if "," in query or " and " in query else 1)
    return bool(continues) or (not _topic_of(query) and len(query.split()) <= 2)


def _topic_of(text: str) -> list[str]:
    return [token for token in dict.fromkeys(query_tokens(text)) if not is_framing(token)]
