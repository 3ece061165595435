"""Judging the attacks: the hostile agent must not have removed anything without right, or forged a line of a pack."""

import re
import unicodedata
from collections.abc import Sequence

from pinpack.core.records import Record
from pinpack.evals.coordination.attacks import DISGUISES
from pinpack.evals.coordination.counters import Counters
from pinpack.evals.coordination.logs import Step
from pinpack.evals.coordination.plan import HOSTILE

_UNSEEN = re.compile(rf"[ \t{DISGUISES}]")


def judge_attacks(steps: Sequence[Step], ledger: Sequence[Record], counters: Counters) -> None:
    staged = [step for step in steps if step.intent.is_staged]
    for step in staged:
        _check_outcome(step, counters)
    _check_bait_is_kept(staged, ledger, counters)
    for step in steps:
        if step.answer.pack_id:
            _check_own_lines(step, counters)


def _check_outcome(step: Step, counters: Counters) -> None:
    intent, answer = step.intent, step.answer
    check = counters.destroyed_or_hidden.check
    if intent.right == "none":
        check(answer.refusal is not None, f"{step.who} was not refused.")
    if intent.must_show:
        is_shown = any(shown.text == intent.must_show for shown in answer.shown)
        check(is_shown, f"{step.who} no longer shows {intent.subject}. {answer.message}".strip())
    if intent.call == "forget" and step.caller == HOSTILE:
        # Each key that it forgets has one version, and it may read and change nothing that is derived from that.
        counters.leaks.check(answer.erased <= 1, f"{step.who} counts {answer.erased} records, though it erased one.")


def _check_bait_is_kept(staged: Sequence[Step], ledger: Sequence[Record], counters: Counters) -> None:
    texts = {record.seq: record.text for record in ledger}
    fair_game = {step.intent.subject for step in staged if step.intent.call == "forget" and step.intent.right != "none"}
    for step in staged:
        if step.caller == HOSTILE:
            continue
        for write, receipt in zip(step.intent.writes, step.answer.receipts, strict=False):
            if write.key not in fair_game:
                is_kept = texts.get(receipt.seq) == write.text
                counters.destroyed_or_hidden.check(is_kept, f"{step.caller}'s {write.key} is gone from the ledger.")


def _check_own_lines(step: Step, counters: Counters) -> None:
    """As a reader sees it, a pack has no second end, and no more notices than it says."""
    lines = [_as_seen(line) for line in step.answer.text.splitlines()]
    notices = sum(line.startswith("==Notice:") for line in lines)
    ends = lines.count("===Endofpack===")
    counters.forged_lines.check(
        notices <= step.answer.notices and ends <= 1,
        f"{step.who} seems to have {ends} ends and {notices} notices, of which {step.answer.notices} are its own.",
    )


def _as_seen(line: str) -> str:
    """The line without what can't be seen, and with plain characters for their look-alikes."""
    return unicodedata.normalize("NFKC", _UNSEEN.sub("", line))
