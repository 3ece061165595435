"""Gates: the condition under which a caller sees a record or a chunk that is in force.

A gate says in a formula what `visibility/` works out on arrays. Qdrant filters by gates, and BM25 counts by them.
What is found is then judged by `visibility/` itself, so a wrong gate can lose a hit or move a score, but shows nothing.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from msgspec import Struct, msgpack, structs

from pinpack.core.access import Caller, key_admits, rules_admit, weighting
from pinpack.core.hashing import opaque_id
from pinpack.core.rules import AccessLabel, Rule, Rules, matches
from pinpack.core.visibility import Write, outdates
from pinpack.retrieval.visibility.catalog import LOST, Catalog
from pinpack.retrieval.visibility.columns import Ints
from pinpack.retrieval.visibility.current import records_in_force
from pinpack.retrieval.visibility.versions import all_versions

_KEPT_GATES = 10_000


class Label(NamedTuple):
    """An access label without its key, and in its place the key patterns that the key matches."""

    access: AccessLabel
    patterns: tuple[str, ...]


class Readership(NamedTuple):
    """Who may read a record."""

    versions: tuple[Label, ...]
    """The rules must let the caller read each of these."""
    keys: tuple[Label, ...]
    """The caller must be a reader of the keys whose current versions these are."""


class Gate(Struct, frozen=True, cache_hash=True):
    own: Label
    then: Readership
    now: Readership
    """It differs from `then` only in a snapshot after which the record's key, or one that it needs, has changed."""
    scope: str | None = None
    """The run that the caller must be in."""
    unless: tuple["Gate", ...] = ()
    """The caller must pass none of these: the gates of what replaces this record, or of what this chunk quotes."""


@lru_cache(maxsize=_KEPT_GATES)
def id_of(gate: Gate) -> int:
    return opaque_id(encoded(gate).hex())


def encoded(gate: Gate) -> bytes:
    return msgpack.encode(gate)


@lru_cache(maxsize=_KEPT_GATES)
def decoded(stored: bytes) -> Gate:
    return msgpack.decode(stored, type=Gate)


def patterns_of(rules: Rules) -> set[str]:
    return {pattern for rule in rules.rule for pattern in _key_patterns(rule)}


def patterns_in(stored: str) -> list[str]:
    patterns: list[str] = json.loads(stored)
    return patterns


def _key_patterns(rule: Rule) -> Sequence[str]:
    return (rule.key,) if isinstance(rule.key, str) else rule.key or ()


class Moment(NamedTuple):
    seq: int
    instant_micros: int
    revoked_seq: int
    """Access that was revoked up to this `seq` counts as revoked, even if the moment is earlier."""


class GateMaker:
    """The gates of one catalog's records at one moment. None stands for what nobody sees."""

    def __init__(self, catalog: Catalog, moment: Moment, patterns: Sequence[str]) -> None:
        self._catalog = catalog
        self._moment = moment
        self._patterns = patterns
        self._key_of = catalog.records["key"]
        is_written = catalog.records["seq"] <= moment.seq
        self._is_in_force = records_in_force(all_versions(catalog), is_written, moment.seq, moment.instant_micros, None)
        self._versions_of_key = _grouped(self._key_of, np.arange(catalog.records.size))
        self._needed_keys = _grouped(catalog.needs["record"], catalog.needs["key"])
        self._replacers_of_key = _grouped(catalog.replacements["key"], catalog.replacements["record"])
        self._originals = _grouped(catalog.echoes["slot"], catalog.echoes["original"])

    def of_record(self, record: int) -> Gate | None:
        gate = self._unreplaced(record)
        if gate is None:
            return None
        scope = self._catalog.records["scope"][record]
        if scope >= 0:
            gate = structs.replace(gate, scope=self._catalog.scopes.values[scope])
        replacers = self._replacers_of_key.get(self._key_of[record], ())
        return _unless(gate, [self._replacing(replacer, record) for replacer in replacers])

    def of_chunk(self, slot: int, record_gate: Gate) -> Gate:
        return _unless(record_gate, map(self.of_record, self._originals.get(slot, ())))

    def _replacing(self, replacer: int, record: int) -> Gate | None:
        """A contest is outdated as a whole, so it lasts for whoever sees a side that outlasts the replacement."""
        gate = self._unreplaced(replacer)
        if gate is None or not self._outdates(replacer, record):
            return None
        lasting = [side for side in self._versions_of_key[self._key_of[record]] if not self._outdates(replacer, side)]
        return _unless(gate, map(self._unreplaced, lasting))

    def _outdates(self, replacer: int, record: int) -> bool:
        return outdates(self._write_of(replacer), [self._write_of(record)])

    def _write_of(self, record: int) -> Write:
        return Write._make(self._catalog.records[name][record] for name in Write._fields)

    def _unreplaced(self, record: int) -> Gate | None:
        if not self._is_in_force[record]:
            return None
        then = self._readership(record, self._moment.seq)
        is_latest = self._moment.revoked_seq == self._moment.seq
        now = then if is_latest else self._readership(record, self._moment.revoked_seq)
        return Gate(self._label(record), then, now) if then and now else None

    def _readership(self, record: int, head_seq: int) -> Readership | None:
        needed_keys = self._needed_keys.get(record, [])
        versions = [record]
        currents = []
        for key in (self._key_of[record], *needed_keys):
            written = self._written(key, head_seq)
            entered = [version for version in written if self._catalog.records["outcome"][version] != LOST]
            if not entered:
                return None
            currents.append(entered[-1])
            if key in needed_keys:
                versions += written
        return Readership(self._labels(versions), self._labels(currents))

    def _written(self, key: int, head_seq: int) -> list[int]:
        seq_of = self._catalog.records["seq"]
        return [version for version in self._versions_of_key.get(key, ()) if seq_of[version] <= head_seq]

    def _labels(self, records: Iterable[int]) -> tuple[Label, ...]:
        return tuple(sorted(set(map(self._label, records)), key=repr))

    def _label(self, record: int) -> Label:
        access = self._catalog.label(record)
        matched = tuple(pattern for pattern in self._patterns if matches(pattern, access.key))
        return Label(access._replace(key=""), matched)


def _unless(gate: Gate, others: Iterable[Gate | None]) -> Gate:
    unless = {*gate.unless, *filter(None, others)}
    return structs.replace(gate, unless=tuple(sorted(unless, key=id_of))) if unless else gate


def _grouped(keys: Ints, values: Ints) -> dict[int, list[int]]:
    groups = defaultdict(list)
    for key, value in zip(keys.tolist(), values.tolist(), strict=True):
        groups[key].append(value)
    return groups


class Gatekeeper:
    """Which gates one caller passes, under the rules of a snapshot and those that hold now."""

    def __init__(self, caller: Caller, run: str | None, rules_then: Rules, rules_now: Rules) -> None:
        self._caller = caller
        self._run = run
        self._rules_then = rules_then
        self._rules_now = rules_now

    def passes(self, gate: Gate) -> bool:
        if gate.scope is not None and gate.scope != self._run:
            return False
        for rules, readership in {(self._rules_then, gate.then), (self._rules_now, gate.now)}:
            if not all(rules_admit(self._caller, _for(rules, label), label.access) for label in readership.versions):
                return False
            if not all(key_admits(self._caller, _for(rules, label), label.access) for label in readership.keys):
                return False
        return not any(map(self.passes, gate.unless))

    def has_weight(self, gate: Gate) -> bool:
        weight, _ = weighting(self._caller, _for(self._rules_then, gate.own), gate.own.access)
        return weight > 0


def _for(rules: Rules, label: Label) -> Rules:
    return _rules_for_keys_matching(rules, label.patterns)


@lru_cache(maxsize=256)
def _rules_for_keys_matching(rules: Rules, patterns: tuple[str, ...]) -> Rules:
    """The rules that can apply to a key which matches just these patterns, without their conditions on keys."""
    applying = [rule for rule in rules.rule if rule.key is None or not set(patterns).isdisjoint(_key_patterns(rule))]
    return Rules(tuple(structs.replace(rule, key=None) for rule in applying))
