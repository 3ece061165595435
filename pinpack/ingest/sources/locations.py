"""The two kinds of path that ingest is given: one on this machine, and a server's URL."""

import logging
import os
import re
import time
from dataclasses import dataclass
from urllib.parse import unquote

from pinpack.core.errors import InvalidInput, NotFound
from pinpack.core.settings import Settings
from pinpack.core.validation import check_name, encodable, one_line
from pinpack.ingest.sources.protocol import Source

log = logging.getLogger("pinpack")

_SERVER_POLL_SECONDS = 60
# One source's URL may be the start of another's, as with a mail folder and one inside it. With this ending, the
# second's stored path doesn't lie below the first's.
_URL_END = "#"
_STORED_URL = re.compile(rf"[^/]+://.*{_URL_END}(/|$)")


@dataclass(frozen=True, slots=True)
class LocalPath:
    path: str

    def resolve(self, settings: Settings) -> str:
        """Return the real path, or raise if it can't be ingested."""
        real = os.path.realpath(os.path.expanduser(self.path))
        if not os.path.exists(real):
            advice = "Name a service or a git URL in pinpack.toml" if "://" in self.path else "Check the path"
            raise NotFound(f"{self.path} does not exist. {advice}; nothing was ingested.")
        if storable(real) != real:
            raise InvalidInput(f"The path {storable(real)} is not valid UTF-8. Rename it, or ingest its parent.")
        return real

    def stored_path(self) -> str:
        return self.path

    def naming_root(self) -> str:
        """Return the path that the names of the items are relative to."""
        return self.path if os.path.isdir(self.path) else os.path.dirname(self.path)

    def default_source_name(self) -> str:
        return one_line(os.path.basename(self.path)) or "root"

    def exists(self) -> bool:
        return os.path.lexists(self.path)

    def poll(self) -> object:
        """Return a value that changes when another ingest is due."""
        try:
            status = os.stat(self.path)
        except OSError as error:
            log.debug("A watched path can't be examined: %s.", type(error).__name__)
            return None
        return status.st_mtime_ns, status.st_size, status.st_ino


@dataclass(frozen=True, slots=True)
class ServiceUrl:
    """Has the methods of `LocalPath`."""

    path: str

    def resolve(self, settings: Settings) -> str:
        raise InvalidInput(f"{self.path} is a source of pinpack.toml. Run `pinpack sync`.")

    def stored_path(self) -> str:
        return self.path + _URL_END

    def naming_root(self) -> str:
        return self.path

    def default_source_name(self) -> str:
        without_scheme = unquote(self.path.partition("://")[2])
        return without_scheme.removesuffix(_URL_END).removesuffix("/*")

    def exists(self) -> bool:
        """Only a listing can tell that a server's item is gone."""
        return True

    def poll(self) -> object:
        return time.monotonic() // _SERVER_POLL_SECONDS


class ImapUrl(ServiceUrl):
    """The one URL that `ingest` takes. It imports the IMAP client late, since most ingests need none."""

    def resolve(self, settings: Settings) -> str:
        from pinpack.ingest.sources.imap import parse_url

        credentials = self.path.partition("://")[2].rpartition("@")[0]
        if ":" in credentials:
            raise InvalidInput("The URL holds a password, which would be stored. Set PINPACK_IMAP_PASSWORD instead.")
        parse_url(self.path, settings.imap_password)
        return check_name(self.path.rstrip("/"), "The URL")

    def source(self, settings: Settings) -> Source:
        from pinpack.ingest.sources.imap import ImapSource, parse_url

        return ImapSource(parse_url(self.path, settings.imap_password), self.stored_path())


def location_of(path: str) -> LocalPath | ServiceUrl:
    if path.startswith(("imap://", "imaps://")):
        return ImapUrl(path)
    return ServiceUrl(path) if _STORED_URL.match(path) else LocalPath(path)


def storable(path: str) -> str:
    """Return the path as the ledger can hold it, though a file's name may not be valid UTF-8."""
    if encodable(path) == path:
        return path
    return os.fsencode(path).decode("utf-8", "backslashreplace")
