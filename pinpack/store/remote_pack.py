"""The client's part of a pack from a server: the caller's own tokenizer, and replies that are lost."""

import secrets
from dataclasses import replace
from typing import TYPE_CHECKING, cast

from pinpack.backends.operations import Arguments, Call, Send
from pinpack.core.defaults import DEFAULT_BUDGET
from pinpack.core.tokens import count_tokens
from pinpack.packer.pack import Pack
from pinpack.packing.fitting import fitted
from pinpack.packing.request import MAX_BUDGET, request_from

if TYPE_CHECKING:
    from pinpack.backends.http import HttpBackend
    from pinpack.store.operation import Handle

# The idempotency key of each conversation's call that has had no answer, by the credentials and the name.
_unanswered: dict[tuple[bytes, str], str] = {}


def send_pack(call: Call, send: Send) -> Pack:
    """After a call has failed, the conversation's next one counts as its retry, and so skips nothing."""
    name = call.arguments.get("conversation")
    if name is None or call.arguments.get("idempotency_key"):
        return _fitted_pack(call, send)
    backend = cast("HttpBackend", cast("Handle", call.handle)._backend)
    conversation = backend.credentials, str(name)
    key = _unanswered.setdefault(conversation, secrets.token_hex(16))
    pack = _fitted_pack(replace(call, arguments={**call.arguments, "idempotency_key": key}), send)
    _unanswered.pop(conversation, None)
    return pack


def _fitted_pack(call: Call, send: Send) -> Pack:
    """The server counts in o200k_base, so it is asked for other budgets until the pack fits the caller's count."""
    own_tokenizer = call.arguments.get("tokenizer")
    count = call.tokenizer if own_tokenizer is None else own_tokenizer
    if count is count_tokens:
        pack: Pack = send(call.arguments)
        return pack
    request = request_from({"query": "", "budget": DEFAULT_BUDGET, "overflow": "error", **call.arguments}, count)
    same_request: Arguments = {name: value for name, value in call.arguments.items() if name != "margin"}

    def make(tokens: int, *, all_pins: bool = False, any_size: bool = False) -> Pack:
        nonlocal same_request
        overflow = "error" if all_pins else request.overflow
        sizes = {"budget": min(tokens, MAX_BUDGET)} | (dict.fromkeys(("max_chars", "max_bytes")) if any_size else {})
        made: Pack = send({**same_request, **sizes, "overflow": overflow})
        same_request = {**same_request, "snapshot": made.snapshot}
        return made

    return fitted(make, request.budget.tokens, request.margin, count)
