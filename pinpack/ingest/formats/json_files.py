"""JSON as tools write it: one document, several in a row, or one a line."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import lru_cache
from itertools import chain, islice
from pathlib import PurePosixPath
from typing import Any, TypeVar

from pinpack.core.errors import InvalidInput
from pinpack.core.times import from_micros, parse_local_time
from pinpack.core.validation import one_line
from pinpack.ingest.formats import limits
from pinpack.ingest.formats.decoding import has_byte_order_mark, normalise, wide_encoding
from pinpack.ingest.formats.protocol import Failed, SourceFile, Unreadable

Object = dict[str, Any]
Located = tuple[str, Any]
"""Where a value stands in its file, such as "line 3", and the value."""
T = TypeVar("T")

UNFINISHED = "the file ends before this line is whole"
"""The reason given for a last line that breaks off. Readers of logs let it pass, as a log may still be written to."""

_DECODER = json.JSONDecoder(strict=False)
_GAP = re.compile(r"[\s\ufeff]*")
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"?|[][{},]', re.DOTALL)
_OPENS_A_LINE = re.compile(r"^(?=[\[{])", re.MULTILINE)
_HALF_AN_ESCAPE = re.compile(r"\\+(?:u\w{0,3})?\Z")
_CLOSER_OF = {"[": "]", "{": "}"}
_EPOCH_COUNT = re.compile(r"\d{9,19}(\.\d+)?")
_LONGEST_NAME_CHARS = 200


def text_lines(file: SourceFile) -> Iterator[tuple[int, str]]:
    """Yield the lines that aren't blank, numbered from 1, without reading the file whole."""
    encoding = file.encoding
    if not encoding or has_byte_order_mark(file.head):
        encoding = wide_encoding(file.head)
    # Latin-1 hands the bytes through unchanged, so that each line can be decoded by itself.
    with file.path.open(encoding=encoding or "latin-1", errors="replace") as stream:
        for number, line in enumerate(stream, 1):
            # JSON's own standard declares UTF-8.
            text = normalise(line) if encoding else file.decode(line.encode("latin-1"), "utf-8")
            if text.strip():
                yield number, text


def is_named_lines(file: SourceFile) -> bool:
    return bool({".jsonl", ".ndjson"} & set(PurePosixPath(file.name.lower()).suffixes))


def is_head_cut(file: SourceFile) -> bool:
    return file.path.stat().st_size > len(file.head)


def head_values(file: SourceFile) -> tuple[Any, ...]:
    """Return the values that a file begins with, the last as far as its head goes. There are none if it isn't JSON."""
    return _head_values(file.head_text.lstrip(), is_named_lines(file))


def head_objects(file: SourceFile) -> list[Object]:
    """Return the objects among the values that a file begins with, and those in its arrays."""
    return [item for value in head_values(file) for item in objects(value)]


def has_value(file: SourceFile, matches: Callable[[Any], bool]) -> bool:
    """Whether a top-level value matches. The rest of the file is read only if none in its head does."""
    if any(map(matches, head_values(file))):
        return True
    return any(matches(found[1]) for found in values_in(file) if not isinstance(found, Failed))


@lru_cache(maxsize=4)  # Each reader of JSON asks in turn.
def _head_values(text: str, is_lines: bool) -> tuple[Any, ...]:
    if not is_lines and not text.startswith(("{", "[")):
        return ()
    values = [first_value(piece) for piece in _OPENS_A_LINE.split(text) if piece]
    if not is_lines and values[0] is None:
        return ()
    return tuple(value for value in values if value is not None)


def first_value(text: str) -> Any:
    """Return the first value in `text`, or None. A value that breaks off is closed, in its string or at a comma."""
    try:
        return _DECODER.raw_decode(text)[0]
    except (ValueError, RecursionError):
        repairs = _repairs(text)
    for repaired in repairs:
        try:
            return _DECODER.decode(repaired)
        except (ValueError, RecursionError):
            continue
    return None


def _repairs(text: str) -> tuple[str, str]:
    """Return the text closed as if it ended inside a string, and the text closed at its last comma or bracket."""
    closers = ""
    cut = 0
    for token in _TOKEN.finditer(text):
        if token[0] in _CLOSER_OF:
            closers = _CLOSER_OF[token[0]] + closers
            cut = token.end()
        elif token[0] in ("]", "}"):
            closers = closers[1:]
            cut = token.end()
        elif token[0] == ",":
            cut = token.start()
    return _HALF_AN_ESCAPE.sub("", text) + '"' + closers, text[:cut] + closers


def values_in(file: SourceFile) -> Iterator[Located | Failed]:
    """Yield each top-level value, with where it stands. JSON Lines are streamed."""
    lines = text_lines(file)
    first = list(islice(lines, 2))
    if not _are_lines([line for _, line in first], is_named_lines(file)):
        limits.require_size(file.path, "Use JSON Lines")
        yield from values_of(file.decode(file.path.read_bytes()))
        return
    for number, line in chain(first, lines):
        for value in values_of(line, number):
            is_cut = isinstance(value, Failed) and not line.endswith("\n")
            yield Failed(f"line {number}", UNFINISHED) if is_cut else value


def _are_lines(first: list[str], is_named_so: bool) -> bool:
    if not first or first[0].strip() in ("[", "{"):
        return False
    return is_named_so or (len(first) > 1 and any(_is_whole(line) for line in first))


def _is_whole(line: str) -> bool:
    return not any(isinstance(value, Failed) for value in values_of(line))


def values_of(text: str, line: int = 1) -> Iterator[Located | Failed]:
    """Yield the values in a text that begins on this `line`, up to the first that isn't JSON."""
    start = end = 0
    while True:
        gap = _GAP.match(text, end)
        if gap is None or gap.end() == len(text):
            return
        line += text.count("\n", start, gap.end())
        start = gap.end()
        try:
            value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            line += text.count("\n", start, min(error.pos, len(text.rstrip())))
            yield Failed(f"line {line}", f"it is not JSON ({error.msg.removesuffix(' at')}, column {error.colno})")
            return
        except (ValueError, RecursionError):
            yield Failed(f"line {line}", "it is nested too deeply, or holds a number of thousands of digits")
            return
        yield f"line {line}", value


def items_of(values: Iterable[Located | Failed]) -> Iterator[Located | Failed]:
    """Yield the same values, with each array's items in place of the array."""
    for found in values:
        if isinstance(found, Failed) or not isinstance(found[1], list):
            yield found
            continue
        where, items = found
        for number, item in enumerate(items, 1):
            yield f"{where}, item {number}", item


def converted(values: Iterable[Located | Failed], convert: Callable[[Any], Iterable[T]]) -> Iterator[T | Failed]:
    """Convert each value. A value of the wrong shape fails alone."""
    for found in values:
        if isinstance(found, Failed):
            yield found
            continue
        where, value = found
        try:
            yield from convert(value)
        except Unreadable as error:
            yield Failed(where, str(error))
        except KeyError as error:
            yield Failed(where, f"it has no field {error}")
        except (AttributeError, TypeError, ValueError, RecursionError) as error:
            yield Failed(where, f"it doesn't have the format's shape ({error})")


def objects(value: Any) -> list[Object]:
    """Return the objects in a list, or a lone object as a list."""
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, dict)]


def first_of(value: Object, *fields: str) -> Any:
    """Return the first of these fields that isn't empty."""
    for field in fields:
        if value.get(field) not in (None, "", [], {}):
            return value[field]
    return None


def name_in(value: Any, *fields: str) -> str:
    """Return the first of these fields that holds a word or a number, on one line."""
    if not isinstance(value, dict):
        return ""
    for field in fields:
        found = value.get(field)
        name = one_line(str(found)) if isinstance(found, str | int) else ""
        if name:
            return name[:_LONGEST_NAME_CHARS]
    return ""


def moment(value: Any) -> datetime | None:
    """Read ISO 8601, or a count since 1970. Return None for anything else."""
    try:
        if _EPOCH_COUNT.fullmatch(str(value)):
            return _from_epoch_count(str(value))
        return parse_local_time(value, "time")
    except (InvalidInput, ValueError, OverflowError):
        return None


def _from_epoch_count(count: str) -> datetime:
    """Seconds have 9 to 11 digits. Each three digits more mean the next finer unit, down to nanoseconds."""
    whole, _, fraction = count.partition(".")
    millionths = int(whole + fraction[:6].ljust(6, "0"))
    units_per_second = 1000 ** ((len(whole) - 9) // 3)
    return from_micros(millionths // units_per_second)
