"""A snapshot: everything besides the request that decides a pack's bytes."""

from dataclasses import dataclass

from pinpack.core.errors import InvalidInput
from pinpack.core.hashing import opaque_id

_INSTANT_LIMIT_MICROS = 2**57
"""Beyond the year 6500. A later instant is a mistake, and might not fit a datetime."""


@dataclass(frozen=True, slots=True)
class Snapshot:
    head_seq: int
    covered_seq: int
    """Every record up to this one had its vectors."""
    instant_micros: int
    rules_version: int
    store_hash: int
    """A hash of the store's id, model and number of compactions. A snapshot with another hash can't be replayed."""
    head_hash: int = 0
    """A hash of when the record at `head_seq` was written, or 0. It differs if a failover gave the `seq` out again."""
    urgent_seq: int = 0
    """The urgent records up to this one had their vectors too. It is 0 unless it is beyond `covered_seq`."""

    def __str__(self) -> str:
        numbers = [self.head_seq, self.covered_seq, self.instant_micros, self.rules_version, self.store_hash]
        if self.head_hash or self.urgent_seq:
            numbers.append(self.head_hash)
        if self.urgent_seq:
            numbers.append(self.urgent_seq)
        return "s" + "-".join(f"{number:x}" for number in numbers)

    @classmethod
    def parse(cls, text: object) -> "Snapshot":
        invalid = InvalidInput(f"{text!r} is not a snapshot. Pass the `snapshot` of an earlier pack, unchanged.")
        if not isinstance(text, str) or not text.startswith("s"):
            raise invalid
        try:
            numbers = [int(part, 16) for part in text[1:].split("-")]
            snapshot = cls(*numbers)
        except (TypeError, ValueError):
            raise invalid from None
        is_ahead = max(snapshot.covered_seq, snapshot.urgent_seq) > snapshot.head_seq
        if is_ahead or snapshot.instant_micros >= _INSTANT_LIMIT_MICROS:
            raise invalid
        return snapshot


def head_hash_of(store_id: str, written_micros: int | None) -> int:
    """0 for a record that is erased, since erasure ends no snapshot.

    The store's id keeps a caller from working out when a record that it can't read was written.
    """
    return 0 if written_micros is None else opaque_id(store_id, written_micros) & 0xFFFFFF


def store_hash_of(store_id: str, model: str, compactions: int) -> int:
    return opaque_id(store_id, model, compactions) & 0xFFFFFFFF
