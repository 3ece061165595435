"""Zeroing the unused middle of each b-tree page in a SQLite file. See https://www.sqlite.org/fileformat.html.

`secure_delete` zeroes a row where it is deleted. But when SQLite balances a tree it moves rows, and leaves copies in
the gap between a page's cell pointers and its cells. `VACUUM` removes those too, but stops all writes meanwhile.

No byte that SQLite reads is changed. The caller must see to it that no checkpoint writes to the file meanwhile, and
that it has no pointer-map pages, which come with `auto_vacuum`.
"""

import os
import struct
from collections.abc import Iterable
from pathlib import Path

MOST_PAGES = 2**25
"""Pages outside b-trees begin with a page number. The first byte of a number below this is never a b-tree's type."""

_HEADER_BYTES_BY_TYPE = {2: 12, 5: 12, 10: 8, 13: 8}
# The page's type, its number of cells, and where its cells begin.
_PAGE_HEADER = struct.Struct(">B2xHH")
_POINTER_BYTES = 2
_LOG_HEADER_BYTES = 32
_FRAME_HEADER_BYTES = 24


def zero_gaps(descriptor: int, page_bytes: int, pages: Iterable[int]) -> None:
    """Pages count from 1. The first begins with the file's header and holds only the schema, so it is left alone."""
    for number in pages:
        offset = (number - 1) * page_bytes
        page = os.pread(descriptor, page_bytes, offset) if number > 1 else b""
        if len(page) < page_bytes or page[0] not in _HEADER_BYTES_BY_TYPE:
            continue
        page_type, cells, end = _PAGE_HEADER.unpack_from(page)
        start = _HEADER_BYTES_BY_TYPE[page_type] + cells * _POINTER_BYTES
        gap = page[start : end or page_bytes]
        zeros = bytes(len(gap))
        if gap != zeros:
            os.pwrite(descriptor, zeros, offset + start)


def logged_pages(log: Path, page_bytes: int) -> set[int]:
    """The pages that a write-ahead log has frames of."""
    with log.open("rb", buffering=0) as file:
        frames = range(_LOG_HEADER_BYTES, log.stat().st_size, _FRAME_HEADER_BYTES + page_bytes)
        return {int.from_bytes(os.pread(file.fileno(), 4, offset)) for offset in frames}
