"""A TOML file of settings. Each mistake in it is named with its line, and with the nearest word that is valid."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from pinpack.core.errors import InvalidInput, NotFound
from pinpack.ingest.formats.decoding import decode

T = TypeVar("T")
Place = tuple[str | int, ...]
"""The keys that lead to a value. A number counts the tables of an array."""

_HEADER = re.compile(r"\s*\[\[?([^\]]+)\]")
_KEY = re.compile(r"\s*([^=#]+?)\s*=")
_STEP = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)'|([^.\s]+))""")
_VARIABLE_NAME = re.compile(r"[A-Z_][A-Z0-9_]*")
_WHERE = re.compile(r" - at `\$(.*)`")


class TomlFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._text = decode(path.read_bytes(), "utf-8")
        except OSError as error:
            raise NotFound(f"{path} can't be read: {error.strerror}. `pinpack init` writes one.") from error
        try:
            self.document = tomllib.loads(self._text)
        except (ValueError, RecursionError) as error:
            raise InvalidInput(f"{path} is not valid TOML: {error}.") from error

    @contextmanager
    def blame(self, *place: str | int) -> Iterator[None]:
        """Give an `InvalidInput` from the block its place."""
        try:
            yield
        except InvalidInput as error:
            raise self._mistake(place, str(error)) from None

    def choice(self, value: object, valid: Sequence[str], place: Place) -> str:
        if isinstance(value, str) and value in valid:
            return value
        if value is None:
            raise self._mistake(place, f"It is missing. Give one of: {', '.join(valid)}.")
        raise self._mistake(place, f"{value!r} is not known. {nearest(str(value), valid)}")

    def convert(self, table: object, shape: type[T], place: Place, also_valid: Sequence[str] = ()) -> T:
        """The table as an instance of a dataclass or a struct. `also_valid` are keys of the table that others read."""
        self._check_keys(table, inspect.type_info(shape), place, also_valid)
        try:
            return msgspec.convert(table, shape)
        except msgspec.ValidationError as error:
            where = _WHERE.search(str(error))
            steps = re.findall(r"\.(\w+)", where[1]) if where else []
            message = _WHERE.sub("", str(error)).replace("Object missing required field", "It needs the key")
            message = message.replace(" | null", "").replace("`object`", "a table")
            raise self._mistake((*place, *steps), message.rstrip(".") + ".") from None

    def _check_keys(self, table: object, shape: inspect.Type, place: Place, also_valid: Sequence[str] = ()) -> None:
        if isinstance(shape, inspect.UnionType):
            for alternative in shape.types:
                self._check_keys(table, alternative, place)
        elif isinstance(shape, inspect.LiteralType):
            self.choice(table, list(map(str, shape.values)), place)
        elif isinstance(shape, inspect.DataclassType | inspect.StructType) and isinstance(table, dict):
            types = {field.name: field.type for field in shape.fields}
            for key, value in table.items():
                self._check_key(key, value, [*types, *also_valid], (*place, key))
                self._check_keys(value, types[key], (*place, key))

    def _check_key(self, key: str, value: Any, valid: list[str], place: Place) -> None:
        """No message shows the value, since it may be a secret that was put in the wrong place."""
        if key not in valid and f"{key}_env" in valid:
            raise self._mistake(place, f"A secret doesn't belong in this file. Name its variable in {key}_env.")
        if key not in valid:
            raise self._mistake(place, f"There is no such key. {nearest(key, valid)}")
        if key.endswith("_env") and isinstance(value, str) and not _VARIABLE_NAME.fullmatch(value):
            raise self._mistake(place, "It takes the name of a variable, in capitals, and not the secret itself.")

    def _mistake(self, place: Place, message: str) -> InvalidInput:
        line = self._line_of(place)
        dotted = ".".join(str(step + 1 if isinstance(step, int) else step) for step in place)
        where = f"{self.path}, line {line}" if line else str(self.path)
        return InvalidInput(f"{where}: {dotted}: {message}")

    def _line_of(self, place: Place) -> int | None:
        """The first of the lines whose keys agree longest with the place. tomllib keeps no positions."""
        best_line, best_length = None, 0
        table: Place = ()
        tables_in_array: dict[Place, int] = {}
        for number, line in enumerate(self._text.split("\n"), 1):
            header, key = _HEADER.match(line), _KEY.match(line)
            if header:
                table = _steps(header[1])
                if line.lstrip().startswith("[["):
                    tables_in_array[table] = tables_in_array.get(table, -1) + 1
                    table = (*table, tables_in_array[table])
            here = (*table, *_steps(key[1])) if key and not header else table
            length = min(len(here), len(place))
            if here[:length] == place[:length] and length > best_length:
                best_line, best_length = number, length
        return best_line


def _steps(dotted: str) -> Place:
    return tuple("".join(groups) for groups in _STEP.findall(dotted))


def nearest(word: str, valid: Sequence[str]) -> str:
    close = get_close_matches(word.lower(), valid, n=1)
    return f"Did you mean {close[0]}?" if close else f"Valid here: {', '.join(sorted(valid)) or 'nothing'}."
