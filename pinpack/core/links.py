"""What joins two records.

A link is a record's relation to a name, such as `key:db/engine`, `ticket:PAY-7` or `file:src/pay.py`. Records are
joined through the names that they share, so it doesn't matter which of them is written first.
"""

from collections.abc import Collection, Hashable
from typing import TypeVar

T = TypeVar("T", bound=Hashable)

IS = "is"
"""The record itself goes by the name. Every other relation refers to the name."""
MENTIONS = "mentions"
DERIVED_FROM = "derived_from"
REPLACES = "replaces"
CHANGES = "changes"
"""A commit changes the file."""
REPLIES_TO = "replies_to"
FOLLOWS = "follows"
"""A mail comes after the named one in its thread. This serves only to recognise quotes of the earlier mail."""
ATTACHED_TO = "attached_to"
NEEDS = "needs"
"""The record may be read only by those who may read the key that it names."""

EXPLICIT = (DERIVED_FROM, REPLACES, MENTIONS)
"""The relations that a write can give as keywords."""
KEY = "key:"
"""The prefix of a name that is a record's key."""
DEFINITION = "definition:"
"""The prefix of a name that is a function, a class or a constant in one file."""
WHOLE = -1
"""The position of a link that belongs to no one chunk."""

MOST_BEARERS = 12
"""A name that more records refer to is too common to say anything about two of them."""
_MOST_RECORDS_OF_ONE_NAME = 2
"""A name that more records go by, such as `file:README.md`, is ambiguous."""
_UNIQUE_NAMES = (KEY, "mail:")
_SHARED_MENTIONS = ("ticket:", "commit:", "url:")
"""Records that mention one of these names are joined to each other, if no record goes by the name."""
_NOT_JOINING = (NEEDS, FOLLOWS)
_PATH_PARTS = 3
_RELATION_PHRASES = {REPLIES_TO: "a reply", ATTACHED_TO: "an attachment"}


def linked_records(
    relation: str, name: str, bearers: Collection[tuple[T, str]], most: int = MOST_BEARERS
) -> list[tuple[T, str]]:
    """The records that a record is joined to by its `relation` to `name`.

    `bearers` are the other readable records that have a link to the name, each with its own relation.
    """
    if relation in _NOT_JOINING:
        return []
    named = [(record, theirs) for record, theirs in bearers if theirs == IS]
    referring = [(record, theirs) for record, theirs in bearers if theirs != IS and theirs not in _NOT_JOINING]

    named_count = len({record for record, _ in named})
    if relation == IS:
        named_count += 1
    if named_count > _MOST_RECORDS_OF_ONE_NAME:
        return []
    if relation != IS and name.startswith(_UNIQUE_NAMES):
        return named  # The link means that very record, however many others refer to it.
    if len({record for record, _ in referring}) > most:
        return []
    if relation == IS:
        return referring
    if not named and name.startswith(_SHARED_MENTIONS):
        return referring
    return named


def describe_link(name: str, relations: Collection[str]) -> str:
    """What joins two records, in a few words."""
    kind, _, value = name.partition(":")
    if kind in ("key", "mail"):
        relation = min(set(relations) - {IS})
        return _RELATION_PHRASES.get(relation, relation.replace("_", " "))
    if kind == "url":
        return "a URL"
    if kind == "commit":
        return f"commit {value}"
    return value


def definition_link(path: str, name: str) -> str:
    """What a commit links to when it changes the definition of `name` in that file."""
    return f"{DEFINITION}{name}:{file_names(path)[0].removeprefix('file:')}"


def split_definition_link(link: str) -> tuple[str, str]:
    """The definition's name and the file's path, from a `definition_link`."""
    name, _, path = link.removeprefix(DEFINITION).partition(":")
    return name, path


def slack_message_name(channel_id: str, ts: str) -> str:
    """A message's address has its workspace's name in it, which an export lacks. This name does without that."""
    return f"url:slack/{channel_id}/{ts.replace('.', '')}"


def drive_file_name(file_id: str) -> str:
    """A file in Google Drive has many addresses, which all have its id."""
    return f"url:drive/{file_id}"


def file_names(path: str) -> list[str]:
    """The names that a file goes by, longest first. It has several, as people write paths from different folders."""
    parts = [part for part in path.split("/") if part not in ("", ".", "..")]
    last_parts = parts[-_PATH_PARTS:]
    return ["file:" + "/".join(last_parts[start:]) for start in range(len(last_parts))]
