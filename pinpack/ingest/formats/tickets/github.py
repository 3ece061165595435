"""Issues, pull requests, their comments and releases, as GitHub's REST API and `gh --json` give them."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any

from pinpack.core.hashing import digest
from pinpack.core.links import MENTIONS
from pinpack.core.records import Draft, Link
from pinpack.ingest.formats.json_files import (
    Object,
    converted,
    first_of,
    has_value,
    head_values,
    is_head_cut,
    items_of,
    moment,
    name_in,
    objects,
    values_in,
)
from pinpack.ingest.formats.protocol import Failed, Part, Reader, SourceFile, Unreadable
from pinpack.ingest.formats.text import TEXT
from pinpack.ingest.formats.tickets.ticket import Facts, Post, Ticket

_ADDRESS = re.compile(
    r"https?://[^/]+/(?:(?:api/v3/)?repos/)?"
    r"(?P<repository>[\w.-]+/[\w.-]+)/(?P<kind>issues|pulls?)/(?P<number>\d+)(?:[/#].*)?"
)
_RELEASE_ADDRESS = re.compile(r"https?://[^/]+/([\w.-]+/[\w.-]+)/releases/.+")
_COMMIT = re.compile(r"[0-9a-f]{40}")
_API_ADDRESS = re.compile(r"https?://.*/repos/[\w.-]+/[\w.-]+/(?:issues|pulls)/(?:comments/)?\d+")
# gh sorts its fields by name, so a long body or many comments push `number` out of the head.
_FIRST_FIELDS_OF_GH = {"additions", "assignees", "author", "baseRefName", "body", "closed", "closedAt", "comments"}
_TEMPLATE_HINT = re.compile(r"^<!--.*?(?:-->\s*|\Z)", re.DOTALL | re.MULTILINE)
_REVIEW_STATES = {"APPROVED": "Approved.", "CHANGES_REQUESTED": "Changes requested."}


def _address(item: Object) -> re.Match[str] | None:
    for field in ("html_url", "url", "issue_url", "pull_request_url"):
        match = _ADDRESS.fullmatch(str(item.get(field)))
        if match:
            return match
    return None


def _number(item: Object) -> str:
    number = str(item.get("number")).removesuffix(".0")  # pandas writes 42 as 42.0.
    return number if number.isdecimal() else ""


def _is_ticket(item: Object) -> bool:
    if not _number(item) or "title" not in item:
        return False
    has_login = name_in(first_of(item, "author", "user"), "login")
    return bool(_address(item) or has_login or item.get("state") in ("OPEN", "CLOSED", "MERGED"))


def _is_comment(item: Object) -> bool:
    if "title" in item or "number" in item:
        return False
    return "body" in item and "user" in item and _address(item) is not None


def _is_release(item: Object) -> bool:
    return "tag_name" in item and _RELEASE_ADDRESS.fullmatch(str(item.get("html_url"))) is not None


def _unwrapped(value: Any) -> Any:
    """A search's results, or the pages of `gh api --slurp`, as one list."""
    if isinstance(value, dict) and "total_count" in value and isinstance(value.get("items"), list):
        return value["items"]
    if not isinstance(value, list):
        return value
    items = []
    for page in map(_unwrapped, value):
        if isinstance(page, list):
            items += page
        else:
            items.append(page)
    return items


def _holds_any(value: Any) -> bool:
    return any(_is_ticket(item) or _is_comment(item) or _is_release(item) for item in objects(_unwrapped(value)))


def _accepts(file: SourceFile) -> bool:
    values = head_values(file)
    if any(map(_holds_any, values)):
        return True
    # One long item may fill the head, and then only reading tells. The guess is kept narrow, because any other JSON
    # that is accepted here loses the reader that it would have had.
    if len(values) != 1:
        return False
    items = objects(_unwrapped(values[0]))
    return len(items) == 1 and _begins_as_github_item(items[0]) and is_head_cut(file)


def _begins_as_github_item(item: Object) -> bool:
    first_field = next(iter(item), "")
    return first_field in _FIRST_FIELDS_OF_GH or _API_ADDRESS.fullmatch(name_in(item, "url")) is not None


def _read(file: SourceFile) -> Iterator[Part]:
    if not has_value(file, _holds_any):
        yield from TEXT.read(file)
        return
    yield from converted(items_of(_unwrapped_values(file)), partial(github_drafts, file.source, file.time))


def _unwrapped_values(file: SourceFile) -> Iterator[tuple[str, Any] | Failed]:
    for found in values_in(file):
        if isinstance(found, Failed):
            yield found
        else:
            where, value = found
            yield where, _unwrapped(value)


def github_drafts(source: str, default_time: datetime, item: Any) -> Iterator[Draft]:
    if isinstance(item, dict) and _is_release(item):
        yield from _release(source, default_time, item)
        return
    if not isinstance(item, dict) or not (_is_ticket(item) or _is_comment(item)):
        raise Unreadable("it is no issue, pull request, comment or release")
    revised = moment(first_of(item, "updated_at", "updatedAt"))
    ticket = Ticket(source, default_time, _ticket_names(item), name_in(item, "title"), revised)
    if _is_comment(item):
        yield from _comment(ticket, item)
    else:
        yield from _ticket_drafts(ticket, item)


def _release(source: str, default_time: datetime, item: Object) -> Iterator[Draft]:
    if item.get("draft"):
        return  # Only those who may push can see it.
    repository = _RELEASE_ADDRESS.sub(r"\1", item["html_url"])
    tag = name_in(item, "tag_name")
    kind = "Pre-release" if item.get("prerelease") else "Release"
    heading = " ".join(dict.fromkeys([kind, tag, name_in(item, "name")]))
    post = _post(item)
    yield Draft(
        f"{heading.strip()}\n\n{post.text}".replace("\r\n", "\n").strip(),
        key=f"{source}/{repository}/releases/{tag}",
        kind="doc",
        source=source,
        author=post.author or None,
        time=moment(item.get("published_at")) or post.time or default_time,
        title=f"{repository} release {tag}",
        url=post.url,
        mode="mirror",
        links=_commit_links(name_in(item, "target_commitish")),
    )


def _commit_links(commit: str) -> tuple[Link, ...]:
    return (Link(MENTIONS, f"commit:{commit}"),) if _COMMIT.fullmatch(commit) else ()


def _ticket_names(item: Object) -> tuple[str, ...]:
    address = _address(item)
    if address is None:
        return (f"#{_number(item)}",)
    short_name = f"#{address['number']}"
    return (address["repository"] + short_name, short_name)


def _ticket_drafts(ticket: Ticket, item: Object) -> Iterator[Draft]:
    # The lists of issues and of pull requests both hold a pull request, and must give one text for it.
    merged_at = moment(first_of(item, "merged_at", "mergedAt") or (item.get("pull_request") or {}).get("merged_at"))
    is_merged = bool(merged_at) or item.get("state") == "MERGED"
    commit = ""
    if is_merged:  # An open pull request has a merge_commit_sha too: that of a trial merge.
        commit = name_in(item, "merge_commit_sha") or name_in(item.get("mergeCommit"), "oid")
    links = (Link(MENTIONS, f"commit:{commit}"),) if commit else ()
    post = _post(item)
    facts = _facts(item, is_merged)
    closed_at = merged_at or moment(first_of(item, "closed_at", "closedAt"))
    state_since = closed_at.date() if closed_at and facts["State"] in ("merged", "closed") else None
    yield ticket.draft(post, facts, links, state_since)
    for comment in (*objects(item.get("comments")), *objects(item.get("reviews"))):
        yield from _comment(ticket, comment)
    if commit:
        base = name_in(item.get("base"), "ref") or name_in(item, "baseRefName")
        into_base = f" into {base}" if base else ""
        text = f"Merged {ticket.names[-1]}{into_base} as commit {commit[:12]}."
        merger = name_in(first_of(item, "merged_by", "mergedBy"), "login")
        yield ticket.comment("merge", Post(text, merger, merged_at or post.time, post.url), links)


def _facts(item: Object, is_merged: bool) -> Facts:
    state = "merged" if is_merged else name_in(item, "state").lower()
    reason = name_in(item, "state_reason", "stateReason").lower().replace("_", " ")
    return {
        "Type": "pull request" if is_merged or _is_pull_request(item) else "issue",
        "State": state,
        "Resolution": reason if state == "closed" else "",
        "Labels": _names_in(item.get("labels"), "name"),
        "Assignee": ", ".join(_names_in(first_of(item, "assignees", "assignee"), "login")),
        "Milestone": name_in(item.get("milestone"), "title"),
    }


def _is_pull_request(item: Object) -> bool:
    if "pull_request" in item or "headRefName" in item:
        return True
    address = _address(item)
    return address is not None and address["kind"] != "issues"


def _comment(ticket: Ticket, item: Object) -> Iterator[Draft]:
    post = _post(item)
    review_state = _REVIEW_STATES.get(name_in(item, "state"))
    code_line = ":".join(filter(None, (name_in(item, "path"), name_in(item, "line", "original_line"))))
    on_code_line = f"On {code_line}:" if code_line else ""
    text = " ".join(filter(None, (review_state, on_code_line, post.text.strip())))
    if not text:
        return
    # The fragment of a comment's address is the one id that gh and the REST API share.
    fragment = post.url.partition("#")[2]
    comment_id = fragment or name_in(item, "node_id", "id") or digest(post.author, text).hex()[:12]
    # A comment on a line is about the commit that the line was in.
    yield ticket.comment(comment_id, replace(post, text=text), _commit_links(name_in(item, "original_commit_id")))


def _post(item: Object) -> Post:
    url = str(first_of(item, "html_url", "url") or "")
    return Post(
        text=_TEMPLATE_HINT.sub("", item.get("body") or ""),
        author=name_in(first_of(item, "user", "author"), "login"),
        time=moment(first_of(item, "created_at", "createdAt", "submitted_at", "submittedAt")),
        url="" if _API_ADDRESS.fullmatch(url) else url,
    )


def _names_in(values: Any, field: str) -> list[str]:
    listed = values if isinstance(values, list) else [values]
    names = [value if isinstance(value, str) else name_in(value, field) for value in listed]
    return list(filter(None, names))


GITHUB = Reader("GitHub", _accepts, _read, streams=True)
