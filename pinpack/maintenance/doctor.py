"""Checking a store, and repairing what is derived. Records are never touched."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from pinpack.backends.local import LocalBackend
from pinpack.core import times
from pinpack.core.access import OWNER
from pinpack.core.errors import ModelError, PinpackError, StoreError, some_of
from pinpack.core.validation import draft_from
from pinpack.ingest.prepare.chunking import chunk_draft
from pinpack.ledger.db.integrity import breaches, touch_audit_log, touch_ledger
from pinpack.ledger.db.protocol import Transaction, Undo
from pinpack.ledger.index_feed import PointRow, delete_vectors, keys_with_points, last_point, read_points
from pinpack.ledger.ledger import State, read_state
from pinpack.ledger.team.audit_log import AuditLog
from pinpack.maintenance.forget import DAMAGED_JOURNAL_PREFIX, finish_erasure, is_erasing
from pinpack.retrieval.embedders import load_embedder
from pinpack.retrieval.index.worker import require_kept_dimensions

Part = Literal["ledger", "journal", "vectors", "model", "index", "erasure"]
_BATCH_POINTS = 1000
_FLOAT32 = np.dtype("<f4")
_NORM_TOLERANCE = 0.01
_RESTORE = "Restore the store from a backup."
_UNWRITABLE = "It can't be written."


@dataclass(frozen=True, slots=True)
class Finding:
    part: Part
    problem: str
    repaired: bool
    remedy: str
    """What was done, or else what to do."""


@dataclass(frozen=True, slots=True)
class Checkup:
    healthy: bool
    """Nothing is wrong any more."""
    checked: list[Part]
    findings: list[Finding]


class _Fault(NamedTuple):
    problem: str
    remedy: str | Callable[[], str]
    """Advice, or the repair, which says what it did."""


def examine(backend: LocalBackend, *, repair: bool) -> Checkup:
    checks: dict[Part, Callable[[LocalBackend], Iterator[_Fault]]] = {
        "ledger": _check_ledger,
        "journal": _check_audit_log,
        "vectors": _check_vectors,
        "model": _check_model,
        "index": _check_index,
        "erasure": _check_erasure,
    }
    checked: list[Part] = []
    findings: list[Finding] = []
    for part, check in checks.items():
        is_ledger_damaged = any(finding.part == "ledger" for finding in findings)
        if is_ledger_damaged and part != "journal":
            continue  # What is derived can't be judged by a damaged ledger, and repairing it would write there.
        checked.append(part)
        try:
            faults = list(check(backend))  # A check ends its transaction before any repair starts.
            findings += [_treat(part, fault, repair) for fault in faults]
        except PinpackError as error:
            findings.append(Finding(part, "The check failed.", repaired=False, remedy=str(error)))
    return Checkup(all(finding.repaired for finding in findings), checked, findings)


def _treat(part: Part, fault: _Fault, repair: bool) -> Finding:
    if isinstance(fault.remedy, str):
        return Finding(part, fault.problem, repaired=False, remedy=fault.remedy)
    if not repair:
        return Finding(part, fault.problem, repaired=False, remedy="`pinpack doctor` repairs it.")
    try:
        return Finding(part, fault.problem, repaired=True, remedy=fault.remedy())
    except (PinpackError, OSError) as error:
        return Finding(part, fault.problem, repaired=False, remedy=f"The repair failed: {error}")


def _check_ledger(backend: LocalBackend) -> Iterator[_Fault]:
    damage = backend.ledger_database.damage()
    if damage:
        yield _Fault(f"It is damaged: {damage}.", _RESTORE)
        return
    with backend.ledger.database.read_transaction() as transaction:
        faults = [_Fault(breach, _RESTORE) for breach in breaches(transaction)]
    yield from faults or _check_ledger_writes(backend)


def _check_ledger_writes(backend: LocalBackend) -> Iterator[_Fault]:
    """Test a write's statements with a record that is undone, and the disk with a commit that changes nothing."""
    entry = chunk_draft(draft_from({"text": "Can this store be written?"}))
    try:
        with suppress(Undo), backend.ledger.appending(OWNER) as appender:
            appender.append(entry)
            raise Undo
        with backend.ledger.database.write_transaction() as transaction:
            touch_ledger(transaction)
    except StoreError as error:
        yield _Fault(_UNWRITABLE, str(error))


def _check_audit_log(backend: LocalBackend) -> Iterator[_Fault]:
    def start_anew() -> str:
        prefix = f"{DAMAGED_JOURNAL_PREFIX}{times.now():%Y%m%d}-"
        aside = Path(tempfile.mkdtemp(prefix=prefix, dir=backend.folder))
        backend.audit_database.set_aside(aside)
        AuditLog(backend.audit_database)  # Opening the audit log makes its tables.
        done = "The audit log and the use of limits start anew."
        if any(aside.iterdir()):
            return f"{done} The old file is in {aside}; move it out of the store to keep it past the next forget."
        aside.rmdir()
        return done

    damage = backend.audit_database.damage()
    if damage:
        yield _Fault(f"It is damaged: {damage}.", start_anew)
        return
    try:
        AuditLog(backend.audit_database)  # A file that was emptied is sound, but needs its tables.
        with backend.audit_database.write_transaction() as transaction:
            touch_audit_log(transaction)
    except StoreError as error:
        yield _Fault(_UNWRITABLE, str(error))


def _check_model(backend: LocalBackend) -> Iterator[_Fault]:
    model = backend.ledger.state().model
    problem = f"{model} can't be used, so packs are degraded."
    try:
        vector = load_embedder(model, backend.settings).embed_query("Is the model well?")
    except Exception as error:
        yield _Fault(problem, str(error) if isinstance(error, PinpackError) else f"It failed with {error!r}.")
        return
    if not _dimensions(vector.astype(_FLOAT32).tobytes()):
        yield _Fault(problem, "Its vectors are not of length 1. Mend it, or change it with `pinpack reindex --model`.")
        return
    try:
        require_kept_dimensions(backend.ledger, model, vector)
    except ModelError as error:
        yield _Fault(problem, str(error))


def _check_vectors(backend: LocalBackend) -> Iterator[_Fault]:
    ledger = backend.ledger

    def embed_again(digests: list[bytes]) -> str:
        delete_vectors(ledger, state.model, digests)
        backend.reindex(None, None)
        with ledger.database.read_transaction() as transaction:
            _, still_zero = _unsound_vectors(transaction, read_state(transaction))
        if still_zero:
            return f"The model still refuses {len(still_zero):,}. Their words find them."
        return "Embedding has caught up again."

    with ledger.database.read_transaction() as transaction:
        state = read_state(transaction)
        wrong, passed_over = _unsound_vectors(transaction, state)
        keys = keys_with_points(transaction, [row.id for row in passed_over])
        is_ahead = state.embedded_point > last_point(transaction)
    if wrong:
        yield _Fault(f"Chunks whose vector is missing or damaged: {len(wrong):,}.", partial(embed_again, wrong))
    elif is_ahead:
        yield _Fault("More chunks count as embedded than there are.", partial(embed_again, []))
    if passed_over:
        problem = f"Chunks that the model could not embed: {len(passed_over):,}, in {some_of(keys)}."
        yield _Fault(problem, partial(embed_again, [row.digest for row in passed_over]))


def _unsound_vectors(transaction: Transaction, state: State) -> tuple[list[bytes], list[PointRow]]:
    """The digests of the vectors that are damaged or not of the size that most have, and the points with zeros."""
    sizes: dict[bytes, int] = {}
    passed_over = []
    after = 0
    while rows := read_points(transaction, state.model, after, state.embedded_point, _BATCH_POINTS):
        for row in rows:
            if isinstance(row.vector, bytes) and row.vector and not any(row.vector):
                passed_over.append(row)
            else:
                sizes[row.digest] = _dimensions(row.vector)
        after = rows[-1].id
    counts = Counter(size for size in sizes.values() if size)
    usual = max(counts, key=lambda size: (counts[size], size), default=None)
    return [digest for digest, size in sizes.items() if size != usual], passed_over


def _dimensions(vector: object) -> int:
    """The number of dimensions of a stored vector. 0 unless its values are finite and its length is 1."""
    if not isinstance(vector, bytes) or len(vector) % _FLOAT32.itemsize:
        return 0
    values = np.frombuffer(vector, _FLOAT32)
    with np.errstate(all="ignore"):
        has_length_one = abs(np.linalg.norm(values) - 1) < _NORM_TOLERANCE
    return len(values) if has_length_one else 0


def _check_index(backend: LocalBackend) -> Iterator[_Fault]:
    def rebuild() -> str:
        backend.retriever.rebuild()
        remaining_fault = backend.retriever.fault()
        if remaining_fault:
            raise StoreError(f"after a rebuild {remaining_fault}. Check the disk.")
        return "It was rebuilt from the ledger."

    fault = backend.retriever.fault()
    if fault:
        yield _Fault(f"It differs from the ledger: {fault}.", rebuild)


def _check_erasure(backend: LocalBackend) -> Iterator[_Fault]:
    def finish() -> str:
        finish_erasure(backend)
        return "The files were scrubbed."

    if is_erasing(backend):
        yield _Fault("Traces of erased records are still in the store's files.", finish)
