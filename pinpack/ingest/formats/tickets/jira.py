"""Jira's CSV export: a ticket in each row, and a column for each of its labels and comments."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime

from pinpack.core.hashing import digest
from pinpack.core.records import Draft
from pinpack.core.times import parse_local_time
from pinpack.core.validation import one_line
from pinpack.ingest.formats.dates import AmbiguousDate, from_spreadsheet_days, is_day_first, read_date
from pinpack.ingest.formats.protocol import Failed, Part, Reader, Skipped, SourceFile, Unreadable
from pinpack.ingest.formats.tables.csv_rows import csv_rows, sample_rows
from pinpack.ingest.formats.tickets.ticket import Post, Ticket

Row = dict[str, list[str]]
"""The cells that aren't empty, by the name of their column."""

_KEY = re.compile(r"[A-Z][A-Z0-9_]*-\d+")
# A comment is exported as time;author;text.
_COMMENT = re.compile(r"([^;\n]*\d:\d\d[^;\n]*);([^;\n]*);(.*)", re.DOTALL)
_MENTION = re.compile(r"\[~(?:accountid:)?([^\]\s]+)\]")
_PEOPLE = ("reporter", "assignee", "creator", "watchers")
_DATES = ("created", "resolved", "due date")
_FACTS = {
    "Type": ("issue type", "work type"),
    "State": ("status",),
    "Resolution": ("resolution",),
    "Priority": ("priority",),
    "Labels": ("labels",),
    "Assignee": ("assignee",),
    "Components": ("components", "component/s"),
    "Fix versions": ("fix versions", "fix version/s"),
    "Sprint": ("sprint",),
    "Parent": ("parent key",),
}
_LISTS = ("Labels", "Components", "Fix versions", "Sprint")
_ROWS_ABOVE_HEADER = 10
_SPREADSHEET_DAYS = re.compile(r"\d{5}([.,]\d+)?")
_COLUMN_NUMBER = re.compile(r"[. ]?\d+$")
_MAX_NOTE_CELLS = 2


def _column_name(cell: str) -> str:
    words = cell.lower().replace("_", " ").split()
    name = _COLUMN_NUMBER.sub("", " ".join(words))  # Spreadsheets and pandas number the names that repeat.
    return "issue key" if name == "work item key" else name


def _columns(cells: list[str]) -> list[str] | None:
    """The names of the columns, if this row is the header."""
    names = [_column_name(cell) for cell in cells]
    return names if "issue key" in names and "summary" in names else None


def _accepts(file: SourceFile) -> bool:
    if file.suffix not in (".csv", ".tsv", ".txt") or "summary" not in file.head_text.lower():
        return False
    return any(_columns(cells) for cells in sample_rows(file.head_text, _ROWS_ABOVE_HEADER))


def _read(file: SourceFile) -> Iterator[Part]:
    rows, failures = _parse_rows(file.decode(file.path.read_bytes()))
    yield from failures
    export = _Export(file, list(rows.values()))
    for line, row in rows.items():
        key = _first(row, "issue key").upper()
        if not _KEY.fullmatch(key):
            yield _row_without_key(row, line, key)
            continue
        try:
            drafts = list(export.drafts(key, row))  # A ticket is stored whole or not at all.
        except (AmbiguousDate, Unreadable) as error:
            yield Failed(f"line {line}", str(error))
        else:
            yield from drafts


def _parse_rows(text: str) -> tuple[dict[int, Row], list[Failed]]:
    """The rows below the header, by line, and the failures of the rows that can't be read."""
    rows = {}
    failures = []
    columns: list[str] = []
    try:
        for line, cells in csv_rows(text):
            header = _columns(cells)
            if header:  # A header may come again, because exports of 1,000 tickets each get pasted together.
                columns = header
            elif columns and any(cells[len(columns) :]):
                reason = "it has more cells than the header; quote those that hold the separator"
                failures.append(Failed(f"line {line}", reason))
            elif columns:
                rows[line] = _row(columns, cells)
    except Unreadable as error:
        failures.append(Failed("the file", str(error)))
    return rows, failures


def _row(columns: list[str], cells: list[str]) -> Row:
    row: Row = defaultdict(list)
    for name, cell in zip(columns, cells, strict=False):
        if cell:
            row[name].append(cell)
    return row


def _row_without_key(row: Row, line: int, key: str) -> Skipped | Failed:
    """A note below the table is skipped, but a row that looks like a ticket fails."""
    reason = f"{key[:40]!r} is not an issue key"
    cell_count = sum(map(len, row.values()))
    if cell_count <= _MAX_NOTE_CELLS and not row["summary"]:
        return Skipped(f"line {line}", reason)
    return Failed(f"line {line}", reason)


def _cells(row: Row, *names: str) -> list[str]:
    return [cell for name in names for cell in row[name]]


def _first(row: Row, *names: str) -> str:
    cells = _cells(row, *names)
    return cells[0] if cells else ""


class _Export:
    """What all rows tell together: the order of day and month, and whose account an id is."""

    def __init__(self, file: SourceFile, rows: list[Row]) -> None:
        self._file = file
        self._people: dict[str, str] = {}
        dates = []
        for row in rows:
            dates += _cells(row, *_DATES, "updated")
            for role in _PEOPLE:
                self._people.update(zip(row[f"{role} id"], row[role], strict=False))
        self._day_first = is_day_first(dates)

    def drafts(self, key: str, row: Row) -> Iterator[Draft]:
        summary = one_line(_first(row, "summary"))
        revised = self._time(_first(row, "updated"))
        ticket = Ticket(self._file.source, self._file.time, (key,), summary, revised)
        created, resolved, due = (self._time(_first(row, name)) for name in _DATES)
        cells = {fact: _cells(row, *names) for fact, names in _FACTS.items()}
        facts = {fact: values if fact in _LISTS else ", ".join(values) for fact, values in cells.items()}
        if resolved:
            facts["Resolved"] = str(resolved.date())
        if due:
            facts["Due"] = str(due.date())
        description = self._with_names(_first(row, "description"))
        author = one_line(_first(row, "reporter", "creator"))
        yield ticket.draft(Post(description, author, created), facts)
        yield from self._comments(ticket, row, created)

    def _comments(self, ticket: Ticket, row: Row, created: datetime | None) -> Iterator[Draft]:
        occurrences: Counter[str] = Counter()
        for cell in _cells(row, "comment", "comments"):
            match = _COMMENT.fullmatch(cell)
            written_time, account, text = match.groups() if match else ("", "", cell)
            time = self._time(written_time)
            # A comment has no id in the export, so it is known by its time and author, which outlast an edit.
            comment_id = digest(str(time), account if written_time else text).hex()[:12]
            occurrences[comment_id] += 1
            if text.strip():
                author = one_line(self._people.get(account, account))
                post = Post(self._with_names(text), author, time or created)
                yield ticket.comment(f"{comment_id}-{occurrences[comment_id]}", post)

    def _time(self, text: str) -> datetime | None:
        if not text:
            return None
        if _SPREADSHEET_DAYS.fullmatch(text):
            return from_spreadsheet_days(float(text.replace(",", ".")))
        moment = read_date(text, self._day_first)
        if moment is None:
            raise Unreadable(f"{text[:40]!r} is not a date; write it as YYYY-MM-DD HH:MM")
        return parse_local_time(moment, "time")

    def _with_names(self, text: str) -> str:
        """Put people's names in place of the account ids that the text mentions."""
        return _MENTION.sub(lambda match: "@" + self._people.get(match[1], match[1]), text)


JIRA = Reader("Jira", _accepts, _read)
