"""One event of a coding agent's session: answer it with what is new, and record the turn."""

import json
import logging
import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from pinpack.adapters.conversation import Conversation
from pinpack.adapters.guest import Guest
from pinpack.adapters.hook import bookmarks
from pinpack.adapters.hook.account import account_of
from pinpack.adapters.hook.bookmarks import Bookmark
from pinpack.adapters.hook.events import Event, edited_paths, project_id, project_of
from pinpack.adapters.hook.prompts import EDITED, INTRODUCTIONS, cleaned, is_routine, parts_of_prompt
from pinpack.core.defaults import MAX_FILES_ABOUT, Overflow
from pinpack.core.errors import StoreError
from pinpack.core.hashing import digest
from pinpack.core.sessions import SOURCE, TurnType, project_prefix, turn_key
from pinpack.core.tokens import BYTES_PER_TOKEN, count_tokens, size_in_bytes
from pinpack.packer.pack import Pack
from pinpack.packer.pieces import Budget

if TYPE_CHECKING:
    from pinpack.store import Store

_log = logging.getLogger("pinpack")

_LAST_LINES_TOKENS = 80
_LEAST_BUDGET_WITH_LAST_LINES = 400
_ACCOUNT_SHARE = 0.4
_TURNS_IN_ACCOUNT = 600
# The user waits for the hook, so a server that is down gets little time.
_RETRY_SECONDS = 0.5
_MOST_RECORDS_TO_EMBED = 20
_COMPACTION_EVENTS = ("PreCompact", "PostCompact")
_TOOL_EVENTS = ("PreToolUse", "PostToolUse")
_NOTICES_OF_NO_ANSWER = ("weak_matches", "nothing_relevant")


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
    pins_ingested: bool = False
    overflow: Overflow = "page"
    space: str | None = None


def handle(event: Event, settings: Settings, answer: Callable[[str], None]) -> None:
    """`answer` is called before anything is saved or written, so a failure can repeat a pack but never lose one."""
    project = project_of(event.folder)
    paths = edited_paths(event, project)
    is_edit = event.name in _TOOL_EVENTS and paths
    if not is_edit and event.name not in ("SessionStart", "UserPromptSubmit", "Stop", *_COMPACTION_EVENTS):
        return
    file = _state_file(event, settings)
    # The bookmark is brought up to date before the store is opened, since the store may be down just now.
    bookmark = _updated_bookmark(event, file)
    if event.name in _COMPACTION_EVENTS:
        return

    guest = Guest(settings.location, settings.name, settings.groups, partial(_opened, settings), settings.space)
    with closing(guest) as store:
        session = _Session(store, event, settings, project, file, bookmark, answer)
        if event.name == "SessionStart":
            session.start()
        elif event.name == "UserPromptSubmit":
            session.prompt()
        elif event.name == "Stop":
            session.stop()
        else:
            session.edit(paths)


class _Session:
    def __init__(
        self,
        store: Guest,
        event: Event,
        settings: Settings,
        project: Path,
        file: Path,
        bookmark: Bookmark | None,
        answer: Callable[[str], None],
    ) -> None:
        self._store = store
        self._event = event
        self._settings = settings
        self._project = project
        self._file = file
        self._answer = answer
        self._title = f"session {digest(event.session).hex()[:6]}"
        self._position = store.position()
        self._has_last_lines = settings.budget >= _LEAST_BUDGET_WITH_LAST_LINES

        next_seq = self._position.head_seq + 1
        # A bookmark beyond the head is from an earlier store at the same location.
        if bookmark is None or bookmark.next_seq > next_seq:
            bookmark = Bookmark(min_seq=next_seq, next_seq=next_seq)
        budget = settings.budget - _LAST_LINES_TOKENS if self._has_last_lines else settings.budget
        self._chat = Conversation(
            store,
            min_seq=bookmark.min_seq,
            after=bookmark.after,
            run=settings.run,
            overflow=settings.overflow,
            skip_pins=["prompts"] if settings.pins_ingested else ["prompts", "ingested"],
            budget=budget,
            # Claude Code limits UTF-16 units, and Codex guesses tokens from the size. A limit on bytes meets both.
            max_bytes=budget * BYTES_PER_TOKEN,
        )
        self._chat.next_seq = bookmark.next_seq

    def start(self) -> None:
        options = self._chat.options
        account = ""
        if self._event.source not in ("resume", "compact", "fork"):
            prefix = project_prefix(project_id(self._project))
            turns = self._store.list_records(prefix=prefix, sources=[SOURCE], limit=_TURNS_IN_ACCOUNT).records
            room = Budget(options["budget"], options["max_bytes"], size_in_bytes)
            account = account_of(turns, self._event.session, room.share(_ACCOUNT_SHARE))
            options["budget"] -= count_tokens(account)
            options["max_bytes"] -= size_in_bytes(account)
        self._show(self._chat.next_pack(""), account)

    def prompt(self) -> None:
        parts = parts_of_prompt(self._event)
        query = "\n".join(text for speaker, text in parts if speaker != "subagent" and not is_routine(text))
        pack = self._chat.next_pack(query)
        if pack and any(notice.kind in _NOTICES_OF_NO_ANSWER for notice in pack.notices):
            # The store has nothing on the prompt. Nobody asked for weak matches, so only the news is shown.
            self._chat.rewind(0)
            pack = self._chat.next_pack("")
        self._show(pack)
        for speaker, text in parts:
            self._record("prompt", INTRODUCTIONS[speaker] + text)

    def edit(self, paths: list[str]) -> None:
        """Show why these files are as they are. A chain repeats nothing, so this may run before and after an edit."""
        paths = paths[:MAX_FILES_ABOUT]
        about = [f"{self._project.name}/{path}" for path in paths]
        self._show(self._chat.aside(about=about))
        if self._event.name == "PostToolUse":
            for path in paths:
                turn_id = digest(self._event.session, str(self._project), path).hex()
                self._record("edit", EDITED + path, turn_id)

    def stop(self) -> None:
        self._save()
        said = cleaned(self._event.answer)
        if not said or not self._settings.records_turns:
            return
        self._record("answer", said)
        # Where only hooks open a folder, no process lives long enough to embed in the background.
        backlog = self._position.head_seq - self._position.covered_seq
        if backlog <= _MOST_RECORDS_TO_EMBED and self._store.own_store and not self._settings.leaves_resident:
            self._store.own_store.wait()

    def _show(self, pack: Pack | None, account: str = "") -> None:
        context = account
        if pack:
            context += pack.text + self._last_lines(pack)
        if context:
            self._answer(self._event.reply(context))
        self._save()

    def _last_lines(self, pack: Pack) -> str:
        """The model needs the id to follow a citation with `get`, and a pack's own text never holds it."""
        if not self._has_last_lines:
            return ""
        has_others = any(item.source == SOURCE and item.title != self._title for item in pack.items)
        whose = f"== This is {self._title}. What other sessions were told was not said to you.\n" if has_others else ""
        return f"{whose}== pack_id={pack.id}\n"

    def _record(self, turn_type: TurnType, text: str, turn_id: str | None = None) -> None:
        """A turn with the id of an earlier one is not stored again."""
        if not self._settings.records_turns:
            return
        turn_id = turn_id or secrets.token_hex(16)
        record = {
            "text": text,
            "key": turn_key(project_id(self._project), turn_type, turn_id),
            "idempotency_key": turn_id,
            "kind": "event" if turn_type == "edit" else "message",
            "source": SOURCE,
            "thread": self._event.session,
            "title": self._title,
            "run": self._settings.run,
            "readers": self._settings.readers,
        }
        seq = self._store.write(record).seq
        if seq > self._position.head_seq:  # A file that the session has edited before has its record already.
            self._chat.skip(seq)
            self._save()

    def _save(self) -> None:
        bookmarks.save(self._file, msgspec.convert(self._chat, Bookmark, from_attributes=True))


@contextmanager
def _opened(settings: Settings) -> Iterator["Store"]:
    """Open the store here, since no holder of the index has answered. A resident may serve the later events."""
    from pinpack.maintenance.resident import start_resident
    from pinpack.store import open as open_store

    with open_store(settings.location, create=False, retry_seconds=_RETRY_SECONDS) as opened:
        # The resident starts before any call is made, since a slow call may take this process past its deadline.
        if settings.leaves_resident:
            try:
                start_resident(Path(opened.location))
            except StoreError as error:
                _log.warning("%s Each event will open the store by itself.", error)
        space = opened if settings.space is None else opened.space(settings.space, create=False)
        yield space.acting_as(settings.name, settings.groups)


def _updated_bookmark(event: Event, file: Path) -> Bookmark | None:
    """Load the session's bookmark, and start a new chain of packs if the event says that the history is gone."""
    bookmark = bookmarks.load(file)
    is_start = event.name == "SessionStart"
    if is_start:
        bookmarks.drop_old_files(file.parent)
    if is_start and event.source == "clear":
        file.unlink(missing_ok=True)
        return None
    is_compaction = event.name in _COMPACTION_EVENTS or (is_start and event.source == "compact")
    if bookmark and is_compaction:
        # Pinning the whole session again would put pages of old turns ahead of what is new.
        bookmark = Bookmark(min_seq=bookmark.next_seq, next_seq=bookmark.next_seq)
        bookmarks.save(file, bookmark)
    return bookmark


def _state_file(event: Event, settings: Settings) -> Path:
    location = settings.location if "://" in settings.location else os.path.realpath(settings.location)
    names = [location, settings.name, settings.run, event.session, event.agent_id]
    if settings.space is not None:
        names.append(settings.space)
    return settings.state_folder / f"{digest(json.dumps(names)).hex()}.session"
