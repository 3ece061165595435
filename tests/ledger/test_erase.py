"""What `forget` erases, and how far an agent's erasure may reach."""

import pytest

import pinpack
from tests.support.builders import files_holding, folder_of, keys
from tests.support.texts import sorted_texts


@pytest.mark.every_backend
@pytest.mark.parametrize("selector", [{"author": "ann"}, {"run": "hers"}, {"source": "hers"}])
def test_forgetting_takes_all_of_one_and_nothing_of_another(store, selector):
    hers = {"author": "ann", "run": "hers", "source": "hers"}
    store.write("Bob's older view.", key="shared", author="bob", source="his", time="2024-01-01")
    store.write("CANARY, for hr alone.", key="shared", readers=["hr"], time="2024-03-01", **hers)
    store.write("Bob's later view.", key="shared", author="bob", source="his", time="2024-02-01")
    store.write_many(
        {"text": f"CANARY {n} https://canary.example/{n}", "key": f"CANARY{n}", **hers} for n in range(147)
    )
    store.write("So CANARY holds.", key="derived", derived_from=["CANARY1"])
    store.write("And so CANARY again.", derived_from=["derived"])
    store.write("Bob's note.", key="note", author="bob", mentions=["CANARY2"])
    store.wait()
    assert store.forget(**selector) == 150
    assert files_holding(folder_of(store), b"CANARY") == []
    assert files_holding(folder_of(store), b"canary") == []
    assert sorted_texts(store.records()) == ["Bob's later view.", "Bob's note."]
    assert sorted_texts(store.search("Bob's view note")) == ["Bob's later view.", "Bob's note."]
    assert keys(store.acting_as("cy").search("Bob's view note")) == ["note"]  # Erasing a revocation doesn't undo it.


@pytest.mark.every_backend
def test_an_agent_forgets_in_bulk_only_its_own(store):
    ann = store.acting_as("ann")
    ann.write("Mine.", run="r")
    store.acting_as("bob").write("His.", run="r")
    with pytest.raises(pinpack.Forbidden):
        ann.forget(run="r")
    with pytest.raises(pinpack.InvalidInput):
        ann.forget()
    assert ann.forget(run="r", author="ann") == 1
    assert sorted_texts(store.records()) == ["His."]


@pytest.mark.every_backend
@pytest.mark.with_admin_key
def test_an_agents_erasure_reaches_no_further_than_its_versions(store, open_as):
    store.set_rules({"rule": [{"key": "first", "policy": "first"}]})
    store.write("The first.", key="first")
    store.write("Derived.", key="derived", derived_from=["first"])
    ann = open_as("ann")
    waiting = open_as("web", trust="untrusted").write("Waits.", key="k")
    ann.write("Too late.", key="first")
    ann.write("Brief.", key="k")
    assert ann.forget("first", author="ann") == 1
    assert ann.forget("k") == 1
    assert store.get("derived").text == "Derived."
    assert [record.seq for record in store.quarantine()] == [waiting.seq]
