"""Finds base64 in a text. One picture would otherwise be tens of thousands of tokens that say nothing."""

import re
from collections.abc import Iterator

BASE64_LEFT_OUT = "[base64]"

_MIN_CHARS = 200
_LETTER = "[A-Za-z0-9+/]"
_LINE_END = r"(?:\r?\n[ \t>]{0,20}+|(?:\\r)?\\n)"
# The lines of wrapped data are long, except for the last, which is known by its padding or by its length.
_LAST_LINE = rf"(?:{_LINE_END}(?:{_LETTER}{{4}})*+(?:{_LETTER}{{2}}==|{_LETTER}{{3}}=))?"
_LINES = rf"(?:{_LINE_END}{_LETTER}{{60,}}+)*+={{0,2}}{_LAST_LINE}"
_BASE64 = re.compile(rf"(?<=;base64,)[A-Za-z0-9+/%_-]++{_LINES}|(?<!{_LETTER}){_LETTER}{{60,}}+{_LINES}")


def base64_runs(text: str) -> Iterator[tuple[int, int]]:
    """The start and the end of each run."""
    for run in _BASE64.finditer(text):
        is_declared = text.endswith(";base64,", 0, run.start())
        if is_declared or _looks_random(run[0]):
            yield run.span()


def _looks_random(run: str) -> bool:
    """Hashes have letters of one case, and long paths have few capitals."""
    if len(run) < _MIN_CHARS or run.isupper():
        return False
    capitals = sum(map(str.isupper, run))
    return capitals > len(run) / 6
