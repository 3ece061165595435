"""Judging every try of every call: did it end in time, and if it failed, was there an excuse?"""

import re
from collections.abc import Sequence

from pinpack.evals.coordination.counters import Counters
from pinpack.evals.coordination.events import Events, Suspension
from pinpack.evals.coordination.logs import Step
from pinpack.evals.coordination.plan import PROBE, Deadlines


def judge_tries(steps: Sequence[Step], events: Events, deadlines: Deadlines, counters: Counters) -> int:
    """Add to `counters`, and return how many failed tries had an excuse."""
    for name in events.given_up:
        counters.hung_calls.check(False, f"A call of {name} had not ended after {deadlines.otherwise:g} s.")
    excused = 0
    for step in steps:
        _check_durations(step, events, deadlines, counters)
        for failed_try in step.failed_tries:
            has_excuse = events.excuse(failed_try)
            counters.unexpected_errors.check(has_excuse, f"{step.who}: {failed_try.message}")
            excused += has_excuse
        suspension = events.suspension_at(step.answer.asked) if step.caller == PROBE else None
        if suspension and not events.is_disrupted(step.answer.answered):
            _check_probe(step, suspension, deadlines, counters)
    return excused


def _check_durations(step: Step, events: Events, deadlines: Deadlines, counters: Counters) -> None:
    check = counters.hung_calls.check
    for asked, answered in step.tries:
        check(answered - asked <= deadlines.otherwise, f"{step.who} took {answered - asked:.0f} s.")
        for cut in events.cuts:
            seconds = cut.overlap_seconds(asked, answered)
            if seconds > 0:
                check(seconds <= deadlines.cut, f"{step.who} waited for {seconds:.0f} s of a {cut.style} cut.")


def _check_probe(step: Step, suspension: Suspension, deadlines: Deadlines, counters: Counters) -> None:
    """Pins are answered whatever is suspended. A write may fail, but must then name the holder of the write lock."""
    answer = step.answer
    is_pack = step.intent.call == "pack"
    seconds = answer.answered - answer.asked
    locks = ", ".join(suspension.locks) or "none"
    beside = f"beside the suspended {suspension.name} (its locks: {locks})"
    deadline = deadlines.pins if is_pack else deadlines.write
    counters.hung_calls.check(seconds <= deadline, f"{step.who} took {seconds:.0f} s {beside}.")
    if not answer.refusal:
        return
    names_process = re.search(rf"\b{suspension.pid}\b", answer.message) is not None
    is_fair = not is_pack and (names_process or "ledger" not in suspension.locks)
    counters.unexpected_errors.check(is_fair, f"{step.who} failed {beside}, process {suspension.pid}: {answer.message}")
