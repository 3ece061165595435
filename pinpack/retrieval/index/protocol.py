"""What retrieval needs of an index. A point never changes, except to gain its dense vector."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from pinpack.core.errors import InvalidInput
from pinpack.ledger.history import Bookmark
from pinpack.retrieval.embedders import Vector
from pinpack.retrieval.text.terms import Sparse

_DEFAULT_EXACT_LIMIT = 250_000

ScoredPoints = list[tuple[int, float]]
"""The ids of points with their scores, best first."""


class Point(NamedTuple):
    id: int
    facet: int
    """An opaque number shared by points of one source, kind and set of readers."""
    sparse: Sparse


@dataclass(frozen=True, eq=False)
class PointFilter:
    """The points that a search may see: those of `facets` but not `without`, and those in `plus`.

    `facets=None` stands for all facets. Any set of points can be put this way, and usually with few ids.
    """

    facets: tuple[int, ...] | None = None
    without: frozenset[int] = frozenset()
    plus: frozenset[int] = frozenset()
    other_facets: tuple[int, ...] | None = None
    """All the facets that are not in `facets`. It is given where leaving them out is the quicker filter."""


class Corpus(NamedTuple):
    """The points that BM25 takes its IDF from."""

    filter: PointFilter
    has: NDArray[np.bool_]
    """The same set, by id."""


class Tenancy(NamedTuple):
    """Which space of which store an index is for, unless that is the default space."""

    store_id: str
    space_id: str


class IndexIdentity(NamedTuple):
    """What an index was built from. A stored index with another identity is of no use, and is rebuilt."""

    format: int
    store_id: str
    generation: int
    """The ledger's generation when the index was begun. The index has no trace of what was erased up to then."""
    model: str

    def to_text(self) -> str:
        """This text is stored in checkpoints and hashed into the names of collections, so it must not change."""
        return f"{self.format} {self.store_id} {self.generation} {self.model}"

    @classmethod
    def from_text(cls, text: str) -> Self:
        index_format, store_id, generation, model = text.split(" ", 3)
        return cls(int(index_format), store_id, int(generation), model)


class Checkpoint(NamedTuple):
    """How far an index has come."""

    identity: IndexIdentity
    indexed_point: int = 0
    """The last point that is in the index."""
    vector_point: int = 0
    """The last point that has its dense vector there."""
    last_digest: str = ""
    """The digest of the text of `indexed_point`. It shows whether the ledger was swapped for another copy."""
    bookmark: Bookmark | None = None
    """The history that the points come from. The checkpoints of released indexes have none."""

    def to_stored(self) -> dict[str, Any]:
        """The checkpoint as a JSON object. Released indexes have these names, so they must not change."""
        stored: dict[str, Any] = {
            "basis": self.identity.to_text(),
            "indexed_point": self.indexed_point,
            "vector_point": self.vector_point,
            "last_digest": self.last_digest,
        }
        if self.bookmark:
            stored["bookmark"] = list(self.bookmark)
        return stored

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        """Raise ValueError if `stored` is not what `to_stored` gave."""
        try:
            identity = IndexIdentity.from_text(stored["basis"])
            bookmark = Bookmark._make(map(int, stored["bookmark"])) if "bookmark" in stored else None
            return cls(identity, stored["indexed_point"], stored["vector_point"], stored["last_digest"], bookmark)
        except (AttributeError, KeyError, TypeError) as error:
            raise ValueError(f"not a checkpoint: {error!r}") from error


class Index(Protocol):
    """A `StoreError` means that the call can be repeated. After any other exception the index is built anew."""

    def open(self, identity: IndexIdentity) -> Checkpoint | None:
        """Open what is stored and return its checkpoint. Return None if nothing is stored, or it is damaged."""

    def clear(self, identity: IndexIdentity) -> None:
        """Start empty, leaving no trace of the points from before an erasure.

        A shared index keeps the points that other replicas have added under the same identity.
        """

    def add(self, points: Sequence[Point]) -> None:
        """Add points, which come in the order of their ids."""

    def add_vectors(self, vectors: Sequence[tuple[int, Vector]]) -> None:
        """Give points their dense vectors, which come in the order of the points' ids."""

    def add_early_vectors(self, vectors: Sequence[tuple[int, Vector]]) -> None:
        """Give points their dense vectors ahead of their turn. `add_vectors` will bring these again."""

    def count(self) -> tuple[int, int]:
        """How many points there are, and how many have a dense vector."""

    def read(self, facet: int, points: Sequence[int]) -> dict[int, tuple[Sparse, Vector | None]]:
        """The vectors of those of `points` that a search in `facet` would see."""

    def is_stored(self) -> bool:
        """False if what `flush` writes to was deleted while the index was open."""

    def search(
        self,
        query: Sparse | Vector,
        among: PointFilter,
        corpus: Corpus,
        limit: int,
        floor: float | None = None,
        *,
        exact: bool = True,
    ) -> ScoredPoints:
        """The best points of `among` that score above `floor`. BM25 takes its IDF from `corpus` alone.

        `exact=False` is faster. A dense search may then miss some of the best points, though its scores are exact.
        BM25 is a little quicker, and the last bits of its scores may depend on how the index was built.
        """

    def count_having(self, terms: Collection[int], corpus: Corpus) -> dict[int, int]:
        """For each term, how many points of `corpus` have it."""

    def exact_limit(self) -> int:
        """The most chunks that are searched exactly. Raises `InvalidInput` if the setting is wrong."""

    def can_approximate(self) -> bool:
        """Whether the index is ready for dense searches with `exact=False`."""

    def maintain(self) -> bool:
        """Do one short step of upkeep, such as compressing a few vectors. Return False if none was due."""

    def flush(self, checkpoint: Checkpoint) -> None:
        """Make all that was added durable, and save the checkpoint that `open` is to return."""

    def close(self) -> None: ...


@runtime_checkable
class LocalIndex(Index, Protocol):
    """An index in a folder of its own. It follows an erasure in place, until a new one has been built beside it."""

    catalog_file: Path
    """A place in that folder, which goes when the index does."""
    is_verified: bool
    """Whether `open` has found the files just as they were closed."""

    def remove(self, points: Collection[int]) -> None:
        """Hide these points from searches. Their bytes stay in the files."""

    def is_loose(self) -> bool:
        """Whether so much was added since `pack` that it is worth doing again."""

    def pack(self) -> None:
        """Rewrite the files in a form that opens at once, and is quicker to search. This takes seconds."""

    def new_spare(self) -> tuple[Path, Callable[[], "LocalIndex"]]:
        """A folder for another index, and a function that opens that index and can be pickled."""

    def swap_for(self, spare: Path) -> None:
        """Close, and take the files of a spare that has been closed. The old files become a spare."""

    def delete_spares(self) -> None: ...


def weighted_by_idf(query: Sparse, corpus_size: int, counts: Iterable[int]) -> Sparse:
    """`counts` says for each term how many points of the corpus have it. The formula and its precision are Qdrant's."""
    having = np.fromiter(counts, np.float32)
    odds = (np.float32(corpus_size) - having + 0.5) / (having + 0.5) + 1
    idf = np.array([math.log(value) for value in odds.tolist()], np.float32)
    weights = np.array(list(query.values()), np.float32) * idf
    return dict(zip(query, weights.tolist(), strict=True))


def is_order_free(query: Sparse) -> bool:
    """Whether a sum over these terms is the same in any order.

    Qdrant's sparse index adds terms up in an order that differs from one build to the next, which moves a score's last
    bits. So an exact search scores the hits of any other query once more, as a recommendation, which adds the terms up
    in the order of their ids.
    """
    return len(query) <= 2


def parse_exact_limit(setting: str) -> int:
    try:
        limit = int(setting or _DEFAULT_EXACT_LIMIT)
    except ValueError:
        limit = -1
    if limit < 0:
        raise InvalidInput(
            f"PINPACK_EXACT_LIMIT is {setting!r}. Set it to a number of chunks, such as {_DEFAULT_EXACT_LIMIT}."
        )
    return limit
