"""Who the model is to the store. Whoever starts the server decides that, and no tool call changes it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from pinpack.core.access import OWNER_NAME
from pinpack.core.defaults import MCP_RESULT_BYTES
from pinpack.core.errors import Forbidden, InvalidInput
from pinpack.core.tokens import size_in_bytes
from pinpack.core.validation import check_count, check_margin, check_name
from pinpack.packer.pieces import Budget
from pinpack.store import Store
from pinpack.store.operation import trusted_at_most

_LEAST_RESULT_BYTES = 2000


@dataclass(frozen=True, slots=True)
class Agent:
    """The caller that one MCP connection acts as."""

    store: Store
    name: str
    run: str | None
    may_write: bool
    is_trusted: bool
    max_bytes: int
    """The most that the client shows of a result."""
    margin: float

    def room(self, budget: int) -> Budget:
        """What a result may take, for a call's `budget`."""
        return Budget(math.floor(budget * (1 - self.margin)), self.max_bytes, size_in_bytes)

    def run_for(self, asked: str | None) -> str | None:
        """The run of a call. An agent can't leave the run that it was started in, or it would escape its limits."""
        if self.run and asked not in (None, self.run):
            raise Forbidden(f"This connection works in the run {self.run!r}. Leave run out.")
        return self.run or asked


def agent_on(
    store: Store,
    name: str | None,
    groups: Sequence[str] = (),
    run: str | None = None,
    *,
    read_only: bool = False,
    trusted: bool = False,
    max_bytes: int = MCP_RESULT_BYTES,
    margin: float = 0.0,
) -> Agent:
    """An agent's API key keeps its rights. The owner and an admin become an ordinary agent, unless `trusted`."""
    identity = store.whoami()
    name = name or identity.name
    require_agent_name(name)
    check_count(max_bytes, "max_bytes", _LEAST_RESULT_BYTES)
    check_margin(margin, "margin")
    if trusted and identity.trust != "trusted":
        raise Forbidden(f"The key of {identity.name} is {identity.trust}. Leave --trusted out, or use a trusted key.")
    if not groups and name == identity.name:
        groups = identity.groups
    handle = store.acting_as(name, groups)
    if identity.role == "admin" and not trusted:
        handle = trusted_at_most(handle, "normal")
    # This call also makes a server refuse a false name now, and not at the first tool call.
    own_identity = handle.whoami()
    may_write = own_identity.role != "read" and not read_only
    if run is not None:
        check_name(run, "run")
    return Agent(handle, name, run, may_write, own_identity.trust == "trusted", max_bytes, margin)


def require_agent_name(name: str) -> None:
    if name == OWNER_NAME:
        raise InvalidInput("A model acts as a named agent, never as the owner. Name it, as in --as researcher.")
