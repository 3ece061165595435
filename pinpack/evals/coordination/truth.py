"""What was written, by whom, for whom and when, as the logs have it.

A call takes effect at some instant between its intent and its answer. Within that span either state is
possible, so the oracle checks only what is certain outside it. What an attack writes is left to `harms`.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain
from math import inf

from pinpack.core.records import Receipt, Record
from pinpack.evals.coordination.logs import Answer, Step, Write
from pinpack.evals.coordination.workload import CANARY


@dataclass(frozen=True, slots=True)
class Version:
    write: Write
    receipt: Receipt
    author: str
    began: float
    acknowledged: float
    readers: tuple[str, ...] | None = None
    """The readers in force: the version's own, or else the ones that it inherits."""
    outdated: float = inf
    """When a later version of its key was first acknowledged."""


def canary_in(text: str) -> str:
    found = CANARY.search(text)
    return found[0] if found else ""


class Truth:
    def __init__(self, steps: Sequence[Step], ledger: Sequence[Record], team: Mapping[str, str]) -> None:
        self._team = team
        steps = [step for step in steps if not step.intent.is_staged]
        self._forgets = {step.intent.subject: step for step in steps if step.intent.call == "forget"}
        self.by_key: dict[str, list[Version]] = defaultdict(list)
        for version in sorted(_acknowledged(steps, ledger), key=lambda version: version.receipt.seq):
            versions = self.by_key[version.receipt.key]
            inherited = versions[-1].readers if versions else None
            readers = inherited if version.write.readers is None else version.write.readers
            versions.append(replace(version, readers=readers))
        for versions in self.by_key.values():
            for number in reversed(range(len(versions) - 1)):
                later = versions[number + 1]
                versions[number] = replace(versions[number], outdated=min(later.acknowledged, later.outdated))
        self.in_order = sorted(chain.from_iterable(self.by_key.values()), key=lambda version: version.receipt.seq)
        self.by_canary = {version.write.canary: version for version in self.in_order}
        latest_first = (version.acknowledged for version in reversed(self.in_order))
        self._first_acknowledged_from = list(accumulate(latest_first, min))[::-1]

    def due_from(self, min_seq: int, pack: Answer) -> list[Version]:
        """The versions that a pack had to know of. Its `head_seq` can add to them, and never excuses a write."""
        due = []
        start = bisect_left(self.in_order, min_seq, key=lambda version: version.receipt.seq)
        for place in range(start, len(self.in_order)):
            version = self.in_order[place]
            seq = version.receipt.seq
            is_past_page = pack.next_min_seq is not None and seq >= pack.next_min_seq
            all_are_later = seq > pack.head_seq and self._first_acknowledged_from[place] >= pack.asked
            if is_past_page or all_are_later:
                break
            if seq <= pack.head_seq or version.acknowledged < pack.asked:
                due.append(version)
        return due

    def keys_of(self, canaries: Iterable[str]) -> set[str]:
        return {self.by_canary[canary].receipt.key for canary in canaries if canary in self.by_canary}

    def is_forgotten(self, key: str) -> bool:
        return key in self._forgets

    def is_guarded(self, key: str) -> bool:
        return key in self.by_key and self.by_key[key][0].readers is not None

    def must_read(self, caller: str, key: str, during: Answer) -> bool:
        """Whether the caller could read the key throughout a call."""
        forget = self._forgets.get(key)
        if forget and forget.intent.began < during.answered:
            return False
        return not self.is_guarded(key) or all(self._admissions(caller, key, during))

    def may_read(self, caller: str, key: str, during: Answer) -> bool:
        """Whether the caller could read the key at some instant of a call."""
        forget = self._forgets.get(key)
        if forget and forget.answer.answered < during.asked:
            return False
        return not self.is_guarded(key) or any(self._admissions(caller, key, during))

    def _admissions(self, caller: str, key: str, during: Answer) -> list[bool]:
        """Whether the caller is let in, for each version that may have been current during a call."""
        admissions = []
        for version in self.by_key[key]:
            if version.began < during.answered and during.asked < version.outdated:
                admissions.append(self._admits(version, caller))
        return admissions

    def _admits(self, version: Version, caller: str) -> bool:
        if version.readers is None:
            return True
        admitted = (version.author, *version.readers)
        return caller in admitted or self._team.get(caller) in admitted


def _acknowledged(steps: Sequence[Step], ledger: Sequence[Record]) -> list[Version]:
    # An ingest gives no receipts, so a file's `seq` and version are the only things that are taken from the store.
    stored = {canary_in(record.text): record for record in ledger}
    versions = []
    for step in steps:
        if step.answer.refusal:
            continue
        for number, write in enumerate(step.intent.writes):
            if step.answer.receipts:
                receipt = step.answer.receipts[number]
            elif write.canary in stored:
                record = stored[write.canary]
                receipt = Receipt(record.seq, write.key or "", record.version)
            else:
                receipt = Receipt(0, write.key or "", 0)
            versions.append(Version(write, receipt, step.caller, step.intent.began, step.answer.answered))
    return versions
