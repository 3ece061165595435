"""A context provider for Microsoft's Agent Framework."""

import asyncio
from typing import Any

from pinpack.adapters.conversation import has_news
from pinpack.adapters.extras import from_extra
from pinpack.core.defaults import MAX_QUERY_CHARS
from pinpack.store import Store

with from_extra("agent-framework"):
    from agent_framework import ContextProvider, Message, SessionContext


class PinpackProvider(ContextProvider):
    """Puts a pack for the input before the model on each run. `options` are `Store.pack`'s.

    The framework keeps no provider's messages in a session's history, so each pack stands alone.
    """

    def __init__(self, store: Store, *, source_id: str = "pinpack", **options: Any) -> None:
        super().__init__(source_id)
        self.store = store
        self.options = options

    async def before_run(self, *, agent: Any, session: Any, context: SessionContext, state: dict[str, Any]) -> None:
        query = "\n".join(message.text for message in context.input_messages if message.role == "user")
        pack = await asyncio.to_thread(self.store.pack, query[-MAX_QUERY_CHARS:], **self.options)
        state["pack_id"] = pack.id
        if has_news(pack):
            # A pack is no instruction: clients move those to the head of the prompt, and models take them as orders.
            context.extend_messages(self, [Message("user", [pack.text])])
