"""A catalog as a file, which loads many times as fast as the ledger's rows do."""

import logging
import zlib
from pathlib import Path

import msgspec
from msgspec import msgpack

from pinpack.ledger.history import Bookmark
from pinpack.retrieval.visibility.catalog import Catalog

# Raise this when a column or its meaning changes. Older files are then passed over.
_FORMAT = 4
_CRC_BYTES = 4

log = logging.getLogger("pinpack")


class _Stored(msgspec.Struct):
    format: int
    store_id: str
    bookmark: Bookmark
    tables: dict[str, dict[str, memoryview]]
    numberings: dict[str, list[str | int | tuple[str | bool | None, ...] | None]]


def save_catalog(file: Path, catalog: Catalog, store_id: str, bookmark: Bookmark) -> None:
    tables = {name: table.to_buffers() for name, table in catalog.tables().items()}
    numberings = {name: numbering.values for name, numbering in catalog.numberings().items()}
    contents = msgpack.encode(_Stored(_FORMAT, store_id, bookmark, tables, numberings))
    with file.open("wb") as stream:
        stream.write(zlib.crc32(contents).to_bytes(_CRC_BYTES))
        stream.write(contents)


def load_catalog(file: Path, store_id: str) -> tuple[Catalog, Bookmark] | None:
    """None if the file is missing or damaged, or is of another store or release."""
    try:
        contents = memoryview(file.read_bytes())
        if zlib.crc32(contents[_CRC_BYTES:]) != int.from_bytes(contents[:_CRC_BYTES]):
            log.debug("The catalog's file is damaged, so the catalog is read from the ledger.")
            return None
        stored = msgpack.decode(contents[_CRC_BYTES:], type=_Stored)
    except (OSError, msgspec.DecodeError) as error:
        log.debug("The catalog is read from the ledger: %s", type(error).__name__)
        return None
    if (stored.format, stored.store_id) != (_FORMAT, store_id):
        return None
    catalog = Catalog()
    for name, table in catalog.tables().items():
        table.append_buffers(stored.tables[name])
    for name, numbering in catalog.numberings().items():
        numbering.add_new(stored.numberings[name])
    catalog.index_names()
    catalog.head_seq = stored.bookmark.head_seq
    return catalog, stored.bookmark
