"""The public names, which `pinpack` hands on."""

from typing import TYPE_CHECKING

from pinpack.core.errors import (
    BudgetTooSmall,
    Forbidden,
    InvalidInput,
    LimitExceeded,
    ModelError,
    NotFound,
    PinpackError,
    SnapshotGone,
    StoreError,
    Unauthorized,
    VersionConflict,
)
from pinpack.core.fates import Fate
from pinpack.core.records import Listing, Position, Receipt, Record
from pinpack.ingest.sync.report import Problem, Report
from pinpack.ledger.db.export import Transfer
from pinpack.ledger.lineage import Edge, Lineage
from pinpack.ledger.listing import Overview
from pinpack.ledger.readership import ReaderList
from pinpack.ledger.removal.compact import Compaction
from pinpack.ledger.spaces import Space
from pinpack.ledger.sync.failures import Failure
from pinpack.ledger.sync.protocol import SourceStatus
from pinpack.ledger.team.api_keys import ApiKey
from pinpack.ledger.team.logged_pack import LoggedPack, Shown
from pinpack.ledger.team.quotas import Limits
from pinpack.ledger.team.revert import Reversion
from pinpack.maintenance.backup import Backup
from pinpack.maintenance.doctor import Checkup, Finding
from pinpack.maintenance.status import Status
from pinpack.packer.notices import Notice
from pinpack.packer.pack import Block, Candidate, Item, Pack
from pinpack.packing.why_not.causes import Cause, WhyNot
from pinpack.store import Store, open
from pinpack.store.aio import AsyncStore, open_async
from pinpack.store.read import Changes
from pinpack.store.team import Identity

if TYPE_CHECKING:
    from pinpack.extraction.extractor import Extraction, ExtractionProblem

__all__ = [
    "ApiKey",
    "AsyncStore",
    "Backup",
    "Block",
    "BudgetTooSmall",
    "Candidate",
    "Cause",
    "Changes",
    "Checkup",
    "Compaction",
    "Edge",
    "Extraction",
    "ExtractionProblem",
    "Failure",
    "Fate",
    "Finding",
    "Forbidden",
    "Identity",
    "InvalidInput",
    "Item",
    "LimitExceeded",
    "Limits",
    "Lineage",
    "Listing",
    "LoggedPack",
    "ModelError",
    "NotFound",
    "Notice",
    "Overview",
    "Pack",
    "PinpackError",
    "Position",
    "Problem",
    "ReaderList",
    "Receipt",
    "Record",
    "Report",
    "Reversion",
    "Shown",
    "SnapshotGone",
    "SourceStatus",
    "Space",
    "Status",
    "Store",
    "StoreError",
    "Transfer",
    "Unauthorized",
    "VersionConflict",
    "WhyNot",
    "open",
    "open_async",
]

# Type checkers don't see this, or they would accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> type:
        """Load the types of extraction on first use, since its chat client would slow every start."""
        if name not in ("Extraction", "ExtractionProblem"):
            raise AttributeError(f"module 'pinpack' has no attribute {name!r}")
        from pinpack.extraction.extractor import Extraction, ExtractionProblem

        return Extraction if name == "Extraction" else ExtractionProblem
