"""The paths and streams that exports are written to and read from."""

import io
import os
import tempfile
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import IO, Any

from pinpack.core.errors import InvalidInput, NotFound, StoreError
from pinpack.ledger.db.export import FORMAT, StagedImport, staged_export

File = str | os.PathLike[str] | IO[Any]

# The longest text that a record may have stays below this, even with every character escaped.
_LONGEST_LINE = 2**28
_HEADER_BYTES = 200


@contextmanager
def writing_export(file: File, store: str) -> Iterator[Callable[[bytes], object]]:
    """Yield a function that writes one line of an export to `file`. `store` is the store's location."""
    try:
        with ExitStack() as stack:
            stream = stack.enter_context(_replacing(file, store)) if isinstance(file, str | os.PathLike) else file
            _require_stream(stream, "write")

            def write(line: bytes) -> object:
                return stream.write(line.decode() if isinstance(stream, io.TextIOBase) else line)

            yield write
            stream.flush()
    except BrokenPipeError:
        raise  # The reader has had enough, as `head` does, and the command line ends quietly on that.
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise StoreError(f"The export can't be written to {_name(file)}: {reason}. Name another place.") from error


@contextmanager
def _replacing(file: str | os.PathLike[str], store: str) -> Iterator[IO[Any]]:
    """A file that only its owner can read, and that appears when it is whole."""
    if os.path.exists(file) and not os.path.isfile(file):  # A pipe or a device.
        with open(file, "wb") as device:
            yield device
        return
    path = Path(os.path.realpath(os.path.expanduser(file)))
    if path.is_relative_to(store):
        raise InvalidInput(f"{file} is in the store's own folder, where forget would miss it. Name a file outside.")
    if path.exists() and path.stat().st_size:
        with path.open("rb") as old:
            if FORMAT.encode() not in old.readline(_HEADER_BYTES):
                raise InvalidInput(f"{file} is there, and is not an earlier export. Name another file, or remove it.")
    descriptor, partial = tempfile.mkstemp(dir=path.parent, prefix=".pinpack-export-")
    try:
        with open(descriptor, "wb") as stream:
            yield stream
            os.fsync(descriptor)
        os.replace(partial, path)
    finally:
        Path(partial).unlink(missing_ok=True)


@contextmanager
def reading_export(file: File) -> Iterator[StagedImport]:
    with closing(_lines(file)) as lines, staged_export(lines, _name(file)) as staged:
        yield staged


def _lines(file: File) -> Generator[bytes, None, None]:
    try:
        with ExitStack() as stack:
            if isinstance(file, str | os.PathLike):
                stream: IO[Any] = stack.enter_context(open(os.path.expanduser(file), "rb"))
            else:
                stream = file
            _require_stream(stream, "readline")
            while line := stream.readline(_LONGEST_LINE):
                yield line.encode() if isinstance(line, str) else line
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise NotFound(f"{_name(file)} can't be read: {reason}. Name a file made by `pinpack export`.") from error


def _require_stream(stream: object, method: str) -> None:
    if not hasattr(stream, method) or getattr(stream, "closed", False):
        raise InvalidInput(f"{stream!r} is neither a path nor an open stream. Give one of them.")


def _name(file: File) -> str:
    if isinstance(file, str | os.PathLike):
        return os.fspath(file)
    return str(getattr(file, "name", "<stream>"))
