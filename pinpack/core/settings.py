"""The settings that come from environment variables. docs/configuration.md describes them for users.

`pinpack.open` reads them once, and passes them down. `ingest` and `extract` read them at their own start, since a
program may get a mailbox's password or a chat key only after it has opened its store.

Values are kept as text, and are checked where they are used. So a wrong value fails only the calls that need it.
"""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from pinpack.core.defaults import DEFAULT_CONFIGURATION, DEFAULT_STORE
from pinpack.core.errors import InvalidInput


@dataclass(frozen=True, slots=True)
class EndpointSettings:
    """An OpenAI-compatible API, from the variables `<prefix>_URL`, `<prefix>_KEY` and `<prefix>_TIMEOUT`."""

    prefix: str
    """The start of the variables' names, for messages."""
    url: str = field(repr=False)
    """The base URL. It counts as a secret, since its query may hold a token."""
    key: str = field(repr=False)
    timeout: str
    """The seconds that one request may take, with its retries."""


@dataclass(frozen=True, slots=True)
class QdrantSettings:
    """The key of a Qdrant server and the layout of new collections, from the variables `PINPACK_QDRANT_*`."""

    api_key: str = field(repr=False)
    shards: str
    replication_factor: str
    write_consistency_factor: str


@dataclass(frozen=True, slots=True)
class Settings:
    """Every variable that the library reads. One that is not set is an empty string."""

    api_key: str = field(repr=False)
    """The key for a store that is given by its URL."""
    index: str = field(repr=False)
    """The URL of a Qdrant server, or a folder for indexes. A user may have put a password in the URL by mistake."""
    cache_home: str
    """The folder that holds the index of a store in PostgreSQL, unless `index` names a place, and sources' clones."""
    exact_limit: str
    """The most chunks that are searched exactly."""
    open_spaces: str
    """The most spaces that a process keeps open."""
    qdrant: QdrantSettings
    model_dir: str
    """A folder with the default model's files, which replaces the download."""
    trust_remote_code: bool
    """Whether a sentence-transformers model may run the code that comes with it."""
    embeddings: EndpointSettings
    """The endpoint of `openai:` models."""
    chat: EndpointSettings
    """The endpoint for extraction."""
    chat_model: str
    imap_password: str = field(repr=False)

    @property
    def cache_folder(self) -> Path:
        return Path(self.cache_home or Path.home() / ".cache", "pinpack")

    @classmethod
    def from_environment(cls) -> Self:
        return cls(
            api_key=_variable("PINPACK_API_KEY"),
            index=_variable("PINPACK_INDEX"),
            cache_home=_variable("XDG_CACHE_HOME"),
            exact_limit=_variable("PINPACK_EXACT_LIMIT"),
            open_spaces=_variable("PINPACK_OPEN_SPACES"),
            qdrant=QdrantSettings(
                api_key=_variable("PINPACK_QDRANT_API_KEY"),
                shards=_variable("PINPACK_QDRANT_SHARDS"),
                replication_factor=_variable("PINPACK_QDRANT_REPLICATION_FACTOR"),
                write_consistency_factor=_variable("PINPACK_QDRANT_WRITE_CONSISTENCY_FACTOR"),
            ),
            model_dir=_variable("PINPACK_MODEL_DIR"),
            trust_remote_code=_variable("PINPACK_TRUST_REMOTE_CODE") == "1",
            embeddings=EndpointSettings(
                prefix="PINPACK_EMBEDDINGS",
                url=_variable("PINPACK_EMBEDDINGS_URL"),
                key=_variable("PINPACK_EMBEDDINGS_KEY"),
                timeout=_variable("PINPACK_EMBEDDINGS_TIMEOUT"),
            ),
            chat=EndpointSettings(
                prefix="PINPACK_CHAT",
                url=_variable("PINPACK_CHAT_URL"),
                key=_variable("PINPACK_CHAT_KEY"),
                timeout=_variable("PINPACK_CHAT_TIMEOUT"),
            ),
            chat_model=_variable("PINPACK_CHAT_MODEL"),
            imap_password=_variable("PINPACK_IMAP_PASSWORD"),
        )


def refuse_empty_space() -> None:
    """A script whose variable for the tenant is unset must not fall back on the default space."""
    if os.environ.get("PINPACK_SPACE") == "":
        raise InvalidInput("PINPACK_SPACE is set, and empty. Give it a space's name, or unset it.")


def adopt_project_store() -> None:
    """Let a command use the folder that pinpack.toml names as its store, unless a variable names another.

    A URL is not adopted, since a repository that was only cloned would then be sent the user's API key and queries.
    """
    if "PINPACK_STORE" in os.environ or not os.path.isfile(DEFAULT_CONFIGURATION):
        return
    import tomllib

    try:
        document = tomllib.loads(Path(DEFAULT_CONFIGURATION).read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InvalidInput(f"{DEFAULT_CONFIGURATION} can't be read, so its store is unknown: {error}.") from error
    store = str(document.get("store", DEFAULT_STORE))
    if "://" in store:
        raise InvalidInput(f"{DEFAULT_CONFIGURATION} names a server's store. Give its URL by --store or PINPACK_STORE.")
    os.environ["PINPACK_STORE"] = os.path.expanduser(store)
    if "space" in document:
        os.environ.setdefault("PINPACK_SPACE", str(document["space"]))


def _variable(name: str) -> str:
    return os.environ.get(name, "")
