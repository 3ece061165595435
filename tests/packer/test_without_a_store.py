"""The packer's steps, given plain values."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinpack.core.errors import BudgetTooSmall
from pinpack.core.fates import Fate
from pinpack.core.records import Record
from pinpack.core.tokens import count_tokens
from pinpack.packer.assemble import assemble, frame_of
from pinpack.packer.notices import DEGRADED, MORE_PINS, STANDING_LEFT_OUT
from pinpack.packer.pieces import Budget, Earlier, Piece
from pinpack.packer.pins import all_pins, page_of_pins


def in_chars(size):
    return Budget(10**6, max_size=size)


AMPLE = in_chars(5000)
NOTHING_EARLIER = Earlier()
RECORD = Record(
    seq=1,
    key="k",
    version=1,
    status="current",
    kind="fact",
    source="wiki",
    author="Ann",
    run=None,
    thread=None,
    time=datetime(2024, 1, 1, tzinfo=UTC),
    title=None,
    url=None,
    readers=None,
    valid_until=None,
    standing=False,
    text="",
)
TEXTS = st.lists(st.text("ab \n", min_size=1, max_size=200), max_size=12)


def piece(seq, text, **fields):
    return Piece(replace(RECORD, **{"seq": seq, "key": f"k{seq}", "text": text} | fields), text, score=1.0)


def pack(budget, pins=(), standing=(), hits=(), earlier=NOTHING_EARLIER):
    frame = frame_of(all_pins(pins, budget, earlier), list(standing), budget)
    fill = frame.start_fill()
    for hit in hits:
        fill.offer(hit)
    fill.finish()
    return assemble(frame, fill)


@given(TEXTS, TEXTS, TEXTS, st.integers(1, 1500))
def test_a_pack_fits_and_has_every_pin_or_is_refused(pin_texts, standing_texts, hit_texts, size):
    pins = [piece(seq, text) for seq, text in enumerate(pin_texts, 1)]
    standing = [piece(seq, text) for seq, text in enumerate(standing_texts, 100)]
    hits = [piece(seq, text) for seq, text in enumerate(hit_texts, 200)]
    try:
        layout = pack(Budget(size), pins, standing, hits)
    except BudgetTooSmall as error:
        size = error.needed
        layout = pack(Budget(size), pins, standing, hits)
    assert count_tokens(layout.text) <= size
    assert [item.text for item in layout.items if item.section == "pinned"] == pin_texts
    assert [item.citation for item in layout.items] == list(range(1, len(layout.items) + 1))
    packed = {seq for (seq, _), fate in layout.fates.items() if fate is Fate.PACKED}
    assert packed == {item.seq for item in layout.items if item.section == "recalled"}


def test_each_hit_that_had_room_gets_its_fate():
    excerpt = replace(piece(3, "A part."), elided=(True, False))
    hits = [piece(1, "Whole."), piece(2, "WHOLE."), excerpt, piece(4, "Shown before."), piece(5, "x" * 9000)]
    layout = pack(AMPLE, hits=hits, earlier=Earlier(citations=7, chunks=frozenset({(4, 0)})))
    assert layout.fates == {
        (1, 0): Fate.PACKED,
        (2, 0): Fate.REPEAT,
        (3, 0): Fate.EXCERPTED,
        (4, 0): Fate.SHOWN_EARLIER,
    }
    assert [(item.citation, item.seq) for item in layout.items] == [(8, 1), (9, 3)]


@pytest.mark.parametrize("status", ["replaced", "retired", "contested"])
def test_a_pin_that_was_overtaken_gets_a_notice(status):
    layout = pack(AMPLE, pins=[piece(1, "Holds."), piece(2, "Overtaken.", status=status)])
    (notice,) = layout.notices
    assert (notice.kind, notice.citations) == (status, (2,))
    assert notice.text in layout.blocks[-1].text


def test_standing_records_past_their_share_are_left_out_with_a_notice():
    layout = pack(in_chars(1000), standing=[piece(seq, "x" * 300) for seq in (1, 2)])
    assert ([item.seq for item in layout.items], layout.notices) == ([1], (STANDING_LEFT_OUT,))


def test_a_page_says_that_more_pins_follow():
    budget = in_chars(900)
    page = page_of_pins([piece(seq, "x" * 300) for seq in (2, 4, 6)], budget, NOTHING_EARLIER)
    assert (page.next_min_seq, frame_of(page, [], budget).notices) == (6, (MORE_PINS,))


def test_an_optional_notice_is_added_only_if_it_fits():
    frame = frame_of(all_pins([], AMPLE, NOTHING_EARLIER), [], AMPLE)
    assert frame.with_notice(DEGRADED).notices == (DEGRADED,)
    full = replace(frame, budget=in_chars(len(frame.layout.text)))
    assert full.with_notice(DEGRADED).notices == ()
