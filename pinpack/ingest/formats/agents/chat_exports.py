"""The conversations in a data export of ChatGPT or of Claude, which both call the file conversations.json."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from pinpack.core.records import Draft
from pinpack.ingest.formats import left_out
from pinpack.ingest.formats.agents.messages import turns_of
from pinpack.ingest.formats.agents.turns import Passage, Turn, drafts_of, opening_of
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
from pinpack.ingest.formats.protocol import Part, Reader, SourceFile
from pinpack.ingest.prepare.trimming import CUT_ENDING

_REASONING_TYPES = ("thoughts", "reasoning_recap", "thinking")
# ChatGPT marks the names of things, and where it cites a search result. The marks mean nothing outside it.
_ENTITY = re.compile('\ue200entity\ue202\\["[^"]*",\\s*"([^"]*)"[^\ue201]*\ue201')
_CITATION = re.compile("\ue200(?:file)?cite[^\ue201]{0,500}\ue201|【[^】]{0,100}†[^】]{0,100}】")


def _is_chatgpt(item: Object) -> bool:
    mapping = item.get("mapping")
    if not isinstance(mapping, dict):
        return False
    return any("message" in node or "children" in node for node in objects([*mapping.values()]))


def _is_claude(item: Object) -> bool:
    return isinstance(item.get("chat_messages"), list) and "uuid" in item


def _accepts(file: SourceFile) -> bool:
    return any(_is_chatgpt(item) or _is_claude(item) for item in head_objects(file))


def _read(file: SourceFile) -> Iterator[Part]:
    omitted = left_out.LeftOut()
    for part in drafts_of(file, converted(items_of(values_in(file)), partial(_passage, file, omitted))):
        omitted[left_out.LONG_OUTPUT] += isinstance(part, Draft) and part.kind == "event" and CUT_ENDING in part.text
        yield part
    yield from omitted.parts()


def _passage(file: SourceFile, omitted: left_out.LeftOut, conversation: Object) -> Iterator[Passage]:
    if "mapping" in conversation:
        agent, turns = "chatgpt", list(_chatgpt_turns(conversation, omitted))
    else:
        agent, turns = "claude", list(_claude_turns(conversation, omitted))
    name = name_in(conversation, "conversation_id", "id", "uuid") or opening_of(turns)
    title = name_in(conversation, "title", "name") or file.name
    yield Passage(f"{file.source}/{name}", title, turns, agent, from_the_start=True)


def _branch(nodes: dict[Any, Object], last_id: Any, parent_of: Callable[[Object], Any]) -> list[Object]:
    """The messages form a tree. The conversation as it was left is the way from its root to the last message."""
    branch: dict[Any, Object] = {}
    while last_id in nodes and last_id not in branch:
        branch[last_id] = nodes[last_id]
        last_id = parent_of(nodes[last_id])
    return list(reversed(branch.values()))


def _chatgpt_turns(conversation: Object, omitted: left_out.LeftOut) -> Iterator[Turn]:
    nodes = {node_id: node for node_id, node in conversation["mapping"].items() if node.get("message")}
    last_id = conversation.get("current_node")
    if last_id not in nodes:
        last_id = max(
            reversed(nodes), key=lambda node_id: nodes[node_id]["message"].get("create_time") or 0, default=None
        )
    all_on_branch = _branch(conversation["mapping"], last_id, lambda node: node.get("parent"))
    branch = [node for node in all_on_branch if node.get("message")]
    omitted[left_out.DISCARDED] += len(nodes) - len(branch)
    for node in branch:
        message = node["message"]
        role = name_in(message.get("author"), "role")
        time = moment(message.get("create_time")) or moment(conversation.get("create_time"))
        is_hidden = (message.get("metadata") or {}).get("is_visually_hidden_from_conversation")
        text = "" if is_hidden else _chatgpt_text(message.get("content") or {}, omitted)
        recipient = name_in(message, "recipient") or "all"
        if not text.strip():
            continue
        if role == "tool":
            yield Turn("result", text, name_in(message["author"], "name"), time=time)
        elif role == "assistant" and recipient != "all":
            yield Turn("call", text, recipient, time=time)
        elif role in ("user", "assistant"):
            yield Turn("user" if role == "user" else "assistant", text, time=time)


def _chatgpt_text(content: Object, omitted: left_out.LeftOut) -> str:
    omitted[left_out.REASONING] += content.get("content_type") in _REASONING_TYPES
    texts = []
    for part in content.get("parts") or [first_of(content, "text", "result") or ""]:
        # A part that is no string is a picture or a recording. A recording has its transcript in `text`.
        texts.append(part if isinstance(part, str) else (part or {}).get("text") or "")
        omitted[left_out.PICTURE] += name_in(part, "content_type") == "image_asset_pointer"
    return _CITATION.sub("", _ENTITY.sub(r"\1", "\n".join(filter(None, texts))))


def _claude_turns(conversation: Object, omitted: left_out.LeftOut) -> Iterator[Turn]:
    messages = conversation["chat_messages"]
    if any("parent_message_uuid" in message for message in messages):
        nodes = {message["uuid"]: message for message in messages}
        last_id = conversation.get("current_leaf_message_uuid") or messages[-1]["uuid"]
        messages = _branch(nodes, last_id, lambda message: message.get("parent_message_uuid"))
        omitted[left_out.DISCARDED] += len(nodes) - len(messages)
    for message in messages:
        blocks = objects(message.get("content")) or [{"type": "text", "text": message.get("text") or ""}]
        omitted[left_out.REASONING] += sum(block.get("type") in _REASONING_TYPES for block in blocks)
        attachments = objects(message.get("attachments"))
        omitted[left_out.OBJECT] += max(0, len(objects(message.get("files"))) - len(attachments))
        for attachment in attachments:
            text = f"Attached: {name_in(attachment, 'file_name')}\n{attachment.get('extracted_content') or ''}"
            blocks.append({"type": "text", "text": text})
        yield from turns_of({"role": message["sender"], "content": blocks}, moment(message.get("created_at")))


CHAT_EXPORT = Reader("chat export", _accepts, _read)
