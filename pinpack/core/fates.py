"""What can become of a chunk that recall considered for a pack."""

from enum import StrEnum


class Fate(StrEnum):
    """Each member is also the string that says it in words."""

    PACKED = "packed"
    EXCERPTED = "packed as an excerpt"
    PINNED = "already pinned or standing"
    SHOWN_EARLIER = "shown in an earlier pack"
    REPEAT = "repeats text that is in the pack"
    NO_ROOM = "no room in the budget"
    TOO_WEAK = "too weak a match"
    OFF_TOPIC = "nothing in the store is on the query's topic"

    @property
    def is_packed(self) -> bool:
        return self in (Fate.PACKED, Fate.EXCERPTED)
