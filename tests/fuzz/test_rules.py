"""Reading rules, and the patterns and times in filters. Each is either taken, or refused as invalid input."""

import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from pinpack.core.errors import InvalidInput
from pinpack.core.filters import filters_from
from pinpack.core.key_patterns import matching
from pinpack.core.line_ranges import parse_lines
from pinpack.core.rules import AccessLabel, Rule, matches, rules_from
from pinpack.core.snapshot import Snapshot
from pinpack.core.times import parse_duration
from pinpack.store.rules_file import read_rules
from tests.fuzz.harness import capped, draws, fuzz, mixed

GLOBS = ["**/", "./", "[a-z]", "[z-a]", "[!", "[^", "[[", "]]", "--", "&&", "||", "~~", "board", *"*?[]/\\-.a "]
TOML = [
    *("[[rule]]\n", "[rule]\n", "key = ", "readers = ", "weight = ", "trust = ", "keep_days = ", "policy = "),
    *("audit_days = ", '"board/*"', '"first"', '"\\ud800"', '"\\u0000"', "nan", "inf", "1e999", "2024-01-01", "true"),
    "{a = ",
    *"[]{},=\"'#\n19- ",
]
TIMES = [
    *("0001-01-01", "9999-12-31", "2024-W01-1", "T", "23:59:59", "24:00", "+23:59", "-23:59", "Z", "s1-"),
    *"0919.-:dwL ",
]
NUMBERS = [0, -1, 1, 2**63, 10**400, 0.5, 1e-320, 1e9, float("nan"), float("inf")]
SCALARS = [None, True, "first", "fact", "\ud800", *NUMBERS]
KEYS = ["a" * 2000, "a/" * 1000, "board/plan", "[a]"]


def read_rules_file(text):
    with tempfile.TemporaryDirectory() as folder, suppress(InvalidInput):
        path = Path(folder, "rules.toml")
        path.write_bytes(text.encode())
        read_rules(path)


def match_pattern(pattern):
    with suppress(InvalidInput):
        [rule] = rules_from({"rule": [{"key": pattern, "weight": 1}]}).rule
        assert matches(rule.key, pattern)
        for key in KEYS:
            matches(rule.key, key)
    with suppress(InvalidInput):
        assert matching(filters_from({"keys": pattern}).keys, KEYS, ["a"] * len(KEYS)) <= set(range(len(KEYS)))


def read_times_and_numbers(text):
    with suppress(InvalidInput):
        filters = filters_from({"since": text, "as_of": text})
        assert filters_from(filters.keywords()) == filters
    for read in (parse_lines, Snapshot.parse, lambda text: parse_duration(text, "ttl")):
        with suppress(InvalidInput):
            read(text)


def test_any_rules_file_is_read_or_refused():
    fuzz(read_rules_file, TOML, short=200, long=4)


def test_any_pattern_is_matched_or_refused():
    fuzz(match_pattern, GLOBS, short=300, long=2)


def test_any_time_or_number_is_read_or_refused():
    fuzz(read_times_and_numbers, TIMES, short=1000, long=8)


def value_from(rng):
    choices = [rng.choice(SCALARS), mixed(rng, GLOBS, 3)]
    return rng.choice([*choices, *choices, choices[1:], choices, {"key": choices[0]}])


def test_a_store_works_under_any_rules_that_it_takes(store, caplog):
    store.write("The gateway is slow.", key="board/plan")
    label = AccessLabel("board/plan", "agents", "fact", "ann", None, "")
    taken = 0
    for rng in draws("rules", 1000):
        rule = {field: value_from(rng) for field in rng.sample(Rule.__struct_fields__, rng.randint(1, 2))}
        with capped(rule):
            try:
                store.set_rules({"rule": [rule]})
            except InvalidInput:
                continue
            taken += 1
            rules_from(store.rules()).last_setting("weight", label)
            store.write("The gateway is slow.", key="board/plan")
            store.acting_as("ann").pack("gateway")
            assert not [record for record in caplog.records if record.exc_info]
    assert taken


@pytest.mark.parametrize("value", ["[" * 5000, "9" * 5000, f'"{"[" * 5000}"'], ids=["nested", "number", "pattern"])
def test_a_rules_file_with_an_outsized_value_is_refused(tmp_path, value):
    (tmp_path / "rules.toml").write_text(f"[[rule]]\nweight = 1\nkey = {value}")
    with pytest.raises(InvalidInput):
        read_rules(tmp_path / "rules.toml")
