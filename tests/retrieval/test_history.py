"""Asking about a definition brings the commits that changed it, ahead of the other commits of its file."""

import pinpack
from tests.support.builders import commit, git, keys
from tests.support.history import ingest_without_definitions, shop, till

WHY = "Why is add_tax so?"


def commits_in(pack):
    """The best first."""
    ranked = sorted(pack.items, key=lambda item: -item.score)
    return [item.key for item in ranked if item.kind == "commit"]


def test_why_brings_the_commits_that_changed_the_function(store, tmp_path):
    first, tax, _ = shop(tmp_path / "shop")
    store.ingest(tmp_path / "shop")
    store.wait()
    pack = store.pack(WHY)
    assert "shop/till.py" in keys(pack.items)
    assert set(commits_in(pack)[:2]) == {first, tax}


def test_asking_for_the_last_change_puts_the_newer_of_two_first(store, tmp_path):
    first, tax, _ = shop(tmp_path / "shop")
    store.ingest(tmp_path / "shop")
    store.wait()
    found = commits_in(store.pack("Who last changed add_tax?"))
    assert found.index(tax) < found.index(first)


def test_history_follows_a_renamed_file(store, tmp_path):
    _, tax, _ = shop(tmp_path / "shop")
    git(tmp_path / "shop", "mv", "till.py", "register.py")
    commit(tmp_path / "shop", {}, "Use the word of the trade")
    store.ingest(tmp_path / "shop")
    store.wait()
    assert tax in commits_in(store.pack(WHY))[:2]


def test_an_open_store_notices_links_that_another_handle_adds(store, tmp_path):
    first, tax, _ = shop(tmp_path / "shop")
    ingest_without_definitions(store, tmp_path / "shop")
    store.wait()
    assert set(commits_in(store.pack(WHY))[:2]) != {first, tax}
    with pinpack.open(tmp_path / "store") as other:
        other.ingest(tmp_path / "shop")
    assert set(commits_in(store.pack(WHY))[:2]) == {first, tax}


def test_unreadable_commits_change_nothing(store, tmp_path):
    _, tax, _ = shop(tmp_path / "shop")
    store.ingest(tmp_path / "shop")
    store.wait()
    questions = [WHY, "Who last changed add_tax?", "When was add_tax added?"]
    reader = store.acting_as("bob")
    before = [reader.pack(question) for question in questions]
    assert tax in commits_in(before[0])

    # These commits change a namesake, also in a file that is gone, from which the function might have moved.
    hidden = tmp_path / "hidden"
    for rate in range(20, 35):
        commit(hidden / "shop", {"till.py": till(rate)}, f"Set add_tax to {rate}", date=f"20{rate}-01-01T12:00:00Z")
    commit(hidden / "shop", {"gone.py": till()}, "Copy add_tax")
    (hidden / "shop/gone.py").unlink()
    commit(hidden / "shop", {}, "Drop the copy of add_tax")
    store.ingest(hidden, readers=["ann"])
    store.wait()
    assert [reader.pack(question).text for question in questions] == [pack.text for pack in before]
