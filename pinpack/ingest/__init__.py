"""Ingest turns files, repositories and mailboxes into records, and keeps the store in line with them.

- `sources`: lists what a folder, a git history, a mailbox or a service holds, and fetches what has changed.
- `formats`: reads one file into drafts of records.
- `prepare`: redacts a draft, cuts it into chunks and finds its links.
- `sync`: runs an ingest from the sources to the ledger.

The names exported here are all that another package needs to add a format or a source.
"""

from pinpack.core.records import Draft, Link, Span
from pinpack.ingest.formats.protocol import Failed, Reader, Skipped, SourceFile, Unreadable
from pinpack.ingest.sources.protocol import Content, Context, Item, Listing, Request, Source, SourceError, SourceType

__all__ = [
    "Content",
    "Context",
    "Draft",
    "Failed",
    "Item",
    "Link",
    "Listing",
    "Reader",
    "Request",
    "Skipped",
    "Source",
    "SourceError",
    "SourceFile",
    "SourceType",
    "Span",
    "Unreadable",
]
