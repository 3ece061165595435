"""Fitting ranking's weights: the likelihood that a question's evidence is drawn first from among its candidates."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np
from numpy.typing import NDArray

from pinpack.core.errors import InvalidInput
from pinpack.packer.pack import Candidate
from pinpack.retrieval.weights import REPOSITORY, WEIGHTS, Weights

Floats = NDArray[np.float64]

_GENERAL_WAYS = {title: way for title, way in WEIGHTS.items() if title != REPOSITORY}
_GENERAL_SIGNALS = sorted({name for way in _GENERAL_WAYS.values() for name in way})
_REPOSITORY_SIGNALS = list(WEIGHTS[REPOSITORY])
# No set asks for a bare identifier or has a tool's output, and few ask two unrelated things at once. So these weights
# are set by hand, and tests hold them.
_GENERAL_BY_HAND = {"identifier", "routine", "leads_part"}
# Labelled questions ask for code. They seldom name a path, a release or an author, or want a commit or a changelog.
_REPOSITORY_BY_HAND = {
    "leads_part",
    "named_path",
    "frame_file",
    "frame_line",
    "calls",
    "named_release",
    "commit_author",
    "commit_date",
    "asked_for",
    "asked_definition",
    "is_superseded",
    "is_trivial",
    "is_vendored",
    "is_changelog",
    "is_commit",
    "is_documentation",
    "is_example",
    "is_configuration",
}
# The fit starts from a guess that keeps the ways apart. The weights in force would leak a held-out fold.
_START = {
    "statement": {"base": -3.0, "words": 2.0, "meaning": 5.0, "named_author": 3.0},
    "discussion": {"base": 3.0, "burst_total": 0.5, "burst_size": -1.0, "alone": -3.0, "long_burst": -2.0},
    "stretch": {"base": -3.0, "stretch": 4.0, "long_burst": 2.0, "alone": -2.0},
}
_SHRINKAGE = 3e-4
# A repository gives tens of questions where a set gives hundreds, and some roles are never right in them.
_REPOSITORY_SHRINKAGE = 3e-3


@dataclass(frozen=True, slots=True)
class Example:
    """One question's candidates. The general ways are fitted on records, and the repository way on chunks."""

    signals: Floats
    """A row for the best chunk of each record that is not of a repository."""
    is_evidence: NDArray[np.bool_]
    chunk_signals: Floats
    """A row for each chunk of a repository."""
    targets: list[NDArray[np.intp]]
    """The rows of each right file, and those of each right place in one. Any row of a target may come first."""


def example_of(
    candidates: Sequence[Candidate], evidence: Collection[str], right_chunks: Sequence[Sequence[int]] = ()
) -> Example:
    """`right_chunks` has the places among the candidates of the chunks that hold each label within a record."""
    places = [place for place, candidate in enumerate(candidates) if candidate.signals.get("in_repository")]
    chunks = [candidates[place] for place in places]
    keys_in_repository = {chunk.key for chunk in chunks}
    # A candidate that only a link led to has no signals.
    general = [each for each in candidates if each.signals and each.key not in keys_in_repository]
    best = {candidate.key: candidate for candidate in reversed(general)}
    targets = [np.flatnonzero([chunk.key == key for chunk in chunks]) for key in sorted(evidence)]
    targets += [np.flatnonzero(np.isin(places, group)) for group in right_chunks]
    return Example(
        signals=_table(list(best.values()), _GENERAL_SIGNALS),
        is_evidence=np.array([key in evidence for key in best], bool),
        chunk_signals=_table(chunks, _REPOSITORY_SIGNALS),
        targets=[rows for rows in targets if len(rows)],
    )


def fit(examples: Sequence[tuple[Example, float]], without: Collection[str] = ()) -> Weights:
    """Each example comes with its weight in the loss. A way for which there are none keeps the weights in force.

    The signals in `without`, which may be patterns such as `file_*`, get no weight.
    """
    general = [(example, weight) for example, weight in examples if example.is_evidence.any()]
    of_repositories = [(example, weight) for example, weight in examples if example.targets]
    if not general and not of_repositories:
        raise InvalidInput("No question is left to fit on whose evidence was found. Give more questions or sets.")
    names = {name for way in WEIGHTS.values() for name in way}
    off = {name for name in names if any(fnmatchcase(name, pattern) for pattern in without)}
    weights = dict(WEIGHTS)
    if general:
        weights |= _fit_general(general, off)
    if of_repositories:
        weights[REPOSITORY] = _fit_repository(of_repositories, off)
    return {title: {name: round(way[name], 2) for name in way if name not in off} for title, way in weights.items()}


def _table(candidates: Sequence[Candidate], names: Sequence[str]) -> Floats:
    rows = [[candidate.signals.get(name, 0.0) for name in names] for candidate in candidates]
    return np.array(rows, float).reshape(-1, len(names))


def _shares(examples: Sequence[tuple[Example, float]]) -> Floats:
    weights = np.array([weight for _, weight in examples], float)
    shares: Floats = weights / weights.sum()
    return shares


def _fit_general(examples: Sequence[tuple[Example, float]], off: Collection[str]) -> Weights:
    from scipy.optimize import minimize

    signals = np.concatenate([example.signals for example, _ in examples])
    sizes = np.array([len(example.signals) for example, _ in examples])
    starts = np.cumsum(sizes) - sizes
    share = _shares(examples)
    target = np.concatenate([example.is_evidence / example.is_evidence.sum() for example, _ in examples])
    row_share = np.repeat(share, sizes)
    target *= row_share

    # The matrix has a row for each way of being evidence, and a column for each signal.
    names = _GENERAL_SIGNALS
    used = np.array([[name in way and name not in off for name in names] for way in _GENERAL_WAYS.values()])
    free = used & [name not in _GENERAL_BY_HAND for name in names]
    matrix = np.array([[way.get(name, 0.0) for name in names] for way in _GENERAL_WAYS.values()]) * used
    start = np.array([[_START[title].get(name, 0.0) for name in names] for title in _GENERAL_WAYS])
    matrix[free] = start[free]
    scale = np.broadcast_to(signals.std(axis=0) + 0.1, matrix.shape)[free]

    def loss(values: Floats) -> tuple[float, Floats]:
        """The cross-entropy of the evidence under a softmax over each question's candidates, and its gradient."""
        matrix[free] = values / scale
        ways = np.exp(np.clip(signals @ matrix.T, -60, 60))
        odds = ways.sum(axis=1)
        totals = np.add.reduceat(odds, starts)
        slope = (row_share / np.repeat(totals, sizes) - target / odds)[:, None] * ways
        value = share @ np.log(totals) - target @ np.log(odds) + _SHRINKAGE * values @ values
        return float(value), (slope.T @ signals)[free] / scale + 2 * _SHRINKAGE * values

    optimum = minimize(loss, matrix[free] * scale, jac=True, method="L-BFGS-B", options={"ftol": 1e-7})
    matrix[free] = optimum.x / scale
    return {
        title: {name: float(row[names.index(name)]) for name in way}
        for (title, way), row in zip(_GENERAL_WAYS.items(), matrix, strict=True)
    }


def _fit_repository(examples: Sequence[tuple[Example, float]], off: Collection[str]) -> dict[str, float]:
    from scipy.optimize import minimize
    from scipy.special import softmax

    names = _REPOSITORY_SIGNALS
    weights = np.array([0.0 if name in off else WEIGHTS[REPOSITORY][name] for name in names])
    # The examples say nothing of a signal that tells no question's candidates apart, so it keeps its weight.
    varies = np.any([np.ptp(example.chunk_signals, axis=0) > 0 for example, _ in examples], axis=0)
    free = varies & [name not in off and name not in _REPOSITORY_BY_HAND for name in names]
    scale = np.concatenate([example.chunk_signals for example, _ in examples]).std(axis=0)[free] + 0.1
    shares = _shares(examples)

    def loss(values: Floats) -> tuple[float, Floats]:
        """The cross-entropy of drawing any chunk of a target first, as a mean over targets, and its gradient."""
        weights[free] = values / scale
        value = _REPOSITORY_SHRINKAGE * values @ values
        gradient = np.zeros(len(names))
        for (example, _), share in zip(examples, shares, strict=True):
            log_odds = np.einsum("ij,j->i", example.chunk_signals, weights)
            value += share * np.logaddexp.reduce(log_odds)
            slope = softmax(log_odds)
            for rows in example.targets:
                value -= share * np.logaddexp.reduce(log_odds[rows]) / len(example.targets)
                slope[rows] -= softmax(log_odds[rows]) / len(example.targets)
            gradient += share * np.einsum("i,ij->j", slope, example.chunk_signals)
        return float(value), gradient[free] / scale + 2 * _REPOSITORY_SHRINKAGE * values

    if free.any():
        optimum = minimize(loss, np.zeros(len(scale)), jac=True, method="L-BFGS-B", options={"ftol": 1e-7})
        weights[free] = optimum.x / scale
    return dict(zip(names, weights.tolist(), strict=True))
