"""From a citation's number and its pack's id to the version that the pack cited."""

import re

from pinpack.core.errors import Forbidden, InvalidInput, NotFound
from pinpack.core.records import Record
from pinpack.core.validation import check_name
from pinpack.ledger.read import ReadTransaction
from pinpack.ledger.team.audit_log import AuditLog
from pinpack.packing.follow_ups import chain_to

_CITATION = re.compile(r"\[([0-9]{1,9})\]|([0-9]{1,6})")


def citation_in(name: str) -> int | None:
    """The number in "3" or "[3]". A longer run of bare digits is a commit's hash."""
    found = _CITATION.fullmatch(name.strip())
    return int(found[1] or found[2]) if found else None


def cited_record(ledger: ReadTransaction, audit_log: AuditLog, pack_id: str, citation: int) -> Record:
    """The citation may be in the pack, or in one before it along `after`. Today's access decides."""
    check_name(pack_id, "pack")
    try:
        chain = chain_to(audit_log, ledger.caller, pack_id)
    except NotFound as error:
        raise NotFound(f"The pack {pack_id!r}, or one before it, is not in the log. Give a key or a path.") from error
    except Forbidden as error:
        raise Forbidden(f"The pack {pack_id!r} is another caller's. Give a key or a path.") from error

    seqs = {item.citation: item.seq for pack in chain for item in pack.items}
    if citation not in seqs:
        cited = f"Its citations end at [{max(seqs)}]" if seqs else "It cites nothing"
        raise InvalidInput(f"The pack {pack_id!r} has no [{citation}]. {cited}; give the id of your latest pack.")
    records = ledger.at([seqs[citation]])
    if not records:
        raise NotFound(f"What [{citation}] cited is gone, or you may no longer read it. Ask for a new pack.")
    return records[0]
