"""Slack's export, zipped or unpacked: lists of users and channels, and for each channel a folder with a file a day."""

import posixpath
import re
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from pinpack.core.records import EVERYONE, PRIVATE, Draft
from pinpack.ingest.formats import limits
from pinpack.ingest.formats.archives import member_name
from pinpack.ingest.formats.decoding import decode
from pinpack.ingest.formats.json_files import (
    Object,
    converted,
    first_of,
    head_objects,
    items_of,
    name_in,
    objects,
    values_of,
)
from pinpack.ingest.formats.protocol import (
    Failed,
    Part,
    Reader,
    Skipped,
    SourceFile,
    Unreadable,
    Unsettled,
    reason_of,
    within,
)
from pinpack.ingest.formats.slack.messages import Channel, channel_title, display_name, message_draft

_USER_LISTS = ("org_users.json", "users.json")
_CHANNEL_LISTS = ("channels.json", "groups.json", "mpims.json", "dms.json")
_OTHER_LISTS = (
    "integration_logs.json",
    "canvases.json",
    "file_conversations.json",
    "huddle_transcripts.json",
    "lists.json",
    "content_flags.json",
)
_LISTS = (*_USER_LISTS, *_CHANNEL_LISTS)
_DAY = re.compile(r"\d{4}-\d\d-\d\d\.json", re.IGNORECASE)
_MESSAGE_TS = re.compile(r"\d+\.\d{6}")
_CHANNEL_ID = re.compile(r"[CGD][A-Z0-9]+")


@dataclass(frozen=True, slots=True)
class _Workspace:
    names: dict[str, str]
    """The names of users and public channels, by id."""
    channels: dict[str, Channel]
    """The channels, by the name of their folder."""


class _Version(NamedTuple):
    """One state of a message. An export that logs edits and deletions holds several."""

    ts: str
    changed_ts: str
    draft: Draft | None
    """None if the message was deleted, or has nothing to store."""


def _workspace(read: Callable[[str], str]) -> _Workspace:
    """`read` gives a list's text by the list's name, and an empty text for a list that the export lacks."""
    users = {}
    for list_name in _USER_LISTS:
        for user in _list_entries(list_name, read(list_name)):
            users[name_in(user, "id")] = user
    names = {user_id: display_name(user) for user_id, user in users.items()}

    channels = {}
    for list_name in _CHANNEL_LISTS:
        for entry in _list_entries(list_name, read(list_name)):
            channel = _channel(entry, list_name, users, names)
            if channel.readers is None:
                names[channel.id] = name_in(entry, "name")
            folder = member_name(name_in(entry, "name", "id"))
            channels[folder] = channel
    return _Workspace(names, channels)


def _list_entries(list_name: str, text: str) -> Iterator[Object]:
    for found in values_of(text):
        if isinstance(found, Failed):
            raise Unreadable(f"the export's {list_name} can't be read ({found.part}: {found.reason})")
        yield from objects(found[1])


def _channel(entry: Object, list_name: str, users: dict[str, Object], names: dict[str, str]) -> Channel:
    channel_id = name_in(entry, "id")
    members = [str(member) for member in entry.get("members") or ()]
    title = channel_title(entry | {"is_mpim": list_name in ("dms.json", "mpims.json")}, members, names)
    if list_name == "channels.json" and not entry.get("is_private"):
        return Channel(channel_id, title, readers=None)
    logins: set[str] = set()
    for member in members:
        logins |= _logins(member, users.get(member, {}))
    # No readers would mean "only the author", who is known here only by a display name that anyone can take.
    readers = tuple(sorted(logins)) or (channel_id,)
    return Channel(channel_id, title, (PRIVATE, *readers))


def _logins(user_id: str, user: Object) -> set[str]:
    """The names that belong to one person alone, which a display name doesn't."""
    email = name_in(user.get("profile"), "email").lower()
    return {user_id, name_in(user, "name"), email} - {"", EVERYONE}


def _read_day(text: str, folder: str, workspace: _Workspace, source: str) -> Iterator[Part]:
    if folder.startswith(("FC:", "FC_")):
        yield Skipped("comments on a canvas", "the export doesn't say who may read them")
        return
    channel = workspace.channels.get(member_name(folder))
    if channel is None:
        raise Unreadable(
            f"no list of Slack channels beside its folder names {folder!r}, so its readers are unknown. "
            "Ingest the export as Slack made it"
        )

    def to_version(entry: Any) -> Iterator[_Version]:
        message, changed_ts = _message_of(entry)
        ts = str(message["ts"])
        is_deleted = entry.get("subtype") == "message_deleted"
        yield _Version(ts, changed_ts, None if is_deleted else message_draft(message, channel, workspace.names, source))

    versions = []
    for version in converted(items_of(values_of(text)), to_version):
        if isinstance(version, Failed):
            yield version
        else:
            versions.append(version)
    versions.sort(key=lambda version: (version.ts, version.changed_ts))
    latest = {version.ts: version.draft for version in versions}
    yield from filter(None, latest.values())


def _message_of(entry: Object) -> tuple[Object, str]:
    """The message that an entry is, or that it edits or deletes, and the `ts` at which the message got that text."""
    if entry.get("subtype") not in ("message_changed", "message_deleted"):
        return entry, name_in(entry.get("edited"), "ts") or str(entry["ts"])
    before = first_of(entry, "original", "previous_message", "previous") or {}
    ts = first_of(entry, "deleted_ts", "original_ts") or before.get("ts") or entry["ts"]
    message = entry.get("message")
    if not message:
        message = before | entry | {"ts": ts, "blocks": entry.get("blocks")}
    return message, str(entry["ts"])


def _accepts_zip(file: SourceFile) -> bool:
    if file.suffix != ".zip":
        return False
    try:
        with zipfile.ZipFile(file.path) as archive:
            names = {posixpath.basename(name).lower() for name in archive.namelist()}
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        # A damaged export is accepted, so that the damage is reported.
        return re.search(rb"channels\.json|/\d{4}-\d\d-\d\d\.json", file.head) is not None
    return not names.isdisjoint(_CHANNEL_LISTS) and any(map(_DAY.fullmatch, names))


def _read_zip(file: SourceFile) -> Iterator[Part]:
    with limits.open_zip(file.path) as archive:
        members = {member.filename: member for member in archive.infolist()}

        def read(folder: str, name: str) -> str:
            member = members.get(posixpath.join(folder, name))
            return file.decode(archive.read(member)) if member else ""

        @cache
        def workspace_at(root: str) -> _Workspace:
            return _workspace(partial(read, root))

        for path in sorted(members):
            folder, name = posixpath.split(path)
            if not _DAY.fullmatch(name):
                continue
            root, channel_folder = posixpath.split(folder)
            workspace = workspace_at(root)
            try:
                for part in _read_day(read(folder, name), channel_folder, workspace, file.source):
                    yield within(path, part)
            except Exception as error:  # One damaged day doesn't stop the others.
                yield Failed(path, reason_of(error))


def _accepts_day(file: SourceFile) -> bool:
    if not _DAY.fullmatch(file.path.name):
        return False
    # A day is accepted even without its export: read as plain JSON, a private channel would be open to everyone.
    for entry in head_objects(file):
        if entry.get("type") == "message" and _MESSAGE_TS.fullmatch(name_in(entry, "ts")):
            return True
    return _is_export(file, file.path.parent.parent)


def _read_unpacked_day(file: SourceFile) -> Iterator[Part]:
    yield Unsettled()  # A day's names and readers come from the export's lists, which may change without it.
    root = file.path.parent.parent
    stats = [path.stat() for path in _existing_lists(root, _LISTS)]
    stamp = tuple((stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats)
    workspace = _unpacked_workspace(root, stamp, file.encoding)
    yield from _read_day(file.decode(file.path.read_bytes()), file.path.parent.name, workspace, file.source)


@lru_cache(maxsize=1)
def _unpacked_workspace(root: Path, stamp: object, encoding: str | None) -> _Workspace:
    """The workspace is kept from one day's file to the next, for as long as `stamp` stays the same."""

    def read(name: str) -> str:
        path = root / name
        return decode(path.read_bytes(), encoding) if _is_own_file(path) else ""

    return _workspace(read)


def _existing_lists(folder: Path, names: tuple[str, ...]) -> list[Path]:
    return [folder / name for name in names if _is_own_file(folder / name)]


def _is_own_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _is_export(file: SourceFile, folder: Path) -> bool:
    for path in _existing_lists(folder, _CHANNEL_LISTS):
        for channel in head_objects(replace(file, path=path)):
            if _CHANNEL_ID.fullmatch(name_in(channel, "id")) and ("members" in channel or "creator" in channel):
                return True
    return False


def _accepts_list(file: SourceFile) -> bool:
    return file.path.name in (*_LISTS, *_OTHER_LISTS) and _is_export(file, file.path.parent)


def _skip_list(file: SourceFile) -> Iterator[Part]:
    yield Skipped("a list in a Slack export", "only the messages are stored")


SLACK_ZIP = Reader("Slack export", _accepts_zip, _read_zip, streams=True, version=2)
SLACK_DAY = Reader("Slack day", _accepts_day, _read_unpacked_day)
SLACK_LIST = Reader("Slack list", _accepts_list, _skip_list, isolated=False, streams=True)
