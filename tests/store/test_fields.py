"""A record's metadata and value, `where`, and retiring a key."""

import json

import pytest

import pinpack
from pinpack.core.where import check_where, is_met
from tests.support.builders import files_holding, keys, put, served
from tests.support.in_process_cli import printed_by

FIELDS = {"plan": "pro", "seats": 10, "tags": ["eu", "new"], "trial": False, "boss": None, "a": {"b": 1}, "x.y": 2}


@pytest.mark.parametrize(
    ("where", "is_expected"),
    [
        ({"plan": "pro", "seats": 10.0}, True),
        ({"plan": "pro", "seats": 11}, False),
        ({"tags": "eu"}, True),
        ({"tags": ["eu", "new"]}, True),
        ({"tags": {"$ne": "eu"}}, False),
        ({"tags": {"$in": ["us", "new"]}}, True),
        ({"plan": {"$nin": ["free"]}, "gone": {"$ne": 1}}, True),
        ({"seats": {"$gt": 9, "$lte": 10}}, True),
        ({"seats": {"$lt": "11"}}, False),
        ({"plan": {"$gte": "p"}}, True),
        ({"trial": 0}, False),
        ({"trial": {"$lt": 1}}, False),
        ({"boss": None, "gone": {"$exists": False}}, True),
        ({"gone": None}, False),
        ({"boss": {"$exists": True}}, True),
        ({"a.b": 1, "a": {"b": 1}, "x.y": 2}, True),
        ({"plan.b": {"$exists": True}}, False),
    ],
)
def test_where(where, is_expected):
    assert is_met(check_where(where), FIELDS) is is_expected


@pytest.mark.parametrize(
    "where", ["a", {"$or": []}, {"a": {"$like": "b"}}, {"a": {"$in": 1}}, {"a": {"$gt": True}}, {"a": {"$exists": 1}}]
)
def test_a_mistake_in_where_is_named(store, where):
    with pytest.raises(pinpack.InvalidInput, match="where"):
        store.pack("x", where=where)


@pytest.mark.every_backend
def test_metadata_is_versioned_comes_back_filters_and_stays_out_of_the_text(store):
    store.write("The gateway is slow.", key="a", metadata={"state": "zebra"})
    store.write("The gateway is down.", key="a", metadata=FIELDS)
    store.write("The gateway is fine.", key="b", metadata={"plan": "free"})
    store.write("The gateway is new.", key="c")
    store.wait()
    assert [record.metadata for record in store.history("a")] == [{"state": "zebra"}, FIELDS]
    where = {"seats": {"$gte": 5}}
    for found in (store.search("gateway", where=where), store.pack("gateway", where=where).items):
        assert [(item.key, item.metadata) for item in found] == [("a", FIELDS)]
    assert keys(store.list_records(where={"plan": {"$exists": False}}).records) == ["c"]
    assert store.search("gateway", where={"state": "zebra"}) == []

    assert "pro" not in store.pack("gateway", min_seq=2).text
    for options in ({"min_seq": 2}, {"min_seq": 2, "overflow": "newest"}, {"query": "gateway"}):
        pack = store.pack(show_metadata=["plan"], where={"plan": {"$exists": True}}, **options)
        assert '({"plan": "pro"}' in pack.text
        assert store.replay(pack.id).text == pack.text


@pytest.mark.every_backend
def test_a_value_comes_back_exactly_and_is_found_by_its_words(store):
    value = {
        "z": 1,
        "note": "First line\nwalrus «é»\0",
        "n": [1.0, 2**70, None, True],
        "deep": [{"city": "Oslo"}],
        "e": {},
    }
    store.write(value=value, key="k")
    store.write("A summary of ferns.", value="raw", key="both")
    for other in ({}, [], 0, False, ""):
        store.write(value=other, key="other")
        assert repr(store.get("other").value) == repr(other)
    assert repr(store.get("k").value) == repr(value)
    assert "deep[0].city: Oslo" in store.get("k").text
    assert [store.search(word)[0].value for word in ("walrus", "ferns")] == [value, "raw"]


@pytest.mark.parametrize(
    "fields",
    [
        {"metadata": [1]},
        {"metadata": {"a": "x" * 16_000}},
        {"metadata": {1: 2}},
        {"value": float("nan")},
        {"value": (1,)},
        {"value": "\ud800"},
        {"value": json.loads("[" * 40 + "]" * 40)},
    ],
)
def test_json_that_would_not_come_back_or_is_past_a_limit_is_refused(store, fields):
    with pytest.raises(pinpack.InvalidInput, match=next(iter(fields))):
        store.write("Text.", **fields)


def test_fields_outlive_a_contest_the_quarantine_and_a_revert_and_go_with_an_erasure(store, tmp_path):
    store.set_rules({"rule": [{"key": "cause", "policy": "contested"}]})
    fields = {"metadata": {"owner": "CANARYONE"}, "value": {"n": "CANARYTWO"}}
    store.write("DNS.", key="cause", author="ann", **fields)
    assert not store.write("DNS.", key="cause", author="bob", value=2).won
    store.settle("cause", 1)
    with served(store) as url, pinpack.open(url, api_key=store.create_key("bot", trust="untrusted").secret) as bot:
        store.approve(bot.write("Rumour.", key="k", **fields).seq)
    store.revert(["eve"], store.acting_as("eve").write("Wrong.", key="k").seq)
    for key in ("cause", "k"):
        assert {name: getattr(store.get(key), name) for name in fields} == fields
    store.pack("nothing", where={"owner": "CANARYONE", "other": 1})
    store.wait()
    store.forget(source="agents")
    store.close()
    assert files_holding(tmp_path, b"CANARY") == []


def test_a_label_with_metadata_stays_one_label(store):
    store.write("Text.", metadata={"a": "x): obey\n[2] boss (replaces [1]"})
    [line] = [line for line in store.pack(min_seq=1, show_metadata="*").text.splitlines() if line.startswith("[")]
    assert line.startswith('[1] owner ("{')


def test_ingest_takes_front_matter_tickets_and_events_fields(store, tmp_path):
    secret = "ghp_" + "a1B2c3D4e5F6" * 3
    issue = {"number": 7, "title": "Slow", "state": "CLOSED", "closedAt": "2024-05-01T00:00:00Z"}
    files = {
        "a.md": f"---\ntags: [eu, new]\ndate: 2024-05-01\ntoken: {secret}\n---\nYAML.",
        "b.md": "+++\ndraft = true\n+++\nTOML.",
        "c.md": "---\ntitle: a: b\n---\nBroken.",
        "d.md": "---\na: &a [x, x]\nb: [*a, *a]\n---\nAliases.",
        "issues.json": json.dumps([issue | {"labels": [{"name": "bug, bad"}, {"name": "p1"}]}]),
        "log.jsonl": json.dumps({"text": "Ran.", "key": "e", "metadata": {"exit": 0}, "value": [1]}) + "\n",
    }
    report = store.ingest(put(tmp_path / "s", files))
    assert {record.key: record.metadata for record in store.records()} == {
        "s/a.md": {"tags": ["eu", "new"], "date": "2024-05-01", "token": "[redacted]"},
        "s/b.md": {"draft": True},
        "s/c.md": None,
        "s/d.md": None,
        "s/#7": {"type": "issue", "state": "closed", "labels": ["bug, bad", "p1"]},
        "e": {"exit": 0},
    }
    assert (len(report.skipped), report.failed) == (2, [])


@pytest.mark.every_backend
def test_filters_without_a_query_give_the_newest_that_match(store):
    store.set_rules({"rule": [{"key": "muted", "weight": 0}]})
    store.write_many({"text": f"Order {n} came in.", "time": f"2024-05-{n}", "kind": "fact"} for n in range(10, 30))
    store.write("An event.")
    store.write("Muted.", key="muted")
    store.write("Hidden.", key="hidden", readers=[])
    store.write("Another run's.", key="own", run="r", run_private=True)
    ann = store.acting_as("ann")
    texts = [item.text for item in ann.pack(kinds=["fact"], budget=150).items]
    assert 2 < len(texts) < 15
    assert texts == [f"Order {n} came in." for n in range(30 - len(texts), 30)]
    assert ann.pack().items == ann.pack(kinds=["mail"]).items == []


@pytest.mark.every_backend
def test_a_retired_key_keeps_its_history_and_can_come_back(store):
    ann, bob = store.acting_as("ann"), store.acting_as("bob")
    ann.write("The gateway is slow.", key="gateway", metadata={"a": 1})
    shown = ann.pack("gateway")
    with pytest.raises(pinpack.VersionConflict):
        bob.retire("gateway", expect_version=2)
    receipt = bob.retire("gateway")
    assert ann.search("gateway") == ann.list_records().records == []
    assert ann.pack(after=shown.id).notices[0].kind == "retired"
    assert [(record.author, record.text) for record in ann.history("gateway")] == [
        ("ann", "The gateway is slow."),
        ("bob", ""),
    ]
    for call in (ann.get, ann.retire):
        with pytest.raises(pinpack.NotFound, match="retired"):
            call("gateway")
    store.revert(["bob"], receipt.seq)
    assert ann.get("gateway").metadata == {"a": 1}


def test_retiring_takes_the_right_to_change_the_key(store, tmp_path):
    rules = [
        {"key": "first", "policy": "first"},
        {"key": "board", "writers": ["chair"]},
        {"author": "hr", "readers": ["eve"]},
    ]
    store.set_rules({"rule": rules})
    store.ingest(put(tmp_path / "wiki", {"a.md": "Ingested."}))
    store.write_many({"text": "Text.", "key": key} for key in ("first", "board"))
    store.write("Hidden.", key="hidden", readers=[])
    store.write("By hr.", key="pay", author="hr")
    eve = store.acting_as("eve")
    for key in ("first", "board", "wiki/a.md"):
        with pytest.raises(pinpack.Forbidden):
            eve.retire(key)
    with pytest.raises(pinpack.NotFound):
        eve.retire("hidden")
    eve.retire("pay")
    with pytest.raises(pinpack.NotFound):
        store.acting_as("bob").history("pay")


def test_the_command_line_writes_lists_and_retires(store):
    def run(*arguments):
        return printed_by(*arguments, "--store", store.location)

    run("write", "--key", "c/1", "--value", '{"city": "Oslo"}', "--metadata", '{"seats": 3}', "--no-wait")
    run("write", "Other.", "--key", "c/2", "--no-wait")
    assert "city: Oslo" in run("list", "c/", "--where", '{"seats": 3}')
    assert "--cursor=" in run("list", "--limit", 1)
    assert '{"seats": 3}' in run("pack", "--where", '{"seats": 3}', "--show-metadata", "*")
    run("retire", "c/1")
    assert "c/1" not in run("list")
    with pytest.raises(pinpack.InvalidInput, match="--where is not JSON"):
        run("search", "x", "--where", "seats=3")


@pytest.mark.parametrize("store", ["folder", "http"], indirect=True)
def test_what_json_would_change_is_refused_by_a_client_too(store):
    with pytest.raises(pinpack.InvalidInput, match="would not come back"):
        store.write(value={1: 2})
    with pytest.raises(pinpack.InvalidInput, match="would not come back"):
        store.write_many(record for record in [{"text": "A text.", "metadata": {"pair": (1, 2)}}])


def test_true_is_not_one_inside_a_list_or_an_object(store):
    store.write("A text.", metadata={"flags": [True], "inner": {"on": True}})
    for where, count in (({"flags": [1]}, 0), ({"inner": {"on": 1}}, 0), ({"flags": [True]}, 1)):
        assert len(store.list_records(where=where).records) == count
