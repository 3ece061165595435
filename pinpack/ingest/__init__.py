"""Ingest turns files, repositories and mailboxes into records, and keeps the store in line with them.

- `sources`: lists what a folder, a git history or an IMAP mailbox holds, and fetches what has changed.
- `formats`: reads one file into drafts of records.
- `prepare`: redacts a draft, cuts it into chunks and finds its links.
- `sync`: runs an ingest from the sources to the ledger.

The names exported here are all that another package needs to add a format.
"""

from pinpack.core.records import Draft, Link, Span
from pinpack.ingest.formats.protocol import Failed, Reader, Skipped, SourceFile, Unreadable

__all__ = ["Draft", "Failed", "Link", "Reader", "Skipped", "SourceFile", "Span", "Unreadable"]
