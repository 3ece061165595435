"""The calls that look after a store as a whole. All need the role admin."""

import logging
import os
from collections.abc import Mapping
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, cast

import msgspec

from pinpack.backends.local import Model
from pinpack.backends.operations import Call, Send
from pinpack.core.errors import PinpackError
from pinpack.core.rules import rules_from
from pinpack.core.settings import Settings
from pinpack.core.times import Duration, parse_duration
from pinpack.core.validation import check_count, check_name
from pinpack.ingest.sync.report import Progress
from pinpack.ledger.db.export import StagedImport, Transfer, copy_into, write_export
from pinpack.ledger.db.export_file import File, reading_export, writing_export
from pinpack.ledger.ledger import read_state
from pinpack.ledger.removal.compact import Compaction, compact
from pinpack.ledger.spaces import DEFAULT
from pinpack.ledger.team.api_keys import delete_keys, key_hashes
from pinpack.maintenance.backup import Backup, back_up
from pinpack.maintenance.doctor import Checkup, examine
from pinpack.maintenance.forget import finish_erasure
from pinpack.maintenance.status import Status, status_of
from pinpack.store.operation import Handle, operation
from pinpack.store.rules_file import read_rules

if TYPE_CHECKING:
    from pinpack.extraction.extractor import Extraction

_LEAST_BATCH_CHARS = 100

log = logging.getLogger("pinpack")


def _rules_document(rules: str | os.PathLike[str] | Mapping[str, Any]) -> Mapping[str, Any]:
    return rules if isinstance(rules, Mapping) else read_rules(rules)


def _send_rules(call: Call, send: Send) -> Any:
    """A rules file is read by the client, since a server opens no file that a caller names."""
    version = send({**call.arguments, "rules": _rules_document(call.arguments["rules"])})
    try:
        _warn_of_unmatched_rules(cast("AdminCalls", call.handle))
    except PinpackError as error:
        log.warning("The rules are set, but the server didn't say whether each matches a record. %s", error)
    return version


def _warn_of_unmatched_rules(store: "AdminCalls") -> None:
    for rule in store.unmatched_rules():
        log.warning("%s matches no record yet. If it should, check its spelling.", rule)


class AdminCalls(Handle):
    """The methods without `@operation` use this machine's files or network, so a server doesn't offer them."""

    @operation("admin", sender=_send_rules)
    def set_rules(self, rules: str | os.PathLike[str] | Mapping[str, Any]) -> int:
        """Replace the store's rules with those in a TOML file, or a mapping of that shape. Return their version.

        A warning is logged for each rule that matches no record.
        """
        version = self._local.ledger.set_rules(rules_from(_rules_document(rules)))
        _warn_of_unmatched_rules(self)
        return version

    @operation("admin")
    def unmatched_rules(self) -> list[str]:
        """The rules that match no record, each as in `Rule 2 (key = 'hr/*')`."""
        described = []
        for number, rule in self._local.ledger.unmatched_rules().items():
            selectors = rule.describe_selectors()
            if selectors:
                described.append(f"Rule {number} ({selectors})")
        return described

    @operation("admin")
    def rules(self) -> dict[str, Any]:
        """The rules in force, in the shape that `set_rules` takes."""
        ledger = self._local.ledger
        with ledger.database.read_transaction() as transaction:
            rules = ledger.rules(transaction, read_state(transaction).rules_version)
        # The round trip through JSON turns structs into dicts, and tuples into lists.
        document = msgspec.json.decode(msgspec.json.encode(rules))
        return {"rule": [], **document}

    @operation("admin", by_get=True)
    def status(self) -> Status:
        """What the store holds."""
        return status_of(self._local, self._backend.space_name)

    @operation("admin", slow=True)
    def doctor(self, repair: bool = True) -> Checkup:
        """Check the ledger, the journal, the vectors, the model and the index, and repair all that is derived."""
        return examine(self._local, repair=bool(repair))

    @operation("admin", repeatable=False, slow=True)
    def compact(self, *, dry_run: bool = False) -> Compaction:
        """Drop what the rules no longer keep, from every file. If anything goes, so do all earlier snapshots."""
        report = compact(self._local.ledger, dry_run=bool(dry_run))
        finish_erasure(self._local)
        return report

    def reindex(self, model: Model = None, *, progress: Progress | None = None) -> None:
        """Rebuild the index, and with `model` make that the store's. If it is interrupted, `wait` does the rest."""
        self._require_owner("reindex")
        with self._opened() as backend:
            backend.reindex(model, progress)

    def backup(self, folder: str | os.PathLike[str]) -> Backup:
        """Copy the store, as it is at one moment, into a new or empty folder that opens as a store. Writes go on.

        The default space's copy has all the other spaces too. Another space's copy is a store of that space alone.
        """
        self._require_owner("back up the store")
        local = self._backend.local
        with local.opened() as backend:
            return back_up(backend, folder, local.spaces if local.space == DEFAULT else None)

    def export(self, file: File, *, vectors: bool = True) -> Transfer:
        """Write the whole space, as it is at one moment, to a path or a stream as JSON Lines. Writes may go on."""
        self._require_owner("export the store")
        local = self._backend.local
        if local.space == DEFAULT and not local.spaces.registry.is_empty():
            log.warning("The export has the default space alone. Export each other space by itself.")
        with local.opened() as backend, writing_export(file, backend.location) as write:
            return write_export(backend.ledger.database, write, vectors=bool(vectors))

    def import_(self, file: File | StagedImport) -> Transfer:
        """Make this empty space a copy of an exported one, with its model. On any error nothing changes."""
        self._require_owner("import a store")
        local = self._backend.local
        staging = nullcontext(file) if isinstance(file, StagedImport) else reading_export(file)
        with local.opened() as backend, staging as staged:
            database = backend.ledger.database
            transfer = copy_into(database, staged)
            taken = local.spaces.registry.bind_keys(local.space.id, key_hashes(database))
            if taken:
                delete_keys(database, taken)
                log.warning("%d of the export's API keys belong to another space here, and were left out.", len(taken))
            return transfer

    def extract(
        self,
        *,
        url: str | None = None,
        model: str | None = None,
        api_key: str | None = None,
        run: str | None = None,
        idle: Duration = "1h",
        batch_chars: int = 6000,
        progress: Progress | None = None,
    ) -> "Extraction":
        """Have a chat model turn new events and messages into facts, and summarise the runs that are quiet for `idle`.

        `run` limits it to that run, which counts as finished. What fails is reported, and tried again by the next call.
        """
        from pinpack.extraction.chat_client import Chat
        from pinpack.extraction.extractor import Extractor

        self._require_owner("extract")
        chat = Chat(url, model, api_key, Settings.from_environment())
        check_count(batch_chars, "batch_chars", _LEAST_BATCH_CHARS)
        if run is not None:
            check_name(run, "run")
        with self._opened() as backend:
            extractor = Extractor(backend.ledger, chat, batch_chars)
            return extractor.run(run, parse_duration(idle, "idle"), progress)
