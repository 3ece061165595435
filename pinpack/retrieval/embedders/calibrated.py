"""The embedder for every model but the default. It batches texts, checks vectors, and calibrates cosines.

Ranking is tuned to the default model's cosines, so those of another model are scaled and shifted to match them.
Unrelated texts have a cosine near 0 under the default model, and of 0.7 or more under e5 or granite.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from pinpack.core.errors import ModelError
from pinpack.retrieval.embedders.names import ModelName
from pinpack.retrieval.embedders.protocol import Vector

Embed = Callable[[Sequence[str]], list[Vector]]

# A query and the passage that answers it. No two pairs share a subject, so every other pairing is unrelated.
_PROBES = (
    ("Why did the nightly backup fail?", "The disk on the archive host filled up at 2 am, so the dump job aborted."),
    ("When is Marta's wedding?", "Guess what, we finally picked a date! Marta and I are getting married on 14 June."),
    ("refund policy for damaged goods", "If an item arrives broken, return it within 30 days and we pay you back."),
    ("How do vaccines work?", "A harmless antigen trains lymphocytes to recognise a pathogen, giving immunity."),
    ("Who approved the hiring budget?", "Minutes: finance signed off on two more engineers, after Omar made the case."),
    ("function that parses dates", "def read_timestamp(text):\n    return datetime.strptime(text, '%Y-%m-%d')"),
    ("What pet does he have?", "Sorry I'm late, I had to walk the puppy. He chewed through another leash today."),
    ("how long to bake sourdough", "Give the loaf twenty minutes under a lid at 250 degrees, then twenty uncovered."),
    ("What causes ocean tides?", "The Moon's gravity pulls the sea into two bulges, and the Earth turns beneath them."),
    ("Where are we staying in Lisbon?", "I booked a small hotel near the Alfama for three nights, with breakfast."),
    ("reset a forgotten password", "Locked out? Choose 'Trouble signing in' and follow the link that we send by mail."),
    ("Which instrument is she learning?", "I started cello lessons last month. My fingers hurt, but I love it."),
    ("notice period in the lease", "Either party may end the tenancy in writing, three months ahead of the last day."),
    ("Did the team win the final?", "They were a goal down at half time, then scored twice and lifted the cup."),
    ("effect of interest rates on inflation", "Dearer credit cools demand, and prices rise more slowly a year later."),
    ("Why are my tomato leaves yellow?", "Pale lower foliage usually means that the plant lacks nitrogen. Feed it."),
)
# The same in German, Russian and Chinese. A query and its passage share no word, so only a reader can pair them.
_FOREIGN_PROBES = (
    (
        ("Welches Haustier hat er?", "Ich musste noch mit dem Hund spazieren gehen."),
        ("Wo übernachten wir?", "Das Hotel ist für drei Tage gebucht."),
        ("Wer hat das Fußballspiel gewonnen?", "Unsere Mannschaft schoss zwei Tore und holte den Pokal."),
        ("Was gibt es zu essen?", "Heute koche ich Nudeln mit Tomatensoße."),
    ),
    (
        ("Какой у него питомец?", "Мне надо было выгулять собаку."),
        ("Где мы будем ночевать?", "Гостиница забронирована на три дня."),
        ("Кто выиграл футбольный матч?", "Наша команда забила два гола и взяла кубок."),
        ("Что у нас на ужин?", "Сегодня я готовлю макароны с соусом."),
    ),
    (
        ("他养什么宠物", "我刚才出去遛狗了"),
        ("我们在哪里过夜", "酒店已经订好三天"),
        ("足球比赛谁赢", "本队攻入两分捧起奖杯"),
        ("晚饭吃什么", "今天我做番茄面条"),
    ),
)
# A model reads a language if it parts related from unrelated texts there by this share of what it does in English.
_LEAST_SHARE_OF_GAP = 0.3
# These are the `mean_cosines` of the default model. A test checks them.
DEFAULT_COSINES = (0.04, 0.437)
# The gap between the two means is about 0.1 under e5, so three decimals keep it to 1%, and drop float noise.
_DECIMALS = 3
_LEAST_GAP = 0.01


def mean_cosines(
    embed_queries: Embed, embed_documents: Embed, probes: Sequence[tuple[str, str]] = _PROBES
) -> tuple[float, float]:
    """The mean cosine of the probes' unrelated pairs, and that of their related pairs."""
    queries, passages = zip(*probes, strict=True)
    cosines = np.array(embed_queries(queries), float) @ np.array(embed_documents(passages), float).T
    is_related = np.eye(len(probes), dtype=bool)
    unrelated = float(cosines[~is_related].mean())
    related = float(cosines[is_related].mean())
    return round(unrelated, _DECIMALS), round(related, _DECIMALS)


def calibrate(cosines: tuple[float, float], model: str) -> tuple[float, float]:
    """The scale and offset that take a model's `mean_cosines` to the default model's."""
    unrelated, related = cosines
    if related - unrelated < _LEAST_GAP:
        raise ModelError(
            f"The model {model} can't tell related texts (mean cosine {related}) from unrelated ones ({unrelated}). "
            "Use a model that is trained for text embeddings."
        )
    default_unrelated, default_related = DEFAULT_COSINES
    scale = (default_related - default_unrelated) / (related - unrelated)
    offset = default_unrelated - unrelated * scale
    return round(scale, _DECIMALS), round(offset, _DECIMALS)


class Encoder(Protocol):
    """A model as it comes. Its vectors may have any length, and have not been checked."""

    batch: int
    """How many texts the encoder takes at a time, unless the model's name says otherwise."""
    prompts: tuple[str, str]
    """The text to put before a query, and the text to put before a document."""

    def encode(self, texts: Sequence[str], prompt: str, *, is_query: bool) -> Sequence[ArrayLike]: ...


class CalibratedEmbedder:
    def __init__(self, name: ModelName, encoder: Encoder) -> None:
        self._name = name
        self._encoder = encoder
        self._dimensions = name.options.dimensions
        self.calibration = calibrate(mean_cosines(self._embed_queries, self.embed_documents), str(name))

    @cached_property
    def is_english_only(self) -> bool:
        scale, _ = self.calibration
        least_gap = _LEAST_SHARE_OF_GAP * (DEFAULT_COSINES[1] - DEFAULT_COSINES[0]) / scale
        cosines = (mean_cosines(self._embed_queries, self.embed_documents, probes) for probes in _FOREIGN_PROBES)
        return all(related - unrelated < least_gap for unrelated, related in cosines)

    def embed_query(self, text: str) -> Vector:
        return self._embed_queries([text])[0]

    def embed_documents(self, texts: Sequence[str]) -> list[Vector]:
        return self._embed(texts, is_query=False)

    def _embed_queries(self, texts: Sequence[str]) -> list[Vector]:
        return self._embed(texts, is_query=True)

    def _embed(self, texts: Sequence[str], *, is_query: bool) -> list[Vector]:
        batch_size = self._name.options.batch or self._encoder.batch
        query_prompt, document_prompt = self._encoder.prompts
        prompt = query_prompt if is_query else document_prompt
        vectors: list[Vector] = []
        for start in range(0, len(texts), batch_size):
            encoded = self._encoder.encode(texts[start : start + batch_size], prompt, is_query=is_query)
            vectors.extend(self._normalise(numbers) for numbers in encoded)
        return vectors

    def _normalise(self, numbers: ArrayLike) -> Vector:
        """Scale a vector to length 1. Unless the model's name sets the dimensions, the first vector does."""
        vector = np.asarray(numbers, np.float64)
        self._dimensions = self._dimensions or len(vector)
        if len(vector) != self._dimensions:
            raise ModelError(
                f"The model {self._name} gave {len(vector)} dimensions in place of {self._dimensions}. Check the model."
            )
        with np.errstate(over="ignore"):
            length = np.linalg.norm(vector)
        if not 0 < length < np.inf:
            raise ModelError(f"The model {self._name} gave a vector that is zero or not finite. Check the model.")
        return (vector / length).astype(np.float32)
