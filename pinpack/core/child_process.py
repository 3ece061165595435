"""Doing a long job in a process of its own, so that it takes no turns on this process's GIL."""

import json
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from pinpack.core.errors import PinpackError, StoreError, error_from
from pinpack.core.waiting import require_wanted

_POLL_SECONDS = 0.1
_EXIT_WITH_ERROR = 3


def python_command(module: str, function: str, *arguments: str | float) -> list[str]:
    """The command that calls a module's function in a new Python, which finds packages where this one does."""
    call = f"from {module} import {function}; {function}(*json.loads(sys.argv[1]))"
    program = f"import json, sys; sys.path[:] = sys.argv[2:]; {call}"
    return [sys.executable, "-c", program, json.dumps(arguments), *sys.path]


def run_in_child(job: Callable[[], object], name: str) -> None:
    """`job` must be a `partial` of a module's function. The child is killed if the wait for it is abandoned."""
    command = python_command(__name__, "serve", os.getpid())
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    pipe = subprocess.PIPE
    try:
        child = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment)
    except OSError as error:
        raise StoreError(f"No process can be started for {name}: {error}.") from error
    with child:
        try:
            answer, complaints = _communicate(child, pickle.dumps(job))
        finally:
            child.kill()
    if child.returncode == _EXIT_WITH_ERROR:
        error_name, _, message = answer.decode().partition("\n")
        raise error_from(error_name, message)
    if child.returncode:
        last_line = complaints.decode(errors="replace").strip().rpartition("\n")[2]
        raise StoreError(f"The process for {name} ended with status {child.returncode}: {last_line or 'no message'}.")


def _communicate(child: "subprocess.Popen[bytes]", request: bytes | None) -> tuple[bytes, bytes]:
    while True:
        with suppress(subprocess.TimeoutExpired):
            return child.communicate(request, _POLL_SECONDS)
        request = None
        require_wanted()


def serve(parent_pid: int) -> None:
    """The child's side of `run_in_child`."""
    threading.Thread(target=_end_with, args=(parent_pid,), daemon=True).start()
    job = pickle.load(sys.stdin.buffer)
    try:
        job()
    except PinpackError as error:
        sys.stdout.buffer.write(f"{type(error).__name__}\n{error}".encode(errors="replace"))
        sys.exit(_EXIT_WITH_ERROR)


def _end_with(parent_pid: int) -> None:
    while os.getppid() == parent_pid:
        time.sleep(_POLL_SECONDS)
    os._exit(1)
