"""Why a record is as it is: the records that its links lead to, as far as the caller may read them."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from pinpack.core.errors import InvalidInput, NotFound
from pinpack.core.key_patterns import path_of
from pinpack.core.links import (
    CHANGES,
    DEFINITION,
    IS,
    KEY,
    MOST_BEARERS,
    REPLACES,
    definition_link,
    describe_link,
    file_names,
    linked_records,
)
from pinpack.core.records import Record
from pinpack.core.symbols import Symbol, Symbols
from pinpack.core.visibility import IN_FORCE
from pinpack.ledger.lookup import lines_of
from pinpack.ledger.read import ReadTransaction

_MOST_STEPS = 4
_MOST_EDGES = 60
_MOST_EDGES_FROM_START = _MOST_EDGES // 2
"""The start's own links leave room for the records behind them."""
_MOST_BEARERS_AT_START = 10_000
"""A file that was asked about keeps its commits, however many they are."""
_KINDS_OF_REASONS = ("decision", "goal", "fact", "ticket", "mail")
_KINDS_THAT_LEAD_TO_DECISIONS = ("commit", "ticket")
_MOST_LEADS = 20


@dataclass(frozen=True, slots=True)
class Edge:
    """A link between two keys. `near` is nearer to the record that was asked about, and `by` describes the link."""

    near: str
    far: str
    by: str


@dataclass(frozen=True, slots=True)
class Lineage:
    key: str
    records: list[Record]
    """The record that was asked about, and then the others, nearest first."""
    edges: list[Edge]
    chains: list[list[str]]
    """The keys on each path between that record and an end, from the older end to the newer."""
    complete: bool
    """False when more records are linked than are listed."""
    symbol: str | None = None
    """The definition that was asked about, if it was not the whole record."""


class _Neighbour(NamedTuple):
    """A record that shares a name with the record at hand, and the relation of each to that name."""

    record: Record
    description: str
    our_relation: str
    their_relation: str


def lineage_of(ledger: ReadTransaction, start: Record, symbol: str | None = None) -> Lineage:
    """With `symbol`, the walk sets out along the commits that changed that definition, and along no other link."""
    if symbol is None:
        first_steps = list(_neighbours(ledger, start, _MOST_BEARERS_AT_START))
    else:
        symbol, first_steps = _changes_of_definition(ledger, start, symbol)
    walk = _Walk(ledger, start)
    walk.run(first_steps)
    seqs = [record.seq for record in walk.records.values()]
    with_text = {record.seq: record for record in ledger.at(seqs)}
    records = [with_text[seq] for seq in seqs]
    return Lineage(start.key, records, walk.edges, walk.chains(), walk.is_complete, symbol)


def reasons_for(ledger: ReadTransaction, path: str) -> list[Record]:
    """What says why a file is as it is, without its text: decisions first, and the newest first.

    These are the records that name the file, and the decisions that are linked to its commits or to such records.
    The file itself need not be in the store.
    """
    names = {KEY + path}
    for name in file_names(path):
        files = [record for record, relation in _bearers(ledger, name) if relation == IS]
        own_files = [file for file in files if f"/{path}".endswith("/" + path_of(file.key, file.source))]
        for file in own_files:
            names.update((KEY + file.key, file_names(file.key)[0]))
        if len(own_files) == len(files):  # A name that another file goes by may mean that one.
            names.add(name)
    naming = {record.key: record for name in names for record, relation in _bearers(ledger, name) if relation != IS}
    newest_first = sorted(naming.values(), key=_age_and_key, reverse=True)

    reasons = {record.key: record for record in newest_first if record.kind in _KINDS_OF_REASONS}
    leads = [record for record in newest_first if record.kind in _KINDS_THAT_LEAD_TO_DECISIONS]
    for lead in leads[:_MOST_LEADS]:
        for neighbour in _neighbours(ledger, lead, MOST_BEARERS):
            record = neighbour.record
            # A decision's own file may be one of many that a commit changed.
            if record.kind == "decision" and record.status in IN_FORCE and neighbour.our_relation != CHANGES:
                reasons[record.key] = record
    return sorted(reasons.values(), key=_decisions_last, reverse=True)


def _decisions_last(record: Record) -> tuple[bool, datetime, str]:
    return record.kind == "decision", record.time, record.key


def _age_and_key(record: Record) -> tuple[datetime, str]:
    return record.time, record.key


class _Walk:
    """A breadth-first walk along links. Records are known by their keys."""

    def __init__(self, ledger: ReadTransaction, start: Record) -> None:
        self.records = {start.key: start}
        self.edges: list[Edge] = []
        self.is_complete = True
        self._ledger = ledger
        self._start = start
        self._queue = deque[Record]()
        self._paths = {start.key: [start.key]}
        self._commits_of_start: set[str] = set()

    def run(self, first_steps: list[_Neighbour]) -> None:
        self._visit(self._start, first_steps, _MOST_EDGES_FROM_START)
        while self._queue:
            near = self._queue.popleft()
            self._visit(near, list(_neighbours(self._ledger, near, MOST_BEARERS)), _MOST_EDGES)

    def chains(self) -> list[list[str]]:
        inner_keys = {edge.near for edge in self.edges}
        chains = []
        for key, path in self._paths.items():
            if key in inner_keys or key == self._start.key:
                continue
            ends_at_older = _age_order(self.records[key]) <= _age_order(self._start)
            chains.append(path[::-1] if ends_at_older else path)
        return chains

    def _visit(self, near: Record, neighbours: list[_Neighbour], most_edges: int) -> None:
        neighbours.sort(key=lambda neighbour: _age_and_key(neighbour.record), reverse=True)
        for neighbour in neighbours:
            if neighbour.record.key in self.records or self._is_off_topic(near, neighbour):
                continue
            if len(self.edges) == most_edges:
                self.is_complete = False
                return
            self._add(near, neighbour)

    def _is_off_topic(self, near: Record, neighbour: _Neighbour) -> bool:
        is_commit_of_another_file = neighbour.their_relation == CHANGES and near is not self._start
        is_another_file_of_commit = neighbour.our_relation == CHANGES and near.key in self._commits_of_start
        is_other_code = neighbour.record.kind == "code" and self._start.kind == "code"
        return is_commit_of_another_file or is_another_file_of_commit or is_other_code

    def _add(self, near: Record, neighbour: _Neighbour) -> None:
        far = neighbour.record
        path = [*self._paths[near.key], far.key]
        self.records[far.key] = far
        self._paths[far.key] = path
        self.edges.append(Edge(near.key, far.key, neighbour.description))
        if neighbour.our_relation == CHANGES or far.kind == "code":
            return  # A changed file is a result, not a reason, so the walk ends there.
        if neighbour.their_relation == CHANGES:
            self._commits_of_start.add(far.key)
        if len(path) <= _MOST_STEPS:
            self._queue.append(far)


def _age_order(record: Record) -> tuple[bool, datetime]:
    # A file's time is that of its last change, or of a copy, so code is the newer end whatever the dates say.
    return record.kind == "code", record.time


def _changes_of_definition(ledger: ReadTransaction, file: Record, name: str) -> tuple[str, list[_Neighbour]]:
    """The definition's name in full, and the commits that changed it."""
    if file.kind != "code":
        raise InvalidInput(f"{file.key} is not code, and commits are linked only to definitions. Leave symbol out.")
    symbols = Symbols(lines_of(ledger, file))
    try:
        found = symbols.named(name)
    except NotFound:
        # A definition that the file no longer has is still known to the commits that changed it.
        bare_name = symbols.parts_of(name)[-1]
        commits = _commits_changing(ledger, file, bare_name, name)
        is_in_file = any(symbol.parts[-1] == bare_name for symbol in symbols.all)
        if is_in_file or not commits:
            raise
        return name, commits
    commits = []
    for symbol in [found[0], *_members(found[0], symbols.all)]:
        commits += _commits_changing(ledger, file, symbol.parts[-1], symbol.name)
    return found[0].name, commits


def _members(outer: Symbol, symbols: Sequence[Symbol]) -> list[Symbol]:
    """A link has only a bare name, so a member counts for its class only if nothing else in the file has its name."""
    distinct = {symbol.parts: symbol for symbol in symbols}
    uses = Counter(parts[-1] for parts in distinct)
    return [symbol for parts, symbol in distinct.items() if parts[:-1] == outer.parts and uses[parts[-1]] == 1]


def _commits_changing(ledger: ReadTransaction, file: Record, name: str, description: str) -> list[_Neighbour]:
    # A link has only the end of a path, which a file of another source may share.
    bearers = _bearers(ledger, definition_link(file.key, name.rstrip("?!")))
    commits = [record for record, relation in bearers if relation == CHANGES and record.source == file.source]
    return [_Neighbour(commit, description, IS, CHANGES) for commit in commits]


def _bearers(ledger: ReadTransaction, name: str) -> list[tuple[Record, str]]:
    """The readable records in force that have a link to `name`, each with its relation."""
    links = ledger.transaction.execute("SELECT seq, relation FROM links WHERE name = ?", (name,)).fetchall()
    records = ledger.at((seq for seq, _ in links), text=False)
    in_force = {record.seq: record for record in records if record.status in IN_FORCE}
    return [(in_force[seq], relation) for seq, relation in links if seq in in_force]


def _neighbours(ledger: ReadTransaction, record: Record, most_bearers: int) -> Iterator[_Neighbour]:
    # No record goes by the name of a definition, so a commit's links to those lead nowhere.
    sql = "SELECT relation, name FROM links WHERE seq = ? AND name NOT LIKE ? ORDER BY name, relation"
    stored_links = ledger.transaction.execute(sql, (record.seq, DEFINITION + "%")).fetchall()
    # Every record goes by its key, though no link says so.
    for ours, name in [(IS, KEY + record.key), *stored_links]:
        others = [(other, theirs) for other, theirs in _bearers(ledger, name) if other.key != record.key]
        if ours != IS and name.startswith(KEY):
            named = ledger.current(name.removeprefix(KEY))
            if named and (named.status in IN_FORCE or ours == REPLACES):
                others.append((named, IS))
        for other, theirs in linked_records(ours, name, others, most_bearers):
            yield _Neighbour(other, describe_link(name, (ours, theirs)), ours, theirs)
