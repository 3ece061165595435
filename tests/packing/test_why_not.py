"""`why_not` gives the real reason for a record's absence, and tells nobody but an admin of what they can't read."""

import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pinpack
from pinpack import Cause
from pinpack.core.snapshot import Snapshot
from tests.support.builders import folder_of, fresh_store, put

QUERY = "How long is the gateway timeout?"
FACT = "The gateway timeout is nine seconds."
everywhere = pytest.mark.parametrize("store", ["folder", "http", "postgres"], indirect=True)


def asked(store, key="timeout", groups=(), version=None, query=QUERY, **request):
    store.wait()
    pack = store.acting_as("ann", groups).pack(query, **request)
    return store.why_not(pack.id, key, version=version)


@everywhere
def test_readers_and_rules_are_named(store):
    store.set_rules({"rule": [{"source": "none", "weight": 2}, {"key": "ops/*", "readers": ["ops"]}]})
    store.write(FACT, key="timeout", readers=["sre"])
    store.write(FACT, key="ops/timeout")
    own = asked(store, groups=["blue"])
    assert (own.cause, own.rule) == (Cause.READERS, None)
    assert own.reason == "Its readers were limited to sre. The pack was made for ann, in the groups blue."
    ruled = asked(store, "ops/timeout")
    assert (ruled.cause, ruled.rule) == (Cause.RULE, 2)
    assert "Rule 2 (key = 'ops/*') limited its readers to ops." in ruled.reason
    assert asked(store, groups=["sre"]).reason == "It is in the pack, as the recalled item [1]."


@everywhere
def test_only_an_admin_learns_of_an_unreadable_record(store):
    ann = store.acting_as("ann")
    pack = ann.pack(QUERY)

    def refusal():
        with pytest.raises(pinpack.NotFound) as raised:
            ann.why_not(pack.id, "timeout")
        return str(raised.value)

    of_no_record = refusal()
    store.write(FACT, key="timeout", readers=["sre"])
    store.put_scratch("timeout", 9, run="r1", readers=["sre"])
    assert refusal() == of_no_record
    assert store.why_not(pack.id, "timeout").cause == Cause.WRITTEN_LATER
    with pytest.raises(pinpack.Forbidden):
        store.acting_as("bob").why_not(pack.id, "timeout")
    with pytest.raises(pinpack.Forbidden):
        ann.why_not(store.acting_as("ann", ["sre"]).pack(QUERY).id, "timeout")


def test_the_reason_is_that_of_the_time(store):
    store.set_rules({"rule": [{"key": "timeout", "readers": ["ops"]}]})
    store.write(FACT, key="timeout")
    ann = store.acting_as("ann")
    pack = ann.pack(QUERY)
    store.set_rules({})
    assert ann.why_not(pack.id, "timeout").reason.startswith("Rule 1 limited its readers. ")
    filtered = ann.pack(QUERY, kinds=["mail"])
    store.write(FACT, key="timeout", readers=["sre"])
    answer = store.why_not(filtered.id, "timeout")
    assert (answer.cause, answer.notes) == (Cause.FILTER, ["Version 2 was written after the pack was made."])


def test_a_weight_of_zero_names_its_rule_and_further_causes_follow(store):
    store.set_rules({"rule": [{"group": "sales", "weight": 0}, {"group": "blue", "source": "agents", "weight": 0}]})
    store.write(FACT, key="timeout")
    answer = asked(store, groups=["blue"], authors=["bob"], min_seq=2)
    assert (answer.cause, answer.rule) == (Cause.WEIGHT, 2)
    assert ['authors=["bob"]' in answer.notes[0], "before min_seq 2" in answer.notes[1]] == [True, True]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("sources", ["wiki"]),
        ("exclude_kinds", ["fact"]),
        ("keys", ["src/**"]),
        ("exclude_keys", ["time*"]),
        ("since", "2024-06-01"),
        ("until", "2024-04-01"),
        ("as_of", "2024-04-01"),
        ("where", {"state": "open"}),
    ],
)
def test_the_filter_is_named(store, name, value):
    store.write(FACT, key="timeout", time="2024-05-01")
    answer = asked(store, **{name: value}, kinds=["fact"])
    assert (answer.cause, answer.notes) == (Cause.FILTER, [])
    assert f"the filter {name}=" in answer.reason


def test_versions_that_do_not_hold(store):
    store.write("The gateway timeout is five seconds.", key="timeout", time="2024-01-01")
    store.write(FACT, key="timeout", time="2024-05-01")
    store.write("The gateway timeout is one second.", key="timeout", time="2023-01-01")
    store.write(FACT, key="expired", time="2024-01-01", valid_until="2024-02-01")
    store.write(FACT, key="old", time="2024-01-01")
    store.write("Use the proxy.", key="new", replaces="old", time="2024-03-01")
    store.write(FACT, key="retired")
    removal = store.retire("retired")

    current = asked(store)
    assert (current.cause, current.version) == (Cause.IN_PACK, 2)
    assert "Version 3, by owner, lost" in current.notes[0]
    assert "a later version had replaced it" in asked(store, version=1).reason
    assert "It lost when it was written: a version with a later time" in asked(store, version=3).reason
    assert asked(store, "expired").cause == Cause.EXPIRED
    assert asked(store, "old").reason == "It was outdated: new replaces it."
    assert asked(store, "retired", min_seq=removal.seq).cause == Cause.OUTDATED

    then = asked(store, as_of="2023-06-01")
    assert (then.cause, then.version) == (Cause.IN_PACK, 3)
    assert "another version was in force" in asked(store, version=1, as_of="2024-06-01").reason
    assert "new had replaced it" in asked(store, "old", as_of="2024-06-01").reason
    assert asked(store, "expired", as_of="2024-06-01").cause == Cause.EXPIRED
    with pytest.raises(pinpack.NotFound, match="no version 9"):
        asked(store, version=9)


def test_what_belongs_to_another_run(store):
    store.put_scratch("draft", FACT, run="r1")
    store.write(FACT, key="plan", run="r1", run_private=True)
    for name in ("draft", "scratch/r1/draft", "plan", "plan@run:r1"):
        answer = asked(store, name, run="r2")
        assert answer.cause == Cause.OTHER_RUN
        assert answer.reason.endswith("of the run r1, and the pack was for the run r2.")
    assert asked(store, "plan", run="r1").cause == Cause.IN_PACK


def test_a_write_in_quarantine(store):
    crawler = store.with_key(store.create_key("crawler", trust="untrusted").secret)
    waiting = crawler.write(FACT, key="timeout")
    store.wait()
    ann = store.acting_as("ann")
    pack = ann.pack(QUERY)
    assert store.why_not(pack.id, "timeout").cause == Cause.QUARANTINE
    assert crawler.why_not(crawler.pack(QUERY).id, "timeout").cause == Cause.IN_PACK
    with pytest.raises(pinpack.NotFound):
        ann.why_not(pack.id, "timeout")

    store.approve(waiting.seq)
    assert store.why_not(pack.id, "timeout").cause == Cause.QUARANTINE
    crawler.write("The gateway timeout is gone.", key="timeout")
    later = ann.pack(QUERY)
    assert "by crawler waits in quarantine" in store.why_not(later.id, "timeout").notes[0]
    assert ann.why_not(later.id, "timeout").notes == []


def test_a_record_without_its_vector(store):
    store.write("The gateway is in Frankfurt.", key="place")
    store.wait()
    covered = Snapshot.parse(store.pack().snapshot)
    store.write("Requests are abandoned after nine seconds.", key="timeout")
    store.wait()
    now = Snapshot.parse(store.pack().snapshot)
    unembedded = str(now).replace("s2-2-", f"s2-{covered.covered_seq}-", 1)
    question = "How long until a call times out?"
    assert asked(store, query=question, snapshot=unembedded).cause == Cause.NO_VECTOR
    assert asked(store, query=question).cause == Cause.IN_PACK


def test_a_follow_up_does_not_repeat(store):
    store.write(FACT, key="timeout")
    store.wait()
    first = store.acting_as("ann").pack(QUERY)
    answer = asked(store, after=first.id)
    assert answer.cause == Cause.SHOWN_EARLIER
    assert first.id in answer.reason


def test_no_room_and_a_weak_match_are_told_apart(store):
    store.write_many({"text": f"The gateway timeout in zone {n} is {n} seconds.", "key": f"z{n}"} for n in range(30))
    store.write("Lunch is at noon.", key="lunch")
    store.wait()
    small, large = store.pack(QUERY, budget=120), store.pack(QUERY)
    missing = {item.key for item in large.items} - {item.key for item in small.items}
    answer = store.why_not(small.id, min(missing))
    assert (answer.cause, answer.candidate.key) == (Cause.NO_ROOM, min(missing))
    assert "the budget of 120 tokens" in answer.reason
    assert store.why_not(small.id, "lunch").cause == Cause.WEAK_MATCH
    assert len(store.audit()) == 2  # Asking logs no pack.


def test_a_pack_with_room_to_spare_blames_no_budget(store, tmp_path):
    pages = {f"zone{n}.md": f"# Zone {n}\n\nThe gateway of zone {n} serves {'many ' * n}shops." for n in range(25)}
    store.ingest(put(tmp_path / "wiki", pages | {"timeout.md": f"# Gateway timeout\n\n{FACT}"}))
    store.wait()
    pack = store.pack(QUERY, budget=50_000, explain=True)
    left_out = [candidate for candidate in pack.explanation if not candidate.kept]
    assert {candidate.reason for candidate in left_out} == {pinpack.Fate.TOO_WEAK}
    assert store.why_not(pack.id, left_out[0].key.removeprefix("wiki/")).cause == Cause.WEAK_MATCH


def test_pins_and_packs_without_a_query(store):
    store.write_many({"text": f"Note {n}. " * 20, "key": f"n{n}", "run": "r1"} for n in range(9))
    store.write("Be brief. " * 100, key="goal", standing=True)
    assert "kept the oldest" in asked(store, "n8", query="", min_seq=1, run="r1", overflow="page", budget=200).reason
    assert "kept the newest" in asked(store, "n0", query="", min_seq=1, run="r1", overflow="newest", budget=300).reason
    newest = store.acting_as("ann").pack(min_seq=1, run="r1", overflow="newest", budget=300)
    assert "a follow-up doesn't go back" in asked(store, "n0", query="", after=newest.id).notes[0]
    assert "It is standing" in asked(store, "goal", query="", budget=200).reason
    assert asked(store, "n0", query="", kinds=["fact"], budget=200).cause == Cause.NO_ROOM
    unpinned = asked(store, "n0", query="", min_seq=1, run="r2")
    assert unpinned.cause == Cause.NO_QUERY
    assert unpinned.notes == ["It was not pinned: it is of the run r1, and the pack pinned only the run r2."]


def test_a_repeat_is_not_put_down_to_the_budget(store):
    store.write_many({"text": FACT, "key": key, "title": "Timeouts"} for key in "ab")
    assert asked(store, "a", query="", kinds=["fact"]).reason == "The pack has the same text, as b."
    assert {asked(store, key).cause for key in "ab"} == {Cause.IN_PACK, Cause.REPEAT}


def test_no_cause_is_made_up_when_an_erasure_has_changed_the_past(store):
    store.write(FACT, key="timeout", author="cy")
    store.write("Lunch is at noon.", key="timeout", author="bob")
    store.wait()
    pack = store.pack(QUERY)
    store.forget(author="bob")
    assert store.why_not(pack.id, "timeout").cause == Cause.UNKNOWN


def test_a_blanked_query_is_not_guessed_at(store):
    store.write(FACT, key="timeout")
    store.write("Lunch is at noon.", key="lunch")
    store.wait()
    pack = store.pack(QUERY, keys=["timeout", "lunch"])
    store.forget("timeout")
    assert store.why_not(pack.id, "lunch").cause == Cause.UNKNOWN
    with pytest.raises(pinpack.NotFound):
        store.why_not(pack.id, "timeout")


NAMES = st.sampled_from(["ann", "bob", "hr", "*"])
READERS = st.none() | st.lists(NAMES, max_size=2, unique=True)
WRITES = st.fixed_dictionaries({"author": st.sampled_from(["ann", "bob"]), "source": st.sampled_from("xy")})
RULES = st.fixed_dictionaries({"source": st.sampled_from("xy"), "readers": st.lists(NAMES, max_size=2, unique=True)})


@settings(max_examples=15)
@given(
    st.lists(st.tuples(st.sampled_from("abc"), WRITES, READERS), min_size=1, max_size=6), st.lists(RULES, max_size=2)
)
def test_the_lists_of_readers_say_what_access_decides(writes, rules):
    with fresh_store() as store:
        store.write_many({"text": f"v{n}", "key": key, "readers": r, **w} for n, (key, w, r) in enumerate(writes))
        store.set_rules({"rule": rules})
        for name, groups in (("ann", ()), ("bob", ("hr",)), ("cy", ())):
            agent = store.acting_as(name, groups)
            readable = {record.key for record in agent.records()}
            pack = agent.pack(min_seq=1)
            for key in {key for key, _, _ in writes}:
                lists = store.readers_of(key)
                assert all({name, *groups} & {*each.names, each.keeper} for each in lists) == (key in readable)
                wanted = {Cause.IN_PACK} if key in readable else {Cause.READERS, Cause.RULE}
                assert store.why_not(pack.id, key).cause in wanted


def test_the_command_line(store):
    store.write(FACT, key="timeout", readers=["sre"])
    pack = store.acting_as("ann", ["blue"]).pack(QUERY, budget=600)

    def run(*words):
        command = [sys.executable, "-m", "pinpack", *words, "--store", folder_of(store)]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    assert run("why-not", pack.id[:12], "timeout").stdout.startswith("timeout, version 1: readers\n  Its readers")
    assert json.loads(run("why-not", pack.id, "timeout", "--json").stdout)["cause"] == "readers"
    assert "no pack 'abc'" in run("why-not", "abc", "timeout").stderr
    replay = run("audit", pack.id[:12])
    assert replay.stdout == pack.text
    assert "ann (groups: blue)" in replay.stderr
    assert '"budget": 600' in replay.stderr
