"""Where a session's `Conversation` stands between two events: a small file of its own, which holds no text."""

import logging
import os
import time
from pathlib import Path

import msgspec

_log = logging.getLogger("pinpack")

_KEEP_SECONDS = 30 * 86_400
# Only names that begin with a hash are cleaned up, since the folder may hold the user's files too.
_FILE_PATTERN = "[0-9a-f]" * 16 + "*.session"


class Bookmark(msgspec.Struct):
    min_seq: int
    next_seq: int
    after: str | None = None


def load(file: Path) -> Bookmark | None:
    try:
        return msgspec.json.decode(file.read_bytes(), type=Bookmark)
    except FileNotFoundError:
        return None
    except msgspec.DecodeError:
        _log.debug("The bookmark in %s is damaged, so the session starts a new chain of packs.", file)
        return None


def save(file: Path, bookmark: Bookmark) -> None:
    """Replace the file in one step, so that a hook which is cut short leaves no half of one."""
    file.parent.mkdir(0o700, parents=True, exist_ok=True)
    partial = file.with_suffix(f".{os.getpid()}.session")
    partial.touch(0o600)
    partial.write_bytes(msgspec.json.encode(bookmark))
    partial.replace(file)


def drop_old_files(folder: Path) -> None:
    oldest_kept = time.time() - _KEEP_SECONDS
    for file in folder.glob(_FILE_PATTERN):
        try:
            if file.stat().st_mtime < oldest_kept:
                file.unlink()
        except FileNotFoundError:
            _log.debug("Another session has just removed %s.", file)
