"""A LlamaIndex retriever."""

import asyncio
from typing import Any

from pinpack.adapters.conversation import has_news
from pinpack.adapters.extras import from_extra
from pinpack.adapters.metadata import pack_metadata
from pinpack.store import Store

with from_extra("llama-index"):
    from llama_index.core.callbacks import CallbackManager
    from llama_index.core.retrievers import BaseRetriever
    from llama_index.core.schema import NodeWithScore, QueryBundle, TextNode


class PinpackRetriever(BaseRetriever):
    """Gives the whole pack as one node, so that its budget, order and notices reach the prompt.

    `options` are `Store.pack`'s.
    """

    def __init__(self, store: Store, *, callback_manager: CallbackManager | None = None, **options: Any) -> None:
        super().__init__(callback_manager=callback_manager)
        self.store = store
        self.options = options

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        pack = self.store.pack(query_bundle.query_str, **self.options)
        if not has_news(pack):
            return []
        metadata = pack_metadata(pack)
        # By default metadata goes into the prompt, where it would exceed the budget and change from call to call.
        node = TextNode(
            id_=pack.id,
            text=pack.text,
            metadata=metadata,
            excluded_llm_metadata_keys=list(metadata),
            excluded_embed_metadata_keys=list(metadata),
        )
        return [NodeWithScore(node=node, score=1.0)]

    async def _aretrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return await asyncio.to_thread(self._retrieve, query_bundle)
