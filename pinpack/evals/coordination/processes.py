"""The processes of a run. Only these are ever signalled, each through its own handle."""

import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from pinpack.core.errors import StoreError
from pinpack.core.settings import Settings
from pinpack.evals.coordination.logs import Tail

_START_SECONDS = 120
POLL_SECONDS = 0.02


@contextmanager
def doomed_group() -> Iterator[int]:
    """A new process group, whose members are killed when this process ends, even if it ends by SIGKILL.

    The group's leader waits for the end of a pipe, and then kills its own group. It ignores SIGHUP, which the kernel
    sends to an orphaned group that has a suspended member.
    """
    command = ["sh", "-c", "trap '' HUP; read -r _; kill -KILL 0"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, process_group=0) as leader:
        yield leader.pid


class Child:
    def __init__(
        self, name: str, command: Sequence[str], workspace: Path, group: int | None = None, env: Mapping[str, str] = {}
    ) -> None:
        self.name = name
        self._group = group
        self._command = list(command)
        self._env = {**os.environ, **env}
        self._output = workspace / f"{name}.out"
        self._start()

    def _start(self) -> None:
        # Output goes to a file, because a pipe would fill up, or be held open by a daemon that the command starts.
        with self._output.open("wb") as output:
            self.process = subprocess.Popen(
                self._command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=self._env,
                process_group=self._group,
            )

    @property
    def is_running(self) -> bool:
        return self.process.poll() is None

    @property
    def is_ready(self) -> bool:
        return self.is_running

    @property
    def exit_message(self) -> str:
        last_line = self._output.read_text(errors="replace").strip().rpartition("\n")[2]
        return f"{self.name} ended with status {self.process.returncode}. {last_line}".strip()

    def waited_seconds(self) -> float:
        """For how long it has been waiting for the store's answer."""
        return 0

    def suspend(self) -> None:
        """Where the system can tell, return only when all of the process has stopped."""
        self.process.send_signal(signal.SIGSTOP)
        if self.process.returncode is None and hasattr(os, "waitid"):
            os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def resume(self) -> None:
        self.process.send_signal(signal.SIGCONT)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def restart(self) -> None:
        self.kill()
        self._start()


def with_pid(pid: int | None, children: Sequence[Child]) -> Child | None:
    return next((child for child in children if child.process.pid == pid), None)


def python(*arguments: object) -> list[str]:
    """The command that runs a module. Without -P, a folder named pinpack could stand in for the installed package."""
    return [sys.executable, "-P", "-m", *map(str, arguments)]


class WorkerProcess(Child):
    def __init__(self, name: str, site_file: Path, log: Path, group: int) -> None:
        self.log = Tail(log)
        super().__init__(name, python(f"{__package__}.worker", site_file, name), site_file.parent, group)

    def _start(self) -> None:
        self._started = time.monotonic()
        super()._start()

    def waited_seconds(self) -> float:
        return min(self.log.waited_seconds(), time.monotonic() - self._started)


class Replica(Child):
    """A `pinpack serve` process on the run's store."""

    url: str

    def __init__(self, name: str, store: str, workspace: Path, group: int) -> None:
        # The store is named in the environment: other users can read a command line, and a URL may hold a password.
        settings = {"PINPACK_STORE": store}
        # On PostgreSQL each replica gets its own index, as if it had its own machine, unless a Qdrant server is named.
        if "://" not in Settings.from_environment().index:
            settings["PINPACK_INDEX"] = str(workspace / f"index-{name}")
        super().__init__(name, python("pinpack", "serve", "--port", 0), workspace, group, settings)

    @property
    def is_ready(self) -> bool:
        return self.is_running and self._announcement() is not None

    def wait_until_listening(self) -> str:
        """Wait until it listens, and return its URL. Restarts keep the port."""
        give_up = time.monotonic() + _START_SECONDS
        announcement = self._announcement()
        while announcement is None:
            if not self.is_running or time.monotonic() > give_up:
                self.kill()
                raise StoreError(f"A server didn't start: {self.exit_message} Try `pinpack serve` on that store.")
            time.sleep(POLL_SECONDS)
            announcement = self._announcement()
        self.url, port = announcement.groups()
        self._command[-1] = port
        return self.url

    def _announcement(self) -> re.Match[str] | None:
        return re.search(r"Serving on (http://\S+:(\d+))\n", self._output.read_text(errors="replace"))
