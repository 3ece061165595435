"""What a pack recalls without a search: the reasons for the files that it is `about`, or the newest matches."""

from collections.abc import Iterator

from pinpack.core.access import weighting
from pinpack.core.filters import Filters, passes
from pinpack.core.records import Record
from pinpack.core.reserved_keys import scope_of
from pinpack.core.rules import AccessLabel
from pinpack.ledger.lineage import reasons_for
from pinpack.ledger.listing import Selection, selected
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
        linked = reasons_for(ledger, path)
        records = [record for record in linked if may_be_recalled(ledger, record, request.filters, request.run)]
        for record in records[:_MOST_REASONS_OF_A_FILE]:
            yield _piece_of(ledger, record.seq, path.rpartition("/")[2])


def asks_for_the_newest(request: PackRequest) -> bool:
    """Only records in force are listed, so a request for an earlier time gets none."""
    has_filters = request.filters != Filters() and request.filters.as_of is None
    return has_filters and not request.query.strip() and not request.about


def newest_matches(ledger: ReadTransaction, request: PackRequest) -> Iterator[Piece]:
    for record in selected(ledger, Selection(request.filters)):
        if may_be_recalled(ledger, record, request.filters, request.run):
            yield _piece_of(ledger, record.seq)


def may_be_recalled(ledger: ReadTransaction, record: Record, filters: Filters, run: str | None) -> bool:
    label = AccessLabel(record.key, record.source, record.kind, record.author, record.readers, keeper="")
    weight, _ = weighting(ledger.caller, ledger.rules_then, label)
    is_in_scope = scope_of(record.key, record.kind, record.run) in (None, run)
    return weight > 0 and is_in_scope and passes(record, filters)


def _piece_of(ledger: ReadTransaction, seq: int, file_name: str = "") -> Piece:
    """All of a decision or a short record. Otherwise its first chunk, or the first that names the file."""
    [record] = ledger.at([seq])
    link = (_UNCITED, file_name) if file_name else None
    # A file's record has the author of its last commit, who may have written none of these lines.
    names_author = record.kind != "code"
    longest_chars = LONGEST_UNIT_CHARS if record.kind == "decision" else _LONGEST_WHOLE_CHARS
    is_short = len(record.text) <= longest_chars
    found = None if is_short else ledger.chunk_range(seq, 0, LATEST if file_name else 1)
    if not found:
        return Piece(record, record.text, score=1.0, link=link, is_record=True, names_author=names_author)
    _, chunks = found
    position = next((position for position, chunk in enumerate(chunks) if file_name in chunk.text), 0)
    chunk = chunks[position]
    elided = position > 0, position < len(chunks) - 1
    return Piece(
        record,
        chunk.text,
        position,
        chunk.locator,
        chunk.line,
        score=1.0,
        elided=elided,
        link=link,
        names_author=names_author,
    )
