"""Scratch values, decisions, and the share of a pack that history takes."""

import json

import pytest

import pinpack
from tests.support.builders import put
from tests.support.texts import sorted_texts

pytestmark = pytest.mark.every_backend


@pytest.mark.parametrize("value", [None, "", 2**70, 0.1, {"b": [1.0, True], "a": "é\ud800\x00"}])
def test_scratch_comes_back_exactly(store, value):
    store.put_scratch("x", value, run="r1")
    assert json.dumps(store.get_scratch("x", run="r1")) == json.dumps(value)


def test_scratch_is_private_to_its_run_and_expires(store):
    store.put_scratch("totals", {"gateway": 3}, run="a/b")
    store.put_scratch("brief", "gateway", run="a/b", ttl=1e-6)
    assert [len(store.pack("gateway", run=run).items) for run in ("a/b", "a", None)] == [1, 0, 0]
    for key, run in (("b/totals", "a"), ("brief", "a/b")):
        with pytest.raises(pinpack.NotFound):
            store.get_scratch(key, run=run)
    for value in ((1, 2), {1: 2}, float("nan"), object()):
        with pytest.raises(pinpack.InvalidInput):
            store.put_scratch("x", value, run="r")


def test_a_decision_is_packed_whole_or_not_at_all(store):
    rejected = {f"Engine {n}": "it lacks " + "many of the things that we need, " * 4 for n in range(9)}
    store.decide("PostgreSQL", why="the team knows it", rejected=rejected | {"Cassandra": "no joins"}, key="db")
    store.wait()
    assert sorted_texts(store.pack("Cassandra joins").items) == [store.get("db").text]
    assert store.pack("Cassandra joins", budget=200).items == []


@pytest.mark.parametrize(
    ("text", "title"),
    [
        ("# 3. Use Kafka\n\n## Status\n\nAccepted\n\n## Decision\n\nWe will.", "a.md (status: accepted)"),
        ("---\nstatus: rejected\n---\n# Kafka\n## Decision Outcome\nNo.", "a.md (status: rejected)"),
        ("# K\n## Status\nAccepted\n\nSuperseded by [4](4.md)\n## Decision\nYes.", "a.md (status: superseded)"),
        ("# Weekly\nStatus: draft\n\nNo decision was made.", "a.md"),
    ],
)
def test_decision_records_are_recognised(store, tmp_path, text, title):
    store.ingest(put(tmp_path / "d", {"a.md": text}))
    record = store.get("d/a.md")
    assert (record.title, record.kind) == (title, "decision" if "status" in title else "doc")


def test_history_takes_its_share_only_while_other_records_want_the_room(store):
    store.write_many({"text": f"Gateway retry {n} was run."} for n in range(60))
    store.write_many({"text": f"Rule {n} on the gateway: wait before a retry.", "kind": "doc"} for n in range(30))
    store.wait()

    def events_packed(**request):
        pack = store.pack("gateway retry was run", budget=600, **request)
        return sum(item.kind == "event" for item in pack.items)

    assert events_packed(history_share=0.1) < events_packed() < events_packed(history_share=1)
    assert events_packed(history_share=0.1, kinds=["event"]) == events_packed(history_share=1, kinds=["event"])
    store.set_rules({"history_share": 0.1})
    assert events_packed() == events_packed(history_share=0.1)
    assert store.rules()["history_share"] == 0.1


def test_the_commands_for_decisions_and_scratch(cli):
    cli("decide", "Use Yew", "--why", "it is small", "--rejected", "Xen: too slow", "--key", "lib")
    assert "Rejected: Xen. Why not: too slow" in cli("get", "lib").stdout
    cli("write", "Moved to Yew", "--key", "move", "--derived-from", "lib", "--ttl", "1h", "--run", "r", "--no-wait")
    assert "decision -> fact" in cli("why", "move").stdout
    cli("scratch", "n", "[1, 2]", "--run", "r")
    assert cli("scratch", "n", "--run", "r").stdout == "[1, 2]\n"
    assert cli("forget", "--run", "r").stdout == "Erased 2 records.\n"
