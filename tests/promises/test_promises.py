"""The five promises, as seeded properties of the real ledger, index and model."""

import json
import os
import random
import shutil
import signal
from contextlib import contextmanager
from datetime import timedelta

import pytest
import toktok
from hypothesis import given, settings
from hypothesis import strategies as st

import pinpack
from tests.promises.strategies import EXPIRED, record_lists, request_lists, requests
from tests.support.builders import fresh_store, python
from tests.support.random_records import START, random_records, sentence

GROUPS = {"ann": ["red"], "bob": ["blue"]}
PAGED = st.just("page")


@contextmanager
def crowded_space(records=()):
    """A space whose neighbours have the same keys, authors, readers and words, in other texts and another order."""
    foreign = [record | {"text": f"Foreign: {record['text']} gateway"} for record in reversed(records)]
    with fresh_store(foreign) as store:
        store.space("other").write_many(foreign[::2])
        space = store.space("own")
        space.write_many(records)
        yield space


in_a_store_and_in_a_space = pytest.mark.parametrize("new_store", [fresh_store, crowded_space])


def pins_of(pack):
    return [item for item in pack.items if item.section == "pinned"]


def count_words(text):
    return len(text.split())


def count_o200k(text):
    return toktok.batch_count([text], "o200k_base")[0]


@in_a_store_and_in_a_space
@settings(max_examples=12)
@given(record_lists(readers=(None, None, ["red"], ["blue"], [])), request_lists(), st.data())
def test_pinned(new_store, records, asked, data):
    with new_store(records) as store:  # No wait(): the state of the index makes no difference.
        for request in asked:
            name = data.draw(st.sampled_from(list(GROUPS)), label="caller")
            min_seq = data.draw(st.integers(1, len(records) + 1), label="min_seq")
            agent = store.acting_as(name, GROUPS[name])
            expected = [
                (seq, record["text"])
                for seq, record in enumerate(records, 1)
                if seq >= min_seq
                and request.get("run") in (None, record["run"])
                and record["readers"] in (None, GROUPS[name])
                and record["valid_until"] != EXPIRED
            ]
            pack = agent.pack(**request | {"budget": 50_000}, min_seq=min_seq)
            assert [(item.seq, item.text) for item in pins_of(pack)] == expected
            assert all(text in pack.text for _, text in expected)

            paged = []
            while min_seq is not None:
                page = agent.pack(**request, min_seq=min_seq, overflow="page")
                assert page.complete or page.next_min_seq > min_seq
                for item in pins_of(page):
                    whole = dict(expected)[item.seq]
                    assert item.text == whole or (whole.startswith(item.text) and "cut to fit" in page.text)
                    paged.append(item.seq)
                min_seq = page.next_min_seq
            assert paged == [seq for seq, _ in expected]


@in_a_store_and_in_a_space
@settings(max_examples=20)
@given(
    record_lists(),
    request_lists(
        budget=st.integers(1, 400) | st.integers(1, 8192),
        tokenizer=st.sampled_from([None, None, len, count_words]),
        overflow=st.sampled_from(["error", "page"]),
        max_chars=st.sampled_from([None, None, 400, 3000]),
    ),
    st.data(),
)
def test_fits(new_store, records, asked, data):
    min_seqs = st.none() | st.integers(max(len(records) - 5, 1), len(records) + 1)
    with new_store(records) as store:
        for request in asked:
            count = request["tokenizer"] or count_o200k
            request["min_seq"] = data.draw(min_seqs, label="min_seq")
            try:
                pack = store.pack(**request)
            except pinpack.BudgetTooSmall as error:
                request |= {"budget": error.needed, "max_chars": None}
                pack = store.pack(**request)
                if request["overflow"] == "error":
                    with pytest.raises(pinpack.BudgetTooSmall):
                        store.pack(**request | {"budget": error.needed - 1})
            assert pack.tokens == count(pack.text) <= request["budget"]
            assert len(pack.text) <= (request["max_chars"] or len(pack.text))
            assert "".join(block.text for block in pack.blocks) == pack.text


@settings(max_examples=10)
@given(record_lists(), request_lists(), st.data())
def test_repeatable_whatever_the_order_of_loading(records, asked, data):
    # This record and its query make sure that not all the packs are empty.
    records = [*records, {"text": "The zeppelin landed", "key": "anchor", "time": START}]
    asked = [*asked, {"query": "zeppelin"}]
    packs_after = data.draw(st.sets(st.integers(0, len(records) - 1)), label="writes that a pack follows")
    with fresh_store(records) as one, fresh_store() as other:
        for number, record in enumerate(data.draw(st.permutations(records), label="order")):
            other.write(**record)
            if number in packs_after:
                other.pack("gateway")
        one.wait()
        other.wait()
        texts = [one.pack(**request).text for request in asked]
        assert texts == [other.pack(**request).text for request in asked]
        assert "=== Recalled" in texts[-1]


def test_repeatable_with_more_ties_than_a_search_returns():
    records = [{"text": f"gateway q{n}x", "key": f"k{n}", "time": START + timedelta(minutes=n)} for n in range(700)]
    with fresh_store(records) as one, fresh_store(records[::-1]) as other:
        one.wait()
        other.wait()
        assert one.pack("gateway", budget=3000).text == other.pack("gateway", budget=3000).text


@pytest.mark.parametrize("seed", [1, 2])
def test_repeatable_across_processes_and_after_deleting_the_index(tmp_path, seed):
    rng = random.Random(seed)
    filters = [{}, {"sources": ["wiki"]}, {"kinds": ["doc", "message"]}, {"authors": ["Cy Young"]}, {"run": "r1"}]
    filters += [{"since": "2024-01-20"}, {"until": "2024-03-01"}, {"as_of": "2024-02-10"}, {}, {}]
    asked = []
    for options in filters:
        query = sentence(rng, 4) + rng.choice(["", "", " by Cy", " in February 2024"])
        asked.append({"query": query, "budget": rng.choice([150, 600, 5000])} | options)
    script = """
        import json, sys, pinpack
        with pinpack.open(sys.argv[1]) as store:
            print(json.dumps([store.pack(**request).text for request in json.loads(sys.argv[2])]))
    """

    def elsewhere():
        with python(script, tmp_path, json.dumps(asked), env=os.environ | {"PYTHONHASHSEED": "random"}) as process:
            return json.loads(process.stdout.read())

    with pinpack.open(tmp_path) as store:
        store.write_many(random_records(rng, 60))
        store.wait()
        texts = [store.pack(**request).text for request in asked]
        assert elsewhere() == texts  # Answered by this process, over the socket.
    assert elsewhere() == texts
    shutil.rmtree(tmp_path / "index")
    assert elsewhere() == texts


ROUNDS = st.tuples(
    record_lists().map(lambda records: records[:12]),
    st.booleans(),
    requests(min_seq=st.sampled_from([None, 1, 10]), overflow=PAGED),
    st.floats(0.1, 3),
)


@in_a_store_and_in_a_space
@settings(max_examples=6)
@given(st.lists(ROUNDS, min_size=2, max_size=4))
def test_repeatable_from_a_snapshot(new_store, rounds):
    with new_store() as store:
        earlier = []
        for records, waits, request, weight in rounds:
            store.write_many(records)
            if waits:
                store.wait()
            if request["min_seq"]:
                request["min_seq"] = min(request["min_seq"], store.position().head_seq)
            earlier.append((request, store.pack(**request)))
            store.set_rules({"rule": [{"source": "wiki", "weight": weight}]})
        store.wait()
        for request, pack in earlier:
            assert store.pack(**request, snapshot=pack.snapshot) == pack


@in_a_store_and_in_a_space
@settings(max_examples=10)
@given(
    readable=record_lists(readers=(None, ["red"], ["ann"])),
    named=record_lists("named", (["blue"], [])),
    ruled=record_lists("ruled!").map(lambda records: records[:10]),
    revoked=record_lists("revoked").map(lambda records: records[:6]),
    asked=request_lists(min_seq=st.sampled_from([None, None, 1]), overflow=PAGED),
    data=st.data(),
)
def test_private(new_store, readable, named, ruled, revoked, asked, data):
    rules = {"rule": [{"key": "ruled*", "readers": ["blue"]}, {"source": "wiki", "group": "red", "weight": 1.5}]}
    copies = [record | {"key": f"copy-{n}", "readers": ["blue"]} for n, record in enumerate(readable[:8])]
    mixed = data.draw(st.permutations(readable + named + ruled + copies + revoked), label="order")
    revocations = [record | {"time": "2025-01-01", "readers": ["blue"]} for record in revoked]
    only_readable = [record for record in mixed if record in readable]
    with new_store(mixed + revocations) as full, fresh_store(only_readable) as bare:
        agents = [store.acting_as("ann", ["red"]) for store in (full, bare)]
        for store in (full, bare):
            store.set_rules(rules)
            store.wait()
        for request in asked:
            one, other = (agent.pack(**request) for agent in agents)
            assert one.text == other.text
            assert [item.score for item in one.items] == [item.score for item in other.items]
        # The owner does see what is hidden from the agent.
        unexpired = [record for record in mixed + revocations if record["valid_until"] != EXPIRED]
        assert len(pins_of(full.pack("gateway retry", min_seq=1, budget=99_999))) == len(unexpired)


@pytest.mark.parametrize(("seed", "space"), [(1, "default"), (2, "acme")])
def test_durable(tmp_path, seed, space):
    rng = random.Random(seed)
    script = """
        import itertools, sys, pinpack
        from pinpack.retrieval.index import worker
        worker._FLUSH_SECONDS = 0.05  # So that the kill can also fall on a flush.
        store = pinpack.open(sys.argv[1]).space(sys.argv[3], create=sys.argv[3] != "default")
        for number in itertools.count():
            word = f"w{sys.argv[2]}x{number}"
            pair = [{"text": f"note {word}", "key": word}, {"text": f"latest is {word}", "key": "latest"}]
            print(store.write_many(pair)[0].seq, word)
            store.pack("note", budget=200)
    """
    acknowledged = {}
    for life in range(4):
        with python(script, tmp_path, life, space) as process:
            lines = [process.stdout.readline() for _ in range(rng.randint(1, 60))]
            process.send_signal(signal.SIGKILL)
            lines += [line for line in process.stdout if line.endswith("\n")]
        assert process.returncode == -signal.SIGKILL
        acknowledged |= {word: int(seq) for seq, word in map(str.split, lines)}

    with pinpack.open(tmp_path) as opened:
        store = opened.space(space, create=False)
        assert {word: store.get(word).seq for word in acknowledged} == acknowledged
        pack = store.pack(min_seq=1, budget=1_000_000)
        assert [item.seq for item in pack.items] == list(range(1, pack.head_seq + 1))
        assert pack.head_seq == 2 * len(store.history("latest"))  # No transaction is half there.
        store.wait()
        assert all(word in [item.key for item in store.search(word, limit=2)] for word in acknowledged)
        recovered, folder = store.pack("note latest").text, store._local.folder
    shutil.rmtree(folder / "index")
    with pinpack.open(tmp_path) as store:
        assert store.space(space, create=False).pack("note latest").text == recovered
