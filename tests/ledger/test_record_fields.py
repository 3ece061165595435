"""A field that is added to a record reaches every place that must know it. See `pinpack/core/records.py`."""

import inspect
import io
import json
from dataclasses import fields, replace
from datetime import UTC, datetime, timedelta

import pytest

import pinpack
from pinpack.core.records import PLAIN_FIELDS, Draft, Link, Record
from pinpack.core.validation import WRITE_FIELDS, draft_from
from pinpack.ledger.append import fingerprint_of
from pinpack.ledger.rows import RecordRow
from tests.support.builders import served

PLAIN_VALUES = {name: f"some-{name}" for name in PLAIN_FIELDS}
"""A plain field that is not text needs a value of its own here."""
NOON = datetime(2024, 5, 1, 12, tzinfo=UTC)
FINGERPRINTED = PLAIN_VALUES | {
    "text": "Another text.",
    "kind": "doc",
    "source": "wiki",
    "author": "ann",
    "time": NOON,
    "valid_until": NOON,
    "standing": True,
    "ttl": timedelta(hours=1),
    "lineage": 7,
    "metadata": {"a": 1},
    "value": [1],
    "links": (Link("mentions", "key:other"),),
}
NOT_FINGERPRINTED = {"key", "readers", "expect_version", "idempotency_key", "mode", "revised", "spans", "run_private"}


def names_of(dataclass):
    return {field.name for field in fields(dataclass)}


def plain_values_of(record):
    return {name: getattr(record, name) for name in PLAIN_FIELDS}


def test_a_plain_field_is_in_the_row_and_in_the_record():
    assert set(PLAIN_FIELDS) <= set(RecordRow._fields)
    assert set(PLAIN_FIELDS) <= names_of(Record)


def test_write_takes_every_field():
    assert set(inspect.signature(pinpack.Store.write).parameters) - {"self"} == set(WRITE_FIELDS)


@pytest.mark.parametrize("name", WRITE_FIELDS)
def test_every_field_is_validated(name):
    with pytest.raises(pinpack.InvalidInput):
        draft_from({"text": "A text.", "key": "k"} | {name: object()})


def test_every_field_changes_the_fingerprint_or_is_known_not_to():
    assert names_of(Draft) == FINGERPRINTED.keys() | NOT_FINGERPRINTED
    draft = Draft("A text.")
    for name, value in FINGERPRINTED.items():
        assert fingerprint_of(replace(draft, **{name: value})) != fingerprint_of(draft), name


def test_the_row_and_the_export_have_the_columns_of_the_table(store):
    store.write("A text.", **PLAIN_VALUES)
    stream = io.StringIO()
    store.export(stream)
    lines = [json.loads(line) for line in stream.getvalue().splitlines()]
    (row,) = [line["row"] for line in lines if line.get("table") == "records"]
    assert row.keys() == {*RecordRow._fields, "text"}
    assert {name: row[name] for name in PLAIN_FIELDS} == PLAIN_VALUES


@pytest.mark.every_backend
def test_plain_fields_come_back_and_outlive_the_settling_of_a_contest(store):
    store.set_rules({"rule": [{"policy": "contested"}]})
    store.write("DNS.", key="cause", author="ann", **PLAIN_VALUES)
    assert plain_values_of(store.get("cause")) == PLAIN_VALUES
    store.write("The disk.", key="cause", author="bob")
    store.settle("cause", 1)
    assert plain_values_of(store.get("cause")) == PLAIN_VALUES


def test_plain_fields_outlive_the_quarantine(store):
    api_key = store.create_key("bot", trust="untrusted").secret
    with served(store) as url, pinpack.open(url, api_key=api_key) as bot:
        receipt = bot.write("A text.", key="k", **PLAIN_VALUES)
    store.approve(receipt.seq)
    assert plain_values_of(store.get("k")) == PLAIN_VALUES
