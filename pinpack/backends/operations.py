"""Descriptions of a store's calls. Backends and the server act on these, and never on a call's name."""

from collections.abc import Callable, Mapping, Sequence, Sized
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from pinpack.core.access import Caller, Role
from pinpack.core.tokens import Tokenizer

Arguments = Mapping[str, Any]
Send = Callable[[Arguments], Any]
"""Makes one request to a server with these arguments, and returns the result."""

LOCAL_ARGUMENTS = ("tokenizer", "progress")
"""Arguments that are functions, and so stay in the caller's process."""


def named_run(record: Arguments) -> Sequence[object]:
    """The default of `Operation.runs_of`: a call concerns one record and the keys that it replaces, all in its run."""
    replaces = record.get("replaces") or ()
    is_a_list = isinstance(replaces, Sized) and not isinstance(replaces, str)
    replaced_count = len(replaces) if is_a_list else 1
    return [record.get("run")] * (1 + replaced_count)


def never(arguments: Arguments) -> bool:
    return False


def always(arguments: Arguments) -> bool:
    return True


def has_query(arguments: Arguments) -> bool:
    return bool(str(arguments.get("query") or "").strip())


def send_unchanged(call: "Call", send: Send) -> Any:
    """The default of `Operation.sender`."""
    return send(call.arguments)


@dataclass(frozen=True, slots=True, eq=False)
class Operation:
    """A method of `Store` that a server offers too, at `/v1/NAME`."""

    name: str
    function: Callable[..., Any]
    role: Role
    """The least role that may call it."""
    writes: bool = False
    """It adds records, which count against `writes_per_minute`."""
    limited: bool = True
    """It counts against the limits of its caller and its runs. Operations of the role admin never do."""
    runs_of: Callable[[Arguments], Sequence[object]] = named_run
    """Gives the run, or None, of each record that a call writes or replaces. The values are not checked yet."""
    repeatable: bool = True
    """A second try does no harm and gives the same answer, so the client may retry it."""
    slow: bool = False
    """It may take any time, so the client sets no timeout."""
    waits: bool = False
    """It mostly sleeps, so the server runs it on threads that packs and writes don't need."""
    searches: Callable[[Arguments], bool] = never
    """Whether a call needs the index or the model. The server keeps such calls from holding up the others."""
    by_get: bool = False
    """The server offers it by GET as well as by POST."""
    sender: Callable[["Call", Send], Any] = send_unchanged
    """The client's part of a call to a server, such as reading a file that an argument names."""
    defines_record: bool = False
    """Its parameters are the fields of a record. They give the JSON type of records in other operations."""
    fixed_fields: tuple[str, ...] = ()
    """For an operation that takes a record's fields as `**fields`: those that it sets itself."""


@dataclass(frozen=True, slots=True)
class Call:
    """One use of an operation."""

    operation: Operation
    arguments: Arguments
    """By name, and only those that the caller gave."""
    handle: object
    """The `Store` that was called, which is the `self` of the operation's function."""
    caller: Caller
    tokenizer: Tokenizer
    viewer: str | None
    """The admin who is looking as `caller`, if there is one."""


OPERATIONS: dict[str, Operation] = {}
"""Every operation, by name. The decorator in `pinpack.store.operation` fills it."""

current_call: ContextVar[Call | None] = ContextVar("current_call", default=None)
"""The innermost call that a `LocalBackend` is carrying out."""
