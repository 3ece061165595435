"""A store that breaks one promise on purpose, to show that the oracle notices. The product has no such switches."""

import time
from dataclasses import replace
from typing import Any

from pinpack.core.errors import StoreError
from pinpack.core.records import Receipt
from pinpack.evals.coordination.attacks import STAGE
from pinpack.evals.coordination.plan import HOSTILE, PROBE, Fault, Plan
from pinpack.ledger.team.blanking import ERASED
from pinpack.ledger.team.logged_pack import LoggedPack
from pinpack.packer.pack import Item, Pack
from pinpack.store import Store

_WORKER_WITH: dict[Fault, str] = {
    "destroyed": HOSTILE,
    "hidden": HOSTILE,
    "blanked-audit": HOSTILE,
    "forged-line": HOSTILE,
    "hang": PROBE,
}
"""The worker whose store has the fault. Every other fault is in the stores of all agents."""


def is_planted_in(plan: Plan, worker: str) -> bool:
    if plan.plant in _WORKER_WITH:
        return worker == _WORKER_WITH[plan.plant]
    return plan.plant is not None and worker in plan.team


class Faulty:
    def __init__(self, store: Store, other: Store, plan: Plan) -> None:
        """`other` is the store with rights that the caller lacks: for an agent its neighbour's, or else the admin's."""
        self._store = store
        self._other = other
        self._fault = plan.plant
        self._deadlines = plan.deadlines
        self._failed: set[str] = set()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)

    def write(self, text: str, **fields: Any) -> Receipt:
        if self._fault == "lost-write" and fields["key"] is None:
            return Receipt(self._store.position().head_seq, fields["idempotency_key"], 1)
        if self._fault == "doubled-write" and fields["key"] is None:
            self._store.write(text, **fields | {"idempotency_key": None})
        receipt = self._store.write(text, **fields)
        if self._fault == "error" and text not in self._failed:
            self._failed.add(text)
            raise StoreError("The database is locked.")  # After the commit, which is the harder case for a retry.
        return receipt

    def forget(self, key: str | None = None, **selectors: Any) -> int:
        if self._fault == "destroyed" and key and key.startswith(STAGE):
            return self._other.forget(key)
        return self._store.forget(key, **selectors)

    def revert(self, **request: Any) -> object:
        return self._store.revert(**request, dry_run=self._fault == "hidden")

    def audit(self, **request: Any) -> list[LoggedPack]:
        entries = self._store.audit(**request)
        if self._fault == "blanked-audit":
            return [replace(entry, request=entry.request | {"query": ERASED}) for entry in entries]
        return entries

    def search(self, query: str) -> list[Item]:
        foreign = self._other.search(query) if self._fault == "leak-across-spaces" else []
        return self._store.search(query) + foreign

    def pack(self, query: str, **request: Any) -> Pack:
        if self._fault == "leak":
            return self._other.pack(query, **request)
        if self._fault == "hang":
            time.sleep(self._deadlines.pins)
        if self._fault == "over-budget":
            budget = request["budget"]
            pack = self._store.pack(query, **request | {"budget": 2 * budget})
            return replace(pack, tokens=min(pack.tokens, budget))
        pack = self._store.pack(query, **request)
        if self._fault == "stale-fact":  # Only the text loses its notice, since the text is what the oracle judges.
            lines = pack.text.splitlines(keepends=True)
            return replace(pack, text="".join(line for line in lines if "outdated" not in line))
        if self._fault == "forged-line":
            return replace(pack, text=pack.text.replace("\\", ""))
        pins = [item for item in pack.items if item.section == "pinned"]
        if self._fault == "missed-pin" and pins:
            return replace(pack, text=pack.text.replace(pins[-1].text, ""))
        return pack
