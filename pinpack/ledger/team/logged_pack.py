"""An entry of the audit log. It names its items by `seq`, and holds none of their text."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec

from pinpack.core.access import Caller, owner_named


class Shown(msgspec.Struct, frozen=True, omit_defaults=True):
    """An item of a logged pack."""

    citation: int
    section: str
    seq: int
    chunks: tuple[int, ...] = ()
    """The positions of the record's chunks that the pack showed whole."""
    excerpts: tuple[int, ...] = ()
    """The positions of the chunks that it showed in part."""
    status: str = "current"
    """The record's status, as the pack showed it."""
    abridged: bool = False
    """The item is a pin whose middle was cut."""


@dataclass(frozen=True, slots=True)
class LoggedPack:
    id: str
    time: datetime
    caller: str
    groups: tuple[str, ...]
    is_owner: bool
    request: dict[str, Any]
    """The keywords of `pack`. With `snapshot`, they replay the pack."""
    snapshot: str
    tokens: int
    drawn_tokens: int
    """The size of the whole records that the items came from."""
    items: tuple[Shown, ...]
    chain: str
    """The id of the pack that began this chain of follow-ups."""
    notices: tuple[tuple[int, str], ...] = ()
    """What the pack said had become of earlier packs' items, by citation."""
    viewer: str | None = None
    """The admin who asked as this caller."""
    conversation: str | None = None
    """The conversation that the pack is a turn of. `request` has the `after` and the `min_seq` that it stood for."""
    idempotency_key: str | None = None


def caller_of(pack: LoggedPack) -> Caller:
    return owner_named(pack.caller, pack.groups) if pack.is_owner else Caller(pack.caller, pack.groups)
