"""What a run found. These classes are also the shape of its JSON."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from pinpack.core.errors import InvalidInput
from pinpack.evals.datasets.files import parse_json, read_text
from pinpack.evals.datasets.types import Question
from pinpack.evals.metrics import Estimate, estimates


@dataclass(frozen=True, slots=True)
class Outcome:
    """One system on one question."""

    measures: dict[str, float]
    ranking: list[str]
    missing: dict[int, list[str]]
    """By budget: the evidence that the pack lacked."""
    milliseconds: dict[int, float]


@dataclass(frozen=True, slots=True)
class Summary:
    questions: int
    measures: dict[str, Estimate]
    p50_ms: float
    p95_ms: float


@dataclass(frozen=True, slots=True)
class SystemResult:
    overall: Summary
    by_kind: dict[str, Summary]
    off_topic: Summary | None
    outcomes: dict[str, Outcome]
    """By the question's id."""


@dataclass(frozen=True, slots=True)
class SetResult:
    name: str
    model: str
    stores: int
    records: int
    notes: tuple[str, ...]
    systems: dict[str, SystemResult]
    questions: list[Question]


@dataclass(frozen=True, slots=True)
class Results:
    version: str
    """The version of Pinpack that was measured."""
    reranker: str | None
    budgets: list[int]
    sets: list[SetResult]


def summary_of(outcomes: Sequence[Outcome]) -> Summary:
    milliseconds: list[float] = []
    for outcome in outcomes:
        milliseconds += outcome.milliseconds.values()
    p50, p95 = np.percentile(milliseconds, (50, 95)).tolist()
    return Summary(len(outcomes), estimates([outcome.measures for outcome in outcomes]), p50, p95)


def read_results(path: Path) -> Results:
    """`path` is a run's JSON, or the folder that holds it."""
    if path.is_dir():
        path = path / "results.json"
    try:
        return msgspec.convert(parse_json(read_text(path), path), Results, str_keys=True)
    except msgspec.ValidationError as error:
        raise InvalidInput(f"{path} is not the JSON of an evaluation ({error}). Make one with --out.") from error
