"""A pack and its parts, as callers get them."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from pinpack.core.errors import InvalidInput
from pinpack.core.fates import Fate
from pinpack.core.records import Status
from pinpack.core.zones import Dated
from pinpack.packer.notices import Notice
from pinpack.packer.prompt_cache import LOOKBACK_BLOCKS, breakpoints_in, message_content

Section = Literal["standing", "pinned", "recalled"]


@dataclass(frozen=True, slots=True)
class Item(Dated):
    """A cited piece of a pack, or a result of a search. Only recalled items have a score."""

    citation: int
    section: Section
    key: str
    version: int
    seq: int
    text: str
    author: str
    time: datetime
    source: str
    kind: str
    title: str | None
    url: str | None
    locator: str
    score: float | None
    contributions: dict[str, float] | None = None
    """With `search(explain=True)`: what each signal adds to the log odds, as in `Candidate`."""
    tokens: int | None = field(default=None, compare=False)
    """With `pack(explain=True)`: what the item takes of the pack, with its label and the headings before it."""
    metadata: dict[str, Any] | None = field(default=None, hash=False)
    value: Any = field(default=None, hash=False)
    """The record's own, whole. Neither of the two counts against the budget."""
    utc_offset: int = 0
    """By how many minutes the clock that gives the item's day is ahead of `time`, which is in UTC."""
    status: Status = "current"
    """That of the record when the pack was made. A pin can be outdated, and the sides of a contest come together."""


@dataclass(frozen=True, slots=True)
class Candidate:
    """A chunk that recall considered for a pack, and what became of it."""

    key: str
    seq: int
    position: int
    source: str
    text: str
    score: float
    kept: bool
    reason: Fate
    signals: dict[str, float]
    """The value of each signal that is not 0."""
    contributions: dict[str, float]
    """What each signal adds to the log odds. Together they are 4 ln(score)."""


@dataclass(frozen=True, slots=True)
class Block:
    """A stretch of a pack's text. The blocks run from most to least stable."""

    section: Literal["header", "standing", "pinned", "recalled", "notices"]
    text: str


@dataclass(frozen=True, slots=True)
class Pack:
    """One block of context, ready for a prompt."""

    id: str
    text: str
    tokens: int
    items: list[Item]
    blocks: list[Block]
    head_seq: int
    covered_seq: int
    complete: bool
    """False when pins were left out, or one was cut."""
    next_min_seq: int | None
    """Where a page of the pins that this pack lacks starts; None when the pack is complete."""
    exact: bool
    degraded: bool
    """True when recall had to do mostly or wholly without vectors."""
    snapshot: str
    explanation: list[Candidate] | None = None
    """With `explain=True`: every candidate for recall, best first."""
    after: str | None = None
    """The id of the pack that this one follows."""
    notices: list[Notice] = field(default_factory=list)
    """What the pack's last lines say, as values."""

    def __str__(self) -> str:
        return self.text

    def to_anthropic(
        self, *, appended: bool | None = None, breakpoints: int = 3, lookback: int = LOOKBACK_BLOCKS
    ) -> list[Any]:
        """Content blocks for the Messages API, with at most `breakpoints` of the request's four.

        `appended` says that the pack stays in the conversation. By default a follow-up does, and a first pack doesn't.
        """
        texts = [block.text for block in self.blocks]
        marked = self._breakpoints(appended, breakpoints, lookback)
        return message_content(texts, marked, "text", "cache_control", {"type": "ephemeral"})

    def to_openai(
        self, *, api: Literal["chat", "responses"] = "chat", appended: bool | None = None, breakpoints: int = 3
    ) -> list[Any]:
        """Content parts for Chat Completions or Responses. For a model without explicit breakpoints, ask for 0."""
        if api not in ("chat", "responses"):
            raise InvalidInput(f"api is {api!r}. Use 'chat' or 'responses'.")
        texts = [block.text for block in self.blocks]
        # OpenAI looks back over all blocks, so no breakpoint is needed in between.
        marked = self._breakpoints(appended, breakpoints, len(self.blocks) + LOOKBACK_BLOCKS)
        part_type = "text" if api == "chat" else "input_text"
        return message_content(texts, marked, part_type, "prompt_cache_breakpoint", {"mode": "explicit"})

    def _breakpoints(self, appended: bool | None, most: int, lookback: int) -> set[int]:
        if appended is None:
            appended = self.after is not None
        return breakpoints_in([block.section for block in self.blocks], most, lookback, appended=appended)
