"""A Slack message as a record, whether it comes from an export or from the service."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pinpack.core.links import IS, slack_message_name
from pinpack.core.records import Draft, Link
from pinpack.ingest.formats.json_files import Object, moment, name_in
from pinpack.ingest.formats.protocol import Unreadable
from pinpack.ingest.formats.slack.text import text_of

_IGNORED_SUBTYPES = re.compile(
    r"(channel|group)_(join|leave)|bot_(add|remove|enable|disable)|(un)?pinned_item|tombstone"
)


@dataclass(frozen=True, slots=True)
class Channel:
    id: str
    title: str
    readers: tuple[str, ...] | None


def channel_title(entry: Object, members: Sequence[str], names: Mapping[str, str]) -> str:
    if entry.get("is_im") or entry.get("is_mpim"):
        return "Direct messages: " + ", ".join(sorted(names.get(member, member) for member in members))
    return "#" + name_in(entry, "name")


def display_name(user: Object) -> str:
    return _real_name(user.get("profile")) or _real_name(user) or name_in(user, "id")


def _real_name(profile: Any) -> str:
    return name_in(profile, "real_name", "display_name", "name")


def message_draft(message: Object, channel: Channel, names: Mapping[str, str], source: str) -> Draft | None:
    if _IGNORED_SUBTYPES.fullmatch(name_in(message, "subtype")):
        return None
    text = text_of(message, names)
    if not text:
        return None
    time = moment(message["ts"])
    if time is None:
        raise Unreadable(f"its ts is {message['ts']!r}, which is not a time")
    channel_key = f"{source}/{channel.id}"
    parent_ts = name_in(message, "thread_ts")
    return Draft(
        text,
        key=f"{channel_key}/{message['ts']}",
        kind="message",
        source=source,
        author=_author(message, names),
        thread=f"{channel_key}/{parent_ts}" if parent_ts else channel_key,
        time=time,
        title=channel.title,
        readers=channel.readers,
        mode="mirror",
        links=(Link(IS, slack_message_name(channel.id, str(message["ts"]))),),
    )


def _author(message: Object, names: Mapping[str, str]) -> str:
    user_id = name_in(message, "user") or name_in(message.get("comment"), "user")
    return (
        names.get(user_id)
        or _real_name(message.get("user_profile"))
        or name_in(message, "username")
        or _real_name(message.get("bot_profile"))
        or user_id
        or "bot"
    )
