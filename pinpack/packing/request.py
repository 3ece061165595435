"""The arguments of a pack or a search, checked."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from pinpack.core.defaults import MAX_QUERY_CHARS, Overflow
from pinpack.core.errors import InvalidInput
from pinpack.core.filters import Filters, filters_from
from pinpack.core.normal_forms import normalised
from pinpack.core.records import Record
from pinpack.core.snapshot import Snapshot
from pinpack.core.tokens import Tokenizer
from pinpack.core.validation import check_count, check_name, check_share, check_text
from pinpack.packer.pieces import Budget
from pinpack.retrieval.weights import DEFAULT_RANKING, RankingConfig

T = TypeVar("T")

MAX_BUDGET = 10_000_000
MAX_LIMIT = 100_000


@dataclass(frozen=True, slots=True)
class PackRequest:
    query: str
    budget: Budget
    min_seq: int | None
    run: str | None
    overflow: Overflow
    filters: Filters
    snapshot: Snapshot | None
    explain: bool
    history_share: float | None
    after: str | None
    ranking: RankingConfig

    def pins(self, record: Record) -> bool:
        return self.min_seq is not None and record.seq >= self.min_seq and self.run in (None, record.run)

    def keywords(self) -> dict[str, Any]:
        """The request as JSON that `request_from` takes, for the audit log."""
        keywords = {
            "budget": self.budget.tokens,
            "max_chars": self.budget.max_chars,
            "query": self.query,
            "min_seq": self.min_seq,
            "run": self.run,
            "overflow": self.overflow,
            "history_share": self.history_share,
            "after": self.after,
        }
        given = {name: value for name, value in keywords.items() if value is not None}
        return given | self.filters.keywords()


@dataclass(frozen=True, slots=True)
class SearchRequest:
    query: str
    filters: Filters
    limit: int
    explain: bool
    ranking: RankingConfig


def request_from(
    keywords: Mapping[str, Any], tokenizer: Tokenizer, ranking: RankingConfig = DEFAULT_RANKING
) -> PackRequest:
    """Check the keywords of `Store.pack`."""

    def optional(name: str, check: Callable[..., T], *bounds: int) -> T | None:
        value = keywords.get(name)
        return None if value is None else check(value, name, *bounds)

    overflow = keywords["overflow"]
    if overflow not in ("error", "page"):
        raise InvalidInput(f"overflow is {overflow!r}. Use 'error' or 'page'.")
    max_chars = optional("max_chars", check_count, 1)
    snapshot = keywords.get("snapshot")
    return PackRequest(
        query=_check_query(keywords["query"]),
        budget=Budget(check_count(keywords["budget"], "budget", 1, MAX_BUDGET), max_chars, tokenizer),
        min_seq=optional("min_seq", check_count, 0),
        run=optional("run", check_name),
        overflow=overflow,
        filters=filters_from(keywords),
        snapshot=None if snapshot is None else Snapshot.parse(snapshot),
        explain=bool(keywords.get("explain")),
        history_share=optional("history_share", check_share),
        after=optional("after", check_name),
        ranking=ranking,
    )


def search_request_from(keywords: Mapping[str, Any], ranking: RankingConfig = DEFAULT_RANKING) -> SearchRequest:
    """Check the keywords of `Store.search`."""
    filters = filters_from(keywords)
    query = _check_query(keywords["query"])
    if not query.strip():
        raise InvalidInput("The query is empty. Say what to search for.")
    limit = check_count(keywords["limit"], "limit", 1, MAX_LIMIT)
    return SearchRequest(query, filters, limit, bool(keywords["explain"]), ranking)


def _check_query(query: object) -> str:
    if isinstance(query, str) and len(query) > MAX_QUERY_CHARS:
        raise InvalidInput(f"The query has {len(query):,} characters; the limit is {MAX_QUERY_CHARS:,}. Shorten it.")
    text = check_text(query, "query")
    # One ligature can stand for 18 letters, and the search reads them all.
    if not text.isascii() and len(normalised("NFKC", text)) > 2 * MAX_QUERY_CHARS:
        raise InvalidInput("The query is too long once its ligatures are spelt out. Shorten it.")
    return text
