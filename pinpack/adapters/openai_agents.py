"""The OpenAI Agents SDK, through `RunConfig.call_model_input_filter`."""

import asyncio
import threading
from bisect import bisect_right
from copy import deepcopy
from typing import Any

from pinpack.adapters.conversation import Conversation
from pinpack.adapters.extras import from_extra
from pinpack.store import Store

with from_extra("openai-agents"):
    from agents.run import CallModelData, ModelInputData


class PinpackFilter:
    """Adds a follow-up pack before each model call of one conversation. `options` are `Store.pack`'s.

    The SDK doesn't keep what a filter adds, so each earlier pack is put back at its place, and the prefix stays cached.
    """

    def __init__(self, store: Store, **options: Any) -> None:
        self._chat = Conversation(store, **options)
        self._history: list[Any] = []
        """The history of the last model call, without packs."""
        self._pack_positions: list[int] = []
        """For each pack that was shown, how many items of the history come before it."""
        self._lock = threading.Lock()

    @property
    def pack_id(self) -> str | None:
        """The id of the last pack. With it, a tool can pass any citation of the conversation to `Store.get`."""
        return self._chat.after

    async def __call__(self, data: CallModelData[Any]) -> ModelInputData:
        items = await asyncio.to_thread(self._with_packs, data.model_data.input)
        return ModelInputData(input=items, instructions=data.model_data.instructions)

    def _with_packs(self, history: list[Any]) -> list[Any]:
        with self._lock:
            # A handoff's filter or a trimmed session changes the history. The packs after the change go with it.
            unchanged = _common_prefix_length(history, self._history)
            packs_kept = bisect_right(self._pack_positions, unchanged)
            del self._pack_positions[packs_kept:]
            self._chat.rewind(packs_kept)

            # Within a loop of tool calls the question has been asked already, and only pins and notices can be new.
            only_grew = unchanged == len(self._history)
            question = _last_question(history[unchanged:] if only_grew else history)
            if self._chat.next_pack(question):
                self._pack_positions.append(len(history))
            self._history = deepcopy(history)

            items = list(history)
            placed_packs = list(zip(self._pack_positions, self._chat.shown, strict=True))
            for position, pack in reversed(placed_packs):
                items.insert(position, {"role": "user", "content": pack.text})
            return items


def _common_prefix_length(first: list[Any], second: list[Any]) -> int:
    for length, (one, other) in enumerate(zip(first, second, strict=False)):
        if one != other:
            return length
    return min(len(first), len(second))


def _last_question(items: list[Any]) -> str:
    for item in reversed(items):
        if item.get("role") == "user":
            content = item["content"]
            if isinstance(content, str):
                return content
            return "\n".join(part["text"] for part in content if "text" in part)
    return ""
