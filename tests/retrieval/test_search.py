"""Search: both legs, filters, freshness, and embedding behind the writes."""

import itertools
import math
import random
import shutil
import signal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rank_bm25 import BM25Okapi

import pinpack
from pinpack.retrieval.embedders.minilm import MiniLM
from pinpack.retrieval.text.terms import (
    document_vector,
    inflection_terms,
    matches_in,
    query_vector,
    terms_of,
    tokens_of,
)
from tests.support.builders import folder_of, keys, python


class LuceneBM25(BM25Okapi):
    """BM25 with the IDF of Lucene and Qdrant, which is never negative."""

    def _calc_idf(self, texts_with_word):
        for word, count in texts_with_word.items():
            self.idf[word] = math.log(1 + (self.corpus_size - count + 0.5) / (count + 0.5))


@pytest.fixture
def broken_model(monkeypatch):
    def fail(self, text):
        raise RuntimeError("out of memory")

    monkeypatch.setattr(MiniLM, "_embed", fail)
    return monkeypatch


def test_meaning_finds_what_shares_no_word(store):
    store.write("The physician prescribed antibiotics for the infection.", key="doctor")
    store.write("The train leaves from platform four.", key="train")
    store.wait()
    assert keys(store.search("What medicine did the doctor give?")) == ["doctor"]


def test_without_a_model_writes_are_found_and_the_pack_says_it_is_degraded(store, broken_model):
    store.write("The gateway is slow", key="k")
    pack = store.pack("gateway")
    assert (keys(pack.items), pack.degraded, pack.covered_seq) == (["k"], True, 0)
    assert "degraded" in pack.text
    with pytest.raises(pinpack.ModelError, match="out of memory"):
        store.wait()
    broken_model.undo()
    store.wait()
    assert store.status().covered_seq == 1
    assert store.pack("gateway", snapshot=pack.snapshot) == pack


def test_bm25_agrees_with_an_independent_implementation(store, broken_model):
    """The texts differ in length, so a wrong length normalisation changes the scores."""
    rng = random.Random(3)
    vocabulary = ["".join(letters) + "k" for letters in itertools.product("bdfg", "aou", "lmnr")]
    texts = [rng.choices(vocabulary, k=rng.randint(3, 70)) for _ in range(60)]
    store.write_many({"text": " ".join(words), "key": str(n), "time": "2024-01-01"} for n, words in enumerate(texts))
    reference = LuceneBM25(texts, k1=1.2, b=0.75)
    reference.avgdl = 50  # The store fixes the average length, so that unreadable records can't move a score.
    for _ in range(10):
        query = rng.sample(vocabulary, 3)
        scores = reference.get_scores(query)
        expected = {str(n): score / max(scores) for n, score in enumerate(scores) if score}
        candidates = store.pack(" ".join(query), explain=True).explanation
        found = {candidate.key: candidate.signals["words"] for candidate in candidates}
        assert found == pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("save_state_file", "call save_state_file before exit"),
        ("OPS-0071", "see OPS-0071 for the long story of the outage"),
        ("試行", "支払いの再試行は三回までです"),
        ("http header", "def parseHTTPHeader(line)"),
        ("zzyzx cafe", "Rendez-vous au café"),
    ],
)
def test_exact_strings_come_first(store, query, expected):
    decoys = ["save the state to a file", "load_state_file and save_state", "OPS-0017", "OPS-0072 outage", "試験を行う"]
    store.write_many({"text": text} for text in [expected, *decoys, "ops had 0071 pages"])
    store.wait()
    assert store.search(query)[0].text == expected


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"sources": ["wiki"]}, "a"),
        ({"kinds": ["mail", "event"]}, "bc"),
        ({"authors": "Ann"}, "ac"),
        ({"since": "2024-02-01"}, "bc"),
        ({"until": "2024-02-01"}, "ab"),
        ({"sources": ["inbox"], "authors": ["Ann"]}, ""),
        ({"sources": []}, ""),
    ],
)
def test_filters_hold_in_both_legs(store, filters, expected):
    store.write("The doctor came.", key="a", source="wiki", kind="doc", author="Ann", time="2024-01-01")
    store.write("A physician arrived.", key="b", source="inbox", kind="mail", author="Bob", time="2024-02-01T15:00")
    store.write("The doctor left.", key="c", source="log", kind="event", author="Ann", time="2024-03-01")
    store.wait()
    assert "".join(sorted(keys(store.search("doctor", **filters)))) == expected
    assert "".join(sorted(keys(store.pack("doctor", **filters).items))) == expected


def test_search_gives_one_item_a_record_however_long_the_best_is(store, broken_model):
    store.write("\n\n".join(f"gateway {n} " * 45 for n in range(260)), key="long")
    store.write("a gateway, once, among many other words that dilute it", key="short")
    assert keys(store.search("gateway", limit=5)) == ["long", "short"]


def test_freshness_has_a_half_life_for_each_kind_and_the_future_is_today(store):
    for key, kind, time in [("1", "event", "2024-01-01"), ("2", "decision", "2024-01-01"), ("3", "event", None)]:
        store.write("The gateway is slow", key=key, kind=kind, time=time)
    store.write("The gateway is slow", key="4", kind="event", time="2999-01-01")
    store.wait()
    score = {item.key: item.score for item in store.search("gateway")}
    assert score["1"] < score["2"] < score["3"] == score["4"]


def test_expired_records_are_neither_recalled_nor_pinned(store):
    store.write("gateway down", key="old", time="2024-01-01", valid_until="2024-02-01")
    assert store.pack("gateway", min_seq=1).items == []
    assert keys(store.search("gateway", as_of="2024-01-15")) == ["old"]


def test_embedding_resumes_after_a_kill_and_nothing_is_embedded_twice(tmp_path, monkeypatch):
    script = """
        import sys, pinpack
        store = pinpack.open(sys.argv[1])
        store.write_many({"text": f"note {n} " + "on the gateway " * 30} for n in range(200))
        store.wait(progress=lambda done, total: done and print(done))
    """
    with python(script, tmp_path) as process:
        done = int(process.stdout.readline())
        process.send_signal(signal.SIGKILL)
    embedded, real = [], MiniLM.embed_documents
    monkeypatch.setattr(MiniLM, "embed_documents", lambda self, texts: embedded.extend(texts) or real(self, texts))
    with pinpack.open(tmp_path) as store:
        store.wait()
        assert 0 < len(embedded) <= 200 - done
        assert store.pack("gateway").covered_seq == 200
    embedded.clear()
    shutil.rmtree(tmp_path / "index")
    with pinpack.open(tmp_path) as store:
        assert (store.pack("gateway").covered_seq, embedded) == (200, [])


@pytest.mark.parametrize("damage", [b"", b"\xff" * 100])
def test_a_damaged_index_is_rebuilt(store, damage):
    store.write("The gateway is slow")
    store.wait()
    before, folder = store.pack("gateway").text, folder_of(store)
    store.close()
    for path in (folder / "index" / "shard" / "segments").rglob("*"):
        if path.is_file():
            path.write_bytes(damage)
    with pinpack.open(folder) as reopened:
        assert reopened.pack("gateway").text == before


WORDS = [
    "Retries",
    "retrying,",
    "tried",
    "(happiness)",
    "happy",
    '"Hoping"',
    "hope.",
    "sensibility",
    "The",
    "it's",
    "a",
    "as_of",
    "--as-of",
    "dying",
    "℃",
    "“quoted”",
    "quote",
    "parseHTTPHeader",
    "max_retry_count",
    "PROJ-123",
    "src/pay.py:40",
    "café",
    "Cafe",
    "über",
    "uber",
    "東京都",
    "I",
]


@given(st.lists(st.sampled_from(WORDS)), st.lists(st.sampled_from(WORDS), max_size=4), st.sampled_from(" \n\t"))
def test_the_quick_ways_to_find_terms_agree_with_the_tokenizer(words, asked, gap):
    text, query = gap.join(words), " ".join(asked)
    slowly = {term for token in tokens_of(text) for term in terms_of(token)}
    inflections = {term for word in words for term in inflection_terms(word, "german")}
    assert document_vector(text).keys() - inflections == slowly
    terms = query_vector(query)
    assert {term for _, term in matches_in(text, terms, query)} == slowly & terms.keys()


def test_a_write_while_the_query_is_embedded_changes_nothing_but_a_revocation_holds(store, monkeypatch):
    store.write_many({"text": f"The gateway failed on day {n}.", "key": f"day/{n}"} for n in range(3))
    store.wait()
    ann, embed = store.acting_as("ann"), MiniLM.embed_query
    before = keys(ann.search("gateway failure"))
    for change, left in (
        ({"text": "Another gateway failure.", "readers": ["bob"]}, set(before)),
        ({"text": "Hidden now.", "key": "day/1", "readers": ["bob"]}, {"day/0", "day/2"}),
    ):

        def slowly(self, text, change=change):
            if text == "gateway failure":
                store.write_many([change])
            return embed(self, text)

        monkeypatch.setattr(MiniLM, "embed_query", slowly)
        assert set(keys(ann.search("gateway failure"))) == left
