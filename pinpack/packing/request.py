"""The arguments of a pack or a search, checked."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar, get_args

from pinpack.core.defaults import MAX_FILES_ABOUT, MAX_QUERY_CHARS, Overflow
from pinpack.core.errors import InvalidInput
from pinpack.core.fields import dump
from pinpack.core.filters import Filters, filters_from, timezone_from
from pinpack.core.normal_forms import normalised
from pinpack.core.records import Record
from pinpack.core.snapshot import Snapshot
from pinpack.core.times import to_micros
from pinpack.core.tokens import Tokenizer, checked_tokenizer, size_in_bytes
from pinpack.core.validation import (
    check_count,
    check_flag,
    check_margin,
    check_name,
    check_names,
    check_share,
    check_text,
)
from pinpack.core.zones import offset_in, zone_named
from pinpack.packer.pieces import Budget, Piece
from pinpack.retrieval.weights import DEFAULT_RANKING, RankingConfig

T = TypeVar("T")

MAX_BUDGET = 10_000_000
MAX_LIMIT = 100_000
_ALL_FIELDS = "*"
_SKIPPABLE = ("ingested", "prompts")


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
    tokenizer: Tokenizer
    margin: float | None
    skip_pins: tuple[str, ...] | None
    about: tuple[str, ...] | None
    conversation: str | None
    afresh: bool
    idempotency_key: str | None
    show_metadata: tuple[str, ...] | None
    timezone: str | None

    def labelled(self, piece: Piece) -> Piece:
        """The piece with those fields of its record's metadata that the request asks to see, and its day."""
        piece = dated_in(self.timezone, piece)
        if not self.show_metadata or not piece.record.metadata:
            return piece
        shows_all = _ALL_FIELDS in self.show_metadata
        shown = {
            name: value for name, value in piece.record.metadata.items() if shows_all or name in self.show_metadata
        }
        return replace(piece, shown_metadata=dump(shown or None) or "")

    def pins(self, record: Record) -> bool:
        return self.min_seq is not None and record.seq >= self.min_seq and self.run in (None, record.run)

    def keywords(self) -> dict[str, Any]:
        """The request as JSON that `request_from` takes, for the audit log. Its conversation is resolved by then."""
        size_name = "max_chars" if self.budget.size is len else "max_bytes"
        keywords = {
            "budget": self.budget.tokens,
            size_name: self.budget.max_size,
            "margin": self.margin,
            "query": self.query,
            "min_seq": self.min_seq,
            "run": self.run,
            "overflow": self.overflow,
            "history_share": self.history_share,
            "after": self.after,
            "skip_pins": self.skip_pins,
            "about": self.about,
            "show_metadata": self.show_metadata,
            "timezone": self.timezone,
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
    timezone: str | None


def dated_in(timezone: str | None, piece: Piece) -> Piece:
    """A record that has no zone of its own takes that of the request."""
    zone = zone_named(timezone)
    if zone is None or piece.record.utc_offset:
        return piece
    utc_offset = offset_in(zone, to_micros(piece.record.time))
    return replace(piece, record=replace(piece.record, utc_offset=utc_offset))


def request_from(
    keywords: Mapping[str, Any], tokenizer: Tokenizer, ranking: RankingConfig = DEFAULT_RANKING
) -> PackRequest:
    """Check the keywords of `Store.pack`."""

    def optional(name: str, check: Callable[..., T], *bounds: int) -> T | None:
        value = keywords.get(name)
        return None if value is None else check(value, name, *bounds)

    overflow = keywords["overflow"]
    if overflow not in get_args(Overflow):
        raise InvalidInput(f"overflow is {overflow!r}. Use 'error', 'page' or 'newest'.")
    tokens = check_count(keywords["budget"], "budget", 1, MAX_BUDGET)
    max_chars = optional("max_chars", check_count, 1)
    max_bytes = optional("max_bytes", check_count, 1)
    if max_chars and max_bytes:
        raise InvalidInput("max_chars and max_bytes both limit the size. Give one of them.")
    afresh = check_flag(keywords.get("afresh"), "afresh")
    if afresh and (keywords.get("conversation") is None or keywords.get("after") is not None):
        raise InvalidInput("afresh starts a conversation again. Name the conversation, and leave after out.")
    snapshot = keywords.get("snapshot")
    return PackRequest(
        query=_check_query(keywords["query"]),
        budget=Budget(tokens, max_bytes, size_in_bytes) if max_bytes else Budget(tokens, max_chars),
        min_seq=optional("min_seq", check_count, 0),
        run=optional("run", check_name),
        overflow=overflow,
        filters=filters_from(keywords),
        snapshot=None if snapshot is None else Snapshot.parse(snapshot),
        explain=bool(keywords.get("explain")),
        history_share=optional("history_share", check_share),
        after=optional("after", check_name),
        ranking=ranking,
        tokenizer=checked_tokenizer(tokenizer),
        margin=optional("margin", check_margin),
        skip_pins=optional("skip_pins", _check_skipped),
        about=optional("about", _check_paths),
        conversation=optional("conversation", check_name),
        afresh=afresh,
        show_metadata=optional("show_metadata", check_names),
        timezone=timezone_from(keywords),
        idempotency_key=optional("idempotency_key", check_name),
    )


def search_request_from(keywords: Mapping[str, Any], ranking: RankingConfig = DEFAULT_RANKING) -> SearchRequest:
    """Check the keywords of `Store.search`."""
    filters = filters_from(keywords)
    query = _check_query(keywords["query"])
    if not query.strip():
        raise InvalidInput("The query is empty. Say what to search for.")
    limit = check_count(keywords["limit"], "limit", 1, MAX_LIMIT)
    return SearchRequest(query, filters, limit, bool(keywords["explain"]), ranking, timezone_from(keywords))


def _check_skipped(values: object, field: str) -> tuple[str, ...]:
    names = check_names(values, field)
    if not set(names) <= set(_SKIPPABLE):
        raise InvalidInput(f"{field} is {list(names)!r}. It takes: {', '.join(_SKIPPABLE)}.")
    return names


def _check_paths(values: object, field: str) -> tuple[str, ...]:
    paths = check_names(values, field)
    if len(paths) > MAX_FILES_ABOUT:
        raise InvalidInput(f"{field} names {len(paths):,} files; the limit is {MAX_FILES_ABOUT}. Ask in parts.")
    return paths


def _check_query(query: object) -> str:
    if isinstance(query, str) and len(query) > MAX_QUERY_CHARS:
        raise InvalidInput(f"The query has {len(query):,} characters; the limit is {MAX_QUERY_CHARS:,}. Shorten it.")
    text = check_text(query, "query")
    # One ligature can stand for 18 letters, and the search reads them all.
    if not text.isascii() and len(normalised("NFKC", text)) > 2 * MAX_QUERY_CHARS:
        raise InvalidInput("The query is too long once its ligatures are spelt out. Shorten it.")
    return text
