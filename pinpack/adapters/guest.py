"""A short-lived command as the guest of the process that holds its store's index.

Loading the library and the tokenizer takes thirty times as long as a pack does. The holder has both loaded, so it makes
the calls. This module must therefore import little.
"""

import json
import logging
import os
import secrets
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from pinpack.core.errors import error_from
from pinpack.core.records import Listing, Position, Receipt
from pinpack.core.waiting import Stalled, Wait, promptly
from pinpack.packer.pack import Pack
from pinpack.retrieval.ipc.holder_link import GUEST_CALL, HolderLink

if TYPE_CHECKING:
    from pinpack.store import Store

T = TypeVar("T")

log = logging.getLogger("pinpack")


class Guest:
    """Sends a few of `Store`'s calls to the index's holder. Once no holder answers, it opens the store itself."""

    def __init__(
        self,
        location: str,
        caller: str | None,
        groups: Sequence[str],
        open_own: Callable[[], AbstractContextManager["Store"]],
        space: str | None = None,
    ) -> None:
        """`open_own` opens the store in this process, and gives a handle on `space` that acts as `caller`."""
        folder = os.path.expanduser(location)
        self._link = HolderLink(Path(folder)) if os.path.isdir(folder) else None
        self._identity = {"caller": caller, "groups": groups, "space": space}
        self._open_own = open_own
        self._opened = ExitStack()
        self.own_store: Store | None = None

    def close(self) -> None:
        if self._link:
            self._link.close()
        self._opened.close()

    def position(self) -> Position:
        return self._call("position", Position, {})

    def pack(self, query: str, **options: Any) -> Pack:
        if options.get("conversation") and not options.get("idempotency_key"):
            options["idempotency_key"] = secrets.token_hex(16)  # The holder may die before it answers.
        return self._call("pack", Pack, {"query": query, **options})

    def list_records(self, **options: Any) -> Listing:
        return self._call("list_records", Listing, options)

    def write(self, record: Mapping[str, Any]) -> Receipt:
        # A holder may make the write and die before it answers. The key keeps the second try from doubling it.
        once = {"idempotency_key": secrets.token_hex(16), **record}
        return self._call("write_many", list[Receipt], {"records": [once]})[0]

    def _call(self, operation: str, result_type: type[T], arguments: dict[str, Any]) -> T:
        answer = None if self.own_store else self._ask_holder(operation, arguments)
        if answer is None:
            self.own_store = self.own_store or self._opened.enter_context(self._open_own())
            result: T = getattr(self.own_store, operation)(**arguments)
            return result
        if "error" in answer:
            raise error_from(answer["error"], answer["message"], answer)
        return msgspec.convert(answer["result"], result_type)

    def _ask_holder(self, operation: str, arguments: dict[str, Any]) -> dict[str, Any] | None:
        if self._link is None or "tokenizer" in arguments:
            return None
        call = {"operation": operation, "arguments": arguments, **self._identity}
        try:
            with promptly():
                reply = self._link.ask(GUEST_CALL + json.dumps(call).encode(), Wait(self._link.watch, endless=True))
            answer: dict[str, Any] = json.loads(reply)
        except (OSError, Stalled, ValueError) as error:  # A holder of an older release doesn't answer in JSON.
            log.debug("No holder of the index makes the call: %s.", type(error).__name__)
            return None
        return answer
