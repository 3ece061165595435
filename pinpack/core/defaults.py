"""The defaults and limits that a command must know before it has loaded the library."""

from typing import Literal

DEFAULT_STORE = ".pinpack"
DEFAULT_CONFIGURATION = "pinpack.toml"
DEFAULT_SPACE = "default"
DEFAULT_BUDGET = 4000
MAX_QUERY_CHARS = 100_000
MAX_FILES_ABOUT = 20
MCP_RESULT_BYTES = 10_000
"""With some models, Codex cuts the middle out of a longer result. Other clients show more."""

Overflow = Literal["error", "page", "newest"]
