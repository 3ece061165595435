"""When a version of a record is in force. Who may read it is decided in `access.py`.

The ledger applies these functions to single rows, and retrieval applies them to whole columns of its catalog.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from pinpack.core.access import OWNER_TRUST

IN_FORCE = ("current", "contested")
"""The statuses of a version that still holds."""


def is_in_force(*, is_void: Any, is_superseded: Any, has_expired: Any) -> Any:
    """Whether a version still holds. The arguments are booleans, or NumPy arrays of them.

    A version is void if it lost its conflict or marks a removal. It is superseded once a later version of its key
    has won or has removed the key; the sides of a contest don't supersede each other.
    """
    # `^ True` negates both, where `not` refuses an array and `~` turns a boolean into a number.
    return (is_void | is_superseded | has_expired) ^ True


class Write(NamedTuple):
    """What decides whether one record outdates another. Authors may be given by name or by number."""

    seq: int
    time: int
    author: str | int
    trust: int


def outdates(replacement: Write, replaced: Iterable[Write]) -> bool:
    """Whether a record that names another key in `replaces` outdates the versions in force there.

    A contest is outdated as a whole or not at all.
    """
    return all(_outdates_version(replacement, version) for version in replaced)


def _outdates_version(new: Write, old: Write) -> bool:
    # The writer's right to replace was checked only against the versions that existed at the time.
    had_the_right = old.seq < new.seq or new.trust == OWNER_TRUST or new.author == old.author
    is_later = (new.time, new.seq) > (old.time, old.seq)
    return had_the_right and is_later
