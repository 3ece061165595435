"""The text of a pack. Its own lines begin with `==` or `[number]`, and a stored line that does so is escaped."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from pinpack.core.links import REPLACES
from pinpack.core.pack_delimiters import FOOTER, HEADER
from pinpack.core.records import Record
from pinpack.core.reserved_keys import telling_key
from pinpack.packer.escaping import escaped, shown_name, shown_source, shown_title, without_footer
from pinpack.packer.notices import Notice
from pinpack.packer.pack import Block, Item, Section
from pinpack.packer.pieces import Entry, Layout, Piece

OPENING = Layout((Block("header", HEADER),))
TITLES: dict[Section, str] = {
    "standing": "=== Standing ===\n",
    "pinned": "=== Pinned, oldest first ===\n",
    "recalled": "=== Recalled ===\n",
}
CUT_MARK = " [… cut to fit the budget]"
CONTESTED = "contested: another version says otherwise"

_REPLY_PREFIX = re.compile(r"^(?:(?:re|aw|sv)(?:\[\d+\])?: *)+", re.IGNORECASE)


def render_section(
    runs: Sequence[tuple[Piece, ...]], section: Section, first_citation: int, notes: Mapping[int, str] | None = None
) -> Layout:
    """Render each run of adjoining pieces as one item. `notes`, by `seq`, replaces the usual notes in labels."""
    pieces = [_joined(run) for run in runs]
    citations: dict[int, int] = {}
    for citation, piece in enumerate(pieces, first_citation):
        citations.setdefault(piece.record.seq, citation)

    entries = []
    previous = None
    for citation, (piece, run) in enumerate(zip(pieces, runs, strict=True), first_citation):
        note = note_of(piece, citations) if notes is None else notes.get(piece.record.seq, "")
        text = render_entry(piece, section, citation, previous, note)
        entries.append(Entry(item_of(piece, section, citation), run, text))
        previous = piece.record

    texts = [entry.text for entry in entries]
    # Each pin is a block of its own, so that a new write only appends a block.
    if section != "pinned" and texts:
        texts = ["".join(texts)]
    return Layout(tuple(Block(section, text) for text in texts), tuple(entries))


def render_entry(piece: Piece, section: Section, citation: int, previous: Record | None, note: str = "") -> str:
    """An item's stretch of the pack, with the section's title and a heading where it needs them."""
    text = _shown_text(piece, section)
    if piece.cut:
        text += CUT_MARK
    text = escaped(text)
    if piece.elided[0]:
        text = "… " + text
    if piece.elided[1]:
        text += "\n…" if piece.record.kind == "code" else " …"
    # Code and documents start on a line of their own, which keeps indentation and headings as they are.
    if ("\n" in text or piece.record.kind == "code") and (piece.locator or piece.line):
        text = "\n" + text
    elif text:
        text = " " + text
    if not text.endswith("\n"):
        text += "\n"
    title = "" if previous else TITLES[section]
    return title + without_footer(f"{heading(piece.record, previous)}[{citation}] {label(piece, note)}:{text}")


def render_closing(notices: Sequence[Notice]) -> Layout:
    lines = "".join(f"== Notice: {notice.text}\n" for notice in notices)
    return Layout((Block("notices", lines + FOOTER),), notices=tuple(notices))


def group_of(record: Record) -> tuple[str, str]:
    """Records of one source stand under one heading if they share a title, or have none."""
    title = record.title or ""
    if record.kind == "mail":
        title = _REPLY_PREFIX.sub("", title)
    return record.source, "" if title == record.source else title


def heading(record: Record, previous: Record | None) -> str:
    """The line that gives source and date, where the item before doesn't share them."""
    date = record.day
    if previous is None or group_of(previous) != group_of(record):
        source, title = (name.replace("·", "-") for name in group_of(record))
        parts = filter(None, (shown_source(source), shown_title(title), str(date)))
        return f"== {' · '.join(parts)}\n"
    if previous.day == date and previous.thread == record.thread:
        return ""
    return f"== {date}\n"


def label(piece: Piece, note: str = "") -> str:
    """The author, and in brackets the key, the place in the record and the note."""
    record = piece.record
    outer_headings, _, last_heading = piece.locator.rpartition(" > ")
    if record.kind != "code" and last_heading and piece.text.lstrip("#\n ").startswith(last_heading + "\n"):
        piece = replace(piece, locator=outer_headings)  # The text begins with the last heading itself.
    key = telling_key(record.key, record.thread, record.title)
    names = map(shown_name, (key, _locator_of(piece), piece.shown_metadata))
    bracketed = "; ".join(filter(None, (*names, note)))
    # A file's record has the author of its last commit, who may have written none of these lines.
    if not piece.names_author:
        return f"({bracketed or shown_name(last_heading) or 'text'})"
    author = shown_name(record.author)
    return f"{author} ({bracketed})" if bracketed else author


def also_said(record: Record, names_author: bool) -> str:
    """The note that names another record with the item's very text."""
    words = ["also said"]
    place = record.title or telling_key(record.key, record.thread, record.title)
    if place:
        words.append(f"in {shown_name(place)}")
    if names_author:
        words.append(f"by {shown_name(record.author)}")
    return f"{' '.join(words)}, {record.day}"


def note_of(piece: Piece, citations: Mapping[int, int]) -> str:
    """What a reader must know of a recalled or standing record. `citations` has the citation numbers, by `seq`."""
    notes = []
    if piece.record.status == "contested":
        notes.append(CONTESTED)
    elif piece.record.status != "current":
        notes.append("no longer current")  # Only a pack with `as_of` recalls such a record.
    if piece.link:
        seq, link = piece.link
        linked = f"linked to [{citations[seq]}]" if seq in citations else "linked"
        notes.append(f"{linked}: {link if link == REPLACES else shown_name(link)}")
    notes += (also_said(other, piece.names_author) for other in piece.same_words)
    return "; ".join(notes)


def item_of(piece: Piece, section: Section, citation: int) -> Item:
    record = piece.record
    return Item(
        citation=citation,
        section=section,
        key=record.key,
        version=record.version,
        seq=record.seq,
        text=_shown_text(piece, section),
        author=record.author,
        time=record.time,
        source=record.source,
        kind=record.kind,
        title=record.title,
        url=record.url,
        locator=_locator_of(piece),
        score=piece.score,
        metadata=record.metadata,
        value=record.value,
        utc_offset=record.utc_offset,
        status=record.status,
    )


def _joined(run: Sequence[Piece]) -> Piece:
    if len(run) == 1:
        return run[0]
    return replace(
        run[0],
        text="".join(piece.text for piece in run),
        score=max(piece.score or 0 for piece in run),
        elided=(run[0].elided[0], run[-1].elided[1]),
        link=next((piece.link for piece in run if piece.link), None),
    )


def _locator_of(piece: Piece) -> str:
    if piece.line is None:
        return piece.locator
    leading_blank_lines = len(piece.text) - len(piece.text.lstrip("\n"))
    first = piece.line + leading_blank_lines
    last = piece.last_line or piece.line + piece.text.rstrip().count("\n")
    lines = f"line {first}" if first == last else f"lines {first}-{last}"
    return f"{piece.locator}, {lines}" if piece.locator else lines


def _shown_text(piece: Piece, section: Section) -> str:
    """Pins and standing records are shown exactly as they were written."""
    return piece.text.lstrip("\n").rstrip() if section == "recalled" else piece.text
