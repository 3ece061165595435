"""Pinpack: the shared memory of a team of AI agents.

Each package imports only those after it; see docs/architecture.md.

- `cli`: the `pinpack` command.
- `evals`: measures how good, how fast and how safe packs are.
- `server`: the store over HTTP, and the inspector.
- `mcp`: the store as tools for a model.
- `adapters`: packs in agent frameworks and coding agents.
- `exports`: the public names.
- `store`: `Store` and its calls.
- `packing`: one pack or search, from the request to the result.
- `maintenance`: erasure, checks, backups and status.
- `extraction`: facts that a chat model draws from records.
- `backends`: where a call runs, and whether the caller may make it.
- `ingest`: from files, repositories and mailboxes to records.
- `retrieval`: from a query to ranked hits.
- `packer`: what fits in a budget, and how it reads.
- `ledger`: what was written, and in what order. All SQL is here.
- `core`: the values and pure functions that all the others use.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pinpack.exports import *  # noqa: F403
else:
    # The library is loaded when a name is first used, since a command that is another process's guest needs none of it.

    def __getattr__(name: str) -> object:
        exports = import_module("pinpack.exports")
        if name == "__all__" or name in exports.__all__:
            globals()[name] = getattr(exports, name)
        if name not in globals():
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__getattr__("__all__")})
