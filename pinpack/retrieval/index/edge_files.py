"""The folder of the Edge index: the shard, its checkpoint, and the guards against damage and a full disk.

Damaged files can end the process, or change scores without a word. So a file named `seal` says whether the shard may
be loaded. It holds one of three things:

- Each file's checksum, after a clean close. The shard is loaded if they still fit. A large file is read again only if
  the file system says that it has changed, so that opening takes no longer as the index grows.
- "in use", while the shard is open. If that is found, the last holder died, and the shard is tried once.
- "on trial", during that one try. If that is found, the shard may be what kills its holders, and it is rebuilt.
"""

import errno
import json
import logging
import os
import secrets
import shutil
import zlib
from collections.abc import Iterator, Mapping
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

import msgspec

from pinpack.core.errors import StoreError
from pinpack.retrieval.index.protocol import Checkpoint

_IN_USE = "in use"
_ON_TRIAL = "on trial"
# The shard maps sparse files, and a write to those on a full disk ends the process with SIGBUS. So the shard is not
# changed without this much room. It grows in files of 32 MB, which a tmpfs fills at once.
_LEAST_ROOM_BYTES = 64_000_000
_SPARE = "-spare-"
_SMALL_FILE_BYTES = 1_000_000
_DISK_BLOCK_BYTES = 512
_BLOCK_BYTES = 65_536
_ZEROS = bytes(_BLOCK_BYTES)

log = logging.getLogger("pinpack")


class Seal(Enum):
    WHOLE = auto()
    LEFT_OPEN = auto()
    BROKEN = auto()


class Progress(NamedTuple):
    """The last point whose vector is compressed, and the last that is in a packed segment."""

    compressed_point: int
    packed_point: int


class _Sum(NamedTuple):
    """A file's checksum, with its inode and the time of its last change when that was taken."""

    crc: int
    stamp: tuple[int, int]


class EdgeFiles:
    def __init__(self, folder: Path) -> None:
        self.shard_folder = folder / "shard"
        self.catalog_file = folder / "catalog"
        self._folder = folder
        self._sums: dict[str, _Sum] = {}
        self._seal = folder / "seal"
        self._checkpoint_file = folder / "mark.json"

    def exist(self) -> bool:
        return self._seal.exists() and self.shard_folder.is_dir()

    def start_empty(self) -> None:
        if self._folder.is_file():
            self._folder.unlink()
        # The checkpoint goes first, so that a half-deleted folder is never opened.
        self._checkpoint_file.unlink(missing_ok=True)
        if self._folder.exists():
            shutil.rmtree(self._folder)
        self.shard_folder.mkdir(parents=True)
        self._seal.write_text(_IN_USE)

    def new_spare(self) -> Path:
        """Each has a name of its own, since the builder of a holder that has just died may still be writing."""
        return self._folder.with_name(f"{self._folder.name}{_SPARE}{secrets.token_hex(4)}")

    def swap_for(self, spare: Path) -> None:
        if self._folder.exists():
            self._folder.rename(self.new_spare())
        spare.rename(self._folder)

    def delete_spares(self) -> None:
        for spare in self._folder.parent.glob(f"{self._folder.name}{_SPARE}*"):
            try:
                shutil.rmtree(spare)
            except OSError as error:
                raise StoreError(f"The old index in {spare} can't be deleted: {error}. Delete it.") from error

    def read_checkpoint(self) -> tuple[Checkpoint, Progress]:
        stored = json.loads(self._checkpoint_file.read_text())
        return Checkpoint.from_stored(stored), Progress._make(stored.get(name, 0) for name in Progress._fields)

    def generation(self) -> int | None:
        """The generation of the ledger at which the stored index was begun. None if there is no such index."""
        try:
            checkpoint, _ = self.read_checkpoint()
        except (OSError, ValueError, TypeError) as error:
            log.debug("No stored index has a checkpoint: %s.", type(error).__name__)
            return None
        return checkpoint.identity.generation

    def write_checkpoint(self, checkpoint: Checkpoint, progress: Progress) -> None:
        draft = self._folder / "mark.json.new"
        draft.write_text(json.dumps(checkpoint.to_stored() | progress._asdict()))
        draft.replace(self._checkpoint_file)

    def unseal(self) -> Seal:
        """Record that the shard is about to be loaded. It must not be, if the seal is broken."""
        seal = self._seal.read_text()
        if seal == _IN_USE:
            self._seal.write_text(_ON_TRIAL)
            return Seal.LEFT_OPEN
        if seal == _ON_TRIAL:
            return Seal.BROKEN
        self._sums = sealed = msgspec.json.decode(seal, type=dict[str, _Sum])
        self._update_sums()
        if _crcs(self._sums) != _crcs(sealed):
            return Seal.BROKEN
        self._seal.write_text(_IN_USE)
        return Seal.WHOLE

    def seal(self) -> None:
        """Record that the shard was closed in good order."""
        try:
            self._update_sums()
            self._seal.write_bytes(msgspec.json.encode(self._sums))
        except OSError as error:
            # The folder may be gone, or may never have been flushed. The next opener checks what is left.
            log.debug("The index was not sealed: %s", error)

    def require_room(self, *, for_a_copy: bool = False) -> None:
        needed = _LEAST_ROOM_BYTES
        try:
            if for_a_copy:
                needed += sum(_used_bytes(path.stat()) for path in self.shard_folder.rglob("*"))
            free = shutil.disk_usage(self._folder if self._folder.exists() else self._folder.parent).free
        except OSError as error:
            raise StoreError(f"{self._folder} can't be reached: {error.strerror}. Check the folder.") from error
        if free < needed:
            raise StoreError(
                f"The disk of {self._folder} is full: the index needs {needed // 10**6} MB of free space, "
                f"and has {free // 10**6}. Make room. No acknowledged write is lost."
            )

    def _update_sums(self) -> None:
        sums = {}
        for path in [self._checkpoint_file, *filter(Path.is_file, self.shard_folder.rglob("*"))]:
            name = str(path.relative_to(self._folder))
            status = path.stat()
            stamp = status.st_ino, status.st_ctime_ns
            known = self._sums.get(name)
            is_trusted = known is not None and known.stamp == stamp and _used_bytes(status) > _SMALL_FILE_BYTES
            sums[name] = self._sums[name] if is_trusted else _Sum(_crc_of(path), stamp)
        self._sums = sums


def _crcs(sums: Mapping[str, _Sum]) -> dict[str, int]:
    return {name: file_sum.crc for name, file_sum in sums.items()}


def _used_bytes(status: os.stat_result) -> int:
    return status.st_blocks * _DISK_BLOCK_BYTES


def _crc_of(path: Path) -> int:
    with path.open("rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        crc = zlib.crc32(size.to_bytes(8))
        for offset, block in _nonzero_blocks(file.fileno(), size):
            crc = zlib.crc32(offset.to_bytes(8), crc)
            crc = zlib.crc32(block, crc)
    return crc


def _nonzero_blocks(descriptor: int, size: int) -> Iterator[tuple[int, bytes]]:
    """The blocks of a file that hold data, with their offsets. Holes, which are most of a small shard, are not read."""
    offset = 0
    while offset < size:
        try:
            data_offset = os.lseek(descriptor, offset, os.SEEK_DATA)
        except OSError as error:
            if error.errno == errno.ENXIO:  # The rest of the file is a hole.
                return
            raise
        offset = data_offset // _BLOCK_BYTES * _BLOCK_BYTES
        block = os.pread(descriptor, _BLOCK_BYTES, offset)
        if block != _ZEROS[: len(block)]:  # A copy of the file may have zeros in place of holes.
            yield offset, block
        offset += _BLOCK_BYTES
