"""Logs of OpenAI and Anthropic messages: a list of them, one a line, or whole requests and responses."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from pinpack.ingest.formats.agents.messages import is_message, time_of, turns_of
from pinpack.ingest.formats.agents.turns import Passage, Turn, drafts_of, opening_of
from pinpack.ingest.formats.json_files import (
    Object,
    converted,
    has_value,
    head_values,
    is_head_cut,
    items_of,
    name_in,
    objects,
    values_in,
)
from pinpack.ingest.formats.protocol import Failed, Part, Reader, SourceFile
from pinpack.ingest.formats.text import TEXT

_CONTAINER_FIELDS = ("request", "body", "messages", "input", "response", "choices", "message", "output")
_MAX_DEPTH = 5
_ID_FIELDS = ("conversation_id", "session_id", "thread_id", "conversationId", "sessionId", "threadId")


def _messages(value: Any, time: datetime | None = None, depth: int = 0) -> Iterator[tuple[Object, datetime | None]]:
    """The messages in a value, each with the time of what holds it."""
    for item in objects(value):
        if is_message(item):
            yield item, time
        elif depth < _MAX_DEPTH:
            for field in _CONTAINER_FIELDS:
                inner = item.get(field)
                if field == "input" and isinstance(inner, str) and "model" in item and _is_request(item, depth):
                    inner = {"role": "user", "content": inner}
                yield from _messages(inner, time_of(item) or time, depth + 1)


def _is_request(item: Object, depth: int) -> bool:
    """A `model` and an `input` alone may as well be a program's settings."""
    return depth > 0 or any(map(is_message, objects(item.get("output"))))


def _has_dialogue(value: Any) -> bool:
    return any(name_in(message, "role") in ("user", "assistant") for message, _ in _messages(value))


def _accepts(file: SourceFile) -> bool:
    values = head_values(file)
    if any(map(_has_dialogue, values)):
        return True
    # A system prompt or the tools' definitions can fill the head, and then only reading tells.
    return any(map(_begins_as_request, values)) and is_head_cut(file)


def _begins_as_request(value: Any) -> bool:
    for item in objects(value):
        request = item.get("request", item)
        if isinstance(request, dict) and "model" in request and {"system", "tools", "instructions"} & set(request):
            return True
    return any(_messages(value))


def _read(file: SourceFile) -> Iterator[Part]:
    if has_value(file, _has_dialogue):
        yield from drafts_of(file, _passages(file))
    else:
        yield from TEXT.read(file)


def _passages(file: SourceFile) -> Iterator[Passage | Failed]:
    conversation = file.key
    for found in _conversations(file):
        if isinstance(found, Failed):
            yield found
            continue
        where, value = found
        messages = list(_messages(value))
        numbered = [(f"{where}, message {number}", message) for number, message in enumerate(messages, 1)]
        turns: list[Turn] = []
        for turn in converted(numbered, lambda message_and_time: turns_of(*message_and_time)):
            if isinstance(turn, Failed):
                yield turn
            else:
                turns.append(turn)
        is_lone_message = len(messages) == 1 and _is_or_wraps(value, messages[0][0])
        opening = "" if is_lone_message else opening_of(turns)
        # Without an id or an opening, a passage continues the last conversation, as a response does its request.
        name = name_in(value, *_ID_FIELDS) or opening
        if name:
            conversation = f"{file.key}/{name}"
        yield Passage(conversation, file.name, turns, from_the_start=bool(opening))


def _is_or_wraps(value: Any, message: Object) -> bool:
    return isinstance(value, dict) and message in (value, value.get("message"))


def _conversations(file: SourceFile) -> Iterator[tuple[str, Any] | Failed]:
    """A list of messages is one conversation. Any other list holds a conversation in each item."""
    for found in values_in(file):
        if isinstance(found, Failed) or any(map(is_message, objects(found[1]))):
            yield found
        else:
            yield from items_of([found])


MESSAGE_LOG = Reader("message log", _accepts, _read, streams=True)
