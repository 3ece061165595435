"""What a store holds, for its owner."""

from dataclasses import dataclass

from pinpack.backends.local import LocalBackend
from pinpack.core.defaults import DEFAULT_SPACE
from pinpack.ledger.counts import count_chunks, count_keys_by_source, count_quarantined, count_versions
from pinpack.ledger.index_feed import count_points
from pinpack.ledger.ledger import read_state
from pinpack.ledger.rows import LATEST


@dataclass(frozen=True, slots=True)
class Status:
    location: str
    model: str
    head_seq: int
    covered_seq: int
    """Every record up to here has its vectors."""
    records: int
    """Keys that have a current version."""
    versions: int
    chunks: int
    backlog: int
    """Distinct chunks that wait for their vector."""
    rules: int
    sources: dict[str, int]
    """`records`, by source."""
    quarantined: int
    packs: int
    """The packs in the audit log. `packed_tokens` and `drawn_tokens` are sums over them."""
    packed_tokens: int
    drawn_tokens: int
    """The size of the whole records that the packs drew from."""
    unscrubbed: int = 0
    """Erasures and compactions whose traces are still in the files."""
    space: str = DEFAULT_SPACE


def status_of(backend: LocalBackend, space: str) -> Status:
    packs, packed_tokens, drawn_tokens = backend.audit_log.totals()
    with backend.ledger.database.read_transaction() as transaction:
        state = read_state(transaction)
        sources = count_keys_by_source(transaction)
        return Status(
            location=backend.location,
            model=state.model,
            head_seq=state.head_seq,
            covered_seq=state.covered_seq,
            records=sum(sources.values()),
            versions=count_versions(transaction),
            chunks=count_chunks(transaction),
            backlog=count_points(transaction, state.embedded_point, LATEST),
            rules=len(backend.ledger.rules(transaction, state.rules_version).rule),
            sources=sources,
            quarantined=count_quarantined(transaction),
            packs=packs,
            packed_tokens=packed_tokens,
            drawn_tokens=drawn_tokens,
            unscrubbed=state.generation - state.scrubbed,
            space=space,
        )
