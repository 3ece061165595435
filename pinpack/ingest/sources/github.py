"""A GitHub repository's issues, pull requests, reviews, comments and releases, through the REST API."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from typing import Any

from httpx import Response

from pinpack.core import times
from pinpack.core.errors import InvalidInput
from pinpack.core.hashing import digest
from pinpack.core.links import MENTIONS
from pinpack.core.records import Draft, Link
from pinpack.ingest.formats.json_files import Object, converted
from pinpack.ingest.formats.protocol import Part, SourceFile
from pinpack.ingest.formats.tickets.github import github_drafts
from pinpack.ingest.sources.protocol import (
    Content,
    Context,
    Item,
    Listing,
    Problem,
    Request,
    SourceError,
    SourceType,
    is_review_due,
)
from pinpack.ingest.sources.service import FixedToken, Refused, Service, check_url, server_time

_PUBLIC_URL = "https://github.com"
_HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
_PAGE_SIZE = 100
_GONE_STATUSES = (404, 410)
# GitHub asks for this pause after a secondary rate limit that names none.
_THROTTLED_SECONDS = 60
# A change may take a moment to show in a listing, so each run looks back a little before the last.
_OVERLAP = timedelta(minutes=5)


@dataclass(frozen=True, slots=True)
class GitHubOptions:
    repository: str
    token_env: str = ""
    url: str = _PUBLIC_URL

    def __post_init__(self) -> None:
        check_url(self.url, "url")
        if not re.fullmatch(r"[\w-][\w.-]*/[\w.-]*[\w-][\w.-]*", self.repository):
            raise InvalidInput('repository has the form "owner/name".')

    @property
    def api_url(self) -> str:
        url = self.url.rstrip("/")
        if url == _PUBLIC_URL:
            return "https://api.github.com"
        if url.endswith("/api/v3") or "://api." in url:
            return url
        return url.replace("://", "://api.") if url.endswith(".ghe.com") else f"{url}/api/v3"


class GitHubSource:
    """One item for each issue, pull request and release. An item holds its comments and reviews."""

    def __init__(self, options: GitHubOptions, context: Context) -> None:
        self._context = context
        self._repository = f"repos/{options.repository}"
        token = FixedToken(options.token_env, context) if options.token_env else None
        self._service = Service(
            "GitHub",
            options.api_url,
            token,
            context,
            headers=_HEADERS,
            is_throttled=_is_throttled,
            throttled_seconds=_THROTTLED_SECONDS,
        )
        self._edits: dict[str, str] = dict(context.bookmark.get("edits", {}))
        """When a comment was edited, by the number of its ticket, if that was after the ticket's own last update."""

    def listings(self) -> Iterator[Listing]:
        bookmark = self._context.bookmark
        closed = Listing(readers={self._context.root: []})
        try:
            response = self._service.get(self._repository)
        except Refused as error:
            if error.status in _GONE_STATUSES:  # That is also how a repository looks once it has become private.
                yield closed
            raise
        repository = self._service.json_of(response)
        self._repository = f"repos/{repository['full_name']}"  # It may have been renamed.
        is_private = repository.get("private") is not False
        try:
            readers = self._collaborators() if is_private else None
        except SourceError:
            if not bookmark.get("is_private"):
                yield closed
            raise
        yield Listing(readers={self._context.root: readers})

        edited = self._note_edits(bookmark["since"]) if bookmark else set()
        reviewed = bookmark.get("reviewed")
        if is_review_due(reviewed):
            reviewed = times.now().isoformat()
            yield from self._all_tickets()
        else:
            yield from self._changed_tickets(bookmark["since"], edited)
        yield self._releases()
        since = f"{server_time(response) - _OVERLAP:%Y-%m-%dT%H:%M:%SZ}"
        yield Listing(bookmark={"since": since, "reviewed": reviewed, "edits": self._edits, "is_private": is_private})

    def fetch(self, requests: Sequence[Request]) -> Iterator[Content]:
        for request in requests:
            listed = request.item.details
            try:
                parts = _parts(request.file, listed) if "tag_name" in listed else self._ticket(request.file, listed)
            except Refused as error:
                if error.status not in _GONE_STATUSES:
                    raise
                continue  # It was deleted a moment ago.
            yield Content(request, parts, is_final=True, label=request.file.name)

    def close(self) -> None:
        self._service.close()

    def _pages(self, path: str, **parameters: Any) -> Iterator[list[Object]]:
        response = self._service.get(f"{self._repository}/{path}", per_page=_PAGE_SIZE, **parameters)
        yield self._service.json_of(response)
        while "next" in response.links:
            response = self._service.get(response.links["next"]["url"])
            yield self._service.json_of(response)

    def _all(self, path: str, **parameters: Any) -> list[Object]:
        return [entry for page in self._pages(path, **parameters) for entry in page]

    def _collaborators(self) -> list[str]:
        try:
            return [f"github:{person['login'].lower()}" for person in self._all("collaborators", affiliation="all")]
        except Refused as error:
            reason = f"{error} Who may read the repository is unknown, so only the store's owner may."
            self._context.omissions.failed.append(Problem(self._context.root, reason))
            return []

    def _note_edits(self, since: str) -> set[str]:
        """Editing a comment need not update its ticket. Return the numbers of the tickets with a changed comment."""
        numbers = set()
        for kind, ticket_field in (("issues", "issue_url"), ("pulls", "pull_request_url")):
            for comment in self._all(f"{kind}/comments", since=since, sort="updated", direction="desc"):
                number = comment[ticket_field].rpartition("/")[2]
                self._edits[number] = max(self._edits.get(number, ""), comment["updated_at"])
                numbers.add(number)
        return numbers

    def _all_tickets(self) -> Iterator[Listing]:
        prefix = f"{self._context.root}/tickets/"
        unseen = {path.removeprefix(prefix) for path in self._context.known_paths if path.startswith(prefix)}
        for page in self._pages("issues", state="all", sort="created", direction="asc"):
            unseen -= {str(ticket["number"]) for ticket in page}
            yield Listing([self._item(ticket) for ticket in page])
        # A deletion moves the later tickets forward between two pages, so a ticket that wasn't seen may still be there.
        yield from map(self._one_ticket, sorted(unseen))

    def _changed_tickets(self, since: str, edited: set[str]) -> Iterator[Listing]:
        tickets = self._all("issues", state="all", sort="updated", direction="desc", since=since)
        by_number = {str(ticket["number"]): ticket for ticket in reversed(tickets)}
        yield Listing([self._item(ticket) for ticket in by_number.values()])
        yield from map(self._one_ticket, sorted(edited - set(by_number)))

    def _one_ticket(self, number: str) -> Listing:
        gone = Listing(removed=[f"{self._context.root}/tickets/{number}"])
        try:
            ticket = self._service.json_of(self._service.get(f"{self._repository}/issues/{number}"))
        except Refused as error:
            if error.status not in _GONE_STATUSES:
                raise
            return gone
        was_transferred = not ticket["repository_url"].endswith(self._repository)
        return gone if was_transferred else Listing([self._item(ticket)])

    def _item(self, ticket: Object) -> Item:
        number = str(ticket["number"])
        if self._edits.get(number, "") <= ticket["updated_at"]:
            self._edits.pop(number, None)
        stamp = f"{self._edits.get(number, ticket['updated_at'])} {ticket['comments']}"
        name = f"{'pulls' if 'pull_request' in ticket else 'issues'}/{number}"
        return Item(f"{self._context.root}/tickets/{number}", stamp, name=name, details=ticket)

    def _releases(self) -> Listing:
        prefix = f"{self._context.root}/releases/"
        items = []
        for release in self._all("releases"):
            if not release["draft"]:  # Only those who may push can see a draft.
                stamp = digest(*(release.get(name) for name in ("name", "body", "tag_name", "prerelease"))).hex()
                name = f"releases/{release['tag_name']}"
                items.append(Item(f"{prefix}{release['id']}", stamp, name=name, details=release))
        known = {path for path in self._context.known_paths if path.startswith(prefix)}
        return Listing(items, removed=sorted(known - {item.path for item in items}))

    def _ticket(self, file: SourceFile, ticket: Object) -> list[Part]:
        number = ticket["number"]
        comments = self._all(f"issues/{number}/comments") if ticket["comments"] else []
        if "pull_request" not in ticket:
            return _parts(file, ticket | {"comments": comments})
        pull_request = self._service.json_of(self._service.get(f"{self._repository}/pulls/{number}"))
        # Only its author can see a pending review, with its comments.
        reviews = self._all(f"pulls/{number}/reviews")
        pending = {review["id"] for review in reviews if review["state"] == "PENDING"}
        on_lines = self._all(f"pulls/{number}/comments")
        comments += [review for review in reviews if review["id"] not in pending]
        comments += [comment for comment in on_lines if comment.get("pull_request_review_id") not in pending]
        first, *others = _parts(file, pull_request | {"comments": comments})
        links = tuple(Link(MENTIONS, f"commit:{commit['sha']}") for commit in self._all(f"pulls/{number}/commits"))
        return [replace(first, links=first.links + links) if isinstance(first, Draft) else first, *others]


def _parts(file: SourceFile, entry: Object) -> list[Part]:
    return list(converted([(file.name, entry)], partial(github_drafts, file.source, times.now())))


def _is_throttled(response: Response) -> bool:
    """GitHub answers too many requests with 403 as often as with 429."""
    has_limit = "retry-after" in response.headers or response.headers.get("x-ratelimit-remaining") == "0"
    return response.status_code == 403 and (has_limit or "rate limit" in response.text)


def _root(options: GitHubOptions) -> str:
    """A source that is pointed at another repository must not give that one's readers to the records of the first."""
    return f"github://{options.url.partition('://')[2].rstrip('/')}/{options.repository}".lower()


SOURCE_TYPE = SourceType("github", GitHubOptions, GitHubSource, _root)
