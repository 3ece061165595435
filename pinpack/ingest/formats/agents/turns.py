"""Every format of conversation comes down to turns, and turns become records in one way."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal

from pinpack.core.hashing import digest
from pinpack.core.records import Draft
from pinpack.core.sessions import Speaker
from pinpack.ingest.formats.json_files import UNFINISHED
from pinpack.ingest.formats.protocol import Failed, Part, Skipped, SourceFile
from pinpack.ingest.prepare.speakers import by_speaker
from pinpack.ingest.prepare.trimming import message_text, tool_text

_MAX_WHOLE_ID_CHARS = 24

Role = Literal["user", "assistant", "call", "result"]


@dataclass(frozen=True, slots=True)
class Turn:
    role: Role
    text: str
    """For a call its arguments, and for a result the output."""
    name: str = ""
    """The speaker's, or the tool's."""
    call_id: str = ""
    time: datetime | None = None


@dataclass(frozen=True, slots=True)
class Passage:
    """Some turns of one conversation."""

    conversation: str
    title: str
    turns: Sequence[Turn]
    agent: str = "assistant"
    from_the_start: bool = False
    """Whether the passage is a request, which repeats the conversation so far."""
    speaker: Speaker = "user"
    """Who wrote the turns that have the user's role."""


def opening_of(turns: Iterable[Turn]) -> str:
    """What stands for a conversation that has no id: the first thing that the user said."""
    return next((digest(turn.text.strip()).hex()[:8] for turn in turns if turn.role == "user"), "")


def short_id(conversation: str) -> str:
    """A title is searched and shown with every turn. The end of a UUID is random; its start may be a time."""
    return conversation if len(conversation) <= _MAX_WHOLE_ID_CHARS else conversation[-8:]


def drafts_of(file: SourceFile, passages: Iterable[Passage | Failed]) -> Iterator[Part]:
    """Yield a record for each turn.

    A turn's key comes from its content and from how often that content came before. So the key stays the same when
    the file grows, and when a request repeats the conversation.
    """
    conversations: dict[str, _Conversation] = defaultdict(lambda: _Conversation(file, file.time))
    for passage in passages:
        if isinstance(passage, Failed):
            yield Skipped(passage.part, UNFINISHED) if passage.reason == UNFINISHED else passage
        else:
            yield from conversations[passage.conversation].add(passage)
    for conversation in conversations.values():
        yield from conversation.unanswered()


@dataclass(slots=True)
class _Conversation:
    file: SourceFile
    time: datetime
    """The time of the last turn, which a turn without a time takes over."""
    occurrences: Counter[bytes] = field(default_factory=Counter)
    """How often each content has been seen, by its hash."""
    stored: set[str] = field(default_factory=set)
    """The ids of the turns that have had their draft."""
    waiting: dict[str, tuple[Passage, Turn]] = field(default_factory=dict)
    """Calls without a result so far."""
    calls_by_id: dict[str, str] = field(default_factory=dict)
    recent_calls: list[str] = field(default_factory=list)
    """The calls since the user last spoke. A result without an id answers the first that is waiting."""

    def add(self, passage: Passage) -> Iterator[Draft]:
        if passage.from_the_start:
            self.occurrences.clear()
        context = replace(passage, turns=())
        for turn in passage.turns:
            self.time = turn.time or self.time
            if turn.role == "result":
                yield from self._add_result(context, turn)
            elif turn.role == "call":
                self._add_call(context, turn)
            else:
                yield from self._add_message(context, turn)

    def unanswered(self) -> Iterator[Draft]:
        for turn_id, (context, call) in self.waiting.items():
            if turn_id not in self.stored:
                # Another file may hold the next request, which repeats this call with its result. This copy gets
                # a key of its own, so that it can't replace that one.
                suffix = "-asked" if context.from_the_start else ""
                yield from self._event(context, turn_id + suffix, call, "")

    def _add_message(self, context: Passage, turn: Turn) -> Iterator[Draft]:
        turn_id = self._next_id(turn)
        if turn.role == "user":
            self.recent_calls.clear()
        if not self._claim(turn_id):
            return
        text = message_text(turn.text)
        if turn.role != "user":
            if text:
                yield self._draft(context, turn_id, text, "message", turn.name or context.agent, self.time)
            return
        for number, (speaker, words) in enumerate(by_speaker(text, context.speaker)):
            author = turn.name if turn.name and speaker == "user" else speaker
            part_id = f"{turn_id}-{number}" if number else turn_id
            yield self._draft(context, part_id, words, "message", author, self.time)

    def _add_call(self, context: Passage, call: Turn) -> None:
        turn_id = self._next_id(call)
        self.waiting.setdefault(turn_id, (context, replace(call, time=self.time)))
        self.calls_by_id[call.call_id] = turn_id
        self.recent_calls.append(turn_id)

    def _call_answered_by(self, result: Turn) -> str | None:
        if result.call_id:
            return self.calls_by_id.get(result.call_id)
        return next((turn_id for turn_id in self.recent_calls if turn_id in self.waiting), None)

    def _add_result(self, context: Passage, result: Turn) -> Iterator[Draft]:
        turn_id = self._call_answered_by(result) or self._next_id(result)
        unknown_call = Turn("call", "", result.name, time=self.time)
        context, call = self.waiting.pop(turn_id, (context, unknown_call))
        if self._claim(turn_id):
            yield from self._event(context, turn_id, call, result.text)

    def _event(self, context: Passage, turn_id: str, call: Turn, output: str) -> Iterator[Draft]:
        # What Pinpack's own tools read or wrote is in a store already, with readers of its own.
        if "pinpack" in call.name.lower():
            return
        request = " ".join(filter(None, (call.name, tool_text(call.text))))
        output = tool_text(output)
        response = f"→ {output}" if output else ""
        text = "\n".join(filter(None, (request, response)))
        if text:
            yield self._draft(context, turn_id, text, "event", context.agent, call.time)

    def _next_id(self, turn: Turn) -> str:
        tool = turn.name if turn.role == "call" else ""
        content = digest(turn.role, turn.call_id, tool, turn.text.strip())
        self.occurrences[content] += 1
        return digest(content.hex(), self.occurrences[content]).hex()[:16]

    def _claim(self, turn_id: str) -> bool:
        """Note that the turn is stored, and return whether it was new."""
        is_new = turn_id not in self.stored
        self.stored.add(turn_id)
        return is_new

    def _draft(self, context: Passage, turn_id: str, text: str, kind: str, author: str, time: datetime | None) -> Draft:
        # A turn may take its time from its file. In the mode `mirror`, a new time alone makes no new version.
        return Draft(
            text,
            key=f"{context.conversation}/{turn_id}",
            kind=kind,
            source=self.file.source,
            author=author,
            thread=context.conversation,
            time=time,
            title=context.title,
            mode="mirror",
        )
