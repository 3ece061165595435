"""One measurement, in a process of its own: its memory is its own, and no cache is warm from another."""

import os
import pickle
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from pinpack.core.errors import PinpackError

T = TypeVar("T")
WARM_UP = 5
PYTHON = (sys.executable, "-P")  # Nothing in the current folder may stand in for a package.


class BenchFailed(PinpackError):
    """A measurement could not be made, or would have been of nothing."""


@dataclass(frozen=True, slots=True)
class Timing:
    calls: int
    p50_ms: float
    p95_ms: float
    mean_size: float
    """The mean size of a call's result, in tokens or in hits."""
    peak_mb: float


def in_child(work: Callable[[], T], **environment: str) -> T:
    """`work` must be a `partial` of a module's function, so that it can be pickled."""
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder, "answer")  # A file, because libraries print to standard output.
        run([*PYTHON, "-c", f"from {__name__} import serve; serve()", answer], pickle.dumps(work), **environment)
        result: T = pickle.loads(answer.read_bytes())
    return result


def serve() -> None:
    """The child's side of `in_child`."""
    work = pickle.load(sys.stdin.buffer)
    Path(sys.argv[1]).write_bytes(pickle.dumps(work()))


def run(command: Sequence[str | Path], stdin: bytes = b"", **environment: str) -> bytes:
    """Return what the command printed."""
    done = subprocess.run(command, input=stdin, capture_output=True, env=os.environ | environment)
    if done.returncode:
        last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        cause = last_line.rstrip(".") or "no message"
        raise BenchFailed(
            f"A measurement ended with status {done.returncode}: {cause}. Mend that, or choose others with --only."
        )
    return done.stdout


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def time_each(call: Callable[[str], int], texts: Sequence[str]) -> Timing:
    """The first few texts warm up, and none is used twice. `call` returns the size of its result."""
    return summary([timed(call, text) for text in texts][WARM_UP:])


def timed(call: Callable[[str], int], text: str) -> tuple[float, int]:
    start = time.perf_counter()
    size = call(text)
    return time.perf_counter() - start, size


def summary(samples: Sequence[tuple[float, int]]) -> Timing:
    if not any(size for _, size in samples):
        raise BenchFailed("No call gave a result, so there is nothing to time. Use more --chunks")
    seconds, sizes = zip(*samples, strict=True)
    p50, p95 = np.percentile(seconds, (50, 95))
    return Timing(
        calls=len(samples),
        p50_ms=1000 * float(p50),
        p95_ms=1000 * float(p95),
        mean_size=float(np.mean(sizes)),
        peak_mb=peak_bytes() / 1e6,
    )


def peak_bytes(pid: int | None = None) -> int:
    """Of this process or, on Linux only, of another."""
    if sys.platform == "linux":  # On Linux, `ru_maxrss` starts at the parent's peak.
        status = Path(f"/proc/{pid or os.getpid()}/status").read_text()
        kilobytes = status.partition("VmHWM:")[2].split()[0]
        return 1024 * int(kilobytes)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
