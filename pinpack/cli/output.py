"""Printing: results to standard output, progress and errors to standard error."""

import io
import logging
import re
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

import msgspec

from pinpack.core.errors import PinpackError, details_of

if TYPE_CHECKING:
    from pinpack.ingest.sync.report import Progress

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_KEYWORD = re.compile(
    r"(?<!\S)(min_seq|max_chars|max_bytes|skip_pins|run_private|as_of|expect_version|valid_until|idempotency_key)"
    r"(?=[ ,])"
)
_QUIET_SECONDS = 0.5
_LOG_LINE_SECONDS = 10

_CONTROL_PICTURES = 0x2400  # Unicode has a picture for each ASCII control character, in order from here.


def harmless(text: str) -> str:
    """Put a picture in the place of each control character, so that stored text can't drive the terminal."""
    return _CONTROL.sub(_picture, text.replace("\r\n", "\n"))


def _picture(control: re.Match[str]) -> str:
    if control[0] < " ":
        return chr(_CONTROL_PICTURES + ord(control[0]))
    return "\ufffd"


def say(text: str, end: str = "\n") -> None:
    sys.stdout.buffer.write((harmless(text) + end).encode())
    sys.stdout.flush()


def warn(text: str) -> None:
    print(harmless(text), file=sys.stderr)


class Warnings(logging.Handler):
    """Prints the library's warnings through `warn`, because the paths and keys in them may hold control characters."""

    def emit(self, record: logging.LogRecord) -> None:
        warn(self.format(record))


class JsonOutput(io.TextIOBase):
    """Standard output for JSON, which by itself escapes only some of the control characters."""

    def write(self, text: str) -> int:
        say(_CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text), end="")
        return len(text)


def say_json(value: object) -> None:
    formatted = msgspec.json.format(msgspec.json.encode(value), indent=2)
    JsonOutput().write(formatted.decode() + "\n")


def say_result(result: object, text: str, *, as_json: bool, end: str = "\n") -> None:
    """Print `result` as JSON for a script, or else `text` for a person."""
    if as_json:
        say_json(result)
    else:
        say(text, end=end)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def report_error(error: PinpackError, *, as_json: bool) -> None:
    # The library's messages name keywords; here they are flags.
    message = _KEYWORD.sub(_flag, str(error))
    message = message.replace('overflow="page"', "--overflow page").replace("with run=", "with --run")
    message = message.replace("with pack=", "with --pack")
    warn(f"pinpack: {message}")
    if as_json:
        say_json({"error": type(error).__name__, "message": harmless(str(error)), **details_of(error)})


def _flag(found: re.Match[str]) -> str:
    return "--" + found[0].replace("_", "-")


@contextmanager
def progress_bar(label: str, hint: str = "") -> Iterator["Progress"]:
    """A bar on a terminal, and an occasional line in a log, after the `hint`. Quick work shows none of them."""
    on_terminal = sys.stderr.isatty()
    due = time.monotonic() + (_QUIET_SECONDS if on_terminal else _LOG_LINE_SECONDS)
    draw: Progress | None = None

    def advance(done: int, total: int) -> None:
        nonlocal draw, due, hint
        if draw is None and time.monotonic() > due and total:
            if hint:
                warn(hint)
                hint = ""
            if on_terminal:
                draw = stack.enter_context(_rich_bar(label))
            else:
                warn(f"{label}: {done / total:.0%}")
                due = time.monotonic() + _LOG_LINE_SECONDS
        if draw:
            draw(done, total)

    with ExitStack() as stack:
        yield advance


@contextmanager
def _rich_bar(label: str) -> Iterator["Progress"]:
    from rich.console import Console
    from rich.progress import Progress as Bars

    with Bars(console=Console(stderr=True), transient=True) as bars:
        task = bars.add_task(label)
        yield lambda done, total: bars.update(task, completed=done, total=total)
