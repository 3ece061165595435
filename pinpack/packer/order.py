"""The order in which a pack's recalled pieces are read."""

from collections.abc import Sequence
from datetime import datetime

from pinpack.core.records import Record
from pinpack.packer.pieces import Piece
from pinpack.packer.render import group_of


def in_reading_order(pieces: Sequence[Piece]) -> list[tuple[Piece, ...]]:
    """Group the pieces by source and heading, with the strongest last, next to the question.

    Inside a group they are in order of time. Pieces that adjoin in their record form one run, which becomes one item.
    """
    best_score: dict[object, float] = {}
    strand_start: dict[object, tuple[datetime, int]] = {}
    for piece in pieces:
        record = piece.record
        for part in (group_of(record), record.source):
            best_score[part] = max(best_score.get(part, 0.0), piece.score or 0.0)
        strand = _strand_of(record)
        moment = record.time, record.seq
        strand_start[strand] = min(strand_start.get(strand, moment), moment)

    def place(piece: Piece) -> tuple[object, ...]:
        record = piece.record
        group = group_of(record)
        within_group = strand_start[_strand_of(record)], record.time, record.seq, piece.position
        return best_score[record.source], record.source, best_score[group], group, *within_group

    runs: list[list[Piece]] = []
    for piece in sorted(pieces, key=place):
        if runs and adjoin(runs[-1][-1], piece):
            runs[-1].append(piece)
        else:
            runs.append([piece])
    return [tuple(run) for run in runs]


def adjoin(first: Piece, second: Piece) -> bool:
    """Whether `second` goes on where `first` ends, in the same part of the same record."""
    if first.is_passage or second.is_passage or first.same_words or second.same_words:
        return False
    is_next = second.address == (first.record.seq, first.position + 1)
    return is_next and first.locator == second.locator and not first.elided[1] and not second.elided[0]


def _strand_of(record: Record) -> object:
    """A strand is one day of one thread. It stays together, though other threads ran at the same time."""
    return group_of(record), record.day, record.thread or record.seq
