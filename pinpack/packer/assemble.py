"""A whole pack. The budget goes to pins, then to standing records up to a share, then to recall."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pinpack.core.fates import Fate
from pinpack.core.tokens import count_tokens
from pinpack.packer.fill import Fill
from pinpack.packer.notices import STANDING_LEFT_OUT, Notice
from pinpack.packer.order import in_reading_order
from pinpack.packer.pieces import Address, Budget, Earlier, Layout, Piece
from pinpack.packer.pins import Pins
from pinpack.packer.render import OPENING, note_of, render_closing, render_entry, render_section

STANDING_SHARE = 0.5


@dataclass(frozen=True, slots=True)
class Frame:
    """All of a pack but its recalled section. A frame always fits its budget."""

    head: Layout
    """The header, the standing records and the pins."""
    notices: tuple[Notice, ...]
    budget: Budget
    earlier: Earlier

    @property
    def layout(self) -> Layout:
        return self.head + render_closing(self.notices)

    def with_notice(self, notice: Notice) -> "Frame":
        """The frame with one more notice, or as it is if there is no room for that."""
        longer = replace(self, notices=(*self.notices, notice))
        return longer if self.budget.holds(longer.layout.text) else self

    def start_fill(self, most_tokens: int | None = None) -> Fill:
        room = self.budget.less(self.layout.text)
        if most_tokens is not None:
            room = replace(room, tokens=min(room.tokens, most_tokens))
        return Fill(room, [entry.pieces[0] for entry in self.head.entries])


def frame_of(pins: Pins, standing: Sequence[Piece], budget: Budget) -> Frame:
    """`pins` must fit by themselves. Standing records give way to them, the newest first."""
    earlier = pins.earlier
    unseen = _not_shown_earlier(standing, earlier)
    kept = _standing_within_share(unseen, budget)
    while True:
        head = OPENING + render_section([(piece,) for piece in kept], "standing", earlier.citations + 1)
        pinned, notices = pins.render(earlier.citations + len(kept) + 1)
        frame = Frame(head + pinned, tuple(notices), budget, earlier)
        if not kept or budget.holds(frame.layout.text):
            break
        kept.pop()
    return frame.with_notice(STANDING_LEFT_OUT) if len(kept) < len(unseen) else frame


def room_beside_standing(standing: Sequence[Piece], budget: Budget, earlier: Earlier) -> Budget:
    unseen = _not_shown_earlier(standing, earlier)
    runs = [(piece,) for piece in _standing_within_share(unseen, budget)]
    return budget.less(render_section(runs, "standing", earlier.citations + 1).text)


def _not_shown_earlier(standing: Sequence[Piece], earlier: Earlier) -> list[Piece]:
    return [piece for piece in standing if piece.record.seq not in earlier.leading]


def _standing_within_share(pieces: Sequence[Piece], budget: Budget) -> list[Piece]:
    """The oldest that fit. Neither query nor pins have a say, so the section keeps its bytes from pack to pack."""
    tokens_left = budget.tokens * STANDING_SHARE
    size_left = (budget.max_size or math.inf) * STANDING_SHARE
    kept: list[Piece] = []
    for piece in sorted(pieces, key=lambda piece: (piece.record.time, piece.record.key)):
        previous = kept[-1].record if kept else None
        text = render_entry(piece, "standing", len(kept) + 1, previous, note_of(piece, {}))
        if budget.size(text) > size_left:
            continue
        tokens = count_tokens(text)
        if tokens <= tokens_left:
            kept.append(piece)
            tokens_left -= tokens
            size_left -= budget.size(text)
    return kept


def assemble(frame: Frame, fill: Fill | None) -> Layout:
    """Put the pieces that the fill chose into the frame."""
    if fill is None:
        return frame.layout
    # What a conversation already holds took its room in the fill, and is left out only now. So a follow-up brings what
    # its query needs, and not the next best pieces until the budget is full.
    shown_earlier = [piece for piece in fill.chosen.values() if frame.earlier.has(piece)]
    pieces = [piece for piece in fill.chosen.values() if not frame.earlier.has(piece)]

    first_citation = frame.earlier.citations + len(frame.head.entries) + 1
    closing = render_closing(frame.notices)
    # Tokens don't add up exactly across joins, so the whole text is counted, and the weakest piece goes until it fits.
    while True:
        layout = frame.head + render_section(in_reading_order(pieces), "recalled", first_citation) + closing
        if not pieces or frame.budget.holds(layout.text):
            break
        pieces.pop()

    fates = dict.fromkeys(fill.repeats, Fate.REPEAT)
    for piece in pieces:
        fates |= _fates_of(piece, Fate.PACKED, Fate.EXCERPTED)
    for piece in shown_earlier:
        fates |= _fates_of(piece, Fate.SHOWN_EARLIER, Fate.SHOWN_EARLIER)
    has_all_chosen = len(pieces) + len(shown_earlier) == len(fill.chosen)
    return replace(layout, fates=fates, has_room_to_spare=has_all_chosen and not fill.has_refused and not fill.is_full)


def _fates_of(piece: Piece, if_whole: Fate, if_partial: Fate) -> dict[Address, Fate]:
    whole, partial = piece.shown_chunks()
    seq = piece.record.seq
    fates = {piece.address: if_partial if piece.is_excerpt else if_whole}
    fates |= {(seq, position): if_whole for position in whole}
    return fates | {(seq, position): if_partial for position in partial}
