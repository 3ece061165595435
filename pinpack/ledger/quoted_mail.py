"""Quoted mail. An echo is a quoted chunk whose words stand in an earlier mail of its thread.

Ingest stores every quote. An echo is noted when the second of the two mails arrives, and recall passes over it only
for a caller who may read the original.
"""

import re
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from pinpack.core.links import FOLLOWS, IS, REPLIES_TO
from pinpack.core.records import Entry
from pinpack.ledger.db.protocol import Transaction
from pinpack.ledger.rows import seqs_with_link, text_of

_WORD = re.compile(r"\w+")
_HEADERS = "from|sent|to|cc|date|subject|von|gesendet|an|betreff|de|envoyé|à|objet"
# The lines that a mail client puts around a quote: headers, rules, and "On Monday, Ann wrote:".
_QUOTE_FRAME = re.compile(
    rf"[>\s]*(\*?({_HEADERS}) ?:\*?\s.*|[-_=]{{3,}}.*|On .{{6,80}}[<>@].*|.*\b(wrote|writes|schrieb|écrit)\b.*:\s*"
    r"|.*\d:\d\d.*@[\w.-]+ ?>:\s*)$",
    re.IGNORECASE,
)
_LONGEST_FRAME_CHARS = 1000
"""Longer lines are not matched against the pattern, which would be slow on them."""
# Lists add footers, and clients wrap lines and rewrite addresses, so a faithful quote still differs from its original.
_MATCHING_SHARE = 0.6
_ANCESTRY = (REPLIES_TO, FOLLOWS)

_Phrase = tuple[str, ...]
"""Two words in a row, or the only word of a line."""


class _Line(NamedTuple):
    phrases: set[_Phrase]
    is_marked: bool
    """Whether the line starts with ">"."""


class _MailPair(NamedTuple):
    reply_seq: int
    original_seq: int
    relation: str


def note_echoes(transaction: Transaction, seq: int, entry: Entry) -> None:
    """Note the echoes between the mail at `seq` and the mails of its thread that are stored already."""

    @cache
    def quotes_in(reply: int) -> list[tuple[int, list[_Line]]]:
        sql = "SELECT position, text FROM chunks JOIN points ON points.id = point WHERE seq = ? AND quoted = 1"
        chunks = transaction.execute(sql, (reply,)).fetchall()
        return [(position, _lines(text.decode())) for position, text in chunks]

    @cache
    def phrases_in(original: int) -> set[_Phrase]:
        words = _WORD.findall(text_of(transaction, original).casefold())
        return {*pairwise(words), *zip(words)}

    echoes = set()
    for reply, original, relation in _mail_pairs(transaction, seq, entry):
        for position, lines in quotes_in(reply):
            if _repeats(lines, phrases_in(original), is_parent=relation == REPLIES_TO):
                echoes.add((seq, reply, position, original))
    transaction.executemany("INSERT INTO echoes VALUES (?, ?, ?, ?)", sorted(echoes))


def _mail_pairs(transaction: Transaction, seq: int, entry: Entry) -> set[_MailPair]:
    """The new mail with each of its ancestors, and with each later mail of its thread that was ingested first."""
    pairs = set()
    for link in entry.draft.links:
        if link.relation in _ANCESTRY and any(chunk.quoted for chunk in entry.chunks):
            for original in seqs_with_link(transaction, IS, link.name):
                pairs.add(_MailPair(seq, original, link.relation))
        elif link.relation == IS:
            for relation in _ANCESTRY:
                for reply in seqs_with_link(transaction, relation, link.name):
                    pairs.add(_MailPair(reply, seq, relation))
    return {pair for pair in pairs if pair.reply_seq != pair.original_seq}


def _lines(quote: str) -> list[_Line]:
    lines = []
    for line in quote.splitlines():
        if len(line) < _LONGEST_FRAME_CHARS and _QUOTE_FRAME.match(line):
            continue
        words = _WORD.findall(line.casefold())
        phrases: set[_Phrase] = set(pairwise(words)) or set(zip(words))
        lines.append(_Line(phrases, is_marked=line.lstrip().startswith(">")))
    return lines


def _repeats(lines: list[_Line], known: set[_Phrase], *, is_parent: bool) -> bool:
    """Whether a quote adds nothing to the original, whose phrases are `known`."""
    matching = 0
    total = 0
    for phrases, is_marked in lines:
        found = len(phrases & known)
        # A line that is mostly new may be an answer typed into the quoted history, or come from a mail in between
        # that is stored nowhere else. Only a marked quote of the direct parent can be neither.
        if found < len(phrases) / 2 and not (is_marked and is_parent):
            return False
        matching += found
        total += len(phrases)
    return matching >= _MATCHING_SHARE * total
