"""Cuts a record into chunks that fit the embedder's window, at the most natural break in reach."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from pinpack.core.records import Chunk, Draft, Entry, Span, Trait
from pinpack.core.reserved_keys import telling_key, without_run
from pinpack.core.tokens import count_tokens
from pinpack.core.validation import one_line
from pinpack.ingest.prepare.log_lines import Run, split_at_unusual_lines
from pinpack.ingest.prepare.mentions import links_of
from pinpack.ingest.prepare.wording import traits_of

# In o200k tokens, so that a write needs no model. That is about 240 word pieces of prose; MiniLM was trained on 256.
CHUNK_TOKENS = 200
_CONTEXT_CHARS = 400
_BREAK = re.compile(
    r"(?P<blank_line>\n(?:[ \t>]*+\n)++)"
    r"|(?P<sentence_and_line>[.!?。！？][\"')\]]*[ \t]*\n)(?![ \t>]*\n)"
    r"|(?P<sentence>(?<!\d)[.!?][\"')\]]* +|[。！？])"
    r"|(?P<line>\n)"
)
# How good a place for a cut each kind of break is.
_STRENGTHS: dict[str | None, int] = {"blank_line": 4, "sentence_and_line": 3, "sentence": 2, "line": 1}
# A longer text is taken not to fit a chunk, without counting its tokens.
_LONGEST_ATOM_CHARS = 10 * CHUNK_TOKENS
# A cut should leave no less than this on either side.
_SCRAP_TOKENS = CHUNK_TOKENS * 0.4


class _Atom(NamedTuple):
    """The text from one break to the next. Chunks are made of whole atoms."""

    text: str
    tokens: int
    strength: int
    """How good a place the atom's end is for a cut: from 4 for a blank line down to 0 for no break at all."""


class _Cut(NamedTuple):
    """A possible end of a chunk. The fields are in order of importance, so the greatest cut is the best."""

    leaves_no_scrap: bool
    strength: int
    evenness: float
    end: int


def chunk_draft(draft: Draft) -> Entry:
    about = draft.title or telling_key(without_run(draft.key or "", draft.run), draft.thread, title=None)
    may_be_output = draft.kind in (None, "event")
    chunks = []
    for span, text in _parts(draft):
        locator = one_line(span.locator)
        line = span.line
        context = " ".join(filter(None, (about, locator)))[:_CONTEXT_CHARS]
        for run in split_at_unusual_lines(text) if may_be_output else [Run(text)]:
            for piece, tokens in _pieces(run.text):
                traits = traits_of(piece) | (Trait.ROUTINE.value if run.is_routine else 0)
                chunks.append(Chunk(piece, tokens, context, locator, line, span.quoted, traits))
                if line is not None:
                    line += piece.count("\n")
    return Entry(replace(draft, links=links_of(draft, chunks)), tuple(chunks))


def _parts(draft: Draft) -> list[tuple[Span, str]]:
    """Return each span with its text. Together the texts are the whole text, and none is blank."""
    spans = sorted(draft.spans, key=lambda span: span.start)
    if not spans or spans[0].start > 0:
        spans.insert(0, Span(0))
    parts: list[tuple[Span, str]] = []
    start = 0
    ends = [span.start for span in spans[1:]] + [len(draft.text)]
    for span, end in zip(spans, ends, strict=True):
        text = draft.text[start:end]
        if text.strip():
            parts.append((_begun_at(span, start, draft.text), text))
        elif parts:
            last_span, last_text = parts[-1]
            parts[-1] = (last_span, last_text + text)
        else:
            continue  # Blank text at the very start joins the first part.
        start = end
    return parts


def _begun_at(span: Span, start: int, text: str) -> Span:
    """Move a span's start back over blank text, and its line number with it."""
    if span.line is None or start == span.start:
        return span
    return replace(span, start=start, line=span.line - text.count("\n", start, span.start))


def _pieces(text: str) -> Iterator[tuple[str, int]]:
    """Yield the text of each chunk, with its tokens."""
    tokens = _tokens_if_within(text, CHUNK_TOKENS)
    if tokens is not None:
        yield text, tokens
        return
    atoms = _atoms(text)
    tokens_left = sum(atom.tokens for atom in atoms)
    start = 0
    while start < len(atoms):
        end = len(atoms) if tokens_left <= CHUNK_TOKENS else _best_cut(atoms, start, tokens_left)
        tokens = sum(atom.tokens for atom in atoms[start:end])
        yield "".join(atom.text for atom in atoms[start:end]), tokens
        tokens_left -= tokens
        start = end


def _tokens_if_within(text: str, most_tokens: int) -> int | None:
    if len(text) > _LONGEST_ATOM_CHARS:
        return None
    tokens = count_tokens(text)
    return tokens if tokens <= most_tokens else None


def _best_cut(atoms: list[_Atom], start: int, tokens_left: int) -> int:
    """Choose the strongest break that leaves no scrap on either side, and of those the nearest to an even split."""
    even_tokens = tokens_left / math.ceil(tokens_left / CHUNK_TOKENS)
    cuts: list[_Cut] = []
    tokens = 0
    for last in range(start, len(atoms)):
        tokens += atoms[last].tokens
        if tokens > CHUNK_TOKENS and cuts:
            break
        leaves_no_scrap = min(tokens, tokens_left - tokens) >= _SCRAP_TOKENS
        strength = atoms[last].strength if leaves_no_scrap else 0
        cuts.append(_Cut(leaves_no_scrap, strength, -abs(tokens - even_tokens), last + 1))
    return max(cuts).end


def _atoms(text: str) -> list[_Atom]:
    atoms = []
    for part, strength in _split_at_breaks(text):
        tokens = _tokens_if_within(part, CHUNK_TOKENS)
        if tokens:
            atoms.append(_Atom(part, tokens, strength))
        else:
            atoms += _halves(part, strength)
    return atoms


def _split_at_breaks(text: str) -> list[tuple[str, int]]:
    """Return the text up to each break, with that break's strength. Blank text joins a neighbour."""
    parts = []
    start = blank_until = 0
    for found in _BREAK.finditer(text):
        if not text[blank_until : found.end()].isspace():
            parts.append((text[start : found.end()], _STRENGTHS[found.lastgroup]))
            start = found.end()
        blank_until = found.end()
    rest = text[start:]
    if rest.strip():
        parts.append((rest, 0))
    else:
        last_part, last_strength = parts[-1]
        parts[-1] = (last_part + rest, last_strength)
    return parts


def _halves(text: str, strength: int) -> list[_Atom]:
    """Split a text with no break in it: at a space where there is one, or else anywhere."""
    tokens = _tokens_if_within(text, CHUNK_TOKENS // 2)
    if tokens is not None:
        return [_Atom(text, tokens, strength)]
    middle = len(text) // 2
    space = text.rfind(" ", middle // 2, middle)
    cut = space + 1 if space >= 0 else middle
    return _halves(text[:cut], 0) + _halves(text[cut:], strength)
