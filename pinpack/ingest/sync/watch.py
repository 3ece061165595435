"""Tells when the paths of an ingest may have changed."""

import os
import threading
from collections.abc import Iterator, Sequence

from pinpack.core.errors import InvalidInput
from pinpack.ingest.sources.folders import TOOL_FOLDERS
from pinpack.ingest.sources.locations import location_of
from pinpack.ledger.sync.roots import is_within

_TICK_MILLISECONDS = 300
# The entries of .git that a commit, a checkout or a fetch changes.
_GIT_STATE = ("HEAD", "index", "refs", "packed-refs", "shallow")


def changes(roots: Sequence[str], store_folder: str, stop: threading.Event) -> Iterator[None]:
    """Yield at once, and then after each burst of changes. A change made while the caller works is not missed."""
    folders = [root for root in roots if os.path.isdir(root)]
    # Editors save a file by replacing it, which ends a watch on that file. So single files are polled, as servers are.
    polled = [location_of(root) for root in roots if root not in folders]
    last_poll = None
    for has_folder_changed in _ticks(folders, store_folder, stop):
        poll = [location.poll() for location in polled]
        if has_folder_changed or poll != last_poll:
            last_poll = poll
            yield


def _ticks(folders: Sequence[str], store_folder: str, stop: threading.Event) -> Iterator[bool]:
    """Yield a few times a second whether anything in the folders has changed."""
    if not folders:
        while not stop.wait(_TICK_MILLISECONDS / 1000):
            yield False
        return

    import watchfiles

    def matters(change: object, path: str) -> bool:
        relative_path = min((os.path.relpath(path, folder) for folder in folders), key=len)
        parts = relative_path.split(os.sep)
        if ".git" in parts[:-1]:
            return parts[parts.index(".git") + 1] in _GIT_STATE
        return not is_within(path, store_folder) and TOOL_FOLDERS.isdisjoint(parts)

    try:
        for found in watchfiles.watch(
            *folders,
            watch_filter=matters,
            stop_event=stop,
            rust_timeout=_TICK_MILLISECONDS,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        ):
            yield bool(found)
    except OSError as error:
        raise InvalidInput(f"The folders can't be watched: {error}. Set WATCHFILES_FORCE_POLLING=1.") from error
