"""Which version of a key wins under each policy, and what packs say of the others."""

import pytest

import pinpack
from tests.support.texts import sorted_texts

pytestmark = pytest.mark.every_backend


def test_first_wins_and_the_loser_stays_with_its_reason(store):
    store.set_rules({"rule": [{"key": "owner/*", "policy": "first"}]})
    store.acting_as("ann").write("Ann has the release.", key="owner/release")
    receipt = store.acting_as("bob").write("Bob has the release.", key="owner/release", kind="goal")
    assert (receipt.won, receipt.reason) == (False, "the first version of this key wins")
    assert [(r.status, r.reason) for r in store.history("owner/release")] == [
        ("current", None),
        ("lost", receipt.reason),
    ]
    assert sorted_texts(store.search("release", as_of="2999-01-01")) == ["Ann has the release."]
    assert "not current: it lost, as the first version" in store.pack(min_seq=receipt.seq).text


def test_an_expired_claim_is_open_again(store):
    store.set_rules({"rule": [{"key": "lock", "policy": "first"}]})
    store.write("Ann's", key="lock", time="2024-01-01", ttl="1h")
    assert store.history("lock")[0].valid_until.isoformat() == "2024-01-01T01:00:00+00:00"
    assert store.write("Bob's", key="lock", expect_version=0).won


def test_the_most_trusted_author_wins_whatever_the_time(store):
    store.set_rules({"rule": [{"policy": "trusted"}, {"author": "lead", "trust": 5}]})
    intern = store.acting_as("intern")
    lead = store.acting_as("lead")
    assert intern.write("Launch on Monday.", key="launch").won
    assert lead.write("Launch on Friday.", key="launch", time="2024-01-01").won
    assert not intern.write("Launch on Sunday.", key="launch").won
    assert sorted_texts(store.search("launch")) == ["Launch on Friday."]
    assert sorted_texts(store.search("launch", as_of="2999-01-01")) == ["Launch on Friday."]


def test_both_sides_of_a_contest_show_until_it_is_settled(store):
    store.set_rules({"rule": [{"key": "cause", "policy": "contested"}]})
    ann, bob = store.acting_as("ann"), store.acting_as("bob")
    ann.write("The outage came from DNS.", key="cause")
    assert not bob.write("A full disk.", key="cause", readers=["bob"]).won
    pack = ann.pack("outage DNS")
    assert sorted_texts(pack.items) == ["A full disk.", "The outage came from DNS."]
    assert pack.text.count("contested") == 2
    with pytest.raises(pinpack.VersionConflict):
        ann.write("DNS, I say.", key="cause", expect_version=1)
    with pytest.raises(pinpack.InvalidInput, match="are 1, 2"):
        ann.settle("cause", 7)
    assert ann.settle("cause", 1).won
    assert [record.status for record in store.history("cause")] == ["replaced", "replaced", "current"]
    assert "contested" not in ann.pack("outage DNS disk").text
    assert ann.pack("outage DNS", snapshot=pack.snapshot) == pack


def test_as_of_gives_what_was_true_then_and_says_that_it_is_no_longer(store):
    store.write("We use library Yew.", key="library", time="2024-06-01")
    store.write("We use library Xen.", key="library", time="2024-03-01")
    march = store.pack("library", as_of="2024-03-15")
    assert sorted_texts(march.items) == ["We use library Xen."]
    assert "no longer current" in march.text
    assert sorted_texts(store.pack("library").items) == ["We use library Yew."]


def test_a_pin_says_that_it_replaces_a_version_that_is_not_pinned(store):
    store.write("v1", key="k")
    receipt = store.write("v2", key="k")
    assert "replaces an earlier version" in store.pack(min_seq=receipt.seq).text
