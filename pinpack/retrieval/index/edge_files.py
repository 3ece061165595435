"""The folder of the Edge index: the shard, its checkpoint, and the guards against damage and a full disk.

Damaged files can end the process, or change scores without a word. So a file named `seal` says whether the shard may
be loaded. It holds one of three things:

- The shard's checksum, after a clean close. The shard is loaded if the checksum still fits.
- "in use", while the shard is open. If that is found, the last holder died, and the shard is tried once.
- "on trial", during that one try. If that is found, the shard may be what kills its holders, and it is rebuilt.
"""

import errno
import json
import logging
import os
import shutil
import zlib
from collections.abc import Iterator
from pathlib import Path

from pinpack.core.errors import StoreError
from pinpack.retrieval.index.protocol import Checkpoint

_IN_USE = "in use"
_ON_TRIAL = "on trial"
# The shard maps sparse files, and a write to those on a full disk ends the process with SIGBUS. So the shard is not
# changed without this much room. It grows in files of 32 MB, which a tmpfs fills at once.
_LEAST_ROOM_BYTES = 64_000_000
_BLOCK_BYTES = 65_536
_ZEROS = bytes(_BLOCK_BYTES)

log = logging.getLogger("pinpack")


class EdgeFiles:
    def __init__(self, folder: Path) -> None:
        self.shard_folder = folder / "shard"
        self._folder = folder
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

    def read_checkpoint(self) -> tuple[Checkpoint, int]:
        """The saved checkpoint, and the last point whose vector was compressed by then."""
        stored = json.loads(self._checkpoint_file.read_text())
        return Checkpoint.from_stored(stored), stored.get("compressed_point", 0)

    def write_checkpoint(self, checkpoint: Checkpoint, compressed_point: int) -> None:
        draft = self._folder / "mark.json.new"
        draft.write_text(json.dumps(checkpoint.to_stored() | {"compressed_point": compressed_point}))
        draft.replace(self._checkpoint_file)

    def unseal(self) -> bool:
        """Record that the shard is about to be loaded. Return False if it must not be."""
        seal = self._seal.read_text()
        if seal == _IN_USE:
            self._seal.write_text(_ON_TRIAL)
            return True
        if seal == self._checksum():
            self._seal.write_text(_IN_USE)
            return True
        return False

    def seal(self) -> None:
        """Record that the shard was closed in good order."""
        try:
            self._seal.write_text(self._checksum())
        except OSError as error:
            # The folder may be gone, or may never have been flushed. The next opener checks what is left.
            log.debug("The index was not sealed: %s", error)

    def require_room(self) -> None:
        try:
            free = shutil.disk_usage(self._folder if self._folder.exists() else self._folder.parent).free
        except OSError as error:
            raise StoreError(f"{self._folder} can't be reached: {error.strerror}. Check the folder.") from error
        if free < _LEAST_ROOM_BYTES:
            raise StoreError(
                f"The disk of {self._folder} is full: the index needs {_LEAST_ROOM_BYTES // 10**6} MB of free space, "
                f"and has {free // 10**6}. Make room. No acknowledged write is lost."
            )

    def _checksum(self) -> str:
        """The CRC of the checkpoint, and of the names, sizes and contents of the shard's files."""
        crc = zlib.crc32(self._checkpoint_file.read_bytes())
        for path in sorted(filter(Path.is_file, self.shard_folder.rglob("*"))):
            with path.open("rb", buffering=0) as file:
                size = os.fstat(file.fileno()).st_size
                crc = zlib.crc32(f"{path.relative_to(self._folder)} {size}".encode(), crc)
                for offset, block in _nonzero_blocks(file.fileno(), size):
                    crc = zlib.crc32(offset.to_bytes(8), crc)
                    crc = zlib.crc32(block, crc)
        return f"{crc:08x}"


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
