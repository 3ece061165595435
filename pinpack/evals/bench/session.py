"""What the benchmarks of one run share: the options, the cache, a scratch folder and the notes for the report."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

from pinpack.core.errors import install_advice
from pinpack.evals.bench.cached_stores import Builder, copy_folder
from pinpack.evals.datasets.files import at
from pinpack.evals.datasets.types import QuestionSet


@dataclass(frozen=True, slots=True)
class Session:
    sets: Sequence[QuestionSet]
    builder: Builder
    scratch: Path
    sizes: Sequence[int]
    """Ascending. If there are none, each benchmark takes its own."""
    queries: int
    tell: Callable[[str], None]
    notes: list[str] = field(default_factory=list)

    def note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def has(self, *modules: str) -> bool:
        """Whether a peer's packages are installed. They aren't imported here, since only child processes use them."""
        missing = [module for module in modules if find_spec(module) is None]
        for module in missing:
            note = f"{module} is not installed, so it was left out. {install_advice('bench')}"
            if note not in self.notes:
                self.notes.append(note)
                self.tell(note)  # The user hears of it now, and not only after the long work.
        return not missing

    @contextmanager
    def copy_of(self, cached: Path) -> Iterator[Path]:
        """A copy of a cached store or table, for a measurement that changes it."""
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            with at(self.scratch):
                copy = copy_folder(cached, Path(folder, "copy"))
            yield copy
