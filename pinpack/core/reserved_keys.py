"""The keys that the store makes itself: for writes in quarantine, writes without a key, scratch, and a run's own.

An untrusted caller's write waits in quarantine under a key of its own, where it changes nothing for anybody else.
"""

import re
from urllib.parse import quote

from pinpack.core.hashing import digest
from pinpack.core.validation import check_name

QUARANTINE_PREFIX = "quarantine:"
QUARANTINE_REASON = "it is in quarantine, where only you see it, until an admin approves it"
KEYLESS_PREFIX = "auto:"
SCRATCH_PREFIX = "scratch/"
# The run goes after the key, so that a rule for "board/*" also guards a run's own keys in there.
RUN_MARK = "@run:"

_KEYLESS_HEX_DIGITS = 24
_WORD_OF_THREE_LETTERS_OR_MORE = re.compile(r"(?<![^\W_])[^\W\d_]{3,}(?![^\W_])")
_SERIES_DATE = "recurs-"
SERIES_DATE_PATTERN = f"{_SERIES_DATE}????????T??????Z"


def quarantine_key(author: str, key: str) -> str:
    """The key under which an author's write to `key` waits in quarantine."""
    return f"{QUARANTINE_PREFIX}{quote(author, safe='')}/{key}"


def intended_key(waiting: str) -> str:
    """The key that a write in quarantine was meant for. Any other key is returned as it is."""
    if waiting.startswith(QUARANTINE_PREFIX):
        return waiting.partition("/")[2]
    return waiting


def telling_key(key: str | None, thread: str | None, title: str | None) -> str:
    """The key, if it alone says what the text is about (`db/engine`). Empty if the key is only an id."""
    if not key or thread or title or key.startswith(KEYLESS_PREFIX):
        return ""
    return key if _WORD_OF_THREE_LETTERS_OR_MORE.search(key) else ""


def keyless_key(author: str, run: str | None, time_micros: int, text: str) -> str:
    """The key of a write that names none."""
    return KEYLESS_PREFIX + digest(author, run, time_micros, text).hex()[:_KEYLESS_HEX_DIGITS]


def scratch_key(run: str, key: str) -> str:
    check_name(run, "run")
    check_name(key, "key")
    return f"{SCRATCH_PREFIX}{quote(run, safe='')}/{key}"


def run_key(key: str, run: str) -> str:
    """The key under which a run keeps a key for itself."""
    suffix = RUN_MARK + quote(run, safe="")
    return key.removesuffix(suffix) + suffix


def is_run_key(key: str, run: str | None) -> bool:
    return run is not None and RUN_MARK in key and key == run_key(key, run)


def without_run(key: str, run: str | None) -> str:
    return key.rpartition(RUN_MARK)[0] if is_run_key(key, run) else key


def scope_of(key: str, kind: str, run: str | None) -> str | None:
    """The only run whose packs recall the record, or None if every pack may."""
    return run if kind == "scratch" or is_run_key(key, run) else None


def series_date_key(series_key: str, instant: str) -> str:
    """The key of one date of a recurring event."""
    return f"{series_key}/{_SERIES_DATE}{instant}"


def is_series_date(key: str) -> bool:
    return key.rpartition("/")[2].startswith(_SERIES_DATE)
