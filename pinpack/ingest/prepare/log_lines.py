"""The lines that stand out in a tool's output: an error or a result, among many lines of a few patterns.

In a chunk of routine lines such a line has little say in the vector, and BM25 takes it for a long text.
"""

import re
from collections import Counter
from itertools import groupby
from typing import NamedTuple

_LEAST_LINES = 20
_LEAST_REPEATS = 3
_LEAST_ROUTINE_SHARE = 0.8
_LEAST_WORDS = 3
# Numbers, paths and identifiers vary from line to line, and the words between them are the line's pattern.
_PLAIN_WORD = re.compile(r"(?<![\w/.:-])[^\W\d_]++(?![\w/-]|[.:]\S)")


class Run(NamedTuple):
    text: str
    is_routine: bool = False


def split_at_unusual_lines(text: str) -> list[Run]:
    """The runs of routine lines and of unusual ones. A text that is no such output is one run."""
    lines = text.splitlines(keepends=True)
    if len(lines) < _LEAST_LINES:
        return [Run(text)]
    patterns = [tuple(_PLAIN_WORD.findall(line)) for line in lines]
    repeats = Counter(pattern for line, pattern in zip(lines, patterns, strict=True) if line.strip())
    routine_lines = sum(count for count in repeats.values() if count >= _LEAST_REPEATS)
    if routine_lines < max(_LEAST_ROUTINE_SHARE * repeats.total(), _LEAST_LINES // 2):
        return [Run(text)]

    def is_unusual(index: int) -> bool:
        return len(patterns[index]) >= _LEAST_WORDS and repeats[patterns[index]] < _LEAST_REPEATS

    runs = [Run("")]
    for stands_out, indexes in groupby(range(len(lines)), is_unusual):
        run = Run("".join(lines[index] for index in indexes), is_routine=not stands_out)
        last = runs[-1]
        # No chunk is blank, so blank lines join the run beside them.
        if not last.text.strip():
            runs[-1] = run._replace(text=last.text + run.text)
        elif not run.text.strip():
            runs[-1] = last._replace(text=last.text + run.text)
        else:
            runs.append(run)
    return runs
