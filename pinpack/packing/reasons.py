"""The decisions and reasons that are linked to a file, for a pack that is `about` it."""

from collections.abc import Iterator

from pinpack.core.filters import passes
from pinpack.core.records import Record
from pinpack.core.reserved_keys import scope_of
from pinpack.ledger.lineage import reasons_for
from pinpack.ledger.read import ReadTransaction
from pinpack.ledger.rows import LATEST
from pinpack.packer.pieces import Piece
from pinpack.packing.offers import LONGEST_UNIT_CHARS
from pinpack.packing.request import PackRequest

_MOST_REASONS_OF_A_FILE = 6
_LONGEST_WHOLE_CHARS = 1500
# The file is not an item of the pack, so its link names no `seq`.
_UNCITED = 0


def reasons_about(ledger: ReadTransaction, request: PackRequest) -> Iterator[Piece]:
    for path in request.about or ():
        records = [record for record in reasons_for(ledger, path) if _is_wanted(record, request)]
        for record in records[:_MOST_REASONS_OF_A_FILE]:
            yield _piece_of(ledger, record.seq, path.rpartition("/")[2])


def _is_wanted(record: Record, request: PackRequest) -> bool:
    return scope_of(record.key, record.kind, record.run) in (None, request.run) and passes(record, request.filters)


def _piece_of(ledger: ReadTransaction, seq: int, file_name: str) -> Piece:
    """All of a decision or a short record, and otherwise the first chunk that names the file."""
    [record] = ledger.at([seq])
    link = _UNCITED, file_name
    found = ledger.chunk_range(seq, 0, LATEST)
    if not found or len(record.text) <= (LONGEST_UNIT_CHARS if record.kind == "decision" else _LONGEST_WHOLE_CHARS):
        return Piece(record, record.text, score=1.0, link=link, is_record=True)
    chunks = found[1]
    position = next((position for position, chunk in enumerate(chunks) if file_name in chunk.text), 0)
    chunk = chunks[position]
    return Piece(record, chunk.text, position, chunk.locator, chunk.line, 1.0, link=link)
