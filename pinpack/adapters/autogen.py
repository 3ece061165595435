"""AutoGen's memory protocol."""

import asyncio
import json
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

from pinpack.adapters.conversation import Conversation
from pinpack.adapters.extras import from_extra
from pinpack.adapters.metadata import item_metadata
from pinpack.core.errors import InvalidInput
from pinpack.core.filters import Filters
from pinpack.core.validation import WRITE_FIELDS
from pinpack.packer.pack import Item, Pack
from pinpack.store import Store

with from_extra("autogen"):
    from autogen_core import CancellationToken
    from autogen_core.memory import Memory, MemoryContent, MemoryMimeType, MemoryQueryResult, UpdateContextResult
    from autogen_core.model_context import ChatCompletionContext
    from autogen_core.models import LLMMessage, UserMessage

SENDER = "pinpack"
# A memory's metadata may have a "value" or a "metadata" that means something else.
_KEPT_FIELDS = set(WRITE_FIELDS) - {"value", "metadata"}


class PinpackMemory(Memory):
    """Appends a follow-up pack to an agent's context before each of its turns. `options` are `Store.pack`'s."""

    def __init__(self, store: Store, **options: Any) -> None:
        self.store = store
        self.options = options
        # Agents may share a memory, but each has seen its own packs.
        self._chats: WeakKeyDictionary[ChatCompletionContext, Conversation] = WeakKeyDictionary()

    async def update_context(self, model_context: ChatCompletionContext) -> UpdateContextResult:
        messages = await model_context.get_messages()
        chat = self._chats.setdefault(model_context, Conversation(self.store, **self.options))
        chat.rewind(_count_still_in(messages, chat.shown))
        pack = await asyncio.to_thread(chat.next_pack, _last_question(messages))
        if pack is None:
            return UpdateContextResult(memories=_query_result([]))
        # A pack is no system message: clients move those to the head of the prompt, and models take them as orders.
        await model_context.add_message(UserMessage(content=pack.text, source=SENDER))
        return UpdateContextResult(memories=_query_result(pack.items, pack_id=pack.id))

    async def query(
        self, query: str | MemoryContent, cancellation_token: CancellationToken | None = None, **kwargs: Any
    ) -> MemoryQueryResult:
        """Search, within this memory's filters. `kwargs` are `Store.search`'s."""
        filters = {name: value for name, value in self.options.items() if name in Filters.__struct_fields__}
        text = query if isinstance(query, str) else _text_of(query)
        items = await asyncio.to_thread(self.store.search, text, **(filters | kwargs))
        return _query_result(items)

    async def add(self, content: MemoryContent, cancellation_token: CancellationToken | None = None) -> None:
        """Write a record in this memory's run. Of the metadata, `Store.write`'s keywords are kept."""
        fields = {name: value for name, value in (content.metadata or {}).items() if name in _KEPT_FIELDS}
        record = {"run": self.options.get("run"), **fields, "text": _text_of(content)}
        await asyncio.to_thread(self.store.write_many, [record])

    async def clear(self) -> None:
        """Forget what was shown. The records are the team's, and stay: `Store.forget` erases those."""
        self._chats.clear()

    async def close(self) -> None:
        """The store stays open for whoever opened it."""


def _count_still_in(messages: Sequence[LLMMessage], shown: Sequence[Pack]) -> int:
    """How many packs come before the first one that the context has dropped."""
    contents = [message.content for message in messages]
    for count, pack in enumerate(shown):
        if pack.text not in contents:
            return count
    return len(shown)


def _last_question(messages: Sequence[LLMMessage]) -> str:
    for message in reversed(messages):
        if isinstance(message, UserMessage) and message.source != SENDER:
            parts = [message.content] if isinstance(message.content, str) else message.content
            return "\n".join(part for part in parts if isinstance(part, str))
    return ""


def _text_of(memory: MemoryContent) -> str:
    if isinstance(memory.content, dict):
        return json.dumps(memory.content, ensure_ascii=False, default=str)
    if not isinstance(memory.content, str):
        raise InvalidInput(f"A memory must be text or a dict, not {type(memory.content).__name__}. Put it in words.")
    return memory.content


def _query_result(items: Sequence[Item], **metadata: str) -> MemoryQueryResult:
    found = [
        MemoryContent(content=item.text, mime_type=MemoryMimeType.TEXT, metadata=item_metadata(item) | metadata)
        for item in items
    ]
    return MemoryQueryResult(results=found)
