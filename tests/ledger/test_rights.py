"""What one ordinary caller can't do to the records of others."""

import logging

import pytest

import pinpack
from pinpack.ledger.team.blanking import ERASED
from tests.support.builders import keys, put

pytestmark = pytest.mark.every_backend


@pytest.fixture
def ann(store):
    return store.acting_as("ann", ["hr"])


@pytest.fixture
def eve(store):
    return store.acting_as("eve")


# Erasure


def test_an_erasure_spares_derived_records_that_the_caller_could_not_erase_by_key(store, ann, eve):
    rules = [{"key": "guarded", "writers": ["hr"]}, {"key": "first", "policy": "first"}]
    store.set_rules({"rule": rules})
    ann.write("The office moves.", key="move")
    ann.write("Who goes.", key="private", readers=["hr"], derived_from=["move"])
    for key in ("guarded", "first", "open"):
        ann.write("A consequence.", key=key, derived_from=["move"])
    ann.write("A public note on the private list.", key="beyond", derived_from=["private"])

    assert eve.forget("move") == 2
    assert sorted(keys(store.records())) == ["beyond", "first", "guarded", "private"]


@pytest.mark.parametrize("wider", [["*"], ["hr", "eve"]])
def test_erasing_a_version_that_published_a_key_closes_the_key_again(store, ann, eve, wider):
    ann.write("Pay rises in May.", key="pay", readers=["hr"])
    insider = store.acting_as("ian", ["hr"])
    insider.write("Look.", key="pay", readers=wider)
    insider.forget("pay", author="ian")
    assert eve.records() == []
    assert insider.get("pay").text == "Pay rises in May."


def test_erasing_the_version_that_took_a_key_from_its_author_gives_it_back(store, ann, eve):
    store.set_rules({"rule": [{"key": "hr/*", "readers": ["hr"]}]})
    eve.write("A complaint.", key="hr/1")
    ann.write("Dismissed.", key="hr/1")
    assert eve.records() == []
    ann.forget("hr/1", author="ann")
    assert eve.get("hr/1").text == "A complaint."


def test_an_erasure_blanks_only_later_queries_of_callers_who_could_read_the_record(store, ann, eve):
    eve.pack("severance before")
    eve.write("severance", key="bait", readers=["bob"])
    ann.pack("severance unreadable")
    store.acting_as("bob").pack("severance readable", kinds=["mail"])
    eve.forget("bait")
    assert {entry.caller: entry.request["query"] for entry in store.audit()} == {
        "eve": "severance before",
        "ann": "severance unreadable",
        "bob": ERASED,
    }


def test_the_owners_erasure_blanks_earlier_queries_too_but_only_those_of_readers(store, ann, eve):
    for caller in (ann, eve):
        caller.pack("severance")
    ann.write("severance", key="plan", readers=["hr"])
    store.forget("plan")
    assert {entry.caller: entry.request["query"] for entry in store.audit()} == {"ann": ERASED, "eve": "severance"}


# Readers


@pytest.mark.parametrize(
    "fields",
    [
        {"readers": []},
        {"readers": ["ann"]},
        {"source": "vault"},
        {"kind": "goal"},
        {"source": "vault", "time": "2001-01-01"},
    ],
)
def test_an_agent_cannot_narrow_who_reads_the_key_of_another(store, ann, eve, fields):
    store.set_rules({"rule": [{"source": "vault", "readers": ["eve"]}, {"kind": "goal", "readers": ["eve"]}]})
    ann.write("A finding.", key="k")
    with pytest.raises(pinpack.Forbidden, match="first author"):
        eve.write("x", key="k", **fields)
    assert store.acting_as("bob").get("k").text == "A finding."


def test_letting_a_key_expire_first_does_not_help(ann, eve):
    ann.write("A finding.", key="k")
    eve.write("x", key="k", valid_until="2001-01-01")
    with pytest.raises(pinpack.Forbidden):
        eve.write("x", key="k", readers=[])


def test_the_first_author_must_name_the_others_who_wrote(store, ann, eve):
    eve.write("Please put findings here.", key="k")
    ann.write("A finding.", key="k")
    with pytest.raises(pinpack.Forbidden, match="others have written"):
        eve.write("x", key="k", readers=[])
    eve.write("Between us.", key="k", readers=["ann"])
    assert len(ann.history("k")) == 3
    assert store.acting_as("bob").records() == []
    store.write("The owner may.", key="k", readers=[])
    assert ann.records() == []


def test_naming_the_same_readers_again_keeps_the_author_who_named_them(store, ann, eve):
    ann.write("For eve.", key="k", readers=["eve"])
    eve.write("An answer.", key="k", readers=["eve", "bob"])
    assert ann.get("k").text == "An answer."
    store.forget(author="eve")
    assert ann.get("k").text == "For eve."


def test_each_replaced_key_counts_as_a_write(store, ann, eve):
    findings = keys(ann.write_many({"text": "A finding.", "key": f"f/{number}"} for number in range(4)))
    store.set_limits(caller="eve", writes_per_minute=4)
    attempts = [
        lambda: eve.write("tidy", replaces=findings),
        lambda: eve.write_many([{"text": "tidy", "replaces": findings}]),
        lambda: eve.decide("tidy", why="order", replaces=findings),
    ]
    for attempt in attempts:
        with pytest.raises(pinpack.LimitExceeded):
            attempt()
    assert eve.write("tidy", replaces=findings[:3]).won


# Writers


@pytest.mark.with_admin_key
def test_only_writers_write_replace_or_erase(store, ann, eve, open_as):
    eve.write("Mine, from before the rule.", key="policy/old")
    store.set_rules({"rule": [{"key": "policy/*", "writers": ["hr"]}, {"source": "payroll", "writers": []}]})
    ann.write("Leave is 30 days.", key="policy/leave")
    store.write("Paid on the 25th.", key="payday", source="payroll")
    untrusted = open_as("web", trust="untrusted")
    attempts = [
        lambda: eve.write("x", key="policy/leave"),
        lambda: eve.write("x", key="policy/new"),
        lambda: eve.write("x", key=" policy/new"),
        lambda: eve.write("x", replaces=["policy/leave"]),
        lambda: eve.forget("policy/leave"),
        lambda: eve.forget(author="eve"),
        lambda: eve.write("x", source="payroll"),
        lambda: ann.write("x", key="payday", source="elsewhere"),
        lambda: untrusted.write("x", key="policy/new"),
    ]
    for attempt in attempts:
        with pytest.raises(pinpack.Forbidden, match="writers"):
            attempt()
    assert store.position().head_seq == 3
    assert eve.get("policy/leave").text == "Leave is 30 days."
    assert ann.forget("policy/old") == 1


# Padding


@pytest.mark.parametrize("padded", [" {} ", "{}\xa0", "\ufeff{}\u200b"])
@pytest.mark.with_admin_key
def test_padded_names_and_patterns_work_as_clean_ones(store, ann, eve, open_as, tmp_path, padded):
    hr = padded.format("hr")
    store.set_rules({"rule": [{"key": padded.format("board/*"), "readers": [hr], "writers": [hr]}]})
    ann.write("Minutes.", key="board/minutes")
    store.write("Bands.", key="bands", readers=[hr])
    put(tmp_path, {"wiki/pay.txt": "Pay."})
    store.ingest(tmp_path / "wiki", readers=[hr])

    with_padded_group = [store.acting_as("cy", [hr]), open_as("cy", groups=[hr])]
    for member in (ann, *with_padded_group):
        assert keys(member.records()) == ["board/minutes", "bands", "wiki/pay.txt"]
    assert eve.records() == []
    assert store.get("bands").readers == ("hr",)
    with pytest.raises(pinpack.InvalidInput, match="spaces around"):
        store.acting_as(padded.format("ann"))


def test_setting_rules_warns_of_those_that_match_nothing(store, caplog):
    store.write("Minutes.", key="board/minutes")
    rules = [{"key": "board/*", "readers": []}, {"key": "baord/*", "readers": []}, {"half_life_days": 3}]
    with caplog.at_level(logging.WARNING, "pinpack"):
        store.set_rules({"rule": rules})
    assert store.unmatched_rules() == ["Rule 2 (key = 'baord/*')"]
    assert {message.partition(" yet")[0] for message in caplog.messages} == {
        "Rule 2 (key = 'baord/*') matches no record"
    }
