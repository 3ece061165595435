"""The benchmarks by name, and one run of them."""

import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from pinpack.core.errors import InvalidInput
from pinpack.evals.bench.cached_stores import Builder
from pinpack.evals.bench.generator import generated_set
from pinpack.evals.bench.report import Figure, Results, hardware, versions
from pinpack.evals.bench.session import Session
from pinpack.evals.bench.solo import SoloBenchmarks
from pinpack.evals.bench.spaces import SpaceBenchmarks
from pinpack.evals.bench.team import TeamBenchmarks
from pinpack.evals.datasets.files import at
from pinpack.evals.loading import load_sets
from pinpack.evals.stores import ProgressBars

_LEAST_CHUNKS = 100
# A benchmark is the method of its name, in one of three classes.
_TEAM = ("team", "upkeep", "start", "long", "scale")
_SOLO = ("stack", "lancedb", "busy", "write", "embedding", "ingest", "repository")
_SPACES = ("spaces",)
_ON_REQUEST = ("scale", "spaces")
BENCHMARKS = (*_TEAM, *_SOLO, *_SPACES)


def run_benchmarks(
    sets_path: Path | None,
    only: Sequence[str],
    sizes: Sequence[int],
    queries: int,
    cache: Path,
    progress: ProgressBars,
    tell: Callable[[str], None],
) -> Results:
    for name in only:
        if name not in BENCHMARKS:
            raise InvalidInput(f"There is no benchmark {name!r}. Choose from {', '.join(BENCHMARKS)}.")
    if sizes and min(sizes) < _LEAST_CHUNKS:
        raise InvalidInput(f"{min(sizes)} chunks are too few to measure. Give at least {_LEAST_CHUNKS}.")
    start = time.monotonic()
    names = only or [name for name in BENCHMARKS if name not in _ON_REQUEST]
    figures = {}
    sets = load_sets(sets_path) if sets_path else [generated_set()]
    with at(cache):
        folder = cache.expanduser().absolute() / "bench"
        folder.mkdir(0o700, parents=True, exist_ok=True)
        # The system's temporary folder won't do: it may be in memory, where a sync costs nothing.
        scratch = tempfile.TemporaryDirectory(prefix="scratch-", dir=folder)
    with scratch:
        session = Session(sets, Builder(folder, progress), Path(scratch.name), sorted(set(sizes)), queries, tell)
        groups = {_TEAM: TeamBenchmarks(session), _SOLO: SoloBenchmarks(session), _SPACES: SpaceBenchmarks(session)}
        group_of = {name: group for group_names, group in groups.items() for name in group_names}
        for name in dict.fromkeys(names):
            tell(f"Measuring: {name}")
            measure: Callable[[], Iterator[Figure]] = getattr(group_of[name], name)
            figures[name] = list(measure())
    origin = f"Text and questions: {', '.join(question_set.name for question_set in sets)}."
    return Results(figures, [origin, *session.notes], hardware(), versions(), time.monotonic() - start)
