"""The log of packs, and what an erasure does to it."""

from datetime import UTC, datetime, timedelta

import pytest

import pinpack
from pinpack.core import times
from tests.support.builders import files_holding, folder_of


def callers_and_queries(store):
    return [(entry.caller, entry.request["query"]) for entry in store.audit()]


@pytest.mark.every_backend
@pytest.mark.with_admin_key
def test_every_pack_is_logged_and_can_be_replayed_until_retention_ends(store, monkeypatch):
    store.write("The gateway is slow.", key="k", readers=["ops"])
    pack = store.acting_as("ann", ["ops"]).pack("gateway", run="r", since="2020-01-01", kinds=["fact"])
    store.write("The gateway is fast.", key="k")
    (entry,) = store.audit(caller="ann", run="r")
    assert (entry.id, entry.snapshot) == (pack.id, pack.snapshot)
    assert entry.request["query"] == "gateway"
    assert entry.items[0].seq == 1
    assert store.replay(pack.id) == pack
    assert store.status().packed_tokens == 2 * pack.tokens  # The replay counts too.
    assert store.audit(before=entry.time) == []

    monkeypatch.setattr(times, "now", lambda: datetime.now(UTC) + timedelta(days=31))
    store.pack()
    assert store.audit(caller="ann") == []


@pytest.mark.every_backend
@pytest.mark.with_admin_key
def test_erasure_reaches_the_log(store):
    store.write("The code is ZEBRA7731, in the vault.", key="k", readers=["hr"], run="r")
    store.acting_as("ann", ["hr"]).pack("What is in the vault?")
    store.acting_as("bob", ["hr"]).pack("Is it ZEBRA7731?", kinds=["mail"])
    store.acting_as("cy").pack("Lunch?")
    store.forget("k")
    assert callers_and_queries(store) == [("cy", "Lunch?"), ("bob", "[erased]"), ("ann", "[erased]")]
    assert files_holding(folder_of(store), b"ZEBRA7731") == []
    # A replay doesn't search for the word "[erased]".
    assert "nothing relevant" not in store.replay(store.audit()[-1].id).text


def test_an_agent_cannot_clear_the_log_by_forgetting(store, web):
    ann, bob = store.acting_as("ann"), store.acting_as("bob")
    ann.pack("Who is paid most?")
    first = bob.pack("deployment schedule", run="r", min_seq=1)
    for selector in ({"author": "ann"}, {"run": "r"}):
        ann.write("x", run="r")
        ann.forget(**selector)
    web.pack("deployment")
    web.forget(web.write("deployment").key)
    assert callers_and_queries(store) == [
        ("web", "deployment"),
        ("bob", "deployment schedule"),
        ("ann", "Who is paid most?"),
    ]
    ann.write("Pinned.", run="r")
    assert "Pinned." in bob.pack(after=first.id).text


def test_a_follow_up_refuses_to_pin_by_an_erased_run(store):
    store.write("Old.", run="r")
    first = store.pack(run="r", min_seq=1)
    store.forget(run="r")
    with pytest.raises(pinpack.NotFound, match="afresh"):
        store.pack(after=first.id)
