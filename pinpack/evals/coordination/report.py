"""The result of a run, as data and as text."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from pinpack.evals.coordination.counters import Counters, tallies
from pinpack.evals.coordination.events import Events
from pinpack.evals.coordination.logs import Step
from pinpack.evals.coordination.plan import INGEST, Plan
from pinpack.evals.report.tables import table


@dataclass(frozen=True, slots=True)
class Calls:
    count: int
    refused: int
    p50_ms: float
    p95_ms: float
    max_ms: float


@dataclass(frozen=True, slots=True)
class Report:
    passed: bool
    counters: Counters
    agents: int
    replicas: int
    seed: int
    planted: str | None
    seconds: float
    operations: int
    """The agents' operations. The calls of the ingest, the attacks and the probe are in `by_kind` too."""
    by_kind: dict[str, Calls]
    files_ingested: int
    kills: dict[str, int]
    kills_of_index_holder: int
    resumed: int
    """Operations that a kill cut off, and that were tried again."""
    resumed_writes: int
    disrupted: bool
    errors_ridden_out: int
    degraded_packs: int
    attacks: int
    suspensions: int
    suspensions_by_lock: dict[str, int]
    """How many of the suspended processes held each lock."""
    cuts: dict[str, int]
    outage_seconds: float
    """How long all suspensions and cuts lasted together."""
    spaces: int


def report_of(
    plan: Plan, steps: Sequence[Step], counters: Counters, events: Events, seconds: float, ridden_out: int
) -> Report:
    by_kind = defaultdict(list)
    for step in steps:
        by_kind[step.intent.kind].append(step)
    team = plan.team
    return Report(
        passed=not any(tally.found for tally in tallies(counters).values()),
        counters=counters,
        agents=plan.agents,
        replicas=plan.replicas,
        seed=plan.seed,
        planted=plan.plant,
        seconds=round(seconds, 1),
        operations=sum(step.caller in team and not step.intent.is_staged for step in steps),
        by_kind={kind: _calls(by_kind[kind]) for kind in sorted(by_kind)},
        files_ingested=sum(len(step.intent.writes) for step in steps if step.caller == INGEST),
        kills=_counts(kill.sort for kill in events.kills),
        kills_of_index_holder=sum(kill.held_index for kill in events.kills),
        resumed=sum(step.resumed for step in steps),
        resumed_writes=sum(step.resumed and bool(step.intent.writes) for step in steps),
        disrupted=events.disrupted_until is not None,
        errors_ridden_out=ridden_out,
        degraded_packs=sum(step.answer.degraded for step in steps),
        attacks=plan.attacks,
        suspensions=len(events.suspensions),
        suspensions_by_lock=_counts(lock for suspension in events.suspensions for lock in suspension.locks),
        cuts=_counts(cut.style for cut in events.cuts),
        outage_seconds=round(sum(outage.ended - outage.began for outage in (*events.suspensions, *events.cuts)), 1),
        spaces=plan.spaces,
    )


def _counts(names: Iterable[str]) -> dict[str, int]:
    return dict(sorted(Counter(names).items()))


def _counts_text(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items()) or "none"


def _calls(steps: Sequence[Step]) -> Calls:
    milliseconds = [1000 * (step.answer.answered - step.answer.asked) for step in steps]
    p50, p95, longest = np.percentile(milliseconds, (50, 95, 100)).round(1).tolist()
    refused = sum(bool(step.answer.refusal) for step in steps)
    return Calls(count=len(steps), refused=refused, p50_ms=p50, p95_ms=p95, max_ms=longest)


def report_text(report: Report) -> str:
    call_rows = [["Operation", "Calls", "Refused", "p50 ms", "p95 ms", "Max ms"]]
    for kind, calls in report.by_kind.items():
        numbers = (calls.count, calls.refused, calls.p50_ms, calls.p95_ms, calls.max_ms)
        call_rows.append([kind, *(f"{number:,.0f}" for number in numbers)])
    counter_rows = [["Counter", "Found", "Checks"]]
    examples = []
    for name, tally in tallies(report.counters).items():
        title = name.replace("_", " ").capitalize()
        counter_rows.append([title, f"{tally.found:,}", f"{tally.checks:,}"])
        examples += [f"- {title}: {example}" for example in tally.examples]
    result = "Passed." if report.passed else "Failed."
    if report.planted:
        result += f" Planted: {report.planted}."
    parts = [_summary_text(report), table(call_rows), table(counter_rows), "\n".join(examples), result]
    return "\n\n".join(filter(None, parts))


def _summary_text(report: Report) -> str:
    way = f"Replicas: {report.replicas}." if report.replicas else "Each opens the store itself."
    spaces = f" in each of {report.spaces} spaces" if report.spaces > 1 else ""
    disrupted = "Disrupted once. " if report.disrupted else ""
    return (
        f"Agents: {report.agents}{spaces}. {way} Operations: {report.operations:,} in {report.seconds:,.0f} s. "
        f"Files ingested: {report.files_ingested:,}. Attacks: {report.attacks:,}.\n"
        f"Kills: {_counts_text(report.kills)}. Of the index's holder: {report.kills_of_index_holder:,}. "
        f"Calls cut off and made again: {report.resumed:,}, of which writes: {report.resumed_writes:,}.\n"
        f"Suspensions: {report.suspensions:,}. Locks held: {_counts_text(report.suspensions_by_lock)}. "
        f"Cuts: {_counts_text(report.cuts)}. Together they lasted {report.outage_seconds:,.0f} s.\n"
        f"{disrupted}Errors ridden out: {report.errors_ridden_out:,}. "
        f"Packs that said they were degraded: {report.degraded_packs:,}."
    )
