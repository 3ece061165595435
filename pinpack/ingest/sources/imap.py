"""The mail in an IMAP mailbox. Nothing here changes the server: folders are opened read-only, and bodies peeked at."""

import logging
import re
import ssl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import groupby
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientError

from pinpack.core.errors import InvalidInput
from pinpack.core.hosts import is_loopback
from pinpack.core.times import from_micros
from pinpack.core.validation import check_name, one_line
from pinpack.ingest.formats.mail.headers import mail_time
from pinpack.ingest.formats.mail.message import check_size
from pinpack.ingest.formats.protocol import Part, SourceFile, Unreadable
from pinpack.ingest.formats.registry import read_inside
from pinpack.ingest.sources.oauth import GOOGLE_TOKEN_URL, OAuthOptions, OAuthToken
from pinpack.ingest.sources.protocol import Content, Context, Item, Listing, Request, SourceError, SourceType

TIMEOUT_SECONDS = 60.0
_BATCH_MAILS = 200
_BATCH_BYTES = 10_000_000
# The answer to a SEARCH is one line, and the client refuses a line of more than a megabyte.
_SEARCHED_MAILS = 50_000
_PORTS = {"imap": 143, "imaps": 993}
_FLAGS_OF_NO_FOLDER = {b"\\noselect", b"\\nonexistent"}
# For each host: where its tokens come from, and the scope that a program asks for.
_PROVIDERS = {
    "imap.gmail.com": (GOOGLE_TOKEN_URL, "https://mail.google.com/"),
    "outlook.office365.com": (
        "https://login.microsoftonline.com/{tenant}/oauth2/v2.0/token",
        "https://outlook.office365.com/.default",
    ),
}
_GONE = "the server no longer has it under this UID; the next ingest catches up"

log = logging.getLogger("pinpack")


@dataclass(frozen=True, slots=True)
class Account:
    host: str
    port: int
    is_tls: bool
    user: str
    password: str = field(repr=False)
    folder: str
    """A folder's name, or `*` for all."""
    password_variable: str = "PINPACK_IMAP_PASSWORD"
    token: OAuthToken | None = None
    """It takes the place of the password."""


@dataclass(frozen=True, slots=True)
class ImapOptions:
    url: str
    password_env: str = ""
    oauth: OAuthOptions | None = None

    def __post_init__(self) -> None:
        check_name(self.url, "url")
        host = _account_at(self.url).host
        if bool(self.password_env) == bool(self.oauth):
            raise InvalidInput("Give either password_env or oauth.")
        if self.oauth and not self.oauth.token_url and host not in _PROVIDERS:
            raise InvalidInput(f"oauth needs token_url, for any host but {' and '.join(_PROVIDERS)}.")


class Mail(NamedTuple):
    data: bytes
    received: datetime


def parse_url(url: str, password: str) -> Account:
    """Check the URL and the password, without connecting."""
    account = _account_at(url)
    if not password:
        raise InvalidInput("IMAP needs a password. Set PINPACK_IMAP_PASSWORD to it, or to an app password.")
    return replace(account, password=password)


def _account_at(url: str) -> Account:
    """No error repeats the URL, since it may hold a secret."""
    malformed = InvalidInput(
        "An IMAP URL has the form imaps://user@host[:port]/Folder. "
        "The password goes in PINPACK_IMAP_PASSWORD, or in the variable that password_env names."
    )
    try:
        parts = urlsplit(url, allow_fragments=False)
        port = parts.port or _PORTS[parts.scheme]
    except (ValueError, KeyError):
        raise malformed from None
    if parts.password is not None or parts.query or not parts.username or not parts.hostname:
        raise malformed
    return Account(
        host=parts.hostname,
        port=port,
        is_tls=parts.scheme == "imaps",
        user=unquote(parts.username),
        password="",
        folder=unquote(parts.path).strip("/") or "INBOX",
    )


class ImapSource:
    """One item for each mail. The mail under one name never changes, so every stamp is empty."""

    def __init__(self, account: Account, root: str, *, has_names: bool = False) -> None:
        """With `has_names`, the include and exclude patterns choose among the folders."""
        self._root = root
        self._has_names = has_names
        self._mailbox = Mailbox(account)

    def listings(self) -> list[Listing]:
        try:
            self._mailbox.connect()
            names = list(self._mailbox.listing())
        except Unreadable as error:
            raise SourceError(str(error)) from None
        items = [Item(f"{self._root}/{name}", stamp="", name=name if self._has_names else None) for name in names]
        return [Listing(items, is_complete=True)]

    def fetch(self, requests: Sequence[Request]) -> Iterator[Content]:
        by_name = {request.item.path.removeprefix(f"{self._root}/"): request for request in requests}
        try:
            for name, mail in self._mailbox.fetch(list(by_name)):
                request = by_name[name]
                yield Content(request, _read_mail(request.file, mail))
        except Unreadable as error:
            raise SourceError(str(error)) from None

    def close(self) -> None:
        self._mailbox.close()


def _open(options: ImapOptions, context: Context) -> ImapSource:
    account = _account_at(options.url)
    if options.oauth:
        token_url, scope = _PROVIDERS.get(account.host, ("", ""))
        token = OAuthToken(options.oauth, context, token_url.format(tenant=quote(options.oauth.tenant, safe="")), scope)
        account = replace(account, token=token)
    else:
        password = context.secrets.from_variable(options.password_env)
        account = replace(account, password=password, password_variable=options.password_env)
    return ImapSource(account, context.root, has_names=True)


def _read_mail(file: SourceFile, mail: Mail | Unreadable) -> Iterator[Part]:
    if isinstance(mail, Unreadable):
        raise mail
    yield from read_inside(replace(file, time=mail.received), f"{file.name}.eml", file.key, mail.data)


class Mailbox:
    """A connection to a server, whose mails are named `<folder>/<UIDVALIDITY>/<UID>`. Failures are `Unreadable`."""

    def __init__(self, account: Account) -> None:
        self._account = account
        self._client: IMAPClient = None
        self._is_answering = False

    def connect(self) -> None:
        account = self._account
        context = ssl.create_default_context()
        with self._explain_failure("connecting"):
            self._client = IMAPClient(
                account.host, account.port, ssl=account.is_tls, ssl_context=context, timeout=TIMEOUT_SECONDS
            )
        self._client.normalise_times = False  # Otherwise times lose their zone.
        # IMAPClient turns on imaplib's trace, which would copy every mail into a debug log.
        self._client._imap.debug = 0
        if not account.is_tls:
            self._start_tls(context)
        self._log_in()

    def close(self) -> None:
        if self._client is None:
            return
        # A server that has just failed or timed out isn't waited for again.
        if self._is_answering:
            try:
                self._client.logout()
                return
            except (OSError, IMAPClientError) as error:
                log.debug("Logging out of %s failed with %s.", self._account.host, type(error).__name__)
        try:
            self._client.shutdown()
        except OSError as error:
            log.debug("Closing the connection to %s failed: %s", self._account.host, error)

    def listing(self) -> Iterator[str]:
        folders = self._all_folders() if self._account.folder == "*" else [self._account.folder]
        for folder in folders:
            validity, count = self._open_folder(folder)
            for uid in self._uids(count):
                yield f"{folder}/{validity}/{uid}"

    def fetch(self, names: Sequence[str]) -> Iterator[tuple[str, Mail | Unreadable]]:
        """Yield each name with its mail, or with the reason why that one mail can't be had."""
        for prefix, group in groupby(names, key=lambda name: name.rpartition("/")[0]):
            folder, _, listed_validity = prefix.rpartition("/")
            uids = [int(name.rpartition("/")[2]) for name in group]
            validity, _count = self._open_folder(folder)
            if validity != listed_validity:
                raise Unreadable(f"the server renumbered {folder} while it was being read; ingest it again")
            for start in range(0, len(uids), _BATCH_MAILS):
                for uid, mail in self._mails(uids[start : start + _BATCH_MAILS]):
                    yield f"{prefix}/{uid}", mail

    def _start_tls(self, context: ssl.SSLContext) -> None:
        with self._explain_failure("starting TLS"):
            if self._client.has_capability("STARTTLS"):
                self._client.starttls(context)
            elif not is_loopback(self._client.socket().getpeername()[0]):
                raise Unreadable(f"{self._account.host} offers no STARTTLS, so the password wasn't sent; use imaps://")

    def _log_in(self) -> None:
        user, password, token = self._account.user, self._account.password, self._account.token
        if token:
            with self._explain_failure(f"logging in as {user} with OAuth"):
                self._client.oauth2_login(user, token.value())
            return
        both = user + password
        with self._explain_failure(f"logging in as {user} with {self._account.password_variable}"):
            if self._client.has_capability("AUTH=PLAIN"):
                self._client.plain_login(user, password)
            elif both.isascii() and both.isprintable():
                # The client quotes only the password, and a name such as DOMAIN\ann needs quotes too.
                self._client.login(_quote(user), password)
            else:
                host = self._account.host
                raise Unreadable(f"{host} takes only ASCII in a user name and password; use an app password")

    def _all_folders(self) -> list[str]:
        with self._explain_failure("listing the folders"):
            listed = self._client.list_folders()
        folders = []
        for flags, _, name in listed:
            if _FLAGS_OF_NO_FOLDER.isdisjoint(flag.lower() for flag in flags):
                folders.append(name)
        return sorted(folders)

    def _open_folder(self, folder: str) -> tuple[str, int]:
        """Return the folder's UIDVALIDITY, and how many mails it holds."""
        with self._explain_failure(f"opening the folder {folder}"):
            status = self._client.select_folder(folder, readonly=True)
            if b"UIDVALIDITY" not in status or b"EXISTS" not in status:
                raise IMAPClientError("the server gave no UIDVALIDITY or no count")
        return str(status[b"UIDVALIDITY"]), status[b"EXISTS"]

    def _uids(self, count: int) -> list[int]:
        """Search the open folder from its end. A deletion moves later mails forward, so that way none is missed."""
        uids: set[int] = set()
        with self._explain_failure("listing the mail"):
            for last in range(count, 0, -_SEARCHED_MAILS):
                first = max(1, last - _SEARCHED_MAILS + 1)
                uids.update(self._client.search(f"{first}:{last}"))
        return sorted(uids)

    def _mails(self, uids: list[int]) -> Iterator[tuple[int, Mail | Unreadable]]:
        """Ask for the sizes first, so that an oversized mail is never fetched and no answer is too large."""
        with self._explain_failure("fetching mail"):
            answers = self._client.fetch(uids, ["RFC822.SIZE"])
        batch: list[int] = []
        batch_bytes = 0
        for uid in uids:
            size = answers.get(uid, {}).get(b"RFC822.SIZE") or 0
            try:
                check_size(size)
            except Unreadable as error:
                yield uid, error
                continue
            if batch_bytes + size > _BATCH_BYTES:
                yield from self._bodies(batch)
                batch = []
                batch_bytes = 0
            batch.append(uid)
            batch_bytes += size
        yield from self._bodies(batch)

    def _bodies(self, uids: list[int]) -> Iterator[tuple[int, Mail | Unreadable]]:
        with self._explain_failure("fetching mail"):
            answers = self._client.fetch(uids, ["INTERNALDATE", "BODY.PEEK[]"])
        for uid in uids:
            answer = answers.get(uid, {})
            data = answer.get(b"BODY[]")
            if data is None:
                yield uid, Unreadable(_GONE)
                continue
            internal_date = answer.get(b"INTERNALDATE")
            received = mail_time(internal_date.isoformat()) if internal_date else None
            yield uid, Mail(data, received or from_micros(0))

    @contextmanager
    def _explain_failure(self, doing: str) -> Iterator[None]:
        self._is_answering = False
        try:
            yield
        except (OSError, ValueError, IMAPClientError) as error:
            if isinstance(error, TimeoutError):
                cause = f"no answer in {TIMEOUT_SECONDS:g} s"
            elif isinstance(error, ssl.SSLCertVerificationError):
                cause = f"its certificate isn't trusted ({error.verify_message}); name a private CA in SSL_CERT_FILE"
            else:
                password = self._account.password
                cause = one_line(str(error).replace(password, "***") if password else str(error))
            raise Unreadable(f"{doing} failed at {self._account.host}:{self._account.port}: {cause}") from None
        self._is_answering = True


def _quote(text: str) -> str:
    escaped = re.sub(r'["\\]', r"\\\g<0>", text)
    return f'"{escaped}"'


SOURCE_TYPE = SourceType("imap", ImapOptions, _open, root=lambda options: options.url.rstrip("/"))
