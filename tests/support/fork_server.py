"""Runs the command in real processes, forked from one that has done the imports, which take most of a start.

The server has one thread and never opens a store. Each command gets its own folder, environment and pipes, and ends
as any interpreter does.
"""

import gc
import importlib
import json
import os
import runpy
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

_PRELOADED = (
    "pinpack.cli.verbs",
    "pinpack.exports",
    "pinpack.retrieval.retriever",
    "pinpack.retrieval.index.edge",
    "pinpack.retrieval.embedders.minilm",
    "onnxruntime",
    "pydantic.type_adapter",
)
_MOST_REQUEST_BYTES = 100_000


def _read_at_start(environment):
    """The variables that the interpreter or an import may read, so that a fork would miss a change to them."""
    return {name: value for name, value in environment.items() if not name.startswith(("PINPACK_", "PYTEST_"))}


def _read(descriptor):
    with open(descriptor) as pipe:
        return pipe.read()


def _write(descriptor, text):
    try:
        with open(descriptor, "w") as pipe:
            pipe.write(text)
    except BrokenPipeError:
        pass  # A command need not read its input.


class ForkServer:
    def __init__(self, connection, environment):
        self._connection = connection
        self._environment = _read_at_start(environment)

    def run(self, arguments, folder, environment, stdin):
        """Run `python -m pinpack` to its end. A new interpreter does so where a fork would behave differently."""
        command = [sys.executable, "-m", "pinpack", *arguments]
        request = json.dumps([arguments, str(folder), environment]).encode()
        can_fork = self._connection is not None and len(request) <= _MOST_REQUEST_BYTES
        if not can_fork or _read_at_start(environment) != self._environment:
            return subprocess.run(command, cwd=folder, env=environment, input=stdin, capture_output=True, text=True)

        their_input, our_input = os.pipe()
        our_output, their_output = os.pipe()
        our_errors, their_errors = os.pipe()
        our_status, their_status = os.pipe()
        theirs = [their_input, their_output, their_errors, their_status]
        socket.send_fds(self._connection, [request], theirs)
        for descriptor in theirs:
            os.close(descriptor)
        with ThreadPoolExecutor() as pool:
            written = pool.submit(_write, our_input, stdin)
            output, errors, status = pool.map(_read, [our_output, our_errors, our_status])
            written.result()
        return subprocess.CompletedProcess(command, int(status), output, errors)


@contextmanager
def fork_server(environment):
    if sys.platform != "linux":  # Elsewhere a fork is not safe after these imports.
        yield ForkServer(None, environment)
        return
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    command = [sys.executable, "-P", __file__, str(theirs.fileno())]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=environment, pass_fds=[theirs.fileno()], **pipes), ours:
        theirs.close()
        yield ForkServer(ours, environment)


def _fork_for_each_request(connection):
    """Returns only in a child, with its request. The server exits when the tests close the connection."""
    while True:
        request, descriptors, _, _ = socket.recv_fds(connection, _MOST_REQUEST_BYTES, 4)
        if not request:
            sys.exit()
        *streams, status = descriptors
        pid = os.fork()
        if pid == 0:
            os.close(status)
            return json.loads(request), streams
        for descriptor in streams:
            os.close(descriptor)
        _, ending = os.waitpid(pid, 0)
        _write(status, str(os.waitstatus_to_exitcode(ending)))


def _serve():
    for module in _PRELOADED:
        importlib.import_module(module)
    importlib.import_module("pinpack.core.tokens").count_tokens("This loads the vocabulary.")
    gc.freeze()
    with socket.socket(fileno=int(sys.argv[1])) as connection:
        (arguments, folder, environment), streams = _fork_for_each_request(connection)

    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.path.insert(0, folder)
    sys.argv[1:] = arguments
    runpy.run_module("pinpack", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    _serve()
