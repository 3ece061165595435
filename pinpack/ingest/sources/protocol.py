"""What the sync asks of a source: list the items with their stamps, then fetch those whose stamp has changed."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from pinpack.ingest.formats.protocol import Part, SourceFile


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
    """One thing that is read as a whole: a file, a mail on a server, or a repository's history."""

    path: str
    stamp: str
    """Changes whenever the content does. Stores keep it, so a new form makes them read every item again."""
    size: int
    """The item's share of the progress bar, in a unit of the source's choice."""
    is_file: bool = False
    """The options `include`, `exclude` and `encoding` apply to files only."""
    records: int | None = None
    """How many records the item holds, if the source can tell without reading it."""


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


class Source(Protocol):
    def list_items(self) -> list[Item]:
        """Return all that the source holds now. What can't be listed goes to the `Omissions`, and is not raised."""

    def fetch(self, requests: Sequence[Request]) -> Iterator[Content]:
        """Yield the content of the requested items. A failure of the whole source goes to the `Omissions`."""

    def close(self) -> None:
        """End any connection."""
