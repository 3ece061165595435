"""Pinpack's side of the team's workload, through its public calls and commands."""

import json
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import pinpack
from pinpack.evals.bench.chat import MEMBERS, SOURCE, Chat, Member, Turn
from pinpack.evals.bench.child import PYTHON, BenchFailed, Timing, run, seconds_of, summary
from pinpack.evals.bench.corpus import BUDGET_TOKENS
from pinpack.evals.bench.ours import PINPACK, size_of, whole_pack

# The callers pause during upkeep, as a team does, so that they leave it some of the machine.
_PACK_PAUSE_SECONDS = 0.02
_WRITE_PAUSE_SECONDS = 0.05
_NOTE_KEY = "notes/door-code"
_HOOK_DEADLINE_SECONDS = 600
# An installed package has its bytecode, so a command may keep that even where the environment says otherwise.
_AS_INSTALLED = {"PYTHONDONTWRITEBYTECODE": ""}


@dataclass(frozen=True, slots=True)
class Packs:
    timing: Timing
    open_seconds: float
    """From opening the store until the first pack is there."""
    exact: bool
    cited: list[set[str]]
    """The keys in each pack."""


@dataclass(frozen=True, slots=True)
class Upkeep:
    """How long a job took, and how the team's calls fared meanwhile."""

    seconds: float
    longest_pack_ms: float
    longest_write_ms: float
    packs: int
    degraded_packs: int


class Team:
    """The members' handles on one open store."""

    def __init__(self, store: pinpack.Store) -> None:
        self.handles = {member: store.acting_as(member.name, [member.group]) for member in MEMBERS}

    def write(self, turn: Turn) -> None:
        writer = self.handles[turn.writer]
        writer.write(turn.text, kind="message", source=SOURCE, thread=turn.thread, readers=[turn.writer.group])

    def pack(self, turn: Turn) -> pinpack.Pack:
        return whole_pack(self.handles[turn.asker], turn.question)


def take_turns(location: Path, turns: Sequence[Turn], warm_up: int, *, writes: bool) -> Packs:
    """Each pack starts as soon as the write before it has returned, so it also meets that write's embedding."""
    samples = []
    exact = []
    cited = []
    open_seconds = 0.0
    opened_at = time.perf_counter()
    with pinpack.open(location, create=False) as store:
        team = Team(store)
        for turn in turns:
            if writes:
                team.write(turn)
            start = time.perf_counter()
            made = team.pack(turn)
            end = time.perf_counter()
            open_seconds = open_seconds or end - opened_at
            samples.append((end - start, size_of(made)))
            exact.append(made.exact)
            cited.append({item.key for item in made.items})
        return Packs(summary(samples[warm_up:]), open_seconds, all(exact), cited)


def searches(location: Path, turns: Sequence[Turn]) -> list[set[str]]:
    with pinpack.open(location, create=False) as store:
        handles = Team(store).handles
        return [{item.key for item in handles[turn.asker].search(turn.question, limit=10)} for turn in turns]


def turns_during_upkeep(location: Path, chat: Chat, warm_up: int) -> dict[str, Upkeep]:
    """Packs, writes and the job each have a thread of one process, as in a server."""
    # Each thread needs an iterator of its own.
    questions = chat.turns()
    replies = chat.turns()
    with pinpack.open(location, create=False) as store:
        team = Team(store)
        store.set_rules({"rule": [{"key": _NOTE_KEY, "keep_versions": 1}]})
        jobs: dict[str, Callable[[], object]] = {
            "forget": partial(store.forget, _NOTE_KEY),
            "compact": partial(_compact, store),
            "reindex": store.reindex,
        }
        results = {}
        for name, job in jobs.items():
            if name != "reindex":
                store.write(f"The door's code is 4711 until the {name}.", key=_NOTE_KEY)
            if name == "compact":
                store.write("The door's code has changed.", key=_NOTE_KEY)
            store.wait()
            for turn in islice(questions, warm_up):
                team.pack(turn)
            results[name] = _beside(job, team, questions, replies)
        return results


def _compact(store: pinpack.Store) -> None:
    if not store.compact().records:
        raise BenchFailed("The compaction dropped nothing. Report this as a bug")


def _beside(job: Callable[[], object], team: Team, questions: Iterable[Turn], replies: Iterable[Turn]) -> Upkeep:
    is_done = threading.Event()
    degraded = []

    def pack(turn: Turn) -> None:
        made = team.handles[turn.asker].pack(turn.question, budget=BUDGET_TOKENS)
        degraded.append(made.degraded)

    def longest_ms(call: Callable[[Turn], None], turns: Iterable[Turn], pause_seconds: float) -> float:
        """The last call starts after the job has ended, since the job may leave work for the next caller."""
        longest = 0.0
        for turn in turns:
            is_last = is_done.is_set()
            longest = max(longest, seconds_of(partial(call, turn)))
            if is_last:
                break
            is_done.wait(pause_seconds)
        return 1000 * longest

    with ThreadPoolExecutor(2) as pool:
        packing = pool.submit(longest_ms, pack, questions, _PACK_PAUSE_SECONDS)
        writing = pool.submit(longest_ms, team.write, replies, _WRITE_PAUSE_SECONDS)
        try:
            seconds = seconds_of(job)
        finally:
            is_done.set()
    return Upkeep(seconds, packing.result(), writing.result(), len(degraded), sum(degraded))


def import_seconds(module: str) -> float:
    return seconds_of(partial(run, [*PYTHON, "-c", f"import {module}"], b"", **_AS_INSTALLED))


def pack_command_seconds(location: Path, turn: Turn) -> float:
    options = [*_options(location, turn.asker), "--json"]
    start = time.perf_counter()
    output = run([*PINPACK, "pack", *options, "--", turn.question], b"", **_AS_INSTALLED)
    seconds = time.perf_counter() - start
    if json.loads(output)["degraded"]:
        raise BenchFailed("`pinpack pack` did without the index or the model. Run it to see why.")
    return seconds


def hook_command_seconds(location: Path, turn: Turn, session_id: str) -> float:
    """The first prompt of a session, which gets a whole pack and is recorded."""
    event = {"hook_event_name": "UserPromptSubmit", "session_id": session_id, "prompt": turn.question}
    state = location.parent / "hook-state"
    options = [*_options(location, turn.asker), "--state", str(state), "--deadline", str(_HOOK_DEADLINE_SECONDS)]
    start = time.perf_counter()
    output = run([*PINPACK, "hook", *options], json.dumps(event).encode(), **_AS_INSTALLED)
    seconds = time.perf_counter() - start
    # A hook exits with 0 whatever happens, so only its answer shows that it worked.
    if not any(member.name.encode() in output for member in MEMBERS):
        raise BenchFailed("`pinpack hook` recalled nothing. Run it to see why")
    return seconds


def commands_beside_holder(location: Path, turns: Sequence[Turn]) -> tuple[list[float], list[float]]:
    """The seconds of each `pinpack pack` and of each `pinpack hook`, while this process holds the store."""
    pack_seconds = []
    hook_seconds = []
    with pinpack.open(location, create=False) as store:
        Team(store).pack(turns[0])
        for number, (asked, prompted) in enumerate(zip(turns[1::2], turns[2::2], strict=True)):
            pack_seconds.append(pack_command_seconds(location, asked))
            hook_seconds.append(hook_command_seconds(location, prompted, f"session-{number}"))
            store.wait()
    return pack_seconds, hook_seconds


def _options(location: Path, caller: Member) -> list[str]:
    return ["--budget", str(BUDGET_TOKENS), "--as", caller.name, "--group", caller.group, "--store", str(location)]
