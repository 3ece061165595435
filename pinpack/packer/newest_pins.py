"""The pinned section under `overflow="newest"`: the newest pins that fit, with long ones cut in the middle."""

import re
from collections.abc import Sequence
from dataclasses import replace

from pinpack.core.records import Record
from pinpack.core.reserved_keys import telling_key
from pinpack.core.tokens import BYTES_PER_TOKEN, MOST_CHARS_PER_TOKEN, count_tokens
from pinpack.core.visibility import IN_FORCE
from pinpack.packer.notices import older_pins
from pinpack.packer.pieces import Budget, Earlier, Piece
from pinpack.packer.pins import Pins, largest_that_fits, too_small

# One pin may take this share of the pins' room, so that a long output doesn't push all the others out.
_SHARE_OF_ONE_PIN = 0.25
_NEVER_CUT_TOKENS = 200
_LEAST_KEPT_CHARS = 60
_MOST_NAMED_KEYS = 12
_TOKENS_PER_NAMED_KEY = 100
_LONGEST_NAMED_KEY_CHARS = 80
_KINDS_NAMED_FIRST = ("goal", "decision")
_BROKEN_LAST_WORD = re.compile(r"\s\S{0,30}\Z")
_BROKEN_FIRST_WORD = re.compile(r"\A\S{0,30}\s")


def room_for_one_pin(room: Budget, share: float = _SHARE_OF_ONE_PIN) -> Budget:
    part = room.share(share)
    max_size = None if part.max_size is None else max(part.max_size, _NEVER_CUT_TOKENS * BYTES_PER_TOKEN)
    return replace(part, tokens=max(part.tokens, _NEVER_CUT_TOKENS), max_size=max_size)


def abridged(piece: Piece, room: Budget) -> Piece:
    """The piece with about as much of its start and its end as the room holds, or as it is if it is no longer."""
    text = piece.text
    sample = text[: room.tokens * MOST_CHARS_PER_TOKEN]
    chars = len(sample) * room.tokens // max(count_tokens(sample), 1)
    if room.max_size is not None:
        chars = min(chars, len(sample) * room.max_size // max(room.size(sample), 1))
    chars = max(chars, _LEAST_KEPT_CHARS)
    if chars >= len(text):
        return piece
    start = _BROKEN_LAST_WORD.sub("", text[: chars - chars // 2])
    end = _BROKEN_FIRST_WORD.sub("", text[len(text) - chars // 2 :])
    gap = f"[… {len(text) - len(start) - len(end):,} characters cut; get has all of it …]"
    return replace(piece, text=f"{start}\n{gap}\n{end}", is_abridged=True)


def newest_pins(
    pieces: Sequence[Piece], older: Sequence[Record], room: Budget, budget: Budget, earlier: Earlier
) -> Pins:
    """`pieces` are the newest pins and `older` the rest, both newest first. Only a notice may go beyond `room`."""
    records = [*(piece.record for piece in pieces), *older]
    most_keys = min(room.tokens // _TOKENS_PER_NAMED_KEY, _MOST_NAMED_KEYS)
    shortened = [abridged(piece, room_for_one_pin(room)) for piece in pieces]

    def showing(shown: Sequence[Piece]) -> Pins:
        left_out = records[len(shown) :]
        unread = left_out or [piece.record for piece in shown if piece.is_abridged]
        notice = older_pins(len(left_out), _keys_to_name(left_out, most_keys)) if left_out else None
        return Pins(earlier, shown[::-1], unread[-1].seq if unread else None, notice)

    def all_cut_to(percent: int) -> Pins:
        longer = room_for_one_pin(room, _SHARE_OF_ONE_PIN + percent / 100)
        return showing([abridged(piece, longer) for piece in pieces])

    def newest_cut_to(percent: int) -> Pins:
        return showing([abridged(piece, room.share(percent / 100)) for piece in pieces[:1]])

    if not older and room.holds(showing(shortened).bare_text):
        return largest_that_fits(all_cut_to, 100, room) or showing(shortened)
    fitting = largest_that_fits(lambda size: showing(shortened[:size]), len(pieces), room)
    fitting = fitting or largest_that_fits(newest_cut_to, 100, room)
    if fitting:
        return fitting
    most_keys = 0
    if not budget.holds(showing([]).bare_text):
        raise too_small(showing([]), budget, can_page=False)
    return showing([])


def _keys_to_name(newest_first: Sequence[Record], most: int) -> list[str]:
    """Goals and decisions come first. Then come the oldest, since a run's brief and plan are written at its start."""
    keys: dict[str, None] = {}
    in_force = [record for record in reversed(newest_first) if record.status in IN_FORCE]
    for record in sorted(in_force, key=lambda record: record.kind not in _KINDS_NAMED_FIRST):
        if len(keys) == most:
            break
        if len(record.key) <= _LONGEST_NAMED_KEY_CHARS and telling_key(record.key, record.thread, title=None):
            keys[record.key] = None
    return list(keys)
