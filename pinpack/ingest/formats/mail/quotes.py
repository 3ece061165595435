"""Tells a mail's own words from the history that it quotes."""

import re
from itertools import accumulate, groupby

from pinpack.core.records import Span

_ATTRIBUTION = re.compile(r"\b(wrote|writes|schrieb|a écrit|escribió|scritto|schreef)\b.{0,80}:\s*$|@[\w.-]+ ?>:\s*$")
# Where a client begins the history without marking its lines. All that follows is quoted.
_HISTORY = re.compile(
    r"^(?:-{2,} ?(?:Original Message|Ursprüngliche Nachricht|Message d'origine) ?-{2,}"
    r"|(?:_{10,}\n+)?\*?(?:From|Von|De) ?:\*? .*\n\*?(?:Sent|Date|Gesendet|Envoyé) ?:"
    r"|On .{6,200} wrote: *\n\s*[^>\s])",
    re.MULTILINE | re.IGNORECASE,
)
# A shorter quote is the question that the next line answers, or a console prompt, and belongs with what follows.
_LEAST_QUOTED_LINES = 4
_LEAST_QUOTED_CHARS = 280  # About four lines, for mail in which a paragraph is one line.


def quote_spans(text: str) -> list[Span]:
    """Return a span for each stretch of own or of quoted lines."""
    lines = text.split("\n")
    line_starts = [0, *accumulate(len(line) + 1 for line in lines)]
    history = _HISTORY.search(text)
    history_line = text.count("\n", 0, history.start()) if history else len(lines)
    is_quoted = {}
    for number, line in enumerate(lines):
        if line.strip():
            is_quoted[number] = number >= history_line or line.lstrip().startswith(">")

    runs = _runs(is_quoted)
    for index, (is_quote, run) in enumerate(runs):
        if not is_quote or run[-1] >= history_line:
            continue
        attribution = _attribution(lines, runs[index - 1][1]) if index else []
        chars = line_starts[run[-1] + 1] - line_starts[run[0]]
        is_long = len(run) >= _LEAST_QUOTED_LINES or chars >= _LEAST_QUOTED_CHARS
        ends_the_mail = index == len(runs) - 1
        if is_long or (attribution and ends_the_mail):
            is_quoted.update(dict.fromkeys(attribution, True))
        else:
            is_quoted.update(dict.fromkeys(run, False))
    return [Span(line_starts[run[0]], quoted=is_quote) for is_quote, run in _runs(is_quoted)]


def _runs(is_quoted: dict[int, bool]) -> list[tuple[bool, list[int]]]:
    """Group the numbers of neighbouring lines that are all quoted, or all not."""
    return [(is_quote, list(run)) for is_quote, run in groupby(is_quoted, key=lambda number: is_quoted[number])]


def _attribution(lines: list[str], before: list[int]) -> list[int]:
    """Return the lines that say "On Monday, Ann wrote:", which clients may wrap once."""
    last = before[-1]
    if not _ATTRIBUTION.search(lines[last]):
        return []
    is_wrapped = last - 1 in before[-2:] and lines[last - 1].startswith("On ") and not lines[last].startswith("On ")
    return [last - 1, last] if is_wrapped else [last]
