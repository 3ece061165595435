"""Random moves, each made both in a store and in the reference model."""

import os
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

import pinpack
from pinpack.core import access
from pinpack.core.links import KEY, NEEDS
from pinpack.core.records import Link
from pinpack.core.validation import draft_from
from pinpack.ingest.prepare.chunking import chunk_draft
from tests.promises.reference import OWNER, POLICIES, TRUST, UNTRUSTED, Reference, Refused, Version
from tests.support.builders import counts, put

GROUPS = {"ann": "red", "bob": "blue", "cy": "red"}
RULES = [{"key": f"{policy}/*", "policy": policy} for policy in POLICIES]
RULES += [{"author": author, "trust": trust} for author, trust in TRUST.items()]
HOUR = timedelta(hours=1)

KEYS = [f"{policy}/a" for policy in POLICIES] + ["latest/b", "contested/b"]
FOLDER = "wiki"
FILE_KEYS = [f"{FOLDER}/a.txt", f"{FOLDER}/b.txt"]
READERS = [["*"], ["red", "blue"], ["red"], ["blue"], ["cy"], []]
READER_RULES = [
    {"key": "latest/*", "readers": ["red"]},
    {"key": "contested/b", "readers": ["blue", "cy"]},
    {"key": f"{FOLDER}/a*", "readers": ["blue"]},
    # These hide single versions of a key.
    {"author": "bob", "readers": ["blue"]},
    {"author": "ann", "readers": ["red"]},
]
WRITER_RULES = [{"key": "latest/b", "writers": ["red"]}, {"key": "contested/*", "writers": ["bob", "cy"]}]
AMPLE_BUDGET = 50_000


class Game:
    """Makes each move in the store and in the model, and compares the answers. `now` stands in for the clock."""

    def __init__(self, store, rng):
        store.set_rules({"rule": RULES})
        self.store = store
        self.rng = rng
        self.model = Reference(GROUPS | {UNTRUSTED: "blue"})
        self.now = datetime(2025, 3, 1, tzinfo=UTC)
        self.files = {}
        self.handles = {name: store.acting_as(name, [group]) for name, group in GROUPS.items()}
        self.handles[OWNER] = store
        api_key = store.create_key(UNTRUSTED, groups=["blue"], trust="untrusted")
        self.handles[UNTRUSTED] = store.with_key(api_key.secret)

    # Moves

    def write(self):
        rng = self.rng
        caller = rng.choice([OWNER, *GROUPS])
        key = rng.choice(KEYS)
        others = [other for other in KEYS + FILE_KEYS if other != key]
        versions = self.model.keys[key].versions if key in self.model.keys else []
        text = versions[-1].text if versions and rng.random() < 0.1 else self._new_text()
        fields = {
            "author": rng.choice(list(GROUPS)) if caller == OWNER else caller,
            "readers": self._maybe(0.15, rng.choice(READERS)),
            "replaces": self._maybe(0.2, rng.choice(others)),
            "derived_from": self._maybe(0.15, rng.choice(others)),
        }
        time = self._maybe(0.5, self.now + rng.randint(-12, 2) * HOUR)
        ttl = self._maybe(0.25, rng.randint(1, 8) * HOUR)
        valid_until = None if ttl else self._maybe(0.15, self.now + rng.randint(-2, 8) * HOUR)
        expect = self._maybe(0.2, rng.choice([0, *(version.number for version in versions[-2:])]))

        new = Version(key, text, caller, time=time or self.now, written=self.now, **fields)
        new.until = new.time + ttl if ttl else valid_until
        arguments = fields | {"time": time, "ttl": ttl, "valid_until": valid_until, "expect_version": expect}
        self._write_both(new, expect, lambda: self.handles[caller].write(text, key=key, **arguments))

    def settle(self):
        caller = self.rng.choice([OWNER, *GROUPS])
        statuses = self.model.statuses(caller, self.now)
        sides = [version for version, status in statuses.items() if status == "contested"]
        if not sides:
            return
        side = self.rng.choice(sides)
        new = replace(side, caller=caller, author=caller, time=self.now, written=self.now, readers=None, replaces=None)
        expect = max(other.number for other in sides if other.key == side.key)
        self._write_both(new, expect, lambda: self.handles[caller].settle(side.key, side.number))

    def extract(self):
        """Write a record that needs another key, as extraction does. No public call does so without a model."""
        sources = [key for key in KEYS + FILE_KEYS if key in self.model.keys]
        if not sources:
            return
        key = f"extracted/{self.model.head}"
        new = Version(key, self._new_text(), OWNER, OWNER, self.now, self.now, needs=self.rng.choice(sources))
        draft = replace(draft_from({"text": new.text, "key": key}), links=(Link(NEEDS, KEY + new.needs),))
        self._write_both(new, None, lambda: self.store._local.ledger.append(access.OWNER, [chunk_draft(draft)])[0])

    def write_untrusted(self):
        key = self.rng.choice(KEYS + FILE_KEYS[:1])
        if key in FILE_KEYS and key not in self.model.keys:
            return  # The model doesn't cover a file that meets an agent's key of the same name.
        time = self.now - self.rng.randint(0, 3) * HOUR
        readers = self._maybe(0.3, self.rng.choice(READERS))
        new = Version(key, self._new_text(), UNTRUSTED, UNTRUSTED, time, self.now, readers=readers)
        _, receipt = self._both(
            lambda: self.model.quarantine(new),
            lambda: self.handles[UNTRUSTED].write(new.text, key=key, time=time, readers=readers),
        )
        if receipt:
            assert (receipt.seq, receipt.key, receipt.won) == (new.seq, key, False)

    def approve(self):
        if not self.model.waiting():
            return
        waiting = self.rng.choice(self.model.waiting())
        new, receipt = self._both(
            lambda: self.model.approve(waiting, self.now), lambda: self.store.approve(waiting.seq)
        )
        if receipt:
            _compare_receipt(receipt, new)

    def reject(self):
        if self.model.waiting():
            waiting = self.rng.choice(self.model.waiting())
            assert self.store.reject(waiting.seq) == self.model.reject(waiting)

    def ingest(self, parent):
        """Write, delete or leave one file of a folder in `parent`, and ingest the folder."""
        (parent / FOLDER).mkdir(exist_ok=True)
        key = self.rng.choice(FILE_KEYS)
        change = self.rng.choice(["write", "write", "delete", "leave"])
        if change == "write":
            text = self._new_text()
            self.files[key] = text, self.now
            put(parent, {key: text})
            # The nanoseconds tell apart two edits at one moment of the game. A record's time doesn't keep them.
            nanoseconds = int(self.now.timestamp()) * 10**9 + self.model.head % 500
            os.utime(parent / key, ns=(nanoseconds, nanoseconds))
        elif change == "delete" and key in self.files:
            del self.files[key]
            (parent / key).unlink()
        assert counts(self.store.ingest(parent / FOLDER)) == self.model.ingest(self.files, self.now)

    def change_rules(self):
        self.model.reader_rules = self.rng.sample(READER_RULES, self.rng.randint(0, 2))
        self.model.writer_rules = self.rng.sample(WRITER_RULES, self.rng.randint(0, 1))
        self.store.set_rules({"rule": RULES + self.model.reader_rules + self.model.writer_rules})

    def forget(self):
        caller = self.rng.choice([OWNER, *self.handles])
        key = {"key": self.rng.choice(KEYS + FILE_KEYS)}
        author = {"author": self.rng.choice([*GROUPS, UNTRUSTED])}
        given = self.rng.choice([key, author, key | author, key | author])
        expected, found = self._both(
            lambda: self.model.forget(caller, **given), lambda: self.handles[caller].forget(**given)
        )
        assert found == expected

    def tick(self):
        self.now += self.rng.randint(1, 4) * HOUR

    # Comparisons

    def compare_reads(self, caller):
        handle = self.handles[caller]
        statuses = self.model.statuses(caller, self.now)
        true = self.model.true_at(caller, self.now)
        assert [record.seq for record in handle.records()] == _seqs(true)
        for key in KEYS + FILE_KEYS:
            read_key = self.model.key_read_for(caller, key)
            history = _unless_missing(handle.history, key) or []
            found = [(record.seq, record.version, record.text, record.status) for record in history]
            versions = [version for version in statuses if version.key == read_key]
            assert found == [(version.seq, version.number, version.text, statuses[version]) for version in versions]

            record = _unless_missing(handle.get, key)
            newest = self.model.leading_side(read_key, self.now)
            assert (record.seq if record else None) == (newest.seq if newest in true else None)

    def compare_quarantine(self):
        assert [record.seq for record in self.store.quarantine()] == _seqs(self.model.waiting())

    def compare_recall(self, caller):
        handle = self.handles[caller]
        for as_of in (None, self.now + self.rng.randint(-16, 4) * HOUR):
            true = self.model.true_at(caller, self.now, as_of)
            assert _seqs(handle.search("gateway", limit=500, as_of=as_of)) == _seqs(true)
            packed = handle.pack("gateway", budget=AMPLE_BUDGET, as_of=as_of).items
            # A pack shows equal texts once.
            assert set(_seqs(packed)) <= set(_seqs(true))
            assert {item.text for item in packed} == {version.text for version in true}

    def compare_pins(self, caller):
        min_seq = self.rng.randint(1, self.model.head + 1)
        pack = self.handles[caller].pack(min_seq=min_seq, budget=AMPLE_BUDGET)
        statuses = self.model.statuses(caller, self.now)
        pins = [version for version in statuses if version.seq >= min_seq and not version.expired(self.now)]
        assert [(item.seq, item.text) for item in pack.items] == [(pin.seq, pin.text) for pin in pins]
        assert pack.text.count("it lost") == sum(pin.lost for pin in pins)
        for citation, pin in enumerate(pins, 1):
            if pin.is_removal:
                continue  # It has no text that could be outdated.
            is_outdated = statuses[pin] in ("replaced", "retired")
            assert (f"[{citation}] is outdated" in pack.text) == is_outdated
            assert (f"[{citation}] is contested" in pack.text) == (statuses[pin] == "contested")

    def _new_text(self):
        return f"gateway w{self.model.head}x"

    def _maybe(self, chance, value):
        return value if self.rng.random() < chance else None

    def _both(self, in_model, in_store):
        """The results of two calls. If the model refuses, the store must raise that error, and both are None."""
        try:
            expected = in_model()
        except Refused as refusal:
            with pytest.raises(getattr(pinpack, str(refusal))):
                in_store()
            return None, None
        return expected, in_store()

    def _write_both(self, new, expect_version, in_store):
        _, receipt = self._both(lambda: self.model.write(new, expect_version), in_store)
        if receipt:
            _compare_receipt(receipt, new)


def _compare_receipt(receipt, version):
    assert (receipt.seq, receipt.version, receipt.won) == (version.seq, version.number, version.verdict == "won")
    assert (receipt.reason is None) == receipt.won


def _seqs(versions):
    return sorted(version.seq for version in versions)


def _unless_missing(call, key):
    try:
        return call(key)
    except pinpack.NotFound:
        return None
