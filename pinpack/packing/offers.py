"""The pieces that a pack is offered, in the order in which they should get tokens.

The order doesn't depend on the budget, so a larger budget only takes more of the same sequence.
"""

import heapq
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from pinpack.core.records import Record
from pinpack.core.times import to_micros
from pinpack.ledger.read import ReadTransaction
from pinpack.packer.fill import Offer, by_value_per_token
from pinpack.packer.pieces import Address, Piece
from pinpack.packing.outlines import growing_pieces, pointer_to
from pinpack.packing.passages import passage_at
from pinpack.packing.record_text import RecordText
from pinpack.packing.request import PackRequest
from pinpack.retrieval.query import Hit, Recall
from pinpack.retrieval.text.excerpts import best_stretch
from pinpack.retrieval.text.terms import matches_in
from pinpack.retrieval.weights import ODDS_POWER, RankingConfig

_PAGE_HITS = 32
# A decision, or all sides of a contested fact, are offered whole up to this length.
LONGEST_UNIT_CHARS = 8000
# An excerpt that has more of its chunk than this saves too little to be worth the cut.
_LARGEST_EXCERPT_SHARE = 0.8
# The shortest form of a passage is taken to cost this much, and to hold this share of the passage's value.
_BRIEF_TOKENS = 80
_BRIEF_SHARE = 0.75
# A brief form that is shorter than this is a stray line.
_STRAY_CHARS = 60
# A hit is weak if its log odds are more than this below the best hit's.
_WEAK_BEHIND = 1.0
# Outside a repository, this many of the best records get a passage however far behind they are.
_RUNNERS_UP = 3
# A record is read this many chunks to each side of its first hit.
_REACH_CHUNKS = 200


def offers_of(ledger: ReadTransaction, request: PackRequest, recall: Recall, hits: Sequence[Hit]) -> Iterator[Piece]:
    """Text is read only when its turn has come, since few of the hits will fit."""
    chunks = _ChunkOffers(ledger, request, recall, [hit for hit in hits if not hit.is_passage])
    passages = _PassageOffers(ledger, request, recall, [hit for hit in hits if hit.is_passage])
    while max(chunks.next_value(), passages.next_value()) > -math.inf:
        if chunks.next_value() >= passages.next_value():
            yield from chunks.take()
        else:
            yield from passages.take()


def offered_in_turn(hits: Sequence[Hit], config: RankingConfig) -> set[Address]:
    """The hits that have a turn in the order of offers. A passage that is far behind the best has none."""
    briefs = _in_order_of_briefs([hit for hit in hits if hit.is_passage], config)
    return {hit.address for hit in hits if not hit.is_passage} | {hit.address for _, hit in briefs}


def read_chunks(ledger: ReadTransaction, hits: Sequence[Hit]) -> list[Piece]:
    """The chunks of those hits that the caller may still read, in the same order."""
    found = ledger.chunks([hit.address for hit in hits])
    pieces = []
    for hit in hits:
        if hit.address not in found:
            continue
        record, chunk = found[hit.address]
        pieces.append(
            Piece(record, chunk.text, hit.position, chunk.locator, chunk.line, hit.score, chunk.tokens, link=hit.link)
        )
    return pieces


class _ChunkOffers:
    """Messages, facts and events are offered chunk by chunk, and a long chunk first as an excerpt."""

    def __init__(self, ledger: ReadTransaction, request: PackRequest, recall: Recall, hits: Sequence[Hit]) -> None:
        self._ledger = ledger
        self._request = request
        self._terms = recall.terms
        self._hits = hits
        self._offers = self._in_order_of_value()
        self._next = 0
        self._chunks: dict[Address, Piece] = {}
        self._offered_whole: set[int] = set()
        self._offered_in_part: set[int] = set()

    def next_value(self) -> float:
        """The logarithm of the next offer's odds per token."""
        if self._next == len(self._offers):
            return -math.inf
        return math.log(max(self._offers[self._next].value, 1e-300))

    def take(self) -> list[Piece]:
        if self._next % _PAGE_HITS == 0:
            self._read_page()
        offer = self._offers[self._next]
        self._next += 1
        hit = self._hits[offer.hit]
        piece = self._chunks.get(hit.address)
        if piece is None or hit.seq in self._offered_whole:
            return []
        if hit.seq not in self._offered_in_part:
            unit = _uncuttable_unit(self._ledger, piece, self._request.filters.as_of)
            if unit:
                self._offered_whole.update(part.record.seq for part in unit)
                return unit
        self._offered_in_part.add(hit.seq)
        return [_excerpt(piece, self._terms, self._request.query) if offer.is_excerpt else piece]

    def _in_order_of_value(self) -> list[Offer]:
        ranking = self._request.ranking
        odds = (np.array([hit.score for hit in self._hits]) ** ODDS_POWER).tolist()
        if not ranking.fills_by_value_per_token:
            return [Offer(number, False, value / _BRIEF_TOKENS) for number, value in enumerate(odds)]
        return by_value_per_token(odds, [hit.tokens for hit in self._hits], ranking.least_excerpted_tokens)

    def _read_page(self) -> None:
        page = [self._hits[offer.hit] for offer in self._offers[self._next : self._next + _PAGE_HITS]]
        unread = list({hit: None for hit in page if hit.address not in self._chunks})
        self._chunks |= {piece.address: piece for piece in read_chunks(self._ledger, unread)}


class _PassageOffers:
    """Code, documents, mails and commits are offered as passages: each in brief, and then step by step longer."""

    def __init__(self, ledger: ReadTransaction, request: PackRequest, recall: Recall, hits: Sequence[Hit]) -> None:
        self._ledger = ledger
        self._request = request
        self._recall = recall
        self._config = request.ranking
        self._hits = hits
        self._briefs = _in_order_of_briefs(hits, request.ranking)
        self._best_log_odds = max(map(_log_odds, hits), default=0.0)
        self._next_brief = 0
        self._begun = 0
        self._begun_records: set[int] = set()
        self._sources: dict[int, list[RecordText]] = {}
        self._offered_whole: set[int] = set()
        # The passages that can still grow: the next step's cost in log odds, the passage's place, and its pieces.
        self._growing: list[tuple[float, int, Iterator[Piece]]] = []

    def next_value(self) -> float:
        log_odds = max(self._of_next_brief(), self._of_next_step())
        return log_odds + math.log(_BRIEF_SHARE / _BRIEF_TOKENS)

    def take(self) -> list[Piece]:
        if self._of_next_brief() >= self._of_next_step():
            return self._begin()
        cost, place, pieces = heapq.heappop(self._growing)
        piece = next(pieces, None)
        if piece is None:
            return []
        step_cost = self._config.best_step_cost if place == 0 else self._config.step_cost
        heapq.heappush(self._growing, (cost + step_cost, place, pieces))
        return [piece]

    def _of_next_brief(self) -> float:
        if self._next_brief == len(self._briefs):
            return -math.inf
        return self._briefs[self._next_brief][0]

    def _of_next_step(self) -> float:
        if not self._growing:
            return -math.inf
        log_odds = -self._growing[0][0]
        return log_odds if log_odds >= self._best_log_odds - self._config.step_most_behind else -math.inf

    def _begin(self) -> list[Piece]:
        _, hit = self._briefs[self._next_brief]
        self._next_brief += 1
        log_odds = _log_odds(hit) - self._config.place_cost * self._begun
        source = self._source_of(hit)
        if source is None or hit.seq in self._offered_whole:
            return []
        template = Piece(
            source.record,
            "",
            hit.position,
            score=hit.score,
            link=hit.link,
            is_passage=True,
            names_author=hit.has_author,
        )
        unit = _uncuttable_unit(self._ledger, template, self._request.filters.as_of)
        if unit:
            self._offered_whole.update(part.record.seq for part in unit)
            return unit
        passage = passage_at(source, hit.position, self._recall.names, self._value_of)
        if passage is None:
            return []
        in_record = {other.position for other in self._hits[:_PAGE_HITS] if other.seq == hit.seq}
        pieces = growing_pieces(passage, template, self._terms_in, in_record)
        brief = next(pieces, None)
        if brief is None or self._says_nothing(brief, hit):
            return []
        is_first_of_record = hit.seq not in self._begun_records
        if is_first_of_record and not hit.link and self._is_behind(hit, self._config.pointer_behind):
            pointer = pointer_to(passage, template, self._terms_in)
            if pointer and len(pointer.text) < len(brief.text):
                pieces = chain([brief], pieces)
                brief = pointer
        heapq.heappush(self._growing, (self._config.first_step_cost - log_odds, self._begun, pieces))
        self._begun += 1
        self._begun_records.add(hit.seq)
        return [brief]

    def _is_behind(self, hit: Hit, log_odds: float) -> bool:
        """Whether the hit is more than `log_odds` below the best one."""
        return _log_odds(hit) < self._best_log_odds - log_odds

    def _says_nothing(self, brief: Piece, hit: Hit) -> bool:
        """Whether a weak hit's brief form has no word of the query, and is a stray line or not its file's first."""
        is_weak = self._is_behind(hit, _WEAK_BEHIND)
        if not is_weak or not hit.in_repository or hit.link or self._terms_in(brief.text):
            return False
        return len(brief.text) < _STRAY_CHARS or hit.seq in self._begun_records

    def _source_of(self, hit: Hit) -> RecordText | None:
        """None if the caller may no longer read the record."""
        sources = self._sources.setdefault(hit.seq, [])
        first = max(hit.position - _REACH_CHUNKS, 0)
        last = hit.position + _REACH_CHUNKS
        # The stretches that are read of one record don't overlap, and so neither do their passages.
        for source in sources:
            end = source.first_position + len(source.chunks)
            if source.first_position <= hit.position < end:
                return source
            if end <= hit.position:
                first = max(first, end)
            else:
                last = min(last, source.first_position - 1)
        found = self._ledger.chunk_range(hit.seq, first, last)
        if found is None:
            return None
        record, chunks = found
        sources.append(RecordText(record, first, chunks))
        return sources[-1]

    def _terms_in(self, text: str) -> dict[int, float]:
        terms = self._recall.terms
        return {term: terms[term] for _, term in matches_in(text, terms, self._request.query)}

    def _value_of(self, text: str) -> float:
        return sum(self._terms_in(text).values())


def _log_odds(hit: Hit) -> float:
    return ODDS_POWER * math.log(max(hit.score, 1e-9))


def _in_order_of_briefs(hits: Sequence[Hit], config: RankingConfig) -> list[tuple[float, Hit]]:
    """The hits that are worth a passage, each with the log odds at which its brief form is offered."""
    best = max(map(_log_odds, hits), default=0.0)
    records: set[int] = set()
    briefs = []
    for place, hit in enumerate(hits):
        if hit.seq not in records and len(records) < config.leading_records:
            # The best hit's record may be the wrong one, so the next few are named before any passage grows.
            value = _log_odds(hit) + config.leading_gain
        else:
            value = _log_odds(hit) - config.place_cost * place
            if not hit.in_repository and hit.seq in records:
                value += config.leading_gain  # This undoes the loss that ranking gives a record's further chunks.
        # Outside a repository odds lie further apart, and a runner-up often answers in other words.
        is_runner_up = not hit.in_repository and hit.seq not in records and len(records) < _RUNNERS_UP
        records.add(hit.seq)
        if is_runner_up or value >= best - config.passage_most_behind:
            briefs.append((value, hit))
    return sorted(briefs, key=lambda brief: -brief[0])


def _uncuttable_unit(ledger: ReadTransaction, piece: Piece, as_of: int | None) -> list[Piece]:
    """A whole decision, whose rejected options would mislead alone, or all sides of a contested fact."""
    record = piece.record
    if record.status == "contested":
        versions = ledger.history(record.key)
        records = [side for side in versions if side.seq == record.seq or _is_rival(side, record, as_of)]
    elif record.kind == "decision":
        records = ledger.at([record.seq])
    else:
        return []
    if sum(len(each.text) for each in records) > LONGEST_UNIT_CHARS:
        return []
    return [Piece(each, each.text, score=piece.score, link=piece.link, is_record=True) for each in records]


def _is_rival(side: Record, hit: Record, as_of: int | None) -> bool:
    is_other_runs_scratch = side.kind == "scratch" and (hit.kind, hit.run) != (side.kind, side.run)
    if side.status != "contested" or is_other_runs_scratch:
        return False
    if as_of is None:
        return True
    had_expired = side.valid_until is not None and to_micros(side.valid_until) <= as_of
    return to_micros(side.time) <= as_of and not had_expired


def _excerpt(piece: Piece, terms: dict[int, float], query: str) -> Piece:
    text = piece.text
    start, end = best_stretch(text, terms, query)
    if end - start > _LARGEST_EXCERPT_SHARE * len(text):
        return piece
    line = None if piece.line is None else piece.line + text.count("\n", 0, start)
    elided = bool(text[:start].strip()), bool(text[end:].strip())
    return replace(piece, text=text[start:end], line=line, tokens=None, elided=elided)
