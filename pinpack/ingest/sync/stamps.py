"""The stamp that the store remembers for an item. The item is read again when that changes.

A stamp is a hash of the readers' versions and the settings that the item was read with, then its source's own stamp,
then any encoding that was given. Its first character is replaced to mark an item that wasn't read whole.
"""

from pinpack.ingest.sources.protocol import Item

SETTINGS_HASH_CHARS = 16
_BEFORE_ENCODING = " encoding="
_READ_AGAIN = "?"
_FAILED_FOR_GOOD = "!"


def stamp_of(settings_hash: str, item: Item, encoding: str | None) -> str:
    stamp = settings_hash + item.stamp
    return stamp + _BEFORE_ENCODING + encoding if encoding else stamp


def to_read_again(stamp: str) -> str:
    return _READ_AGAIN + stamp[1:]


def failed_for_good(stamp: str) -> str:
    return _FAILED_FOR_GOOD + stamp[1:]


def has_failed_for_good(stamp: str) -> bool:
    return stamp.startswith(_FAILED_FOR_GOOD)


def is_current(known_stamp: str, stamp: str) -> bool:
    return known_stamp in (stamp, failed_for_good(stamp))


def kept_encoding(known_stamp: str, item: Item) -> str | None:
    """A file keeps the encoding that it was given until it is edited."""
    earlier_stamp, _, encoding = known_stamp[SETTINGS_HASH_CHARS:].partition(_BEFORE_ENCODING)
    return encoding if encoding and earlier_stamp == item.stamp else None
