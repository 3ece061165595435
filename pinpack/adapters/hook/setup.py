"""Writing a project's configuration for a coding agent, and undoing that.

Every change is worked out before any is made. The files as they were are kept outside the project, since they may hold
secrets. So an undo restores a file byte for byte if nobody has changed it since, and else takes out Pinpack's entries.
"""

import difflib
import json
import os
import re
import sys
import tomllib
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import tomlkit

from pinpack.adapters.hook.configuration import Document, Tool
from pinpack.core.errors import InvalidInput, StoreError
from pinpack.core.hashing import digest
from pinpack.ingest.formats.decoding import decode

_FIRST_INDENT = re.compile(r"^[ \t]+", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Change:
    """None stands for a file that is not there."""

    file: Path
    before: bytes | None
    after: bytes | None

    def diff(self, project: Path) -> str:
        """A diff without lines of context, since those may hold another server's API key."""
        name = str(self.file.relative_to(project))
        before, after = (decode(content or b"").splitlines() for content in (self.before, self.after))
        return "\n".join(difflib.unified_diff(before, after, name, name, n=0, lineterm=""))


class _Kept(msgspec.Struct):
    original: bytes | None
    written: bytes | None


class Setup:
    def __init__(self, tool: Tool, project: Path, state_folder: Path) -> None:
        self._tool = tool
        self._project = project
        self._state_folder = state_folder

    def plan(self, options: Sequence[str]) -> list[Change]:
        """`options` are those that `pinpack mcp` and `pinpack hook` share."""
        tool = self._tool
        edits = {tool.servers_file: tool.add_server, tool.hooks_file: tool.add_hooks}
        changes = []
        for name, edit in edits.items():
            file = self._project / name
            before = _content_of(file)
            after = _edited(file, before, partial(edit, program=_program(), options=options))
            changes.append(Change(file, before, after))
        return [change for change in changes if change.before != change.after]

    def plan_undo(self) -> list[Change]:
        tool = self._tool
        changes = []
        for name, edit in {tool.servers_file: tool.remove_server, tool.hooks_file: tool.remove_hooks}.items():
            file = self._project / name
            before = _content_of(file)
            # The original may have the entries of an earlier set-up, so it is edited too.
            original = self._original_of(file, before)
            changes.append(Change(file, before, _edited(file, original, edit)))
        return [change for change in changes if change.before != change.after]

    def apply(self, changes: Sequence[Change], *, is_undo: bool) -> None:
        try:
            for change in changes:
                if not is_undo:
                    self._keep(change)
                _write(change)
                if is_undo:
                    self._kept_file(change.file).unlink(missing_ok=True)
        except OSError as error:
            raise StoreError(
                f"{error.filename} can't be written: {error.strerror}. Mend that and try again."
            ) from error

    def _keep(self, change: Change) -> None:
        original = self._original_of(change.file, change.before)
        file = self._kept_file(change.file)
        self._state_folder.mkdir(0o700, parents=True, exist_ok=True)
        file.touch(0o600)
        file.write_bytes(msgspec.json.encode(_Kept(original, change.after)))

    def _original_of(self, file: Path, content: bytes | None) -> bytes | None:
        """What the file held before it was set up, if nobody has changed it since. Otherwise its present `content`."""
        kept = self._kept(file)
        return kept.original if kept and kept.written == content else content

    def _kept(self, file: Path) -> _Kept | None:
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode(self._kept_file(file).read_bytes(), type=_Kept)
        return None

    def _kept_file(self, file: Path) -> Path:
        return self._state_folder / f"{digest(str(file)).hex()}.setup"


def _program() -> list[str]:
    """A tool starts its commands in a folder and with a PATH of its own choice, so they get a full path."""
    script = Path(sys.executable).with_name("pinpack")
    return [str(script)] if script.exists() else [sys.executable, "-m", "pinpack"]


def _content_of(file: Path) -> bytes | None:
    try:
        return file.read_bytes() if file.exists() else None
    except OSError as error:
        raise InvalidInput(f"{file} can't be read: {error.strerror}. Mend that; no file was changed.") from error


def _edited(file: Path, before: bytes | None, edit: Callable[[Document], None]) -> bytes | None:
    is_toml = file.suffix == ".toml"
    try:
        text = decode(before or b"").replace("\r\n", "\n")
        document: Any = tomlkit.parse(text) if is_toml else json.loads(text.strip() or "{}")
        unedited = deepcopy(document)
        edit(document)
    except ValueError as error:
        raise InvalidInput(f"{file} can't be read: {error}. Mend it; no file was changed.") from error
    except (AttributeError, TypeError) as error:
        raise InvalidInput(f"{file} doesn't have the shape of such a file. Mend it; no file was changed.") from error
    if document == unedited:
        return before

    if is_toml:
        new_text = tomlkit.dumps(document)
        # A table that is put among dotted keys would take in the settings after it.
        if tomllib.loads(new_text) != document.unwrap():
            raise InvalidInput(
                f"{file} gives its servers as dotted keys, to which none can be added safely. Write them as tables, "
                "such as [mcp_servers.name]; no file was changed."
            )
    else:
        indent = _FIRST_INDENT.search(text)
        new_text = json.dumps(document, indent=indent[0] if indent else 2, ensure_ascii=False) + "\n"
    if new_text.strip() in ("", "{}"):
        return None
    line_break = "\r\n" if b"\r\n" in (before or b"") else "\n"
    return new_text.replace("\n", line_break).encode()


def _write(change: Change) -> None:
    if change.after is None:
        change.file.unlink()
        if change.file.parent.name.startswith(".") and not os.listdir(change.file.parent):
            change.file.parent.rmdir()
        return
    change.file.parent.mkdir(exist_ok=True)
    change.file.write_bytes(change.after)
