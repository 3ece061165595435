"""The measures of an answer: a ranking's, as trec_eval defines them, a pack's evidence, and intervals for means."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pinpack.packer.escaping import escaped

CUTOFF = 10
_RESAMPLES = 2000
_INTERVAL_PERCENTILES = (2.5, 97.5)

ENOUGH_CHARS = 200
"""A pack holds a longer record if it holds this many of its characters in a row."""
_BLOCK_CHARS = ENOUGH_CHARS // 2
# A line as short as `return None` could stand anywhere.
_LEAST_TELLING_CHARS = 13
_LEADING_BACKSLASH = re.compile(r"(?<!\S)\\(?=(.{1,80}))")


@dataclass(frozen=True, slots=True)
class Estimate:
    """A mean over questions, with its 95% interval."""

    mean: float
    low: float
    high: float


def ranking_measures(ranking: Sequence[str], evidence: Mapping[str, int]) -> dict[str, float]:
    grades = [evidence.get(key, 0) for key in ranking]
    best_grades = sorted(evidence.values(), reverse=True)
    return {
        "recall@10": sum(grade > 0 for grade in grades[:CUTOFF]) / len(evidence),
        "ndcg@10": _gain(grades[:CUTOFF]) / _gain(best_grades[:CUTOFF]),
        "mrr": _reciprocal_rank(grades),
    }


def _gain(grades: Iterable[int]) -> float:
    return sum(grade / math.log2(rank + 1) for rank, grade in enumerate(grades, 1))


def _reciprocal_rank(grades: Iterable[int]) -> float:
    for rank, grade in enumerate(grades, 1):
        if grade:
            return 1 / rank
    return 0.0


def estimates(rows: Sequence[Mapping[str, float]]) -> dict[str, Estimate]:
    """A seeded percentile bootstrap of each measure, over the rows that have it. There is one row a question."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    names_by_rows = defaultdict(list)
    for name in names:
        numbers = tuple(number for number, row in enumerate(rows) if name in row)
        names_by_rows[numbers].append(name)
    found: dict[str, Estimate] = {}
    for numbers, shared_names in names_by_rows.items():
        found |= _bootstrap([rows[number] for number in numbers], shared_names)
    return {name: found[name] for name in names}


def _bootstrap(rows: Sequence[Mapping[str, float]], names: Sequence[str]) -> dict[str, Estimate]:
    values = np.array([[row[name] for name in names] for row in rows], float)
    random = np.random.default_rng(0)
    resampled_means = []
    for _ in range(_RESAMPLES):
        drawn = random.integers(len(rows), size=len(rows))
        resampled_means.append(values[drawn].mean(axis=0))
    means = values.mean(axis=0).tolist()
    lows, highs = np.percentile(resampled_means, _INTERVAL_PERCENTILES, axis=0).tolist()
    return {name: Estimate(means[column], lows[column], highs[column]) for column, name in enumerate(names)}


def missing_from(pack_text: str, evidence: Mapping[str, str]) -> list[str]:
    """The keys of `evidence`, which maps keys to texts, whose records the pack's text doesn't hold."""
    variants = _variants(pack_text)
    missing = []
    for key, text in evidence.items():
        if not any(_holds(variant, text.strip()) for variant in variants):
            missing.append(key)
    return missing


def holds_literals(pack_text: str, literals: Iterable[str]) -> bool:
    """Whether the pack holds every one of the texts. All white space is alike."""
    variants = [" ".join(variant.split()) for variant in _variants(pack_text)]
    wanted = [" ".join(literal.split()) for literal in literals]
    return all(any(text in variant for variant in variants) for text in wanted)


def holds_lines(shown: str, span_text: str) -> bool:
    """Whether half of a span's lines are shown. Short lines count only if it has no others."""
    lines = [line.strip() for line in span_text.split("\n") if line.strip()]
    telling = [line for line in lines if len(line) >= _LEAST_TELLING_CHARS] or lines
    return bool(telling) and 2 * sum(line in shown for line in telling) >= len(telling)


def _variants(pack_text: str) -> set[str]:
    """A backslash may be the pack's, before a line that looks like one of its headings, or the record's own."""
    return {pack_text, _LEADING_BACKSLASH.sub(_without_escape, pack_text)}


def _without_escape(backslash: re.Match[str]) -> str:
    """Drop a backslash if the packer would have put one before the text that follows."""
    following = backslash[1]
    return "" if escaped(following) == "\\" + following else backslash[0]


def _holds(pack_text: str, text: str) -> bool:
    if len(text) <= ENOUGH_CHARS:
        return text in pack_text
    # Any 200 characters cover one of the text's blocks of 100, so only the blocks need to be searched for.
    for start in range(0, len(text) - _BLOCK_CHARS + 1, _BLOCK_CHARS):
        if text[start : start + _BLOCK_CHARS] in pack_text:
            firsts = range(max(0, start - _BLOCK_CHARS), min(start, len(text) - ENOUGH_CHARS) + 1)
            if any(text[first : first + ENOUGH_CHARS] in pack_text for first in reversed(firsts)):
                return True
    return False
