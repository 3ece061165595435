"""`@operation`, which routes a method of `Store` through its backend, and the state that all such methods share."""

import functools
import inspect
import logging
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from copy import copy
from dataclasses import replace
from typing import Any, Concatenate, ParamSpec, TypedDict, TypeVar, Unpack

from pinpack.backends.admission import require_role
from pinpack.backends.local import LocalBackend
from pinpack.backends.operations import OPERATIONS, Arguments, Call, Operation, Send, current_call, named_run
from pinpack.backends.protocol import Backend
from pinpack.core.access import TRUSTS, Caller, Role, Trust
from pinpack.core.errors import PinpackError
from pinpack.core.links import REPLACES
from pinpack.core.tokens import Tokenizer
from pinpack.ledger.sync.protocol import FileRecord
from pinpack.retrieval.weights import DEFAULT_RANKING, RankingConfig

P = ParamSpec("P")
R = TypeVar("R")
H = TypeVar("H", bound="Handle")

request_idempotency_key: ContextVar[str | None] = ContextVar("request_idempotency_key", default=None)
"""The `Idempotency-Key` header of the request being served. It stands in for a write's missing `idempotency_key`."""


class Handle:
    """A store as one caller sees it, without the calls. Each group of calls derives from this."""

    _backend: Backend
    _caller: Caller
    _tokenizer: Tokenizer
    _viewer: str | None = None
    """The admin who is looking as `_caller`, on a handle from `viewing_as`."""
    _ranking: RankingConfig = DEFAULT_RANKING

    @property
    def _local(self) -> LocalBackend:
        """The space's parts. An operation's body always has them, and another method inside `_opened`."""
        return self._backend.local.parts

    def _opened(self) -> AbstractContextManager[LocalBackend]:
        """Keep the space open, for a method that is no operation. This fails on a server's store."""
        return self._backend.local.opened()

    def _require_owner(self, action: str) -> None:
        self._require_role("admin", action)

    def _require_role(self, role: Role, action: str) -> None:
        require_role(self._caller, role, action)


class _Flags(TypedDict, total=False):
    """The optional fields of `Operation`, which says what each means."""

    writes: bool
    limited: bool
    runs_of: Callable[[Arguments], Sequence[object]]
    repeatable: bool
    slow: bool
    waits: bool
    searches: Callable[[Arguments], bool]
    by_get: bool
    sender: Callable[[Call, Send], Any]
    defines_record: bool
    fixed_fields: tuple[str, ...]


def operation(
    role: Role = "read", **flags: Unpack[_Flags]
) -> Callable[[Callable[Concatenate[H, P], R]], Callable[Concatenate[H, P], R]]:
    """Make a method an operation: it gets a route on the server, and its body runs wherever the store is."""

    def decorate(method: Callable[Concatenate[H, P], R]) -> Callable[Concatenate[H, P], R]:
        described = Operation(method.__name__, method, role, **flags)
        OPERATIONS[described.name] = described
        _self, *parameters = inspect.signature(method).parameters.values()
        positional = [parameter.name for parameter in parameters if parameter.kind == parameter.POSITIONAL_OR_KEYWORD]

        @functools.wraps(method)
        def through_backend(self: H, /, *args: Any, **kwargs: Any) -> Any:
            is_given_twice = not kwargs.keys().isdisjoint(positional[: len(args)])
            if is_given_twice or len(args) > len(positional):
                return method(self, *args, **kwargs)  # This raises Python's own TypeError.
            arguments = dict(zip(positional, args, strict=False)) | kwargs
            for name, value in arguments.items():
                # An argument may be read twice, for the limits and by the method, and an iterator would be used up.
                if isinstance(value, Iterator):
                    arguments[name] = list(value)
            return self._backend.call(Call(described, arguments, self, self._caller, self._tokenizer, self._viewer))

        return through_backend

    return decorate


def given_arguments() -> Arguments:
    """In the body of an operation: the arguments that its caller gave, by name."""
    call = current_call.get()
    assert call is not None, "Only the body of an operation has arguments."
    return call.arguments


def runs_of_batch(arguments: Arguments) -> list[object]:
    """The `runs_of` of an operation that takes `records`. What is no record is left for the operation to refuse."""
    records = arguments.get("records")
    if not isinstance(records, Iterable) or isinstance(records, str | Mapping):
        return []
    return [run for record in records for run in _runs_of(record)]


def _runs_of(record: object) -> Sequence[object]:
    if isinstance(record, FileRecord):
        replaces = [link for link in record.draft.links if link.relation == REPLACES]
        return named_run({"run": record.draft.run, "replaces": replaces})
    if isinstance(record, Mapping):
        return named_run(record)
    return [None]


def trusted_at_most(handle: H, trust: Trust) -> H:
    """A copy of a handle from `acting_as`, with no more trust than this."""
    narrowed = copy(handle)
    narrowed._caller = replace(handle._caller, trust=min(handle._caller.trust, TRUSTS.index(trust)))
    narrowed._backend = handle._backend.trusted_at_most(trust)
    return narrowed


def ranked_by(handle: H, ranking: RankingConfig) -> H:
    """A handle on the same local store that ranks by other constants. Tuning measures them this way."""
    tuned = copy(handle)
    tuned._ranking = ranking
    return tuned


def report_bug(error: Exception, call_name: str) -> PinpackError:
    """Log an error that a server didn't expect, and return the error to give the caller.

    The log leaves out the message, which may quote the request.
    """
    stack = "".join(traceback.format_tb(error.__traceback__))
    logging.getLogger("pinpack").error("%s in %s:\n%s", type(error).__name__, call_name, stack)
    return PinpackError("The server failed on this call. Its log says where; please report it.")
