"""A second opinion on the best hits, from a cross-encoder, which reads the query and a chunk together."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pinpack.core.errors import ModelError
from pinpack.core.records import Chunk, Record
from pinpack.core.settings import Settings
from pinpack.ledger.read import ReadTransaction
from pinpack.retrieval.embedders.names import ModelName
from pinpack.retrieval.embedders.torch_models import load_torch_model
from pinpack.retrieval.query import Hit

_RERANKED_HITS = 30
# This even split is not tuned. The rest is the hit's own score, which alone knows of freshness and neighbours.
_CROSS_ENCODER_SHARE = 0.5
_BATCH_PAIRS = 8


class Reranker:
    def __init__(self, name: str, settings: Settings) -> None:
        self._name = name
        self._model = load_torch_model(
            "CrossEncoder", ModelName.parse(name), trust_remote_code=settings.trust_remote_code
        )
        # An embedder loads too, under a scoring layer of random weights.
        trained_as = self._model.config.architectures or []
        gives_scores = any(architecture.endswith(("Classification", "CausalLM")) for architecture in trained_as)
        if self._model.num_labels != 1 or not gives_scores:
            raise ModelError(
                f"The model {name} is not a cross-encoder that gives one score. "
                "Use one such as cross-encoder/ms-marco-MiniLM-L6-v2."
            )

    def rerank(self, query: str, hits: Sequence[Hit], ledger: ReadTransaction) -> list[Hit]:
        """Reorder the first hits. The model sees only what `ledger` lets the caller read."""
        found = ledger.chunks([hit.address for hit in hits[:_RERANKED_HITS]])
        best = [hit for hit in hits[:_RERANKED_HITS] if hit.address in found]
        passages = [_passage(*found[hit.address]) for hit in best]
        if len(best) > 1:
            best = reorder(best, self._judge(query, passages))
        return [*best, *hits[_RERANKED_HITS:]]

    def _judge(self, query: str, passages: Sequence[str]) -> ArrayLike:
        try:
            # Logits are used, since a sigmoid flattens the differences among good passages, and among bad ones.
            logits: ArrayLike = self._model.predict(
                [(query, passage) for passage in passages],
                batch_size=_BATCH_PAIRS,
                activation_fn=lambda logits: logits,
                show_progress_bar=False,
            )
        except Exception as error:
            raise ModelError(f"The reranker {self._name} failed: {error}. Open the store without it.") from error
        return logits


def reorder(hits: Sequence[Hit], logits: ArrayLike) -> list[Hit]:
    """Order hits by both opinions, and deal their scores out again in that order, so that the scale is kept."""
    scores = [hit.score for hit in hits]
    fused = (1 - _CROSS_ENCODER_SHARE) * _standardised(scores) + _CROSS_ENCODER_SHARE * _standardised(logits)
    order = np.argsort(-fused.round(4), kind="stable")
    return [hits[old]._replace(score=score) for old, score in zip(order, sorted(scores, reverse=True), strict=True)]


def _passage(record: Record, chunk: Chunk) -> str:
    text = f"{record.author}: {chunk.text}"
    return f"{record.title}\n{text}" if record.title else text


def _standardised(values: ArrayLike) -> NDArray[np.float64]:
    numbers = np.asarray(values, np.float64)
    # The floor keeps float noise among equal values from being blown up into an opinion.
    standardised: NDArray[np.float64] = (numbers - numbers.mean()) / max(numbers.std(), 1e-2)
    return standardised
