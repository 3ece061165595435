"""Blocks that keep their bytes, and packs that hold only what is new."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pinpack
from tests.support.builders import fresh_store, keys
from tests.support.random_records import random_records, sentence

pytestmark = pytest.mark.every_backend


def test_a_follow_up_has_only_new_pins_and_new_evidence_and_its_citations_carry_on(store):
    store.write("The gateway is slow.", key="gateway")
    store.write("Lunch is at noon.", key="lunch")
    store.write("Ship on Friday.", key="goal", standing=True)
    store.wait()
    ann = store.acting_as("ann")
    first = ann.pack("gateway", min_seq=4, run="r")
    store.write("Auth moved.", key="auth", run="r")
    store.write("Another run's.", run="other")
    second = ann.pack("gateway lunch", after=first.id)
    assert [(item.citation, item.key) for item in second.items] == [(3, "auth"), (4, "lunch")]
    assert ann.pack("gateway lunch", after=second.id).items == []
    assert keys(ann.pack("lunch", after=first.id).items) == ["auth", "lunch"]  # A branch knows nothing of its sibling.
    with pytest.raises(pinpack.Forbidden):
        store.acting_as("bob").pack("gateway", after=first.id)
    with pytest.raises(pinpack.NotFound):
        ann.pack("gateway", after="unknown")


def test_a_follow_up_says_once_what_was_replaced_or_withdrawn(store):
    store.write_many({"text": f"Gateway {name} is up.", "key": name} for name in ("old", "revoked", "erased"))
    ann = store.acting_as("ann")
    first = ann.pack(min_seq=1, run=None)
    recalled = ann.pack("gateway old")
    store.write("It is down.", key="old")
    store.write("Hidden now.", key="revoked", readers=["hr"])
    store.forget("erased")
    second = ann.pack(after=first.id)
    assert "Notice: [2] [3]: withdrawn" in second.text
    assert "Notice: [1]: outdated" in second.text
    assert not any(word in second.text for word in ("revoked", "erased", "Hidden"))
    assert "Notice" not in ann.pack(after=second.id).text
    assert [item.text for item in ann.pack("lunch", after=recalled.id).items] == ["It is down."]


@settings(max_examples=6)
@given(st.integers(0, 2**32))
def test_pinned_and_private_hold_over_a_chain(seed):
    rng = random.Random(seed)
    with fresh_store() as full, fresh_store() as bare:
        # Both stores get the same readable records. Only `full` also gets records that Ann may not read.
        ann_in_full = full.acting_as("ann")
        ann_in_bare = bare.acting_as("ann")
        after_in_full = after_in_bare = None
        pinned = []
        written = []
        for turn in range(5):
            records = [record | {"valid_until": None} for record in random_records(rng, 5, f"t{turn % 2}")]
            full.write_many(random_records(rng, 4, "hidden", (["hr"],)))
            written += [receipt.seq for receipt in full.write_many(records)]
            bare.write_many(records)
            full.wait()
            bare.wait()
            request = {"query": sentence(rng, 3), "budget": rng.choice([400, 3000]), "min_seq": 1, "overflow": "page"}
            while True:
                pack = ann_in_full.pack(**request, after=after_in_full)
                bare_pack = ann_in_bare.pack(**request, after=after_in_bare)
                assert pack.text == bare_pack.text
                assert pack.tokens <= request["budget"]
                after_in_full = pack.id
                after_in_bare = bare_pack.id
                pinned += [item.seq for item in pack.items if item.section == "pinned"]
                if pack.complete:
                    break
        assert pinned == written


@settings(max_examples=6)
@given(st.integers(0, 2**32))
def test_new_writes_only_append_stable_blocks_which_agents_share(seed):
    rng = random.Random(seed)
    with fresh_store([{"text": "Ship on Friday.", "standing": True}, {"text": "The gateway is slow."}]) as store:
        stable = []
        for record in random_records(rng, 14):
            store.write(**record)
            pack = store.acting_as(rng.choice(["ann", "bob"])).pack(sentence(rng), min_seq=3, budget=50_000)
            now = [block for block in pack.blocks if block.section in ("header", "standing", "pinned")]
            assert now[: len(stable)] == stable
            stable = now
        assert len(stable) > 5


def test_a_standing_record_that_was_shown_as_contested_is_no_news(store):
    store.set_rules({"rule": [{"key": "goal", "policy": "contested"}]})
    for author, day in (("ann", "Friday"), ("bob", "Monday")):
        store.write(f"Ship on {day}.", key="goal", author=author, standing=True)
    first = store.pack()
    assert "contested" in first.text
    assert "contested" not in store.pack(after=first.id).text
