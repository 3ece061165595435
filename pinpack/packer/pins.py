"""The pinned section: every pin, or one page of them."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from pinpack.core.errors import BudgetTooSmall
from pinpack.core.reserved_keys import telling_key
from pinpack.core.tokens import count_tokens
from pinpack.packer.escaping import shown_name
from pinpack.packer.notices import MORE_PINS, Notice, NoticeKind
from pinpack.packer.pieces import Budget, Earlier, Layout, Piece
from pinpack.packer.render import CONTESTED, OPENING, render_closing, render_section

# What a notice says of a pin that a later write has overtaken, by the pin's status.
_OVERTAKEN: dict[str, tuple[NoticeKind, str]] = {
    "replaced": ("replaced", "is outdated: it was replaced"),
    "retired": ("retired", "is outdated: it was removed at its source"),
    "contested": ("contested", "is contested, and not settled yet"),
}


@dataclass(frozen=True, slots=True)
class Pins:
    earlier: Earlier
    pieces: Sequence[Piece]
    next_min_seq: int | None = None
    left_out: Notice | None = None
    """What the pack says of the pins that it lacks."""

    def render(self, first_citation: int) -> tuple[Layout, list[Notice]]:
        """The section, and the notices that a pack with these pins must have."""
        notes, overtaken = _annotate(self.pieces, first_citation)
        notices = [*self.earlier.notices, *overtaken]
        if self.left_out:
            notices.append(self.left_out)
        runs = [(piece,) for piece in self.pieces]
        return render_section(runs, "pinned", first_citation, notes), notices

    @property
    def bare_text(self) -> str:
        """The smallest pack that holds these pins."""
        section, notices = self.render(self.earlier.citations + 1)
        return (OPENING + section + render_closing(notices)).text


def _annotate(pieces: Sequence[Piece], first_citation: int) -> tuple[dict[int, str], list[Notice]]:
    """The note in each pin's label, by `seq`, and the notices about pins that later writes have overtaken.

    A note says only how its record came in. What happens later is said in a notice, so that the pin keeps its bytes
    and stays in the prompt cache.
    """
    notes: dict[int, str] = {}
    overtaken: dict[int, tuple[NoticeKind, str]] = {}
    citation_of_key: dict[str, int] = {}
    for citation, piece in enumerate(pieces, first_citation):
        record = piece.record
        remarks = []
        if piece.is_abridged and not telling_key(record.key, record.thread, record.title):
            remarks.append(f"key {shown_name(record.key)}")
        if record.status == "lost":
            notes[record.seq] = "; ".join([*remarks, f"not current: it lost, as {record.reason}"])
            continue
        remarks += [f"replaces {shown_name(key)}" for key in record.replaces]
        if not piece.text:
            remarks.append("removed at its source")
        elif record.status != "current":
            overtaken[citation] = _OVERTAKEN[record.status]

        replaced = citation_of_key.get(record.key)
        is_replacement = bool(piece.text) and record.entered == "replacing"
        if record.entered == "contested":
            remarks.append(CONTESTED)
        elif is_replacement and replaced:
            remarks.append(f"replaces [{replaced}]")
            overtaken[replaced] = "replaced", f"is outdated: it was replaced by [{citation}]"
        elif is_replacement:
            remarks.append("replaces an earlier version")
        notes[record.seq] = "; ".join(remarks)
        citation_of_key[record.key] = citation
    notices = [Notice(kind, f"[{cited}] {words}.", (cited,)) for cited, (kind, words) in sorted(overtaken.items())]
    return notes, notices


def all_pins(pieces: Sequence[Piece], budget: Budget, earlier: Earlier) -> Pins:
    """Raises `BudgetTooSmall` unless they all fit."""
    pins = Pins(earlier, pieces)
    if not budget.holds(pins.bare_text):
        raise too_small(pins, budget, can_page=bool(pieces))
    return pins


def page_of_pins(pieces: Sequence[Piece], budget: Budget, earlier: Earlier) -> Pins:
    """The oldest of `pieces`, which don't all fit. If not even one does, it is cut, so that paging always advances."""
    first = pieces[0]

    def page(size: int) -> Pins:
        return Pins(earlier, pieces[:size], pieces[size].record.seq, MORE_PINS)

    def cut(chars: int) -> Pins:
        beginning = replace(first, text=first.text[:chars], cut=True)
        return Pins(earlier, [beginning], first.record.seq + 1, MORE_PINS if len(pieces) > 1 else None)

    fitting = largest_that_fits(page, len(pieces) - 1, budget) or largest_that_fits(cut, len(first.text) - 1, budget)
    if fitting:
        return fitting
    smallest = page(1) if len(pieces) > 1 else Pins(earlier, pieces)
    if len(first.text) > 1:
        smallest = min(smallest, cut(1), key=lambda pins: count_tokens(pins.bare_text))
    raise too_small(smallest, budget, can_page=False)


def largest_that_fits(pins_of_size: Callable[[int], Pins], most: int, budget: Budget) -> Pins | None:
    """The pins of the largest size, from 1 to `most`, that fits."""
    size = bisect_left(range(1, most + 1), True, key=lambda size: not budget.holds(pins_of_size(size).bare_text))
    return pins_of_size(size) if size else None


def too_small(pins: Pins, budget: Budget, *, can_page: bool) -> BudgetTooSmall:
    text = pins.bare_text
    needed = count_tokens(text)
    if needed > budget.tokens:
        shortfall = f"{needed:,} tokens, and the budget is {budget.tokens:,}"
        remedy = f"Raise budget to {needed}"
    else:
        unit, limit = ("characters", "max_chars") if budget.size is len else ("bytes", "max_bytes")
        shortfall = f"{budget.size(text):,} {unit}, and {limit} is {budget.max_size:,}"
        remedy = f"Raise {limit} to {budget.size(text)}"
    if not can_page:
        subject = "The smallest page of pins" if pins.pieces else "Even an empty pack"
        return BudgetTooSmall(f"{subject} takes {shortfall}. {remedy} or more.", needed)
    subject = "The pinned record needs" if len(pins.pieces) == 1 else f"The {len(pins.pieces):,} pinned records need"
    other_remedies = 'raise min_seq, pin one run only with run=, or use overflow="page" or overflow="newest"'
    return BudgetTooSmall(f"{subject} {shortfall}. {remedy}, {other_remedies}.", needed)
