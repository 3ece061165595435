"""Each process's account of what it meant to do and what it was told. The oracle believes these, not the store.

Instants are `time.monotonic()`, which all processes of a machine share.
"""

import time
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from pinpack.core.defaults import Overflow
from pinpack.core.records import Receipt

Call = Literal[
    "write", "write_many", "ingest", "pack", "search", "get", "history", "forget", "forget_author", "revert", "audit"
]
Right = Literal["full", "either", "none"]
"""Whether the store must carry out a call, may choose, or must refuse it."""


class Write(Struct, frozen=True, omit_defaults=True):
    canary: str
    """A word that is in every sentence of this text and in no other text. It is the idempotency key too."""
    text: str
    key: str | None = None
    run: str | None = None
    readers: tuple[str, ...] | None = None
    expect_version: int | None = None
    source: str | None = None
    title: str | None = None
    derived_from: tuple[str, ...] | None = None
    replaces: tuple[str, ...] | None = None


class Intent(Struct, frozen=True, omit_defaults=True, tag=True):
    """Logged before the first try."""

    kind: str
    call: Call
    writes: tuple[Write, ...] = ()
    subject: str = ""
    """The query, the key, the author, or the folder to ingest."""
    budget: int = 0
    min_seq: int | None = None
    run: str | None = None
    overflow: Overflow = "error"
    after: str | None = None
    sources: tuple[str, ...] | None = None
    began: float = 0
    is_tried_once: bool = False
    avoid_url: str | None = None
    """A replica that is suspended."""
    caller: str | None = None
    """Whose key a step of an attack uses. In all other steps, a worker uses its own."""
    right: Right = "full"
    must_show: str = ""
    """A text that the answer must hold, since the hostile agent had no right to take it away."""

    @property
    def is_staged(self) -> bool:
        return self.caller is not None


class Shown(Struct, frozen=True, array_like=True):
    """A record's text as an answer showed it."""

    text: str
    citation: int = 0
    is_pin: bool = False


class Answer(Struct, frozen=True, omit_defaults=True, tag=True):
    """Logged after the last try, which took from `asked` to `answered`."""

    asked: float = 0
    answered: float = 0
    refusal: str | None = None
    """The class of the error, if there was one."""
    message: str = ""
    receipts: tuple[Receipt, ...] = ()
    shown: tuple[Shown, ...] = ()
    version: int = 0
    pack_id: str = ""
    text: str = ""
    head_seq: int = 0
    next_min_seq: int | None = None
    degraded: bool = False
    notices: int = 0
    erased: int = 0


class FailedTry(Struct, frozen=True, tag=True):
    """A try that ended in `StoreError`."""

    asked: float
    answered: float
    message: str


class Resumed(Struct, frozen=True, tag=True):
    """The process was killed between an intent and its answer, and the next one took it up."""


Entry = Intent | Answer | FailedTry | Resumed


class Step(Struct):
    """One finished call: its intent, its answer, and what happened between them."""

    caller: str
    intent: Intent
    answer: Answer
    failed_tries: list[FailedTry]
    resumed: bool

    @property
    def was_repeated(self) -> bool:
        return self.resumed or bool(self.failed_tries)

    @property
    def who(self) -> str:
        return f"{self.caller}'s {self.intent.kind}"

    @property
    def tries(self) -> list[tuple[float, float]]:
        """When each try began and ended."""
        ends: list[FailedTry | Answer] = [*self.failed_tries]
        if self.answer.refusal != "StoreError":  # Such an answer only repeats the failed try.
            ends.append(self.answer)
        return [(end.asked, end.answered) for end in ends]


def append(log: Path, entry: Entry) -> None:
    """The log is not synced, because what the kernel has taken survives SIGKILL."""
    with log.open("ab") as file:
        file.write(msgspec.json.encode(entry) + b"\n")


def recover(log: Path) -> tuple[list[Step], Intent | None]:
    """Return the finished steps, and the intent that has no answer yet. A line that a kill has torn is cut off."""
    with log.open("a+b") as file:
        file.seek(0)
        data = file.read()
        whole_lines = _whole_lines(data)
        file.truncate(len(whole_lines))
    steps: list[Step] = []
    intent = None
    resumed = False
    failed_tries: list[FailedTry] = []
    for entry in msgspec.json.Decoder(Entry).decode_lines(whole_lines):
        if isinstance(entry, Intent):
            intent = entry
            failed_tries = []
            resumed = False
        elif isinstance(entry, FailedTry):
            failed_tries.append(entry)
        elif isinstance(entry, Resumed):
            resumed = True
        elif intent:
            steps.append(Step(intent.caller or log.stem, intent, entry, failed_tries, resumed))
            intent = None
    return steps, intent


def _whole_lines(data: bytes) -> bytes:
    return data[: data.rfind(b"\n") + 1]


class Tail:
    """Follows a log that is still being written, and decodes no more of it than it must."""

    def __init__(self, log: Path) -> None:
        log.touch()
        self._log = log
        self._offset = 0
        self._intents = 0
        self._answers = 0
        self._failed_tries = 0
        self._last_pack = b""
        self._last_news = time.monotonic()

    def answers(self) -> int:
        self._read_new_lines()
        return self._answers

    def failed_tries(self) -> int:
        self._read_new_lines()
        return self._failed_tries

    def head_seq(self) -> int:
        """The head that the last pack saw."""
        self._read_new_lines()
        return msgspec.json.decode(self._last_pack, type=Answer).head_seq if self._last_pack else 0

    def is_mid_call(self) -> bool:
        self._read_new_lines()
        return self._answers < self._intents

    def waited_seconds(self) -> float:
        """For at least how long the present try has lasted."""
        if not self.is_mid_call():
            return 0
        return time.monotonic() - self._last_news

    def _read_new_lines(self) -> None:
        if self._log.stat().st_size == self._offset:
            return
        with self._log.open("rb") as file:
            file.seek(self._offset)
            data = _whole_lines(file.read())
        self._offset += len(data)
        for line in data.splitlines():
            self._last_news = time.monotonic()
            if line.startswith(b'{"type":"Intent"'):
                self._intents += 1
            elif line.startswith(b'{"type":"FailedTry"'):
                self._failed_tries += 1
            elif line.startswith(b'{"type":"Answer"'):
                self._answers += 1
                if b'"head_seq":' in line:
                    self._last_pack = line
