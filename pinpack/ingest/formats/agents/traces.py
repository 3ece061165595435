"""OpenTelemetry's GenAI conventions in OTLP JSON: spans, their events, and events sent as log records."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from pinpack.ingest.formats.agents.messages import decoded, turns_of
from pinpack.ingest.formats.agents.turns import Passage, Turn, drafts_of, opening_of, short_id
from pinpack.ingest.formats.json_files import (
    Object,
    converted,
    first_of,
    head_objects,
    items_of,
    moment,
    name_in,
    objects,
    values_in,
)
from pinpack.ingest.formats.protocol import Failed, Part, Reader, SourceFile, Unreadable

_INDEXED = re.compile(
    r"gen_ai\.(?P<side>prompt|completion)\.(?P<message>\d+)\.(?:tool_calls\.(?P<call>\d+)\.)?"
    r"(?:function\.)?(?P<field>\w+)"
)
_MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")
# OTLP nests spans and log records three lists deep, under these names.
_SIGNALS = (("resourceSpans", "scopeSpans", "spans"), ("resourceLogs", "scopeLogs", "logRecords"))


@dataclass(slots=True)
class _Operation:
    """A span, or the log records of one."""

    trace: str
    span: str
    start: datetime | None
    end: datetime | None
    attributes: Object
    events: list[Object] = field(default_factory=list)


def _accepts(file: SourceFile) -> bool:
    return any(isinstance(request.get(signal[0]), list) for request in head_objects(file) for signal in _SIGNALS)


def _read(file: SourceFile) -> Iterator[Part]:
    # Only some spans of a trace may name the conversation, and a tool's span has no opening to go by.
    known: dict[tuple[str, str], str] = {}

    def passage(operation: _Operation) -> Iterator[Passage]:
        turns = list(_turns(operation))
        if not turns:
            return
        opening = opening_of(turns)
        attributes = operation.attributes
        stated_name = name_in(attributes, "gen_ai.conversation.id", "gen_ai.thread.id", "session.id")
        known_name = known.get((operation.trace, opening)) if operation.trace else None
        name = known_name or stated_name or opening or operation.trace or "trace"
        known[operation.trace, opening] = name
        known[operation.trace, ""] = name
        title = f"{name_in(attributes, 'service.name')} conversation {short_id(name)}"
        agent = name_in(attributes, "gen_ai.agent.name") or "assistant"
        yield Passage(f"{file.source}/{name}", title, turns, agent, from_the_start=bool(opening) or _is_tool(operation))

    return drafts_of(file, converted(_located_operations(file), passage))


def _located_operations(file: SourceFile) -> Iterator[tuple[str, _Operation] | Failed]:
    for operation in converted(items_of(values_in(file)), _operations):
        if isinstance(operation, Failed):
            yield operation
        else:
            yield f"span {operation.span}", operation


def _operations(request: Any) -> list[_Operation]:
    """The operations in the order in which they ended, as an exporter sends them."""
    operations: dict[tuple[bool, str, str], _Operation] = {}
    for is_span, item, resource_attributes in _spans_and_log_records(request):
        trace = name_in(item, "traceId")
        span = name_in(item, "spanId")
        start = moment(item.get("startTimeUnixNano") or item.get("timeUnixNano"))
        start = start or moment(item.get("observedTimeUnixNano"))
        key = (is_span, trace, span or str(len(operations)))  # An item without a span stands alone.
        operation = operations.setdefault(key, _Operation(trace, span, start, start, resource_attributes))
        operation.end = moment(item.get("endTimeUnixNano")) or start
        operation.attributes = operation.attributes | _attributes(item)
        operation.events += objects(item.get("events")) if is_span else [item]
    return sorted(operations.values(), key=lambda operation: operation.end.timestamp() if operation.end else 0)


def _spans_and_log_records(request: Any) -> Iterator[tuple[bool, Object, Object]]:
    """For each item: whether it is a span, the item, and the attributes of its resource."""
    for resources_field, scopes_field, items_field in _SIGNALS:
        for resource in objects(request.get(resources_field)):
            resource_attributes = _attributes(resource.get("resource") or {})
            for scope in objects(resource.get(scopes_field)):
                for item in objects(scope.get(items_field)):
                    yield items_field == "spans", item, resource_attributes


def _is_tool(operation: _Operation) -> bool:
    return any(name in operation.attributes for name in ("gen_ai.tool.call.arguments", "gen_ai.tool.call.result"))


def _turns(operation: _Operation) -> Iterator[Turn]:
    if _is_tool(operation):
        yield from _tool_turns(operation)
        return
    attributes = dict(operation.attributes)
    for event in operation.events:
        attributes |= _attributes(event)
    event_inputs, event_outputs = _event_messages(operation.events)
    for message in _attribute_messages(attributes, "input", "prompt") or event_inputs:
        yield from turns_of({"role": "user"} | message, operation.start)
    for message in _attribute_messages(attributes, "output", "completion") or event_outputs:
        yield from turns_of({"role": "assistant"} | message, operation.end)


def _tool_turns(operation: _Operation) -> Iterator[Turn]:
    attributes = operation.attributes
    call = {
        "id": attributes.get("gen_ai.tool.call.id") or operation.span,
        "name": attributes.get("gen_ai.tool.name"),
        "arguments": attributes.get("gen_ai.tool.call.arguments"),
    }
    yield from turns_of(call | {"type": "tool_call"}, operation.start)
    yield from turns_of(call | {"type": "tool_result", "result": attributes.get("gen_ai.tool.call.result")})


def _event_messages(events: list[Object]) -> tuple[list[Object], list[Object]]:
    """The input and the output messages, in the older convention that has an event for each."""
    inputs = []
    outputs = []
    for event in events:
        attributes = _attributes(event)
        name = name_in(event, "eventName", "name") or name_in(attributes, "event.name")
        content = _value(event.get("body")) or attributes.get("gen_ai.event.content") or attributes
        body = _as_message(decoded(content))
        match = _MESSAGE_EVENT.fullmatch(name)
        if match:
            inputs.append(body | {"role": match[1]})
        elif name == "gen_ai.choice":
            outputs.append(body | _as_message(decoded(body.get("message")) or {}))
    return inputs, outputs


def _as_message(value: Any) -> Object:
    return value if isinstance(value, dict) else {"content": value}


def _attribute_messages(attributes: Object, direction: str, older_name: str) -> list[Object]:
    """The messages in the current attribute, in the one that came before it, or in indexed attributes."""
    current = decoded(attributes.get(f"gen_ai.{direction}.messages"))
    if current and isinstance(current, str):
        raise Unreadable(
            f"gen_ai.{direction}.messages is not JSON. Raise the exporter's limit on an attribute's length"
        )
    value = current or decoded(attributes.get(f"gen_ai.{older_name}"))
    if not value:
        return _indexed_messages(attributes, older_name)
    if isinstance(value, dict):
        value = value.get("messages", value)
    messages = [message for message in objects(value) if "role" in message]
    if messages or current:
        return messages
    return [{"content": str(value)}]  # The older attribute may hold bare text.


def _indexed_messages(attributes: Object, side: str) -> list[Object]:
    """Gather attributes such as `gen_ai.prompt.0.content` into messages."""
    messages: dict[int, Object] = {}
    calls: dict[tuple[int, str], Object] = {}
    for name, value in attributes.items():
        match = _INDEXED.fullmatch(name)
        if match is None or match["side"] != side:
            continue
        number = int(match["message"])
        target = messages.setdefault(number, {})
        if match["call"]:
            call_key = (number, match["call"])
            if call_key not in calls:
                calls[call_key] = {}
                target.setdefault("tool_calls", []).append(calls[call_key])
            target = calls[call_key]
        target[match["field"]] = _indexed_content(value) if match["field"] == "content" else value
    return [messages[number] for number in sorted(messages)]


def _indexed_content(value: Any) -> Any:
    """Content that has several blocks is given as JSON."""
    if not str(value).startswith("["):
        return value
    blocks = objects(decoded(value))
    return blocks if blocks and all("type" in block for block in blocks) else value


def _attributes(holder: Object, field: str = "attributes") -> Object:
    return {name_in(pair, "key"): _value(pair.get("value")) for pair in objects(holder.get(field))}


def _value(value: Any) -> Any:
    """OTLP wraps each value in an object that names its type."""
    if not isinstance(value, dict):
        return value
    if isinstance(value.get("arrayValue"), dict):
        return [_value(item) for item in objects(value["arrayValue"].get("values"))]
    if isinstance(value.get("kvlistValue"), dict):
        return _attributes(value["kvlistValue"], "values")
    if re.fullmatch(r"-?\d{1,19}", str(value.get("intValue"))):
        return int(value["intValue"])
    return first_of(value, "stringValue", "doubleValue", "boolValue")


TRACES = Reader("OpenTelemetry", _accepts, _read, streams=True)
