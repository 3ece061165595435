"""Reading and writing the files of an evaluation, with errors that say where."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from pinpack.core.errors import InvalidInput, NotFound
from pinpack.core.validation import check_text, draft_from
from pinpack.evals.datasets.types import Fields
from pinpack.ingest.formats.decoding import decode

T = TypeVar("T")


@contextmanager
def at(path: Path, place: str = "") -> Iterator[None]:
    """Put the file, and a place in it, before any complaint about what is there."""
    where = f"{path}, {place}" if place else path
    try:
        yield
    except (InvalidInput, msgspec.ValidationError) as error:
        raise InvalidInput(f"{where}: {str(error).rstrip('.')}.") from error
    except FileNotFoundError as error:
        raise NotFound(f"{where} does not exist. Check the path.") from error
    except OSError as error:
        raise InvalidInput(f"{where} can't be used: {error.strerror}. Check the path and its permissions.") from error


def read_text(path: Path) -> str:
    with at(path):
        return decode(path.read_bytes())


def lines_of(text: str) -> Iterator[tuple[int, str]]:
    """The lines that aren't blank, numbered from 1. `splitlines` would also cut at U+2028, which JSON may hold."""
    return ((number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip())


def parse_json(text: str, path: Path, first_line: int = 1) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        cause = f"{error.msg.removesuffix(' at')} at column {error.colno}"
    except (ValueError, RecursionError) as error:
        line = first_line
        cause = str(error)
    raise InvalidInput(f"{path}, line {line}: this is not JSON ({cause}). Correct it.")


def json_lines(text: str, path: Path, shape: type[T]) -> Iterator[tuple[str, T]]:
    """Each line's place and value."""
    for number, line in lines_of(text):
        place = f"line {number}"
        yield place, shaped(parse_json(line, path, number), shape, path, place)


def shaped(value: object, shape: type[T], path: Path, place: str) -> T:
    """Check parsed JSON against a type, and convert it to that type."""
    with at(path, place):
        return msgspec.convert(value, shape)


def record_from(**fields: object) -> Fields:
    """The keywords of a write, checked now, while it is known where in the file they stand."""
    given = {name: value for name, value in fields.items() if value not in (None, "")}
    draft_from(given)
    return given


def question_text(text: str) -> str:
    if not text.strip():
        raise InvalidInput("The question is empty. Give its text.")
    return check_text(text, "The question").strip()
