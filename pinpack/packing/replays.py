"""From a pack's id to its entry in the audit log, and from there to the request that makes it again."""

import re
from dataclasses import replace

from pinpack.core.errors import InvalidInput, NotFound, some_of
from pinpack.core.filters import Filters
from pinpack.core.tokens import Tokenizer
from pinpack.core.validation import check_name
from pinpack.ledger.team.audit_log import AuditLog
from pinpack.ledger.team.blanking import ERASED
from pinpack.ledger.team.logged_pack import LoggedPack
from pinpack.packing.request import PackRequest, request_from

_START_OF_AN_ID = re.compile(r"[0-9a-f]{8,}")


def _full_id(audit_log: AuditLog, pack_id: str) -> str:
    """The id that begins with these eight or more characters. Anything else is returned as it is."""
    start = check_name(pack_id, "pack_id").strip().lower()
    ids = audit_log.ids_from(start) if _START_OF_AN_ID.fullmatch(start) else []
    if len(ids) > 1:
        raise InvalidInput(f"{pack_id} could be any of {some_of(ids)}. Give more of the id.")
    return ids[0] if ids else pack_id


def logged_pack(audit_log: AuditLog, pack_id: str) -> LoggedPack:
    """The pack's first entry. Its replays are logged under the same id."""
    found = audit_log.entries({"id": _full_id(audit_log, pack_id)})
    if not found:
        raise NotFound(
            f"The log has no pack {pack_id!r}. Give at least 8 characters of its id; or it is past the log's retention."
        )
    return found[-1]


def is_query_erased(logged: LoggedPack) -> bool:
    return bool(logged.request["query"] == ERASED)


def request_of(logged: LoggedPack, tokenizer: Tokenizer, *, explain: bool) -> PackRequest:
    """If the query was erased, the request brings only pins and standing records."""
    request = request_from(logged.request | {"snapshot": logged.snapshot, "explain": explain}, tokenizer)
    if is_query_erased(logged):
        # Filters without a query would ask for the newest records.
        return replace(request, query="", filters=Filters())
    return request
