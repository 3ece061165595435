"""The holder's side of a guest's call. `adapters/guest.py` has the other side, and says why there are guests.

Whoever can reach the socket in a store's folder could open the store as its owner, so a guest needs no key.
"""

import json
import logging
from typing import TYPE_CHECKING

import msgspec

from pinpack.backends.json_schema import arguments_from
from pinpack.backends.operations import OPERATIONS
from pinpack.core.errors import PinpackError, StoreError, details_of

if TYPE_CHECKING:
    from pinpack.store import Store

log = logging.getLogger("pinpack")


def answer_guest(owner: "Store", request: bytes) -> bytes | None:
    """None declines the call. The guest then makes it itself, and so meets any fault of the store first hand."""
    try:
        call = json.loads(request)
        operation = OPERATIONS[call["operation"]]
        arguments = arguments_from(operation, call["arguments"])
        handle = owner if call["space"] is None else owner.space(call["space"], create=False)
        if call["caller"] is not None:
            handle = handle.acting_as(call["caller"], call["groups"])
        return msgspec.json.encode({"result": getattr(handle, operation.name)(**arguments)})
    except Exception as error:
        if isinstance(error, PinpackError) and not isinstance(error, StoreError):
            return json.dumps({"error": type(error).__name__, "message": str(error), **details_of(error)}).encode()
        log.debug("A guest's call is declined, because of %s.", type(error).__name__)
        return None
