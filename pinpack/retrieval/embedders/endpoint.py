"""An OpenAI-compatible embeddings endpoint. Its URL and key come from the settings, and are never shown."""

import logging
from collections.abc import Sequence

import msgspec

from pinpack.core.errors import ModelError
from pinpack.core.settings import EndpointSettings
from pinpack.retrieval.embedders.names import ENDPOINT_PREFIX, ModelName
from pinpack.retrieval.embedders.openai_client import Api, ApiFailure, RequestRefused, Unanswered
from pinpack.retrieval.embedders.protocol import Outage

_TIMEOUT_SECONDS = 30
_SHORTEST_CUT_CHARS = 256

log = logging.getLogger("pinpack")


class _Embedding(msgspec.Struct):
    embedding: list[float]
    index: int = 0
    """Gemini's endpoint leaves it out where it is 0."""


class _Answer(msgspec.Struct):
    data: list[_Embedding]


class EndpointEncoder:
    batch = 32

    def __init__(self, name: ModelName, settings: EndpointSettings) -> None:
        self._settings = settings
        self._name = name
        self.prompts = name.prompts()

    def encode(self, texts: Sequence[str], prompt: str, *, is_query: bool) -> list[list[float]]:
        try:
            return self._request_vectors([prompt + text for text in texts])
        except ApiFailure as failure:
            batches = self._smaller_batches(texts) if isinstance(failure, RequestRefused) else []
            if not batches:
                is_outage = not is_query and (failure.general or isinstance(failure, Unanswered))
                raise (Outage if is_outage else ModelError)(f"The endpoint of {self._name} {failure}") from None
        vectors = []
        for batch in batches:
            vectors += self.encode(batch, prompt, is_query=is_query)
        return vectors

    def _smaller_batches(self, texts: Sequence[str]) -> list[Sequence[str]]:
        """What to send in place of a batch that may be too large. The list is empty if the batch can't shrink."""
        if len(texts) > 1:
            half = len(texts) // 2
            return [texts[:half], texts[half:]]
        text = texts[0]
        if len(text) <= _SHORTEST_CUT_CHARS:
            return []
        log.warning("%s refused a text of %d characters, and is sent half of it.", self._name, len(text))
        return [[text[: len(text) // 2]]]

    def _request_vectors(self, texts: list[str]) -> list[list[float]]:
        api = Api.configured(self._settings, "/embeddings", _TIMEOUT_SECONDS)
        model = self._name.origin.removeprefix(ENDPOINT_PREFIX)
        body: dict[str, object] = {"model": model, "input": texts, "encoding_format": "float"}
        if self._name.options.dimensions:
            body["dimensions"] = self._name.options.dimensions
        answer = api.post(body)
        try:
            items = msgspec.json.decode(answer, type=_Answer).data
        except (msgspec.DecodeError, UnicodeError) as error:
            raise api.unexpected(f"gave an answer that holds no embeddings ({error})") from None
        items.sort(key=lambda item: item.index)
        if [item.index for item in items] != list(range(len(texts))):
            raise api.unexpected(f"gave {len(items)} embeddings, and not one for each of {len(texts)} texts")
        return [item.embedding for item in items]
