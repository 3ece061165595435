"""Packs and items as the plain JSON that frameworks keep beside a text."""

from typing import Any

import msgspec

from pinpack.packer.pack import Item, Pack

_PACK_FIELDS = ("id", "tokens", "head_seq", "complete", "next_min_seq", "degraded", "snapshot")
_ITEM_FIELDS_LEFT_OUT = ("text", "contributions")


def item_metadata(item: Item) -> dict[str, Any]:
    fields = msgspec.to_builtins(item)
    return {name: value for name, value in fields.items() if name not in _ITEM_FIELDS_LEFT_OUT}


def pack_metadata(pack: Pack) -> dict[str, Any]:
    metadata = {name: getattr(pack, name) for name in _PACK_FIELDS}
    metadata["items"] = [item_metadata(item) for item in pack.items]
    return metadata
