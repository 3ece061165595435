"""Many spaces behind one `pinpack serve`: what the server takes, and what each tenant notices of the others."""

import os
import random
import statistics
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import pinpack
from pinpack.backends.spaces import folder_of_space
from pinpack.evals.bench.cached_stores import copy_folder
from pinpack.evals.bench.chat import Chat, Turn
from pinpack.evals.bench.child import WARM_UP, peak_bytes, seconds_of
from pinpack.evals.bench.report import Figure, peak_memory, slower
from pinpack.evals.bench.session import Session
from pinpack.evals.bench.turns import Team
from pinpack.evals.coordination.processes import Replica, doomed_group

_FULL_SIZE = 20_000
_SPACES = 1000
_RECORDS = 1000
_LEAST_SPACES = 3
_CLIENTS = 8
_MOST_PEAK_MB = 2000
_TIMED_WRITES = 20


@dataclass
class _Server:
    store: pinpack.Store
    pid: int
    most_threads: int = 0
    most_files: int = 0

    def note_usage(self) -> None:
        """Keep the highest counts of the server's threads and open files. They can be read only on Linux."""
        if sys.platform == "linux":
            self.most_threads = max(self.most_threads, len(os.listdir(f"/proc/{self.pid}/task")))
            self.most_files = max(self.most_files, len(os.listdir(f"/proc/{self.pid}/fd")))

    def team_in(self, space: str) -> Team:
        return Team(self.store.space(space, create=False))


class SpaceBenchmarks:
    def __init__(self, session: Session) -> None:
        self._session = session
        size = min(session.sizes or [_FULL_SIZE])
        count = min(max(_SPACES * size // _FULL_SIZE, _LEAST_SPACES), _SPACES)
        self._names = [f"tenant-{number}" for number in range(count)]
        self._records = min(size, _RECORDS)

    def spaces(self) -> Iterator[Figure]:
        session = self._session
        chat = Chat.of(session.sets, self._records)
        template = session.builder.store(chat)
        turns = chat.turns()
        label = f"{len(self._names):,} spaces of {self._records:,} records"
        session.note(f"{label}: each is a copy of one chat, and all calls go over HTTP.")
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=session.scratch)))
            self._fill(folder / "shared", template)
            shared = _serve(stack, folder / "shared")
            alone = _serve(stack, copy_folder(template, folder / "alone"))

            first_ms = self._first_packs_ms(shared, turns)
            open_ms, alone_ms = self._open_packs_ms(shared, alone, turns)
            yield slower(f"Pack in an open space, p50, {label}", "ms", open_ms, "A store alone", alone_ms, most=1.1)
            for name, value in {"p50": statistics.median(first_ms), "p95": _p95(first_ms)}.items():
                yield slower(f"First pack in a closed space, {name}", "ms", value, "A store alone, p50", alone_ms, 10)
            yield from self._beside_an_ingest(shared, turns)

            self._crowd(shared, turns)
            if sys.platform == "linux":
                yield peak_memory(label, peak_bytes(shared.pid) / 1e6, _MOST_PEAK_MB)
                yield Figure(f"Most threads, {label}", "threads", shared.most_threads)
                yield Figure(f"Most open files and sockets, {label}", "files", shared.most_files)

    def _fill(self, folder: Path, template: Path) -> None:
        with pinpack.open(folder) as store:
            space_ids = [store.space(name)._backend.local.space.id for name in self._names]
        for space_id in space_ids:
            copy_folder(template, folder_of_space(folder, space_id))

    def _first_packs_ms(self, server: _Server, turns: Iterator[Turn]) -> list[float]:
        """One pack in each space. The first doesn't count, since it loads the model."""
        milliseconds = []
        for name, turn in zip(self._names, turns, strict=False):
            milliseconds.append(1000 * seconds_of(partial(_pack_in, server, name, turn)))
            server.note_usage()
        return milliseconds[1:]

    def _open_packs_ms(self, shared: _Server, alone: _Server, turns: Iterator[Turn]) -> tuple[float, float]:
        """The two servers take turns at the same questions, while the first has as many spaces open as it may."""
        teams = shared.team_in(self._names[-1]), Team(alone.store)
        asked = list(islice(turns, WARM_UP + self._session.queries))
        seconds = [[seconds_of(partial(team.pack, turn)) for team in teams] for turn in asked]
        in_space, by_itself = zip(*seconds[WARM_UP:], strict=True)
        return 1000 * statistics.median(in_space), 1000 * statistics.median(by_itself)

    def _beside_an_ingest(self, server: _Server, turns: Iterator[Turn]) -> Iterator[Figure]:
        quiet, loud = (server.store.space(name, create=False) for name in self._names[-2:])
        count = min(_TIMED_WRITES, self._session.queries)
        idle_ms = _writes_until_embedded_ms(quiet, list(islice(turns, count)))
        texts = [f"{turn.question} {turn.text}" for turn in islice(turns, 5 * self._records)]
        loud.write_many({"text": text} for text in texts)
        busy_ms = _writes_until_embedded_ms(quiet, list(islice(turns, count)))
        self._session.note(
            f"Beside an ingest: {count} writes, after which {loud.status().backlog:,} of the other space's "
            f"{len(texts):,} new chunks still waited for their vectors."
        )
        work = "A write and its vector, beside another space's ingest"
        yield slower(f"{work}, p50", "ms", statistics.median(busy_ms), "Without", statistics.median(idle_ms), None)
        yield slower(f"{work}, longest", "ms", max(busy_ms), "Without", max(idle_ms), None)

    def _crowd(self, server: _Server, turns: Iterator[Turn]) -> None:
        """Several clients at once write and ask in every space but the last, which is still embedding."""

        def visit(name: str, turn: Turn) -> None:
            team = server.team_in(name)
            team.write(turn)
            team.pack(turn)
            server.note_usage()

        names = random.Random(0).sample(self._names[:-1], len(self._names) - 1)
        with ThreadPoolExecutor(_CLIENTS) as clients:
            seconds = seconds_of(lambda: list(clients.map(visit, names, turns)))
        self._session.note(
            f"{_CLIENTS} clients made a write and a pack in each of {len(names):,} spaces in {seconds:,.0f} s."
        )


def _serve(stack: ExitStack, folder: Path) -> _Server:
    process = Replica(folder.name, str(folder), folder.parent, stack.enter_context(doomed_group()))
    stack.callback(process.kill)
    url = process.wait_until_listening()
    return _Server(stack.enter_context(pinpack.open(url)), process.process.pid)


def _pack_in(server: _Server, space: str, turn: Turn) -> None:
    server.team_in(space).pack(turn)


def _writes_until_embedded_ms(space: pinpack.Store, turns: Sequence[Turn]) -> list[float]:
    def write(turn: Turn) -> None:
        space.write(f"{turn.text} {turn.question}")
        space.wait()

    return [1000 * seconds_of(partial(write, turn)) for turn in turns]


def _p95(values: Sequence[float]) -> float:
    return statistics.quantiles(values, n=20, method="inclusive")[-1]
