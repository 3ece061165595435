"""A LangChain retriever."""

import asyncio
from typing import Any

from pinpack.adapters.conversation import has_news
from pinpack.adapters.extras import from_extra
from pinpack.adapters.metadata import pack_metadata
from pinpack.store import Store

with from_extra("langchain"):
    from langchain_core.documents import Document
    from langchain_core.retrievers import BaseRetriever


class PinpackRetriever(BaseRetriever):
    """Gives the whole pack as one document, so that its budget, order and notices reach the prompt.

    `options` are `Store.pack`'s. Those given to `invoke` or `ainvoke` override them for one call.
    """

    store: Store
    options: dict[str, Any]

    def __init__(self, store: Store, **options: Any) -> None:
        # LangChain's own fields, such as `tags`, come among the options.
        inherited = {name: options.pop(name) for name in BaseRetriever.model_fields if name in options}
        fields: dict[str, Any] = {"store": store, "options": options, **inherited}
        super().__init__(**fields)

    def _get_relevant_documents(self, query: str, *, run_manager: Any, **options: Any) -> list[Document]:
        options.pop("verbose", None)  # This is LangChain's own option, which it passes on.
        pack = self.store.pack(query, **(self.options | options))
        if not has_news(pack):
            return []
        return [Document(pack.text, id=pack.id, metadata=pack_metadata(pack))]

    async def _aget_relevant_documents(self, query: str, *, run_manager: Any, **options: Any) -> list[Document]:
        return await asyncio.to_thread(self._get_relevant_documents, query, run_manager=run_manager, **options)
