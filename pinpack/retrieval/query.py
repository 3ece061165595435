"""What is asked of retrieval, and what it answers. These values cross the socket between processes."""

from typing import Any, NamedTuple

from msgspec import Struct

from pinpack.core.access import Caller
from pinpack.core.fates import Fate
from pinpack.core.filters import Filters
from pinpack.core.snapshot import Snapshot
from pinpack.retrieval.weights import DEFAULT_RANKING, RankingConfig

LEAST_DEPTH = 200
PASSAGE_KINDS = ("code", "doc", "mail", "commit")
"""A hit in such a record is packed as the definition, section or mail that it lies in, and not as its chunk."""


class Query(Struct, frozen=True, omit_defaults=True):
    text: str
    caller: Caller
    filters: Filters
    head_seq: int
    covered_seq: int
    instant_micros: int
    rules_version: int
    depth: int
    """How many chunks each search leg contributes."""
    urgent_seq: int = 0
    run: str | None = None
    """The run whose scratch and own keys may be recalled."""
    is_replay: bool = False
    explain: bool = False
    every_match: bool = False
    """Keep whatever has a word of the query, however weak. A search lists those; a pack would be padded by them."""
    ranking: RankingConfig = DEFAULT_RANKING
    timezone: str | None = None

    @classmethod
    def at(cls, snapshot: Snapshot, **fields: Any) -> "Query":
        return cls(
            head_seq=snapshot.head_seq,
            covered_seq=snapshot.covered_seq,
            urgent_seq=snapshot.urgent_seq,
            instant_micros=snapshot.instant_micros,
            rules_version=snapshot.rules_version,
            **fields,
        )

    @property
    def today_micros(self) -> int:
        """The moment from which ages and words such as "yesterday" are counted."""
        return self.instant_micros if self.filters.as_of is None else self.filters.as_of


class Hit(NamedTuple):
    seq: int
    position: int
    tokens: int
    score: float
    link: tuple[int, str] | None = None
    """The `seq` of the hit whose link led here, and what the link is."""
    is_passage: bool = False
    """The record is of one of `PASSAGE_KINDS`."""
    has_author: bool = True
    """False for a file under version control, whose record has only the author of its last commit."""
    in_repository: bool = False

    @property
    def address(self) -> tuple[int, int]:
        return self.seq, self.position


class Reasons(NamedTuple):
    """Why a candidate has its score, and why ranking dropped it, if it did."""

    hit: Hit
    signals: dict[str, float]
    contributions: dict[str, float]
    dropped: Fate | None


class Recall(Struct, frozen=True):
    hits: list[Hit]
    """The hits, best first."""
    covered_seq: int
    urgent_seq: int = 0
    exact: bool = True
    degraded: bool = False
    """Most of what was searched had no vector, or the query had none."""
    terms: dict[int, float] = {}
    """The query's BM25 terms, by which excerpts are cut."""
    reasons: list[Reasons] = []
    names: tuple[str, ...] = ()
    """The definitions and versions that the query names."""
    missing_words: tuple[str, ...] = ()
    """The query's telling words that occur in nothing that was searched."""
    is_doubtful: bool = False
    """The hits are unlikely to answer the query."""
    has_stray_dates: bool = False
    """Dates of a recurring event were found, and the query asks for no day."""
