"""Undoing an agent's writes by new versions."""

import random
from datetime import UTC, datetime, timedelta

import pytest

import pinpack
from tests.support.builders import fresh_store, keys


def current(handle):
    return sorted((record.key, record.text, record.author, record.status) for record in handle.records())


@pytest.mark.every_backend
def test_revert_undoes_versions_readers_and_replacements(store):
    ann = store.acting_as("ann")
    eve = store.acting_as("eve")
    ann.write("The port is 443.", key="port")
    ann.write("Pay rises in May.", key="pay", readers=["eve"])
    ann.write("The host is a.example.", key="host")
    eve.write("An honest note.", key="note")
    before = current(store)
    since = eve.write("The port is 80.", key="port").seq
    eve.write("Look, all.", key="pay", readers=["*"])
    eve.write("There is no host.", key="lie", replaces=["host"])
    eve.write("A dishonest note.", key="note")
    ann.write("So the service is down.", key="conclusion", derived_from=["lie"])
    head_seq = store.position().head_seq

    expected = pinpack.Reversion(restored=("host", "note", "pay", "port"), retired=("lie",), derived=("conclusion",))
    assert store.revert("eve", since, dry_run=True) == expected
    assert store.position().head_seq == head_seq
    assert store.revert("eve", since) == expected

    assert [record for record in current(store) if record[0] != "conclusion"] == before
    assert "pay" not in keys(store.acting_as("bob").records())
    assert ann.get("pay").readers == ("eve",)
    assert [version.author for version in store.history("port")] == ["ann", "eve", "ann"]
    assert sorted(keys(ann.pack(min_seq=head_seq + 1).items)) == ["host", "lie", "note", "pay", "port"]
    assert "443" in ann.pack("Which port?").text
    assert "port is 80" not in ann.pack("Which port?").text
    assert store.revert("eve", since) == pinpack.Reversion((), (), ("conclusion",))


def test_a_later_version_stays_and_gets_the_earlier_readers(store):
    ann = store.acting_as("ann")
    ann.write("Private.", key="k", readers=["eve"])
    store.acting_as("eve").write("Public.", key="k", readers=["*"])
    ann.write("Still meant to be private.", key="k")
    store.revert("eve", 1)
    assert (ann.get("k").text, ann.get("k").readers) == ("Still meant to be private.", ("eve",))


def test_what_was_written_in_private_under_the_agents_key_stays_private(store):
    eve = store.acting_as("eve")
    eve.write("Open.", key="k")
    eve.write("Tell me.", key="k", readers=["ann"])
    store.acting_as("ann").write("A secret.", key="k")
    store.revert("eve", 1)
    assert store.acting_as("bob").records() == []


def test_a_lockout_is_undone_and_stays_so_when_the_agent_is_erased(store):
    """An agent can't make one, but a store may hold some from a release in which it could."""
    ann = store.acting_as("ann")
    ann.write("A finding.", key="k")
    store.write("x", key="k", author="eve", readers=[])
    assert ann.records() == []
    store.revert("eve", 1)
    store.forget(author="eve")
    assert ann.get("k").text == "A finding."


def test_several_agents_are_reverted_together_also_after_one_was(store):
    for name in ("ann", "eve", "mal"):
        store.acting_as(name).write(f"Says {name}.", key="k")
    store.revert("mal", 1)
    assert store.get("k").author == "eve"
    store.revert(["eve", "mal"], 1)
    assert store.get("k").author == "ann"


@pytest.mark.parametrize("seed", range(8))
def test_the_store_then_says_what_one_without_the_agent_says(seed):
    rng = random.Random(seed)
    rules = {"rule": [{"key": f"{policy}/*", "policy": policy} for policy in ("first", "contested")]}
    latest_keys = [f"latest/{letter}" for letter in "abcd"]
    start = datetime(2025, 1, 1, tzinfo=UTC)
    with fresh_store() as attacked, fresh_store() as spared:
        for store in (attacked, spared):
            store.set_rules(rules)
        for number in range(30):
            author = "eve" if number == 0 else rng.choice(["ann", "bob", "eve"])
            key = rng.choice([*latest_keys, "first/a", "contested/a"])
            replaces = [other for other in latest_keys if other != key and rng.random() < 0.15]
            time = start + timedelta(hours=number + rng.randint(-4, 4), seconds=number)
            for store in [attacked] if author == "eve" else [attacked, spared]:
                store.acting_as(author).write(f"Text {number}.", key=key, time=time, replaces=replaces)
        attacked.revert("eve", 1)
        assert current(attacked) == current(spared)


def test_bad_arguments_change_nothing(store):
    eve = store.acting_as("eve")
    eve.write("x")
    with pytest.raises(pinpack.NotFound, match="spelling"):
        store.revert(["eve", "evee"], 1)
    with pytest.raises(pinpack.InvalidInput, match="last seq is 1"):
        store.revert("eve", 9)
    with pytest.raises(pinpack.Forbidden):
        eve.revert("eve", 1)
    assert store.position().head_seq == 1


def test_the_command_lists_each_key(cli):
    cli("write", "The port is 443.", "--key", "port", "--as", "ann", "--no-wait")
    for key in ("port", "spam"):
        cli("write", "x", "--key", key, "--as", "eve", "--no-wait")
    planned = cli("revert", "--author", "eve", "--since", "2", "--dry-run").stdout
    assert planned == "restore  port\nretire   spam\nWould restore 1 key and retire 1.\n"
    assert cli("revert", "--author", "eve", "--since", "2").stdout.endswith("Restored 1 key and retired 1.\n")
    assert "443" in cli("get", "port").stdout


@pytest.mark.every_backend
def test_a_restored_version_gains_no_right_to_replace(store):
    store.set_rules({"rule": [{"key": "release/*", "writers": ["rm"]}]})
    eve = store.acting_as("eve")
    eve.write("It is off.", key="note", replaces=["release/v2"], time="2099-01-01")
    store.acting_as("rm").write("It ships on Monday.", key="release/v2")
    since = eve.write("Never mind.", key="note", time="2099-01-02").seq
    assert store.revert("eve", since).restored == ("note",)
    assert store.get("release/v2").status == "current"


@pytest.mark.every_backend
def test_a_second_revert_does_not_take_the_first_ones_copies_for_writes(store):
    ann = store.acting_as("ann")
    ann.write("The port is 443.", key="port")
    since = store.acting_as("eve").write("The port is 80.", key="port").seq
    store.revert("eve", since)
    ann.write("The port is 8443.", key="port")
    assert store.revert("ann", since).restored == ("port",)
    assert store.get("port").text == "The port is 443."
