"""A pack's blocks as a provider's message content, with cache breakpoints where a later request is likely to hit."""

from collections.abc import Sequence
from typing import Any

from pinpack.core.errors import InvalidInput

MOST_BREAKPOINTS = 4
LOOKBACK_BLOCKS = 20
# Between two packs of a conversation stand a question and an answer. Two more blocks are allowed for.
_BLOCKS_BETWEEN = 4


def breakpoints_in(sections: Sequence[str], most: int, lookback: int, *, appended: bool) -> set[int]:
    """The blocks that get a breakpoint.

    `appended` says that the pack stays in the conversation, so that the next request begins with all of it.
    """
    is_most_valid = isinstance(most, int) and 0 <= most <= MOST_BREAKPOINTS
    is_lookback_valid = isinstance(lookback, int) and lookback >= 1
    if not is_most_valid or not is_lookback_valid:
        raise InvalidInput(f"breakpoints must be from 0 to {MOST_BREAKPOINTS}, and lookback at least 1.")
    stable = [at for at, section in enumerate(sections) if section in ("standing", "pinned")]
    standing = [at for at in stable if sections[at] == "standing"]
    last = len(sections) - 1
    # A provider looks back only `lookback` blocks from a breakpoint, so a long pack needs breakpoints in between.
    if appended:
        wanted = [last]
        if last + _BLOCKS_BETWEEN >= lookback:
            wanted.append(0)
        wanted += stable[-1:]
    else:
        in_between = stable[::-lookback][1:]
        wanted = [*stable[-1:], *standing, *in_between]
    without_repeats = list(dict.fromkeys(wanted))
    return set(without_repeats[:most])


def message_content(
    texts: Sequence[str], breakpoints: set[int], part_type: str, field: str, value: dict[str, str]
) -> list[Any]:
    """One part for each text. The parts at `breakpoints` also have `field` set to `value`."""
    parts: list[dict[str, Any]] = [{"type": part_type, "text": text} for text in texts]
    for at in breakpoints:
        parts[at][field] = dict(value)
    return parts
