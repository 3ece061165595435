"""From what a pack shows of a record, a path or a commit's hash, to its key. Only readable records take part."""

import re
from collections.abc import Sequence

from pinpack.core.errors import InvalidInput, some_of
from pinpack.core.key_patterns import path_of
from pinpack.core.line_ranges import Lines
from pinpack.core.links import IS, file_names
from pinpack.core.records import Record
from pinpack.core.reserved_keys import QUARANTINE_PREFIX, RUN_MARK, SCRATCH_PREFIX, intended_key
from pinpack.core.visibility import IN_FORCE
from pinpack.ledger.read import ReadTransaction
from pinpack.ledger.rows import LAST_CHARACTER, LATEST

# A short word such as "2024" or "face" is taken for a hash only after "commit" or "@".
_COMMIT = re.compile(r"(?:commit +|(?P<repository>.+)@|(?=.{7}))(?P<hash>[0-9a-f]{4,64})", re.IGNORECASE)
_LINKED_HASH_CHARS = 7
_HEADING = re.compile(r"(?:== )?(?P<source>[^·]+) · (?P<title>[^·]+?)(?: · \d{4}-\d\d-\d\d)?")
_STATUS = re.compile(r" \(status: [^()]*\)$")


def find_key(ledger: ReadTransaction, name: str) -> str | None:
    """The key that `name` is, or else that of the file or commit which it names. Raises if it names several."""
    if has_key(ledger, name):
        return name
    heading = _HEADING.fullmatch(name.strip())
    title = heading["title"] if heading else name.strip()
    records = _commits(ledger, title) + _files(ledger, title)
    if heading:
        records = [record for record in records if record.source.replace("·", "-") == heading["source"]]

    # A file that is there goes before one that was removed, and a whole path before the end of a longer one.
    whole = [record for record in records if _is_whole_path(record, title)]
    keys = _keys(_in_force(whole) or whole or _in_force(records) or records)
    if len(keys) > 1:
        raise InvalidInput(f"{name} could be any of {some_of(keys)}. Give one of these keys.")
    return keys[0] if keys else None


def find_key_by_end(ledger: ReadTransaction, path: str) -> str | None:
    """The key of the file that has the longest end in common with a path from elsewhere, such as another checkout."""
    for name in file_names(path):
        end = name.removeprefix("file:")
        key = find_key(ledger, end) if _files(ledger, end) else None
        if key:
            return key
    return None


def has_key(ledger: ReadTransaction, key: str) -> bool:
    """Whether the caller may read any version of the key."""
    rows = ledger.transaction.execute("SELECT seq FROM records WHERE key = ? ORDER BY seq DESC", (key,)).fetchall()
    seqs = [seq for (seq,) in rows]
    return bool(ledger.at(seqs[:1], text=False) or ledger.at(seqs[1:], text=False))


def keys_waiting_for(ledger: ReadTransaction, key: str) -> list[str]:
    """The keys under which writes to `key` wait or have waited in quarantine, whether or not the caller reads them."""
    return [each for each in _keys_from(ledger, QUARANTINE_PREFIX) if intended_key(each) == key]


def keys_of_runs(ledger: ReadTransaction, name: str) -> list[str]:
    """The own keys and the scratch that any run keeps under this name, whether or not the caller reads them."""
    scratch = [key for key in _keys_from(ledger, SCRATCH_PREFIX) if key.split("/", 2)[-1] == name]
    return _keys_from(ledger, name + RUN_MARK) + scratch


def _keys_from(ledger: ReadTransaction, prefix: str) -> list[str]:
    sql = "SELECT DISTINCT key FROM records WHERE key >= ? AND key < ? ORDER BY key"
    return [key for (key,) in ledger.transaction.execute(sql, (prefix, prefix + LAST_CHARACTER)).fetchall()]


def lines_of(ledger: ReadTransaction, record: Record) -> Lines:
    found = ledger.chunk_range(record.seq, 0, LATEST)
    return Lines(record, found[1] if found else [])


def _commits(ledger: ReadTransaction, name: str) -> list[Record]:
    found = _COMMIT.fullmatch(name)
    if found is None:
        return []
    start = found["hash"].lower()
    link = "commit:" + start[:_LINKED_HASH_CHARS]
    commits = []
    for record in _going_by(ledger, link, link + "g"):  # No digit of a hash comes after "f".
        repository, _, full_hash = intended_key(record.key).rpartition("@")
        if full_hash.startswith(start) and found["repository"] in (None, repository):
            commits.append(record)
    return commits


def _files(ledger: ReadTransaction, title: str) -> list[Record]:
    """The files whose keys end with the path in `title`. An absolute path may also end with a key."""
    for path in _paths_in(title):
        names = file_names(path)
        if path.startswith("/"):
            named = [record for name in names[-1:] for record in _going_by(ledger, name, name)]
            files = [record for record in named if path.endswith("/" + record.key) or record.key.endswith(path)]
        else:
            named = [record for name in names[:1] for record in _going_by(ledger, name, name)]
            files = [record for record in named if record.key.endswith("/" + path)]
        if files:
            return files
    return []


def _paths_in(title: str) -> list[str]:
    """A heading shows a file as `path`, as `Its own title (path)`, and a decision with `(status: …)` after that."""
    title = _STATUS.sub("", title)
    paths = [title.removeprefix("./")]
    if title.endswith(")"):
        paths += [title[bracket.end() : -1] for bracket in re.finditer(r" \(", title)][-3:]
    return paths


def _is_whole_path(record: Record, title: str) -> bool:
    own_paths = {path_of(intended_key(record.key), record.source), record.title}
    return not own_paths.isdisjoint([title, *_paths_in(title)])


def _going_by(ledger: ReadTransaction, first_name: str, last_name: str) -> list[Record]:
    """The readable versions, without their text, that go by a name in this range."""
    sql = "SELECT seq FROM links WHERE name BETWEEN ? AND ? AND relation = ?"
    rows = ledger.transaction.execute(sql, (first_name, last_name, IS)).fetchall()
    return ledger.at((seq for (seq,) in rows), text=False)


def _in_force(records: Sequence[Record]) -> list[Record]:
    return [record for record in records if record.status in IN_FORCE]


def _keys(records: Sequence[Record]) -> list[str]:
    return sorted({intended_key(record.key) for record in records})
