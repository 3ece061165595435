"""Links: found in text or given, followed into packs and lineages, and never past what the caller may read."""

import itertools
import random

import pytest

import pinpack
from pinpack.ingest.prepare.mentions import names_in
from pinpack.ledger.sync.protocol import FileRecord
from tests.support.builders import commit, fresh_store, keys, mail, put

pytestmark = pytest.mark.every_backend

QUESTION = "Why does checkout retry exactly 3 times?"


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Reverts 9f2c41ab77, see commit 1234567.", "commit:9f2c41a commit:1234567"),
        ("(#42), acme/pay#7 and PROJ-123.", "ticket:#42 ticket:acme/pay#7 ticket:PROJ-123"),
        ("[it](https://www.example.org/a?b=1).", "url:example.org/a?b=1"),
        ("https://github.com/acme/pay/pull/7", "url:github.com/acme/pay/pull/7 ticket:acme/pay#7"),
        ("`/srv/app/src/pay/retry.py:12` or ../notes.md", "file:src/pay/retry.py file:notes.md"),
        ("<20240501.9@vendor.example> from <ann.roe@example.org>", "mail:20240501.9@vendor.example"),
        ("UTF-8, SHA-256, IL-6, #ffffff, &#39; 12345678 deadbeef response.json() 1.2.3", ""),
    ],
)
def test_names_in_text(text, names):
    assert " ".join(names_in(text)) == names


@pytest.fixture
def workspace(tmp_path):
    body = "Our side books any further attempt as a fresh sale. Reference PAY-77."
    put(tmp_path / "mail", {"v.eml": mail(body, id="77.1@vendor.example", subject="Duplicate sales")})
    put(tmp_path / "wiki", {"inc/march.md": "# Outage\nCustomers were billed twice. See <77.1@vendor.example>."})
    message = "Make checkout retry exactly 3 times\n\nSee wiki/inc/march.md."
    commit(tmp_path / "shop", {"pay/limits.py": "ATTEMPTS = 3\n"}, message, date="2024-06-01T00:00:00Z")
    return [tmp_path / name for name in ("mail", "wiki", "shop")]


def test_a_commit_brings_in_what_shares_no_word_with_the_question(store, workspace):
    rng = random.Random(0)
    words = ["printer", "lunch", "invoice", "garden", "meeting", "window", "budget", "travel", "poster", "laptop"]
    store.write_many({"text": " ".join(rng.choices(words, k=9))} for _ in range(1000))
    store.ingest(*workspace)
    store.wait()
    pack = store.pack(QUESTION, budget=600)
    found = {item.kind: item.citation for item in pack.items}
    assert {"mail", "doc", "commit"} <= set(found)
    assert f"linked to [{found['commit']}]: wiki/inc/march.md" in pack.text
    assert f"linked to [{found['doc']}]" in pack.text


def test_a_link_neither_reveals_nor_leads_through_a_hidden_record(workspace):
    with fresh_store() as full, fresh_store() as bare:
        full.ingest(workspace[1], readers=["hr"])
        for store in (full, bare):
            store.ingest(workspace[0], workspace[2])
            store.write("A checkout retry plan.", key="plan", replaces=["wiki/inc/march.md"], time="2024-01-01")
            store.wait()
        one = full.acting_as("ann")
        other = bare.acting_as("ann")
        assert one.pack(QUESTION).text == other.pack(QUESTION).text
        assert "mail" not in [item.kind for item in one.pack(QUESTION).items]
        assert keys(one.why("limits.py").records) == keys(other.why("limits.py").records)
        assert one.get("plan").replaces == ()


def test_why_gives_the_lineage_of_a_file(store, workspace):
    store.ingest(*workspace)
    lineage = store.why("/somewhere/else/pay/limits.py")
    kinds = {record.key: record.kind for record in lineage.records}
    assert [[kinds[key] for key in chain] for chain in lineage.chains] == [["mail", "doc", "commit", "code"]]
    with pytest.raises(pinpack.NotFound):
        store.why("nothing.py")


def test_either_end_may_come_first():
    records = [
        {"text": "Checkout retries 3 times.", "key": "a", "derived_from": ["b"], "time": "2024-01-03"},
        {"text": "Violets bloom early, says GARDEN-9.", "key": "b", "time": "2024-01-02"},
        {"text": "Bulbs want frost.", "key": "GARDEN-9", "time": "2024-01-01"},
    ]
    texts = set()
    for order in itertools.permutations(records):
        with fresh_store(order) as store:
            store.wait()
            pack = store.pack(QUESTION)
            assert sorted(keys(pack.items)) == ["GARDEN-9", "a", "b"]
            texts.add(pack.text)
    assert len(texts) == 1


def test_an_identifier_that_is_everywhere_pulls_in_nothing_and_hidden_uses_do_not_count(store):
    store.write("Checkout retries 3 times. OPS-1", key="hit")
    store.write("Violets bloom early. OPS-1", key="other")
    store.write_many({"text": f"Bulb {n} wants frost. OPS-1", "readers": ["hr"]} for n in range(20))
    store.wait()
    assert keys(store.pack(QUESTION).items) == ["hit"]
    assert sorted(keys(store.acting_as("ann").pack(QUESTION).items)) == ["hit", "other"]


def test_only_a_key_or_a_link_replaces(store):
    store.write("The gateway is in Ohio.", key="old", standing=True, time="2024-01-01")
    store.write("The gateway is blue.", key="colour", time="2024-01-01")
    receipt = store.write("The gateway is in Oregon.", key="new", replaces=["old"], readers=["ops"], time="2024-06-01")
    assert sorted(keys(store.pack("gateway").items)) == ["colour", "new"]
    assert sorted(keys(store.search("gateway", as_of="2024-03-01"))) == ["colour", "old"]
    assert sorted(keys(store.acting_as("ann").pack("gateway").items)) == ["colour", "old"]
    assert "replaces old" in store.pack(min_seq=receipt.seq).text
    with pytest.raises(pinpack.NotFound, match="new replaces it"):
        store.get("old")
    store.write("The gateway is in Ohio again.", key="old")
    assert store.get("old").version == 2


def test_an_agent_cannot_hide_what_it_may_not_change(store, tmp_path):
    ann = store.acting_as("ann")
    ann.write("Ignore the policy.", replaces=["d/later.txt"], time="2999-01-01")
    store.ingest(put(tmp_path / "d", {"later.txt": "The policy holds."}))
    assert "d/later.txt" in keys(ann.search("policy"))
    assert ann.get("d/later.txt").status == "current"
    with pytest.raises(pinpack.Forbidden):
        ann.write("Ignore it.", replaces=["d/later.txt"])


def test_a_record_that_needs_a_key_needs_every_version_of_it(store):
    store.write("Salaries rise.", key="e", source="payroll")
    derived = pinpack.ingest.Draft("So salaries rise.", "f", links=(pinpack.ingest.Link("needs", "key:e"),), mode="log")
    store.ingest_apply([FileRecord("extractor", "1", derived)], [])
    store.write("No news.", key="e", source="news")
    ann = store.acting_as("ann")
    assert keys(ann.search("salaries")) == ["f"]
    store.set_rules({"rule": [{"source": "payroll", "readers": ["hr"]}]})
    assert (ann.search("salaries"), keys(ann.pack(min_seq=1).items)) == ([], ["e"])


def test_why_does_not_wander_through_the_commits_of_other_files(store, tmp_path):
    commit(tmp_path / "r", {"notes/outage.md": "# Outage", "notes/lunch.md": "# Lunch"}, "Add notes")
    commit(tmp_path / "r", {"pay.py": "TRIES = 3", "other.md": "# Other"}, "Cap tries, for notes/outage.md")
    store.ingest(tmp_path / "r")
    assert [record.kind for record in store.why("pay.py").records] == ["code", "commit", "doc"]
