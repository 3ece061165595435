"""Finds what a text refers to: commits, tickets, URLs, files and mails."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pinpack.core.links import (
    CHANGES,
    DEFINITION,
    IS,
    KEY,
    MENTIONS,
    WHOLE,
    drive_file_name,
    file_names,
    slack_message_name,
)
from pinpack.core.records import Chunk, Draft, Link

_SUFFIXES = (
    "md|rst|txt|pdf|docx|pptx|xlsx?|ods|csv|html?|ics|eml|json|ya?ml|toml|ini|cfg|xml|sql|sh|py|pyi|ipynb|[jt]sx?|go|rs"
    "|java|kt|scala|swift|rb|php|cs|c|h|cc|cpp|hpp|lua|tf|proto|css"
)
_NAME = re.compile(
    r"(?<![\w./#&-])(?:"
    r"https?://(?P<url>[^\s<>\"'|)\]`]{4,500})"
    r"|<(?P<mail>[^\s<>@]{3,200}@[^\s<>@]{3,100})>"
    rf"|(?P<file>(?:[\w.-]{{0,80}}+/){{0,20}}+\w[\w.-]{{1,100}}\.(?:{_SUFFIXES}))(?![\w(/])"
    r"|(?P<ticket>[A-Z][A-Z0-9]{1,9}-\d{1,7}|(?:[\w.-]{1,40}+/[\w.-]{1,60}+)?#[1-9]\d{0,4})(?![\w-]|\.\d)"
    r"|(?P<commit>(?=\d*[a-f])(?=[a-f]*\d)[0-9a-f]{7,40}|(?<=[Cc]ommit )\d{7,40})(?![\w-]))"
)
_MAY_NAME = re.compile(r"\d|\.\w|@")
# Standards are written like tickets. So are genes, such as IL-6; a tracker soon has longer numbers than those.
_NO_TICKET = re.compile(r"(?:UTF|SHA|ISO|RFC|AES|RSA|TLS|GPT|COVID|UTC|GMT|HTTP|PEP|GPL|LGPL|CC)-.*|\w{2}-\d\d?")
_ON_A_FORGE = re.compile(r"[^/]+/(.+?)/(?:-/)?(?:(?:pull|issues|merge_requests)/(\d+)|commit/([0-9a-f]{7,40}))")
_IN_SLACK = re.compile(r"[\w.-]+\.slack\.com/archives/(\w+)/p(\d+)")
_IN_DRIVE = re.compile(r"(?:docs|drive)\.google\.com/(?:[\w/.]*/d/|open\?id=)([\w-]+)")
_HASH_CHARS = 7
_MOST_LINKS = 500


def links_of(draft: Draft, chunks: Sequence[Chunk]) -> tuple[Link, ...]:
    """Return the draft's own links, the names that it goes by, and what each chunk mentions."""
    links = [replace(link, name=_short(link.name)) for link in draft.links]
    links += [Link(IS, name) for name in _own_names(draft)]
    # `mentions=["PROJ-7"]` may mean a key, or whatever goes by that name.
    for link in draft.links:
        if link.name.startswith(KEY) and link.relation == MENTIONS:
            links += [Link(MENTIONS, name) for name in names_in(link.name.removeprefix(KEY))]

    # Links to definitions may be added to a stored record, so its other links must not depend on them.
    linked = {link.name for link in links if not link.name.startswith(DEFINITION)}
    # A commit's text lists its files again, by shorter names.
    for link in links:
        if link.relation == CHANGES and link.name in linked:
            linked.update(file_names(link.name[len("file:") :]))
    for position, text in _own_texts(draft, chunks):
        for name in names_in(text):
            if name not in linked and len(linked) < _MOST_LINKS:
                linked.add(name)
                links.append(Link(MENTIONS, name, position))
    return tuple(dict.fromkeys(links))


def _own_names(draft: Draft) -> Iterator[str]:
    """Yield the names by which other records may refer to this one."""
    if draft.url and "://" in draft.url:
        yield _url_name(draft.url.partition("://")[2])
    if not draft.key:
        return
    if draft.mode == "mirror" and draft.kind in ("doc", "code", "decision"):
        yield from file_names(draft.key)
    key_as_name = _NAME.fullmatch(draft.key)
    if key_as_name:
        yield from _names(key_as_name)


def _own_texts(draft: Draft, chunks: Sequence[Chunk]) -> Iterator[tuple[int, str]]:
    """Yield each chunk that isn't quoted, with its position, and then a title that is more than the record's name."""
    for position, chunk in enumerate(chunks):
        if not chunk.quoted:
            yield position, chunk.text
    if draft.title and draft.kind != "code" and draft.title != draft.key:
        yield WHOLE, draft.title


def names_in(text: str) -> Iterator[str]:
    # The pattern is slow, so it runs only on words that may be a name. A hash of digits alone counts only after the
    # word "commit", so a NUL keeps those two together through the split.
    for word in text.replace("ommit ", "ommit\0").split():
        if len(word) > 1 and not word.isalpha() and _MAY_NAME.search(word):
            for found in _NAME.finditer(word.replace("\0", " ")):
                yield from _names(found)


def _names(found: re.Match[str]) -> Iterator[str]:
    if found["url"]:
        yield from _names_of_url(found["url"])
    elif found["mail"]:
        # An address has the same form as a Message-ID, but seldom a digit before the @.
        if re.search(r"\d.*@", found["mail"]):
            yield f"mail:{found['mail']}"
    elif found["file"]:
        yield file_names(found["file"])[0]
    elif found["commit"]:
        yield _short(f"commit:{found['commit']}")
    elif not _NO_TICKET.fullmatch(found["ticket"]):
        yield f"ticket:{found['ticket']}"


def _names_of_url(url: str) -> Iterator[str]:
    """Yield the URL's own name, and that of the ticket, commit, message or file which it shows."""
    yield _url_name(url)
    in_slack, in_drive, on_a_forge = _IN_SLACK.match(url), _IN_DRIVE.match(url), _ON_A_FORGE.match(url)
    if in_slack:
        yield slack_message_name(*in_slack.groups())
    elif in_drive:
        yield drive_file_name(in_drive[1])
    elif on_a_forge:
        repository, number, commit_hash = on_a_forge.groups()
        yield f"ticket:{repository}#{number}" if number else _short(f"commit:{commit_hash}")
    elif "/browse/" in url:  # Jira's address for a ticket.
        yield from names_in(url.partition("/browse/")[2])


def _short(name: str) -> str:
    """Cut a commit's hash to its usual short form, so that long and short mentions meet."""
    return name[: len("commit:") + _HASH_CHARS] if name.startswith("commit:") else name


def _url_name(without_scheme: str) -> str:
    return "url:" + without_scheme.removeprefix("www.").rstrip(".,;:!?/*_")
