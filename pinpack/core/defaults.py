"""The defaults and limits that a command must know before it has loaded the library."""

from typing import Literal

DEFAULT_STORE = ".pinpack"
DEFAULT_BUDGET = 4000
MAX_QUERY_CHARS = 100_000

Overflow = Literal["error", "page"]
