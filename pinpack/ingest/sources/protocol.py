"""What the sync asks of a source: list the items with their stamps, then fetch those whose stamp has changed."""

import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, NamedTuple, Protocol

from pinpack.core import times
from pinpack.ingest.formats.protocol import Part, SourceFile
from pinpack.ingest.sources.secrets import Secrets

Bookmark = dict[str, Any]
"""What a source wants to be told at its next run, such as how far it came. It is stored as JSON, so holds no secret."""


class SourceError(Exception):
    """The source can't go on. What it has given so far is kept, and its next run resumes from its last bookmark."""

    def __init__(self, message: str, retry_at: datetime | None = None) -> None:
        """`retry_at` is when the service wants to be asked again, at the earliest."""
        super().__init__(message)
        self.retry_at = retry_at


class Stopped(SourceError):
    """The run was told to end. That is no failure."""

    def __init__(self, message: str = "The sync was stopped.") -> None:
        super().__init__(message)


def is_review_due(last_review: str | None) -> bool:
    """No service reports every change, so a source that follows changes lists everything once a day."""
    return last_review is None or times.now() - datetime.fromisoformat(last_review) >= timedelta(days=1)


class Problem(NamedTuple):
    path: str
    reason: str


@dataclass(slots=True)
class Omissions:
    """What the sources of one ingest have left out. Each source is given this to add to."""

    skipped: list[Problem] = field(default_factory=list)
    failed: list[Problem] = field(default_factory=list)
    unlisted: list[str] = field(default_factory=list)
    """Paths whose listing is incomplete. Nothing under them is known to be gone."""


@dataclass(frozen=True, slots=True)
class Item:
    """One thing that is read as a whole: a file, a mail on a server, a ticket, or a repository's history."""

    path: str
    """It stays the same for as long as the item exists. A service's paths begin with `Context.root` and a slash."""
    stamp: str
    """Changes whenever the content does. Stores keep it, so a new form makes them read every item again."""
    size: int = 1
    """The item's share of the progress bar, in a unit of the source's choice."""
    is_file: bool = False
    """The item is a local file. The option `encoding` applies to no other."""
    records: int | None = None
    """How many records the item holds, if the source can tell without reading it."""
    name: str | None = None
    """A service's name for the item. The patterns are matched against it, and `Request.file` gets its key from it."""
    is_due: bool = False
    """The item is fetched whatever its stamp."""
    details: Any = field(default=None, compare=False)
    """Whatever the source will need to fetch the item."""


@dataclass(frozen=True, slots=True)
class Listing:
    """A part of what a source holds, such as one page of a service's answer. It is stored before the next is taken."""

    items: Sequence[Item] = ()
    is_complete: bool = False
    """With this part, the run has listed all that the source holds. What it hasn't listed is retired."""
    removed: Sequence[str] = ()
    """Paths that are known to be gone, with all below them. This is how a feed of changes retires records."""
    readers: Mapping[str, Collection[str] | None] = field(default_factory=dict)
    """The addresses and ids of those who may read what is at or below each path. None stands for all."""
    bookmark: Bookmark | None = None


@dataclass(frozen=True, slots=True)
class Request:
    """An item to fetch."""

    item: Item
    file: SourceFile
    """The item's names. The source fills in the time and the author."""
    earlier_stamp: str = ""
    """The item's stamp when it was last read with the same settings, for a source that can fetch only what is new."""
    earlier_records: int = 0


@dataclass(frozen=True, slots=True)
class Content:
    """A fetched item. Iterating over `parts` does the reading, and may raise."""

    request: Request
    parts: Iterable[Part]
    is_settled: bool = True
    """False if the item may change without a new stamp, so that the next ingest must read it again."""
    kept_records: int = 0
    """How many records of the earlier read still stand, and are left out of `parts`."""
    is_final: bool = False
    """The item isn't fetched again until it changes, even if it fails or holds no text."""
    label: str = ""
    """What the report calls the item, where its path is an id that tells a person nothing."""


class Source(Protocol):
    """Either of the first two methods may raise `SourceError`."""

    def listings(self) -> Iterable[Listing]:
        """Yield what the source holds now, or what has changed since its bookmark."""

    def fetch(self, requests: Sequence[Request]) -> Iterator[Content]:
        """Yield the content of those items of the last listing that have changed."""

    def close(self) -> None:
        """End any connection."""


@dataclass(frozen=True, slots=True)
class Context:
    """What a source that pinpack.toml names is given for one run."""

    root: str
    bookmark: Bookmark
    """It is empty at the first run, after a change of the source's settings, and in a full sync."""
    known_paths: Collection[str]
    """The items that the store has from this source."""
    omissions: Omissions
    secrets: Secrets
    wants: Callable[[str], bool]
    """Whether the include and exclude patterns admit a name."""
    has_changed: Callable[[Item], bool]
    """Whether the item would be fetched if it were listed."""
    stop: threading.Event
    """It is set when the run is to end soon."""


@dataclass(frozen=True, slots=True)
class SourceType:
    """What `type = "…"` in pinpack.toml stands for."""

    name: str
    options: type
    """A dataclass. Its fields are the keys that a source of this type takes, besides those that all take."""
    open: Callable[[Any, Context], Source]
    """Makes the source, from its options and the run's context."""
    root: Callable[[Any], str] | None = None
    """Gives the URL under which the store knows the items, from the options. By default it is `<type>://<name>`."""
