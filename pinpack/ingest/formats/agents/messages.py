"""One message or item as turns. OpenAI, Anthropic and OpenTelemetry spell the same few things in different ways."""

import json
from collections.abc import Iterator
from datetime import datetime
from itertools import groupby
from typing import Any

from pinpack.ingest.formats.agents.turns import Role, Turn
from pinpack.ingest.formats.json_files import Object, first_of, moment, name_in, objects

_SPEAKERS: dict[str, Role] = {
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "ai": "assistant",
    "model": "assistant",
}
_TOOL_ROLES = ("tool", "function")
_SYSTEM_ROLES = ("system", "developer")
_TEXT_TYPES = ("", "text", "input_text", "output_text", "refusal")
_CALL_TYPES = ("_call", "tool_use")
_MEDIA_TYPES = ("image", "image_url", "audio", "screenshot", "input_file", "web_search_result")
_RESULT_TYPES = ("_output", "tool_result", "_call_response")


def is_message(value: Any) -> bool:
    if name_in(value, "role").lower() in (*_SPEAKERS, *_TOOL_ROLES, *_SYSTEM_ROLES):
        return any(field in value for field in ("content", "parts", "tool_calls", "function_call"))
    return name_in(value, "type").endswith(("_call", "_call_output")) and bool({"call_id", "status"} & set(value))


def time_of(value: Object) -> datetime | None:
    return moment(first_of(value, "timestamp", "created_at", "created", "time"))


def turns_of(message: Object, time: datetime | None = None) -> Iterator[Turn]:
    """Reasoning, pictures and system messages give no turns."""
    time = time_of(message) or time
    role = name_in(message, "role").lower()
    speaker = "assistant" if name_in(message, "type") == "agent_message" else _SPEAKERS.get(role)
    content = first_of(message, "parts", "content", "refusal")
    blocks = _content_blocks(content)
    has_result_block = any(_type(block).endswith(_RESULT_TYPES) for block in blocks)
    if role in _TOOL_ROLES and not has_result_block:
        call_id = name_in(message, "tool_call_id", "id")
        yield Turn("result", _plain_text(content), name_in(message, "name"), call_id, time)
    elif speaker or role in _TOOL_ROLES:
        yield from _block_turns(blocks, speaker, name_in(message, "name", "author"), time)
        for call in objects(first_of(message, "tool_calls", "function_call")):
            details = first_of(call, "function", "custom") or call
            yield from _tool_turns(details | {"type": "function_call", "id": call.get("id")}, time)
    elif not role:
        yield from _tool_turns(message, time)


def _content_blocks(content: Any) -> list[Any]:
    if content is None:
        return []
    blocks = content if isinstance(content, list) else [content]
    return [{"text": block} if isinstance(block, str) else block for block in blocks]


def _block_turns(blocks: list[Any], speaker: Role | None, name: str, time: datetime | None) -> Iterator[Turn]:
    """Text blocks that follow one another are one turn."""
    if not all(isinstance(block, dict) for block in blocks):
        raise TypeError("its content is neither text nor a list of blocks")
    for is_text, group in groupby(blocks, lambda block: _type(block) in _TEXT_TYPES):
        if not is_text:
            for block in group:
                yield from _tool_turns(block, time)
        elif speaker:
            text = "\n".join(_plain_text(block) for block in group)
            if text.strip():
                yield Turn(speaker, text, name, time=time)


def _tool_turns(item: Object, time: datetime | None) -> Iterator[Turn]:
    kind = _type(item)
    call_id = name_in(item, "call_id", "tool_use_id", "id")
    namespace = name_in(item, "namespace", "server_label", "server_name")
    name = ".".join(filter(None, (namespace, name_in(item, "name"))))
    if kind.endswith(_CALL_TYPES):
        arguments = first_of(item, "arguments", "input", "action", "queries", "code", "revised_prompt")
        yield Turn("call", _arguments(arguments), name or kind.removesuffix("_call"), call_id, time)
        output = first_of(item, "output", "outputs", "results", "error")
        if output:  # A tool that the provider runs has its result in the call.
            yield Turn("result", _plain_text(output), name, call_id, time)
    elif kind.endswith(_RESULT_TYPES):
        output = _plain_text(first_of(item, "output", "content", "response", "result"))
        if item.get("is_error") is True:
            output = f"Error: {output}"
        yield Turn("result", output, name, call_id, time)


def _arguments(value: Any) -> str:
    """Write the arguments as `name: value`, so that code and commands read as they were written."""
    value = decoded(value)
    if not isinstance(value, dict):
        return _plain_text(value)
    return ", ".join(f"{name}: {_plain_text(given)}" for name, given in value.items() if given is not None)


def _plain_text(value: Any) -> str:
    if isinstance(value, str):
        # Codex wraps a command's output in JSON, with its exit code.
        wrapped = decoded(value) if value.startswith('{"output":') else None
        return _plain_text(wrapped["output"]) if isinstance(wrapped, dict) and len(wrapped) <= 2 else value
    if value and isinstance(value, list) and all(_is_block(block) for block in value):
        return "\n".join(filter(None, map(_plain_text, value)))
    if _is_block(value):
        if _type(value) in _TEXT_TYPES:
            return _plain_text(first_of(value, "text", "content", "refusal"))
        if "title" not in value:
            return ""  # Pictures and sounds have no text, but a search result has a title and an address.
        return " ".join(filter(None, (name_in(value, "title"), name_in(value, "url"))))
    return "" if value is None else json.dumps(value, ensure_ascii=False)


def _is_block(value: Any) -> bool:
    """Tell a piece of content from a tool's own data that happens to have a `type`."""
    kind = _type(value)
    if not kind:
        return isinstance(value, dict) and set(value) == {"text"}
    has_text = kind in _TEXT_TYPES and any(field in value for field in ("text", "content", "refusal"))
    return has_text or kind.endswith(_MEDIA_TYPES)


def decoded(value: Any) -> Any:
    """The object or list that a string holds as JSON, or else the value itself."""
    if not isinstance(value, str) or not value.lstrip().startswith(("{", "[")):
        return value
    try:
        return json.loads(value)
    except (ValueError, RecursionError):
        return value


def _type(block: Any) -> str:
    return name_in(block, "type").lower()
