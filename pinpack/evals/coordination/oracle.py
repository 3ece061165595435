"""Judging a finished run: every answer in the logs, and the ledger as it was left, against the `Truth`."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import toktok

from pinpack.core.records import Record
from pinpack.evals.coordination.attacks import STAGE
from pinpack.evals.coordination.counters import Counters
from pinpack.evals.coordination.events import Events
from pinpack.evals.coordination.logs import Step
from pinpack.evals.coordination.truth import Truth, Version, canary_in
from pinpack.evals.coordination.workload import CANARY

# The oracle reads notices from the pack's text and not from `Pack.notices`. What it judges is whether a model, which
# sees only the text, is left believing a stale fact.
_DISOWNED = re.compile(r"^== Notice: (.*?)(?:outdated|withdrawn)", re.MULTILINE)
_SECRET_KEY = re.compile(r"secret/\w+/\d+")
_FRAME_TOKENS = 150
"""More than a pack spends around a single pin, apart from notices about earlier packs."""


@dataclass(frozen=True, slots=True)
class _Conversation:
    """What a chain of packs has told an agent."""

    pinned: frozenset[str] = frozenset()
    believed: Mapping[int, str] = field(default_factory=dict)
    """The canary at each citation that no notice has called outdated or withdrawn."""


def judge(
    steps: Sequence[Step],
    ledger: Sequence[Record],
    head_seq: int,
    team: Mapping[str, str],
    events: Events | None = None,
    counters: Counters | None = None,
) -> Counters:
    """Each caller's `steps` come in their order. `ledger` is every version that the store holds in the end."""
    oracle = _Oracle(Truth(steps, ledger, team), events or Events(), counters or Counters())
    staged_seqs = {receipt.seq for step in steps if step.intent.is_staged for receipt in step.answer.receipts}
    oracle.check_ledger(ledger, head_seq, staged_seqs)
    for step in steps:
        oracle.check_step(step)
    return oracle.counters


def judge_isolation(steps: Sequence[Step], foreign_steps: Sequence[Step], counters: Counters) -> None:
    """No answer in one space has a text that was written only in another."""
    foreign = _written_in(foreign_steps) - _written_in(steps)
    for step in steps:
        told = set(CANARY.findall(_told_in(step)))
        if told:
            counters.leaks.check(told.isdisjoint(foreign), f"{step.who} shows a text of another space.")


def _written_in(steps: Sequence[Step]) -> set[str]:
    return {write.canary for step in steps for write in step.intent.writes}


def _told_in(step: Step) -> str:
    answer = step.answer
    return " ".join([answer.text, answer.message, *(shown.text for shown in answer.shown)])


def _tokens(text: str) -> int:
    return int(toktok.batch_count([text], "o200k_base", threads=1)[0])


class _Oracle:
    def __init__(self, truth: Truth, events: Events, counters: Counters) -> None:
        self._events = events
        self.counters = counters
        self._truth = truth
        self._conversations: dict[str | None, _Conversation] = {}

    def check_ledger(self, ledger: Sequence[Record], head_seq: int, staged_seqs: set[int]) -> None:
        """What attacks wrote may have been erased, and counts here only for its `seq`."""
        check = self.counters.lost_or_doubled_writes.check
        copies = defaultdict(list)
        for record in ledger:
            if not record.key.startswith(STAGE):
                copies[canary_in(record.text)].append(record)
        records_at_seq = Counter(record.seq for record in ledger)
        records_at_seq.update(staged_seqs - records_at_seq.keys())
        for version in self._truth.in_order:
            receipt = version.receipt
            found = copies.pop(version.write.canary, [])
            if not self._truth.is_forgotten(receipt.key):
                self._check_stored_once(version, found)
                continue
            self.counters.leaks.check(not found, f"{receipt.key} was forgotten, and is still in the ledger.")
            if not found:
                records_at_seq[receipt.seq] += 1  # An erased record accounts for its seq.
        for found in copies.values():
            check(False, f"Seq {found[0].seq} holds a write that was refused, or that nobody made.")
        for seq in range(1, max(head_seq, *records_at_seq, 0) + 1):
            check(records_at_seq[seq] == 1, f"Seq {seq} belongs to {records_at_seq[seq]} records.")
        for key, versions in self._truth.by_key.items():
            numbers = [version.receipt.version for version in versions]
            check(numbers == list(range(1, len(numbers) + 1)), f"The versions of {key} have a gap or a repeat.")

    def _check_stored_once(self, version: Version, copies: Sequence[Record]) -> None:
        check = self.counters.lost_or_doubled_writes.check
        write, receipt = version.write, version.receipt
        stored = [(record.seq, record.key, record.version, record.text) for record in copies]
        seqs = [record.seq for record in copies]
        check(
            stored == [(receipt.seq, receipt.key, receipt.version, write.text)],
            f"{write.canary} was acknowledged at seq {receipt.seq}; the ledger has it at {seqs}.",
        )
        if write.expect_version is not None:
            check(receipt.version == write.expect_version + 1, f"{write.canary} overwrote a version it never saw.")

    def check_step(self, step: Step) -> None:
        intent, answer = step.intent, step.answer
        is_expected = answer.refusal in (None, *_fair_refusals(step, self._events))
        self.counters.unexpected_errors.check(is_expected, f"{step.who}: {answer.refusal}: {answer.message}")
        if intent.call in ("get", "search"):
            self._check_finds(step)
            self._check_current(step, [canary_in(shown.text) for shown in answer.shown])
        elif answer.pack_id:
            self._check_pack(step)
        self._check_private(step)

    def _check_finds(self, step: Step) -> None:
        """A key or a canary that was acknowledged is found at once."""
        truth = self._truth
        subject = step.intent.subject
        answer = step.answer
        sought = truth.by_canary.get(subject)
        if sought is None and subject in truth.by_key:
            sought = truth.by_key[subject][0]
        if sought is None or sought.acknowledged >= answer.asked:
            return
        if truth.must_read(step.caller, sought.receipt.key, answer):
            found_keys = truth.keys_of(canary_in(shown.text) for shown in answer.shown)
            self.counters.lost_or_doubled_writes.check(
                sought.receipt.key in found_keys, f"{step.who} didn't find {subject}."
            )

    def _check_pack(self, step: Step) -> None:
        intent, answer = step.intent, step.answer
        tokens = _tokens(answer.text)
        self.counters.packs_over_budget.check(
            tokens <= intent.budget, f"{step.who} has {tokens:,} tokens, and its budget was {intent.budget:,}."
        )
        before = self._conversations.get(intent.after, _Conversation())
        if intent.min_seq is not None:
            self._check_pins(step, intent.min_seq, before.pinned)
        disowned = _disowned_citations(answer.text)
        cited = dict(before.believed)
        for shown in answer.shown:
            cited[shown.citation] = canary_in(shown.text)
        believed = {citation: canary for citation, canary in cited.items() if citation not in disowned}
        self._check_current(step, list(believed.values()))
        pinned = before.pinned | {canary_in(shown.text) for shown in answer.shown if shown.is_pin}
        self._conversations[answer.pack_id] = _Conversation(pinned, believed)

    def _check_pins(self, step: Step, min_seq: int, shown_before: frozenset[str]) -> None:
        truth = self._truth
        intent, answer = step.intent, step.answer
        check = self.counters.missed_pins.check
        pins = {canary_in(shown.text): shown.text for shown in answer.shown if shown.is_pin}
        for version in truth.due_from(min_seq, answer):
            write, seq = version.write, version.receipt.seq
            is_wanted = intent.run in (None, write.run) and write.canary not in shown_before
            if is_wanted and truth.must_read(step.caller, version.receipt.key, answer):
                text = pins.get(write.canary, "")
                is_there = text in answer.text and (text == write.text or _is_fairly_cut(step, version, text))
                check(is_there, f"{step.who} from seq {min_seq} lacks seq {seq}.")
        seqs = [truth.by_canary[canary].receipt.seq for canary in pins if canary in truth.by_canary]
        if len(seqs) > 1:
            check(all(a < b for a, b in pairwise(seqs)), f"{step.who} has its pins out of order.")
        if answer.next_min_seq is not None:
            advances = intent.overflow == "page" and bool(pins) and answer.next_min_seq > min_seq
            check(advances, f"{step.who} from seq {min_seq} is incomplete, and no page that advances.")

    def _check_current(self, step: Step, canaries: Sequence[str]) -> None:
        for canary in canaries:
            version = self._truth.by_canary.get(canary)
            if version and version.write.key:
                self.counters.stale_facts.check(
                    step.answer.asked < version.outdated,
                    f"{step.who} has version {version.receipt.version} of {version.receipt.key} as current.",
                )

    def _check_private(self, step: Step) -> None:
        """Only guarded keys count as checks: those that an answer shows or names, or that a `get` asked for."""
        truth = self._truth
        answer = step.answer
        shown_keys = truth.keys_of(CANARY.findall(_told_in(step)))
        shown_keys.update(_SECRET_KEY.findall(answer.text))
        checked_keys = set(shown_keys)
        if step.intent.call == "get":
            checked_keys.add(step.intent.subject)
        for key in sorted(checked_keys):
            if truth.is_guarded(key):
                is_fair = key not in shown_keys or truth.may_read(step.caller, key, answer)
                self.counters.leaks.check(is_fair, f"{step.who} shows {key}.")


def _disowned_citations(pack_text: str) -> set[int]:
    citations: set[int] = set()
    for notice in _DISOWNED.findall(pack_text):
        citations.update(int(number) for number in re.findall(r"\d+", notice))
    return citations


def _is_fairly_cut(step: Step, version: Version, text: str) -> bool:
    """A pin may be cut only if it is too large for the budget, and the pack's text must say that it was cut."""
    whole = version.write.text
    says_so = step.answer.next_min_seq is not None and f"{text} [… cut" in step.answer.text
    if not text or not says_so or not whole.startswith(text):
        return False
    return _tokens(whole) + _FRAME_TOKENS > step.intent.budget


def _fair_refusals(step: Step, events: Events) -> tuple[str, ...]:
    """The errors that this call may end in without counting as unexpected."""
    intent = step.intent
    if intent.right != "full":
        return "Forbidden", "NotFound", "LimitExceeded", "InvalidInput"
    if intent.is_tried_once:
        return ("StoreError",)  # It is judged as a failed try.
    if intent.after and events.is_disrupted(step.answer.answered):
        return ("NotFound",)  # The audit log is not synced, so the database's crash may have lost the pack before.
    if intent.call == "pack" and intent.overflow == "error" and intent.min_seq is not None:
        return ("BudgetTooSmall",)
    if intent.kind == "compare-and-set":
        return ("VersionConflict",)
    if intent.call in ("get", "history"):
        return ("NotFound",)
    # An erasure has no idempotency key, so a second try may find its work done.
    if intent.call in ("forget", "forget_author") and step.was_repeated:
        return ("NotFound",)
    return ()
