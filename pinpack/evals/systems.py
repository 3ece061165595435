"""What is measured: Pinpack, through its public API, and anything else that can answer in the same form."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import pinpack
from pinpack.core.errors import StoreError

PINPACK = "pinpack"
RANKING_DEPTH = 100


@dataclass(frozen=True, slots=True)
class Packed:
    text: str
    tokens: int
    seconds: float
    says_nothing_found: bool = False
    items: Sequence[tuple[str, str]] = ()
    """The key and the text of each item."""

    def text_from(self, key: str) -> str:
        return "\n".join(text for item_key, text in self.items if item_key == key)


@dataclass(frozen=True, slots=True)
class Answer:
    ranking: list[str]
    """Keys, best first."""
    packs: dict[int, Packed]
    """By budget."""


class System(Protocol):
    def answer(self, query: str, budgets: Sequence[int]) -> Answer: ...


@dataclass(frozen=True, slots=True)
class Pinpack:
    store: pinpack.Store

    def answer(self, query: str, budgets: Sequence[int]) -> Answer:
        packs = {budget: self._pack(query, budget) for budget in budgets}
        ranking = [item.key for item in self.store.search(query, limit=RANKING_DEPTH)]
        return Answer(ranking, packs)

    def _pack(self, query: str, budget: int) -> Packed:
        start = time.perf_counter()
        pack = self.store.pack(query, budget=budget)
        seconds = time.perf_counter() - start
        if pack.degraded:
            raise StoreError(
                "A pack's recall was degraded, so its figures would mislead. Mend the cause and run again."
            )
        says_nothing_found = any(notice.kind == "nothing_relevant" for notice in pack.notices)
        items = [(item.key, item.text) for item in pack.items]
        return Packed(pack.text, pack.tokens, seconds, says_nothing_found, items)
