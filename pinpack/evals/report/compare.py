"""Two runs, question by question."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from pinpack.core.errors import InvalidInput
from pinpack.evals.datasets.types import Question
from pinpack.evals.metrics import Estimate, estimates
from pinpack.evals.report.results import Outcome, Results, SetResult
from pinpack.evals.systems import PINPACK

_ROUNDING = 1e-9


@dataclass(frozen=True, slots=True)
class Change:
    old: float
    new: float
    difference: Estimate


@dataclass(frozen=True, slots=True)
class Worse:
    """A question that lost more than it gained, over all the measures compared."""

    question: Question
    drops: dict[str, tuple[float, float]]
    """The old and the new value of each measure that fell."""
    lost: list[str]
    """Evidence that an old pack held, and the new one of the same budget lacks."""


@dataclass(frozen=True, slots=True)
class SetComparison:
    name: str
    questions: int
    changes: dict[str, Change]
    better: int
    worse: list[Worse]
    """The worst first."""


@dataclass(frozen=True, slots=True)
class Comparison:
    sets: list[SetComparison]
    notes: list[str]
    """What could not be paired."""
    failures: list[str]
    """The means that fell by more than was allowed."""


def compare(
    old: Results, new: Results, *, system: str = PINPACK, measures: Sequence[str] = (), max_drop: float = 0.01
) -> Comparison:
    """Pair the questions that both runs asked in the same words and with the same labels."""
    if not max_drop >= 0:  # Written this way to refuse NaN too.
        raise InvalidInput(f"The drop to allow is {max_drop}. Give a share of 0 or more, such as 0.01.")
    old_sets = {result.name: result for result in old.sets if system in result.systems}
    new_sets = {result.name: result for result in new.sets if system in result.systems}
    notes = [f"Only one run has {system} on {name}." for name in sorted(old_sets.keys() ^ new_sets.keys())]
    notes += [f"Only one run has the budget {budget:,}." for budget in sorted(set(old.budgets) ^ set(new.budgets))]
    sets = []
    known: dict[str, None] = {}
    for name, old_set in old_sets.items():
        new_set = new_sets.get(name)
        if new_set is None:
            continue
        asked = {question.id: _labelled(question) for question in old_set.questions}
        shared = [question for question in new_set.questions if asked.get(question.id) == _labelled(question)]
        unpaired = len(asked) + len(new_set.questions) - 2 * len(shared)
        if unpaired:
            notes.append(f"Left out of {name}: questions that are not the same in both runs ({unpaired:,}).")
        if shared:
            sets.append(_compare_set(old_set, new_set, shared, system, measures))
            in_new = new_set.systems[system].overall.measures
            known |= {each: None for each in old_set.systems[system].overall.measures if each in in_new}
    if not sets:
        raise InvalidInput(f"The runs have no question in common for {system!r}. Run both on the same input.")
    for measure in measures:
        if not any(measure in compared.changes for compared in sets):
            usable = ", ".join(filter(_is_compared, known))
            raise InvalidInput(f"{measure!r} is not a measure of both runs. Use any of: {usable}.")
    return Comparison(sets, notes, _failures(sets, max_drop))


def _labelled(question: Question) -> Question:
    """The question without its kind, on which no measure depends."""
    return replace(question, kind=None)


def _failures(sets: Sequence[SetComparison], max_drop: float) -> list[str]:
    failures = []
    for compared in sets:
        for measure, change in compared.changes.items():
            drop = -change.difference.mean
            if drop > max_drop + _ROUNDING:
                failures.append(f"{compared.name}: {measure} fell by {drop:.4f}, and {max_drop:g} is allowed.")
    return failures


def _compare_set(
    old: SetResult, new: SetResult, questions: Sequence[Question], system: str, wanted: Sequence[str]
) -> SetComparison:
    old_outcomes = [old.systems[system].outcomes[question.id] for question in questions]
    new_outcomes = [new.systems[system].outcomes[question.id] for question in questions]
    pairs = [(before.measures, after.measures) for before, after in zip(old_outcomes, new_outcomes, strict=True)]
    differences = []
    for before, after in pairs:
        names = [name for name in wanted or before if name in before and name in after and _is_compared(name)]
        differences.append({name: after[name] - before[name] for name in names})
    changes = {}
    for name, difference in estimates(differences).items():
        measured = [pair for pair, row in zip(pairs, differences, strict=True) if name in row]
        old_mean = fmean(before[name] for before, _ in measured)
        new_mean = fmean(after[name] for _, after in measured)
        changes[name] = Change(old_mean, new_mean, difference)

    net_gains = [sum(row.values()) for row in differences]
    better = sum(gain > _ROUNDING for gain in net_gains)
    losers = [index for index, gain in enumerate(net_gains) if gain < -_ROUNDING]
    losers.sort(key=lambda index: net_gains[index])
    worse = [_worse(questions[index], old_outcomes[index], new_outcomes[index], differences[index]) for index in losers]
    return SetComparison(new.name, len(questions), changes, better, worse)


def _is_compared(measure: str) -> bool:
    return not measure.startswith("tokens_")  # More tokens are neither better nor worse.


def _worse(question: Question, old: Outcome, new: Outcome, differences: dict[str, float]) -> Worse:
    drops = {name: (old.measures[name], new.measures[name]) for name, change in differences.items() if change < 0}
    lost: set[str] = set()
    for budget in old.missing.keys() & new.missing.keys():
        lost |= set(new.missing[budget]) - set(old.missing[budget])
    return Worse(question, drops, sorted(lost))
