"""One event of a Claude Code or Codex session: answer it with what is new, and record the turn."""

import json
import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from pinpack.adapters.conversation import Conversation
from pinpack.adapters.guest import Guest
from pinpack.core.errors import InvalidInput, StoreError
from pinpack.core.hashing import digest
from pinpack.core.pack_delimiters import PACK_LEFT_OUT
from pinpack.core.tokens import BYTES_PER_TOKEN, tokens_or_size
from pinpack.core.validation import draft_from
from pinpack.ingest.prepare.redact import redacted
from pinpack.ingest.prepare.trimming import tool_text

if TYPE_CHECKING:
    from pinpack.store import Store

_log = logging.getLogger("pinpack")

SOURCE = "sessions"
_ID_LINE_TOKENS = 40
_LEAST_BUDGET_WITH_ID = 400
# The user waits for the hook, so a server that is down gets little time.
_RETRY_SECONDS = 0.5
_KEEP_STATE_SECONDS = 30 * 86_400
# Only names that begin with a hash are cleaned up, since the folder may hold the user's files too.
_STATE_FILE_PATTERN = "[0-9a-f]" * 16 + "*.session"
_MOST_RECORDS_TO_EMBED = 20
_COMPACTION_EVENTS = ("PreCompact", "PostCompact")
_ANSWERED_EVENTS = ("SessionStart", "UserPromptSubmit")


@dataclass(frozen=True, slots=True)
class Settings:
    """The options of `pinpack hook`."""

    location: str
    name: str
    groups: list[str]
    run: str | None
    readers: list[str] | None
    budget: int
    records_turns: bool
    state_folder: Path
    leaves_resident: bool = False


class Event(msgspec.Struct):
    """The fields of a hook's input that both Claude Code and Codex send."""

    hook_event_name: str
    session_id: str
    agent_id: str | None = None
    source: str | None = None
    prompt: str | None = None
    last_assistant_message: str | None = None


class Bookmark(msgspec.Struct):
    """Where a session's `Conversation` stands between two events. It holds no text."""

    min_seq: int
    next_seq: int
    after: str | None = None


def event_from(data: bytes) -> Event:
    try:
        # Unlike msgspec's, this decoder takes lone surrogates.
        return msgspec.convert(json.loads(data.decode(errors="replace")), Event)
    except (ValueError, msgspec.ValidationError) as error:
        raise InvalidInput(f"Standard input is not a hook's JSON: {error}. See docs/integrations.md.") from error


def handle(event: Event, settings: Settings, answer: Callable[[str], None]) -> None:
    """`answer` is called before anything is saved or written, so a failure can repeat a pack but never lose one."""
    name = event.hook_event_name
    if name not in (*_ANSWERED_EVENTS, *_COMPACTION_EVENTS, "Stop"):
        return
    file = _state_file(event, settings)
    # The bookmark is brought up to date before the store is opened, since the store may be down just now.
    bookmark = _updated_bookmark(event, file)
    if name in _COMPACTION_EVENTS:
        return

    with closing(Guest(settings.location, settings.name, settings.groups, partial(_opened, settings))) as store:
        position = store.position()
        chat = _conversation(store, bookmark, position.head_seq, settings)
        said = _cleaned(event.last_assistant_message if name == "Stop" else event.prompt)
        pack = chat.next_pack(said) if name in _ANSWERED_EVENTS else None
        if pack is not None:
            context = pack.text + _id_line(pack.id, settings)
            answer(json.dumps({"hookSpecificOutput": {"hookEventName": name, "additionalContext": context}}))
        _save(file, _bookmark_of(chat))
        if not said or not settings.records_turns:
            return

        chat.skip(_write_turn(store, event, said, settings))
        _save(file, _bookmark_of(chat))
        # Where only hooks open a folder, no process lives long enough to embed in the background.
        is_little = position.head_seq - position.covered_seq <= _MOST_RECORDS_TO_EMBED
        if name == "Stop" and is_little and store.own_store and not settings.leaves_resident:
            store.own_store.wait()


@contextmanager
def _opened(settings: Settings) -> Iterator["Store"]:
    """No holder of the index has answered. A resident will, from the next event on."""
    from pinpack.maintenance.resident import start_resident
    from pinpack.store import open as open_store

    with open_store(settings.location, create=False, retry_seconds=_RETRY_SECONDS) as opened:
        # It starts first, since a store that is slow to open may take this process past its deadline.
        if settings.leaves_resident:
            try:
                start_resident(Path(opened.location))
            except StoreError as error:
                _log.warning("%s Each event will open the store by itself.", error)
        yield opened.acting_as(settings.name, settings.groups)


def _updated_bookmark(event: Event, file: Path) -> Bookmark | None:
    """Load the session's bookmark, and start a new chain of packs if the event says that the history is gone."""
    bookmark = _load(file)
    is_start = event.hook_event_name == "SessionStart"
    if is_start:
        _drop_old_files(file.parent)
    if is_start and event.source == "clear":
        file.unlink(missing_ok=True)
        return None
    is_compaction = event.hook_event_name in _COMPACTION_EVENTS or (is_start and event.source == "compact")
    if bookmark and is_compaction:
        # Pinning the whole session again would put pages of old turns ahead of what is new.
        bookmark = Bookmark(min_seq=bookmark.next_seq, next_seq=bookmark.next_seq)
        _save(file, bookmark)
    return bookmark


def _write_turn(store: Guest, event: Event, said: str, settings: Settings) -> int:
    """Record a prompt or an answer, and return its `seq`."""
    record = {
        "text": said if event.hook_event_name == "Stop" else f"The user said: {said}",
        "kind": "message",
        "source": SOURCE,
        "thread": event.session_id,
        "run": settings.run,
        "readers": settings.readers,
    }
    return store.write(record).seq


def _conversation(store: Guest, bookmark: Bookmark | None, head_seq: int, settings: Settings) -> Conversation:
    # A bookmark beyond the head is from an earlier store at the same location.
    if bookmark is None or bookmark.next_seq > head_seq + 1:
        bookmark = Bookmark(min_seq=head_seq + 1, next_seq=head_seq + 1)
    budget = settings.budget - _ID_LINE_TOKENS if _shows_id(settings) else settings.budget
    chat = Conversation(
        store,
        min_seq=bookmark.min_seq,
        after=bookmark.after,
        run=settings.run,
        overflow="page",
        budget=budget,
        # Claude Code limits UTF-16 units, and Codex guesses tokens from the size. A limit on bytes meets both.
        max_chars=budget * BYTES_PER_TOKEN,
        tokenizer=tokens_or_size,
    )
    chat.next_seq = bookmark.next_seq
    return chat


def _shows_id(settings: Settings) -> bool:
    return settings.budget >= _LEAST_BUDGET_WITH_ID


def _id_line(pack_id: str, settings: Settings) -> str:
    """The model needs the id to follow a citation with `get`, and a pack's own text never holds it."""
    return f"== pack_id={pack_id}\n" if _shows_id(settings) else ""


def _bookmark_of(chat: Conversation) -> Bookmark:
    return msgspec.convert(chat, Bookmark, from_attributes=True)


def _cleaned(text: str | None) -> str:
    """Remove packs, secrets and the middle of a long text. A query needs that too, since the store logs it."""
    text = tool_text(text or "")
    if text in ("", PACK_LEFT_OUT):
        return ""
    draft, _ = redacted(draft_from({"text": text}))
    return draft.text


def _state_file(event: Event, settings: Settings) -> Path:
    location = settings.location if "://" in settings.location else os.path.realpath(settings.location)
    names = json.dumps([location, settings.name, settings.run, event.session_id, event.agent_id])
    return settings.state_folder / f"{digest(names).hex()}.session"


def _load(file: Path) -> Bookmark | None:
    try:
        return msgspec.json.decode(file.read_bytes(), type=Bookmark)
    except FileNotFoundError:
        return None
    except msgspec.DecodeError:
        _log.debug("The bookmark in %s is damaged, so the session starts a new chain of packs.", file)
        return None


def _save(file: Path, bookmark: Bookmark) -> None:
    """Replace the file in one step, so that a hook which is cut short leaves no half of one."""
    file.parent.mkdir(0o700, parents=True, exist_ok=True)
    partial = file.with_suffix(f".{os.getpid()}.session")
    partial.touch(0o600)
    partial.write_bytes(msgspec.json.encode(bookmark))
    partial.replace(file)


def _drop_old_files(folder: Path) -> None:
    oldest_kept = time.time() - _KEEP_STATE_SECONDS
    for file in folder.glob(_STATE_FILE_PATTERN):
        try:
            if file.stat().st_mtime < oldest_kept:
                file.unlink()
        except FileNotFoundError:
            _log.debug("Another session has just removed %s.", file)
