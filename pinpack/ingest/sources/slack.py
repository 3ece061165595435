"""The channels of a Slack workspace, through the Web API.

Slack has no feed of changes. So each run reads a channel's newest page again, and one run a day reads all of its pages.
A channel's items are below its id: `<day>` has the messages of a day, `<day>/<ts>` the replies to one of those, and a
shared file is below the item that shares it.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from pinpack.core import times
from pinpack.core.hashing import digest
from pinpack.core.links import ATTACHED_TO, slack_message_name
from pinpack.core.records import Link
from pinpack.ingest.formats.json_files import Object, converted, name_in, objects
from pinpack.ingest.formats.protocol import Failed, Part, Skipped, SourceFile
from pinpack.ingest.formats.slack.messages import Channel, channel_title, display_name, message_draft
from pinpack.ingest.sources.downloads import downloaded_parts, reason_to_pass_over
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
from pinpack.ingest.sources.service import FixedToken, Refused, Service, check_url

_PAGE_SIZE = 999
_FILE_DOMAINS = ("slack.com", "slack-gov.com")
# These errors are about one channel or thread. Any other ends the run.
_LOCAL_ERRORS = {"channel_not_found", "not_in_channel", "thread_not_found", "missing_scope", "access_denied"}
# Editing a reply changes nothing that a channel's history shows, so the liveliest threads are read again.
_THREADS_READ_EACH_RUN = 5
_LIVELY_AT_REVIEW = timedelta(days=30)
_FIRST_DAY, _LAST_DAY = "0000-00-00", "9999-99-99"


@dataclass(frozen=True, slots=True)
class SlackOptions:
    token_env: str
    direct_messages: bool = False
    files: bool = True
    url: str = "https://slack.com/api"

    def __post_init__(self) -> None:
        check_url(self.url, "url")


class _Messages(NamedTuple):
    channel: Channel
    messages: list[Object]


class _SharedFile(NamedTuple):
    channel: Channel
    message: Object
    file: Object


class _Thread(NamedTuple):
    latest_reply: float
    item: Item
    channel: Channel


class _Days(NamedTuple):
    """All the messages of a channel from `first_day` on, and before `end_day`."""

    first_day: str
    end_day: str
    messages: list[Object]
    is_last: bool


class SlackSource:
    def __init__(self, options: SlackOptions, context: Context) -> None:
        self._options = options
        self._context = context
        token = FixedToken(options.token_env, context)
        self._is_persons_token = "xoxp-" in token.value()
        self._service = Service("Slack", options.url, token, context, file_domains=_FILE_DOMAINS)
        self._bookmark: dict[str, dict[str, Any]] = dict(context.bookmark)
        self._names: dict[str, str] = {}
        self._private_ids: set[str] = set()
        self._unread_threads: list[_Thread] = []
        self._known: dict[str, list[str]] = defaultdict(list)
        """The paths that the store has, by the id of their channel."""
        for path in context.known_paths:
            self._known[path.removeprefix(f"{context.root}/").partition("/")[0]].append(path)

    def listings(self) -> Iterator[Listing]:
        users = {user["id"]: user for user in self._all("users.list", "members")}
        types = "public_channel,private_channel" + (",im,mpim" if self._options.direct_messages else "")
        entries = self._all("conversations.list", "channels", types=types)
        self._names = {user_id: display_name(user) for user_id, user in users.items()}
        self._names |= {entry["id"]: entry["name"] for entry in entries if _is_public(entry)}
        wanted = [entry for entry in entries if self._context.wants(entry.get("name") or entry["id"])]

        # A private channel that the app was removed from is no longer listed, so its members are unknown.
        wanted_ids = {entry["id"] for entry in wanted}
        lost = [self._path(channel_id) for channel_id in self._known.keys() - wanted_ids]
        self._bookmark = {channel_id: state for channel_id, state in self._bookmark.items() if channel_id in wanted_ids}
        yield Listing(readers=dict.fromkeys(lost, ()), removed=lost, bookmark=self._bookmark if lost else None)
        self._private_ids = {entry["id"] for entry in wanted if not _is_public(entry)}
        channels = []
        for position, entry in enumerate(wanted):
            try:
                members = self._members(entry) if entry["id"] in self._private_ids else None
            except SourceError:
                yield self._closing_the_newly_private(wanted[position:])
                raise
            yield Listing(readers={self._path(entry["id"]): None if members is None else _identities(members, users)})
            if entry.get("is_member", True) or self._is_persons_token:
                channels.append(Channel(entry["id"], channel_title(entry, members or [], self._names), readers=None))
            else:
                self._context.omissions.skipped.append(Problem(f"#{entry['name']}", "the app is not in this channel"))
        for channel in channels:
            try:
                yield from self._channel_listings(channel)
            except Refused as error:
                self._context.omissions.failed.append(Problem(self._path(channel.id), f"{channel.title}: {error}"))
        for thread in heapq.nlargest(_THREADS_READ_EACH_RUN, self._unread_threads, lambda thread: thread.latest_reply):
            yield self._thread_listing(thread)

    def fetch(self, requests: Sequence[Request]) -> Iterator[Content]:
        for request in requests:
            details = request.item.details
            if isinstance(details, _SharedFile):
                label = f"{name_in(details.file, 'name')} in {details.channel.title}"
                yield Content(request, self._download(request.file, details), is_final=True, label=label)
            else:
                parts = self._message_parts(request.file.source, details)
                yield Content(request, parts, is_final=True, label=details.channel.title)

    def close(self) -> None:
        self._service.close()

    def _path(self, *steps: str) -> str:
        return "/".join((self._context.root, *steps))

    def _pages(self, method: str, **parameters: Any) -> Iterator[Object]:
        """A page may be empty, and still have others after it."""
        cursor = None
        while True:
            page = self._service.json_of(self._service.get(method, limit=_PAGE_SIZE, cursor=cursor, **parameters))
            if not page.get("ok"):
                needed = f", and needs the scope {page['needed']}" if "needed" in page else ""
                error_type = Refused if page.get("error") in _LOCAL_ERRORS else SourceError
                raise error_type(f"Slack refused {method} with {page.get('error')}{needed}.")
            yield page
            cursor = (page.get("response_metadata") or {}).get("next_cursor")
            if not cursor and page.get("has_more"):
                raise SourceError(f"Slack gave a part of {method}, and no cursor for the rest.")
            if not cursor:
                return

    def _all(self, method: str, field: str, **parameters: Any) -> list[Any]:
        return [entry for page in self._pages(method, **parameters) for entry in page[field]]

    def _members(self, entry: Object) -> list[str]:
        try:
            return self._all("conversations.members", "members", channel=entry["id"])
        except Refused as error:
            reason = f"{error} The members of {entry.get('name') or entry['id']} are unknown, so nobody may read it."
            self._context.omissions.failed.append(Problem(self._path(entry["id"]), reason))
            return []

    def _closing_the_newly_private(self, entries: list[Object]) -> Listing:
        """While members can't be listed, a private channel keeps its last readers, unless those were everyone."""
        private_ids = [entry["id"] for entry in entries if entry["id"] in self._private_ids]
        were_open = [each for each in private_ids if not self._bookmark.get(each, {}).get("is_private")]
        return Listing(readers=dict.fromkeys(map(self._path, were_open), ()))

    def _channel_listings(self, channel: Channel) -> Iterator[Listing]:
        """First what is new, down to the day of the last run. Then a review of the rest, if one is due."""
        state = self._bookmark.get(channel.id, {})
        is_review = is_review_due(state.get("reviewed"))
        started = times.now()
        for days in self._history(channel, _LAST_DAY):
            yield from self._day_listings(channel, days, is_review=is_review)
            if days.first_day < state.get("read_on", _LAST_DAY):
                break
        state = state | {"read_on": _day_of(started.timestamp())}
        if is_review and not days.is_last:
            state.setdefault("review_before", days.first_day)
            yield self._bookmarked(channel, state)
            for older in self._history(channel, state["review_before"]):
                yield from self._day_listings(channel, older, is_review=True)
                if not older.is_last:
                    yield self._bookmarked(channel, state | {"review_before": older.first_day})
        if is_review:
            state = {"read_on": state["read_on"], "reviewed": started.isoformat()}
        yield self._bookmarked(channel, state)

    def _bookmarked(self, channel: Channel, state: dict[str, Any]) -> Listing:
        self._bookmark = self._bookmark | {channel.id: state | {"is_private": channel.id in self._private_ids}}
        return Listing(bookmark=self._bookmark)

    def _history(self, channel: Channel, end_day: str) -> Iterator[_Days]:
        """The days before `end_day`, newest first. The oldest day of a page waits for the rest of its messages."""
        latest = None if end_day == _LAST_DAY else _start_ts(end_day)
        waiting: list[Object] = []
        is_limited = False
        for page in self._pages("conversations.history", channel=channel.id, latest=latest):
            waiting += page["messages"]
            is_limited = bool(page.get("is_limited"))
            open_day = min((_day_of(message["ts"]) for message in waiting), default=end_day)
            whole = [message for message in waiting if _day_of(message["ts"]) > open_day]
            if whole and page.get("has_more"):
                first_day = min(_day_of(message["ts"]) for message in whole)
                yield _Days(first_day, end_day, whole, is_last=False)
                waiting = [message for message in waiting if _day_of(message["ts"]) == open_day]
                end_day = first_day
        if is_limited:
            # A free workspace hides its older messages, and hasn't deleted them. They end within the oldest day.
            whole = [message for message in waiting if _day_of(message["ts"]) > open_day]
            is_new = self._path(channel.id, open_day) not in self._known[channel.id]
            first_day = min((_day_of(message["ts"]) for message in whole), default=end_day)
            yield _Days(first_day, end_day, waiting if is_new else whole, is_last=True)
        else:
            yield _Days(_FIRST_DAY, end_day, waiting, is_last=True)

    def _day_listings(self, channel: Channel, days: _Days, *, is_review: bool) -> Iterator[Listing]:
        by_day = defaultdict(list)
        for message in sorted(days.messages, key=lambda message: float(message["ts"])):
            if message.get("thread_ts", message["ts"]) == message["ts"]:  # A reply may be shown in the channel too.
                by_day[_day_of(message["ts"])].append(message)
        items = []
        threads = []
        for day, messages in by_day.items():
            path = self._path(channel.id, day)
            stamp = digest(repr(list(self._message_parts("", _Messages(channel, messages))))).hex()
            items += [Item(path, stamp, details=_Messages(channel, messages)), *self._files(path, channel, messages)]
            threads += [_thread(path, channel, message) for message in messages if message.get("reply_count")]

        thread_paths = {thread.item.path for thread in threads}
        kept = thread_paths | {item.path for item in items}
        removed = []
        for path in self._known[channel.id]:
            day = path.removeprefix(self._path(channel.id, "")).partition("/")[0]
            is_kept = path in kept or path.rpartition("/")[0] in thread_paths
            if days.first_day <= day < days.end_day and not is_kept:
                removed.append(path)
        yield Listing(items, removed=removed)

        lively_since = (times.now() - _LIVELY_AT_REVIEW).timestamp()
        for thread in threads:
            if self._context.has_changed(thread.item) or (is_review and thread.latest_reply > lively_since):
                yield self._thread_listing(thread)
            else:
                self._unread_threads.append(thread)

    def _thread_listing(self, thread: _Thread) -> Listing:
        """The files come first. Once the replies are stored, the thread's stamp says that nothing of it is missing."""
        path, channel = thread.item.path, thread.channel
        ts = path.rpartition("/")[2]
        try:
            messages = self._all("conversations.replies", "messages", channel=channel.id, ts=ts)
        except Refused as error:
            self._context.omissions.failed.append(Problem(path, f"{channel.title}: {error}"))
            return Listing()
        replies = [message for message in messages if message["ts"] != ts]
        files = self._files(path, channel, replies)
        known_files = {known for known in self._known[channel.id] if known.startswith(f"{path}/")}
        item = replace(thread.item, is_due=True, details=_Messages(channel, replies))
        return Listing([*files, item], removed=sorted(known_files - {file.path for file in files}))

    def _files(self, parent_path: str, channel: Channel, messages: list[Object]) -> list[Item]:
        if not self._options.files:
            return []
        items = []
        for message in messages:
            for file in objects(message.get("files")):
                # A file that was deleted, or is kept by another service, has nothing to download.
                if file.get("url_private_download") and not file.get("is_external"):
                    stamp = digest(channel.title, *map(file.get, ("name", "size", "updated", "timestamp"))).hex()
                    path = f"{parent_path}/{message['ts']}-{file['id']}"
                    items.append(Item(path, stamp, details=_SharedFile(channel, message, file)))
        return items

    def _message_parts(self, source: str, held: _Messages) -> Iterator[Part]:
        def drafts(message: Object) -> list[Part]:
            draft = message_draft(message, held.channel, self._names, source)
            return [draft] if draft else []

        return converted([(f"message {message.get('ts')}", message) for message in held.messages], drafts)

    def _download(self, source_file: SourceFile, shared: _SharedFile) -> Iterable[Part]:
        channel, message, file = shared
        name = name_in(file, "name", "id")
        reason = reason_to_pass_over(name, name_in(file, "mimetype"), file.get("size") or 0)
        sharing = message_draft(message, channel, self._names, source_file.source)
        if reason or sharing is None:
            return [Skipped("all of it", reason or "its message is left out")]
        try:
            response = self._service.get(file["url_private_download"])
        except Refused as error:
            return [Failed("the download", str(error))]
        # Without the right to read files, Slack answers with the page for signing in.
        is_page = "text/html" in response.headers.get("content-type", "")
        if is_page and "html" not in name_in(file, "filetype", "mimetype"):
            reason = "Slack gave a page in its place; add the scope files:read, and sync with --full"
            return [Failed("the download", reason)]
        links = (Link(ATTACHED_TO, slack_message_name(channel.id, message["ts"])),)
        key = f"{sharing.key}/{file['id']}/{name}"
        template = replace(sharing, key=key, title=f"{name}, shared in {channel.title}", links=links)
        return downloaded_parts(replace(source_file, name=name, key=key), response.content, template)


def _is_public(entry: Object) -> bool:
    return entry.get("is_private") is False and not entry.get("is_im") and not entry.get("is_mpim")


def _identities(members: list[str], users: dict[str, Object]) -> list[str]:
    present = [member for member in members if not users.get(member, {}).get("deleted")]
    addresses = [name_in(users.get(member, {}).get("profile"), "email") for member in present]
    return [*(f"slack:{member}" for member in present), *filter(None, addresses)]


def _thread(day_path: str, channel: Channel, parent: Object) -> _Thread:
    stamp = digest(channel.title, parent["reply_count"], parent.get("latest_reply")).hex()
    return _Thread(float(parent.get("latest_reply") or 0), Item(f"{day_path}/{parent['ts']}", stamp), channel)


def _start_ts(day: str) -> str:
    midnight = datetime.fromisoformat(f"{day}T00:00Z")
    return f"{midnight.timestamp():.6f}"


def _day_of(ts: str | float) -> str:
    return datetime.fromtimestamp(float(ts), UTC).date().isoformat()


SOURCE_TYPE = SourceType("slack", SlackOptions, SlackSource)
