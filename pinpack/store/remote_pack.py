"""Fitting a server's pack to a budget that the caller's own tokenizer measures."""

from dataclasses import replace

from pinpack.backends.operations import Call, Send
from pinpack.core.defaults import DEFAULT_BUDGET
from pinpack.core.errors import BudgetTooSmall
from pinpack.core.tokens import checked_tokenizer, count_tokens
from pinpack.packer.pack import Pack


def send_pack(call: Call, send: Send) -> Pack:
    """The server counts in o200k_base, so ask it for less until the pack fits by the caller's count too."""
    own_tokenizer = call.arguments.get("tokenizer")
    count = call.tokenizer if own_tokenizer is None else checked_tokenizer(own_tokenizer)
    pack: Pack = send(call.arguments)
    if count is count_tokens:
        return pack

    budget = call.arguments.get("budget", DEFAULT_BUDGET)
    tokens = count(pack.text)
    is_smallest = False
    while tokens > budget:
        if is_smallest:
            message = f"The pins need {tokens:,} tokens, and the budget is {budget:,}. Raise it, or pin less with run=."
            raise BudgetTooSmall(message, tokens)
        same_request = {**call.arguments, "snapshot": pack.snapshot}
        smaller_budget = max(1, pack.tokens * budget // tokens - 1)
        try:
            pack = send(same_request | {"budget": smaller_budget})
        except BudgetTooSmall as error:
            pack = send(same_request | {"budget": error.needed})
            is_smallest = True
        tokens = count(pack.text)
    return replace(pack, tokens=tokens)
