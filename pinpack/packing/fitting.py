"""Fitting a pack to a budget that is not in o200k tokens: one with a margin, or one that the caller's function counts.

That function may be a request to a provider. So the pack is made in o200k tokens, and only whole packs are counted.
"""

import math
from dataclasses import replace
from functools import cache, partial
from typing import Protocol

from pinpack.core.errors import BudgetTooSmall, InvalidInput
from pinpack.core.tokens import Tokenizer, count_tokens
from pinpack.packer.pack import Pack

# After each count but the last, the next pack aims at this share of the budget. A pack of all the pins may be counted
# once more at the end.
_AIMS = (0.99, 0.93, 0.75)
# A pack of all the pins is tried only if they fit in this many times the size of the fitted pack.
_FURTHEST_PINS = 1.3
# A pack that fits is kept if it fills this share of the budget, or if the next would grow by less than this factor.
_FULL_ENOUGH = 0.9
_LEAST_USEFUL_GROWTH = 1.05
# One try is at most this many times as large as the try before it.
_LARGEST_GROWTH = 20


class Make(Protocol):
    def __call__(self, tokens: int, *, all_pins: bool = False, any_size: bool = False) -> Pack:
        """The pack for a budget in o200k tokens.

        With `all_pins` it is made under `overflow="error"`, and with `any_size` without `max_chars` or `max_bytes`.
        """


def fitted(make: Make, budget: int, margin: float | None, count: Tokenizer) -> Pack:
    """The pack that is returned is always the last one that was made."""
    kept_share = 1 - (margin or 0)
    usable = max(math.floor(budget * kept_share), 1)
    try:
        return make(usable) if count is count_tokens else _fitted_by_count(make, usable, count)
    except BudgetTooSmall as error:
        if not margin or error.needed <= usable:
            raise
        needed = math.ceil(error.needed / kept_share)
        if math.floor(needed * kept_share) < error.needed:  # The division was rounded down.
            needed += 1
        raise _too_small(f"{error.needed:,} tokens, or {needed:,} with the margin", budget, needed) from error


def _fitted_by_count(make: Make, budget: int, count: Tokenizer) -> Pack:
    @cache
    def tokens_in(text: str) -> int:
        tokens = count(text)
        if not isinstance(tokens, int):
            raise InvalidInput(f"tokenizer must give the number of tokens in a text, and gave {type(tokens).__name__}.")
        return tokens

    # Each size at which a pack has fitted, with that pack's count.
    fitting: dict[int, int] = {}
    incomplete_sizes = set()
    wanted = budget
    for aim in (*_AIMS, None):
        if aim is None and not fitting:
            wanted = 1  # The last count is of the smallest pack, since only that can show that none fits.
        try:
            size, pack = _at_least(make, wanted)
        except BudgetTooSmall as error:  # Its characters are over the limit, and its `needed` is in o200k tokens.
            _, smallest = _at_least(partial(make, any_size=True), 1)
            raise BudgetTooSmall(str(error), tokens_in(smallest.text)) from None
        tokens = tokens_in(pack.text)
        is_smallest = size > wanted
        if not pack.complete and all(item.section != "recalled" for item in pack.items):
            incomplete_sizes.add(size)
        is_unchanged = tokens in fitting.values()
        if tokens <= budget:
            fitting[size] = tokens
        elif is_smallest:
            break
        if aim is None or is_unchanged:
            break
        wanted = int(pack.tokens * budget * aim / max(tokens, 1))
        wanted = min(max(wanted, 1), size * _LARGEST_GROWTH)
        is_good_enough = tokens >= _FULL_ENOUGH * budget or wanted < size * _LEAST_USEFUL_GROWTH
        if tokens <= budget and is_good_enough:
            break

    if not fitting:
        raise _too_small(f"{tokens:,} tokens", budget, tokens)
    best_size = max(fitting, key=lambda size: (fitting[size], size))
    if best_size not in incomplete_sizes:
        return replace(pack if best_size == size else make(best_size), tokens=fitting[best_size])
    # The estimate may have cost the last few pins, which must be there if they fit.
    if make(int(best_size * _FURTHEST_PINS)).complete:
        _, pack = _at_least(partial(make, all_pins=True), 1)
        tokens = tokens_in(pack.text)
        if tokens <= budget:
            return replace(pack, tokens=tokens)
    return replace(make(best_size), tokens=fitting[best_size])


def _at_least(make: Make, size: int) -> tuple[int, Pack]:
    """The pack of that size or, if there is none, the smallest pack with its size."""
    while True:
        try:
            return size, make(size)
        except BudgetTooSmall as error:
            if error.needed <= size:  # It is too large in characters or bytes.
                raise
            size = error.needed


def _too_small(shortfall: str, budget: int, needed: int) -> BudgetTooSmall:
    return BudgetTooSmall(
        f"What this pack must hold takes {shortfall}, and the budget is {budget:,}. Raise budget to {needed}, "
        'raise min_seq, pin one run only with run=, or use overflow="page" or overflow="newest".',
        needed,
    )
