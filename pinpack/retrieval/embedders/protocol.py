"""What retrieval needs of an embedding model."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from pinpack.core.errors import ModelError

Vector = NDArray[np.float32]


class Outage(ModelError):
    """Documents can't be embedded just now, through no fault of their text."""


class Embedder(Protocol):
    """An embedder gives vectors of length 1. A text's vector doesn't depend on its batch, beyond float noise."""

    calibration: tuple[float, float]
    """`cosine * scale + offset` puts this model's cosines on the default model's scale, which ranking is tuned to."""

    @property
    def is_english_only(self) -> bool:
        """Whether texts in another language all look alike to the model."""

    def embed_query(self, text: str) -> Vector: ...
    def embed_documents(self, texts: Sequence[str]) -> list[Vector]: ...
