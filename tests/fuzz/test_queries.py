"""Reading a query: its dates, names, intent, identifiers and stack frames."""

from datetime import date

import pytest

import pinpack
from pinpack.retrieval.text.intent import VERSION, intent_of, is_small_talk, kinds_named
from pinpack.retrieval.text.parse_query import parse_query, words_for
from tests.fuzz.harness import capped, draws, fuzz, mixed, survive
from tests.support.builders import commit

DATES = [
    *("this week", "last week", "last month", "yesterday", "today", "in ", "since ", "of ", "mid-", "summer ", "sept"),
    *("Sep.", "april", "May ", "Mar 3 ", "Feb 29", "31st ", "0", "00", "13", "2024", "1900", "2024-02-30"),
    "2023/05/08",
]
QUESTIONS = [
    *("who ", "what ", "what is ", "when was ", "where ", "how did ", "which ", "is ", "the ", "last ", "first "),
    *("changed ", "commits ", "calls ", "callers of ", " function", " for", "now", "fixed", "release ", "thanks "),
    *("on main ", "Ann", "Ann Roe", "'s", "I ", "billing", "a@b.org", "v1.2", "1.", "rc", "gateway"),
]
CODE = [
    *("Traceback (most recent call last):\n", '  File "', '", line ', ", in ", "at ", "async ", ":line ", ":42"),
    *("src/", "cart", ".py", ".java", "Cart.add(", "parseHTTPHeader", "snake_case", "A", "AB", "a", "```", "<!--"),
    *("-->", "https://", "**", "# ", "- [x] ", "==", "::", "C:\\", *" \n.,:/\\-_$@~`()<>?!1"),
]
WORDS = [*DATES, *QUESTIONS, *CODE]
AUTHORS = ["Ann Roe", "Roe, Ann", "billing", "a@b.org", "İ ß"]
YEARS = range(1985, 2026)


def authors_called(word):
    return [author for author in AUTHORS if word in words_for(author)]


def read_query(text):
    parsed = parse_query(text, authors_called, date(2025, 3, 1), YEARS, reads_code=True)
    assert all(period.first <= period.last for period in parsed.periods)
    assert len(set(parsed.periods)) == len(parsed.periods)
    assert all(0 < weight < 100 for weight in parsed.terms.values())
    assert 0 <= parsed.identifier_share <= 1
    assert all(len(word.split()) == 1 and '"' not in word for word in parsed.telling_words)
    # Ranking reads these from the query too.
    is_small_talk(text)
    intent_of(parsed.question)
    kinds_named(parsed.question)
    VERSION.findall(parsed.question)


def test_any_query_is_read():
    fuzz(read_query, WORDS, short=600, long=2)


def test_any_query_is_answered_from_the_index(store, tmp_path, caplog):
    commit(
        tmp_path / "shop", {"src/cart.py": "def add(item):\n    return item\n", "CHANGES.md": "# 1.2\nNew.\n"}, "Add"
    )
    store.ingest(tmp_path / "shop")
    store.write("The gateway was fixed.", author="Ann Roe", kind="mail", thread="t", time="2023-05-08")
    store.wait()
    for rng in draws("packs", 25):
        query = mixed(rng, WORDS, rng.choice([4, 20, 200]))
        as_of = rng.choice([None, None, None, "0001-01-01", "9999-12-31"])
        with capped((query, as_of)):
            pack = store.pack(query, budget=300, as_of=as_of, explain=True)
            assert pack.tokens <= 300
            assert not caplog.records


def test_a_long_run_of_combining_marks_is_read():
    survive(read_query, "a" + "\u0301\u0323" * 49_000)


def test_a_query_that_unfolds_to_millions_of_letters_is_refused(store):
    with pytest.raises(pinpack.InvalidInput, match="ligatures"):
        store.pack("\ufdfa" * 100_000)
