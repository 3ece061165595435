"""Filters by key or path, and those that leave kinds and sources out."""

import pytest

from pinpack import InvalidInput
from pinpack.core.key_patterns import matching
from tests.support.builders import keys

KEYS = ["app/src/a.py", "app/src/deep/b.py", "app/lib/src/c.md", "app/app/[id]/d.ts", "db/engine"]
SOURCES = ["app"] * 4 + ["agents"]


@pytest.mark.parametrize(
    ("pattern", "matched"),
    [
        ("src/**", {0, 1}),
        ("./src", {0, 1}),
        ("src", {0, 1, 2}),
        ("src/", {0, 1, 2}),
        ("sr", set()),
        ("*.py", {0, 1}),
        ("src/*.py", {0}),
        ("src/**/*.py", {0, 1}),
        ("**/src/?.*", {0, 2}),
        ("app/src/a.py", {0}),
        ("src/deep", {1}),
        ("app", {0, 1, 2, 3}),
        ("/app", {3}),
        ("[!a-b].*", {2, 3}),
        ("app/[id]/*", {3}),
        ("db/*", {4}),
        ("**", {0, 1, 2, 3, 4}),
        ("(a|[z-a\\]+[", set()),
    ],
)
def test_a_pattern_matches_a_key_or_a_path(pattern, matched):
    assert matching([pattern], KEYS, SOURCES) == matched


def test_patterns_that_would_backtrack_for_ever_end():
    patterns = ["*a" * 30 + "[b]", "**/a/" * 30 + "[b]"]
    assert matching(patterns, ["a" * 2000, "a/" * 1000], ["s", "s"]) == set()


@pytest.mark.every_backend
def test_filters_limit_recall_but_not_pins_and_are_replayed(store):
    for number, (key, source) in enumerate(zip(KEYS, SOURCES, strict=True)):
        kind = "doc" if key.endswith(".md") else "fact"
        store.write(f"The gateway has {number} retries.", key=key, source=source, kind=kind)

    def found(**filters):
        return {KEYS.index(key) for key in keys(store.search("gateway retries", **filters))}

    assert found(keys="src") == {0, 1, 2}
    assert found(keys=["src"], exclude_keys=["deep/"], exclude_kinds=["doc"]) == {0}
    assert found(exclude_sources=["app"]) == {4}
    assert found(exclude_keys=[], exclude_kinds=[]) == {0, 1, 2, 3, 4}
    store.wait()
    pack = store.pack("gateway retries", min_seq=5, keys="*.py", exclude_keys="a.py", exclude_sources="agents")
    assert keys(pack.items) == ["db/engine", "app/src/deep/b.py"]
    store.write("The gateway has more retries.", key="app/src/new.py", source="app")
    assert "app/src/new.py" in keys(store.search("gateway retries", keys="src"))
    assert store.replay(pack.id).text == pack.text


@pytest.mark.parametrize(
    "filters",
    [{"exclude_kinds": ["commits"]}, {"keys": [""]}, {"keys": "*a" * 65}, {"exclude_keys": map(str, range(101))}],
)
def test_bad_filters_are_refused(store, filters):
    with pytest.raises(InvalidInput):
        store.pack("gateway", **filters)


def test_erasure_blanks_the_patterns_that_tell_of_a_record(store):
    store.write("Leaves in May.", key="hr/bob")
    store.write("Layoffs.", key="plans/restructuring", source="board")
    requests = [{"exclude_keys": "hr/bob"}, {"keys": "*restructuring*"}, {"exclude_sources": "board"}, {"keys": "src"}]
    packs = [store.pack(**filters) for filters in requests]
    store.forget("hr/bob")
    store.forget(source="board")
    logged = str([entry.request for entry in store.audit()])
    assert "src" in logged
    assert not any(word in logged for word in ("bob", "restructuring", "board"))
    assert store.replay(packs[0].id).items == []
