"""Where policies, expiry, scratch and erasure meet; and the promises, for linked and contested records."""

import random

import pytest

import pinpack
from tests.support.builders import fresh_store, keys
from tests.support.linked_records import RULES, linked_records, requests


def test_a_contest_outlives_a_side_that_expires(store):
    store.set_rules({"rule": [{"policy": "contested"}]})
    store.write("DNS.", key="cause", author="ann")
    store.write("The disk.", key="cause", author="bob", valid_until="2020-01-01")
    assert (store.get("cause").text, store.get("cause").status) == ("DNS.", "contested")
    with pytest.raises(pinpack.VersionConflict):
        store.write("Nobody had a view.", key="cause", expect_version=0)
    assert store.settle("cause", 1).won


def test_a_contest_shows_as_it_stood_and_is_replaced_as_a_whole(store):
    store.set_rules({"rule": [{"policy": "contested"}]})
    store.write("The cause is DNS.", key="cause", author="ann", time="2024-03-01")
    store.write("The cause is the disk.", key="cause", author="bob", time="2024-01-01")
    assert [item.author for item in store.pack("cause", as_of="2024-01-15").items] == ["bob"]
    store.write("A guess from between.", replaces="cause", time="2024-02-01")
    assert [record.status for record in store.history("cause")] == ["contested", "contested"]
    store.write("The final report.", replaces="cause")
    assert [record.status for record in store.history("cause")] == ["replaced", "replaced"]


def test_erasing_the_winner_is_no_way_to_win(store):
    store.set_rules({"rule": [{"policy": "first"}]})
    ann, bob = store.acting_as("ann"), store.acting_as("bob")
    ann.write("Ann's.", key="lock")
    bob.write("Bob's.", key="lock")
    with pytest.raises(pinpack.Forbidden, match="policy 'first'"):
        bob.forget("lock")
    assert (ann.forget("lock", author="ann"), store.get("lock").text) == (1, "Bob's.")


def test_nobody_is_left_in_a_contest_with_themselves(store):
    store.set_rules({"rule": [{"policy": "contested"}]})
    store.write_many({"text": f"View {n}.", "key": "k", "author": who} for n, who in enumerate(["ann", "bob", "ann"]))
    store.forget(author="bob")
    assert [record.status for record in store.history("k")] == ["replaced", "current"]


def test_what_scratch_replaces_is_outdated_in_other_runs_too(store):
    store.write("The gateway is slow.", key="old")
    store.write("Fast now.", kind="scratch", run="r1", replaces="old")
    assert keys(store.pack("gateway", run="r2").items) == []


def interleaved(rng, records):
    """Another order of loading, which keeps that of each key's versions."""
    queues = {}
    for record in records:
        queues.setdefault(record["key"], []).append(record)
    return [queues[record["key"]].pop(0) for record in rng.sample(records, len(records))]


def statuses(records):
    return [(record.status, record.reason) for record in records]


def load(store, records):
    """Fill the store, and return it as an agent sees it who is not among the readers "blue"."""
    store.set_rules(RULES)
    store.write_many(records)
    store.wait()
    return store.acting_as("ann", ["red"])


@pytest.mark.parametrize("seed", range(5))
def test_private_with_links_contests_and_scratch(seed):
    rng = random.Random(seed)
    prefixes = ["open", "hidden", "ruled"]
    readable = linked_records(rng, "open", 30, None, prefixes)
    hidden = linked_records(rng, "hidden", 40, ["blue"], prefixes) + linked_records(rng, "ruled", 15, None, prefixes)
    hidden.append({"text": "The gateway's own ticket.", "key": "PAY-7", "readers": ["blue"]})
    mixed = interleaved(rng, readable + hidden)
    with fresh_store() as full, fresh_store() as bare:
        one = load(full, mixed)
        other = load(bare, [record for record in mixed if record in readable])
        for request in requests(rng):
            request |= {"min_seq": rng.choice([None, None, 1]), "overflow": "page"}
            assert one.pack(**request).text == other.pack(**request).text
        for key in {record["key"] for record in readable}:
            assert one.why(key).edges == other.why(key).edges
            assert statuses(one.history(key)) == statuses(other.history(key))


@pytest.mark.parametrize("seed", range(5))
def test_repeatable_with_links_contests_and_scratch(seed):
    rng = random.Random(seed)
    records = linked_records(rng, "open", 30, None, ["open", "second"])
    records += linked_records(rng, "second", 20, None, ["open"])
    with fresh_store() as first, fresh_store() as second:
        one = load(first, records)
        other = load(second, interleaved(rng, records))
        earlier = [(request, one.pack(**request)) for request in requests(rng)]
        assert [pack.text for _, pack in earlier] == [other.pack(**request).text for request, _ in earlier]
        first.write_many(linked_records(rng, "open", 20, None, ["open", "second"]))
        for request, pack in earlier:
            assert one.pack(**request, snapshot=pack.snapshot) == pack
