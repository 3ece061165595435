"""A repository that is named by its URL. It is cloned into the cache, and read from there as any other."""

import base64
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from pinpack.core.errors import InvalidInput
from pinpack.core.hashing import digest
from pinpack.core.settings import Settings
from pinpack.core.validation import one_line
from pinpack.ingest.sources.git import git_environment
from pinpack.ingest.sources.protocol import SourceError
from pinpack.ingest.sources.secrets import Secrets
from pinpack.ingest.sources.service import check_url

_SSH_URL = re.compile(r"ssh://(?:[\w.-]+@)?(\w[\w.-]*)(?::\d+)?/(\S+)|(?:[\w.-]+@)?(\w[\w.-]*):(?!//|:)(\S+)")
_HTTP_URL = re.compile(r"https?://([^/]+)/(\S+)")
_TIMEOUT_SECONDS = 3600
_SETTINGS = {
    # git would send the token on to where a redirect leads.
    "http.followRedirects": "false",
    "http.lowSpeedLimit": "1",
    "http.lowSpeedTime": "60",
    "core.hooksPath": os.devnull,
}


@dataclass(frozen=True, slots=True)
class GitOptions:
    url: str
    branch: str = ""
    """By default, the one that the repository opens with."""
    token_env: str = ""
    user: str = "x-access-token"
    """The name that goes with the token. GitHub and GitLab take any."""

    def __post_init__(self) -> None:
        if _HTTP_URL.match(self.url):
            check_url(self.url, "url")
        elif not self.url.startswith("file://") and not _SSH_URL.fullmatch(self.url):
            raise InvalidInput('url begins with https://, ssh://, git@ or file://. For a path, use type = "folder".')
        elif self.token_env:
            raise InvalidInput("token_env is for a URL that begins with https://.")
        if self.branch and not re.fullmatch(r"\w[^\s:~^?*\[\\]*", self.branch):
            raise InvalidInput("branch is not the name of a branch.")

    @property
    def may_be_private(self) -> bool:
        return bool(self.token_env) or _SSH_URL.fullmatch(self.url) is not None


def host_and_path(url: str) -> tuple[str, ...]:
    """What the URLs of one repository have in common."""
    found = _HTTP_URL.fullmatch(url) or _SSH_URL.fullmatch(url)
    parts = [part for part in found.groups() if part] if found else [url]
    return tuple(part.lower().strip("/").removesuffix(".git") for part in parts)


def clone_folder(options: GitOptions, source_name: str) -> Path:
    name = digest(source_name, options.url, options.branch).hex()
    folder = Settings.from_environment().cache_folder / "clones" / name
    return Path(os.path.realpath(folder))


def update_clone(folder: Path, options: GitOptions, secrets: Secrets) -> None:
    """Make the folder hold the branch as it is now, even after a forced push."""
    settings = dict(_SETTINGS)
    if options.token_env:
        credentials = f"{options.user}:{secrets.from_variable(options.token_env).strip()}"
        encoded = secrets.note(base64.b64encode(credentials.encode()).decode())
        settings[f"http.{options.url}.extraHeader"] = f"Authorization: Basic {encoded}"
    # The settings go by the environment, since anyone can list a process's arguments.
    environment = git_environment(folder) | {"GIT_TERMINAL_PROMPT": "0", "GIT_CONFIG_COUNT": str(len(settings))}
    environment |= {name: value for name, value in os.environ.items() if name.startswith(("GIT_SSH", "GIT_SSL"))}
    for number, (name, value) in enumerate(settings.items()):
        environment |= {f"GIT_CONFIG_KEY_{number}": name, f"GIT_CONFIG_VALUE_{number}": value}

    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(exist_ok=True)
    _git(folder, environment, "init", "--quiet")
    _git(folder, environment, "fetch", "--quiet", "--no-tags", "--", options.url, options.branch or "HEAD")
    _git(folder, environment, "reset", "--quiet", "--hard", "FETCH_HEAD")


def _git(folder: Path, environment: dict[str, str], *arguments: str) -> None:
    try:
        # Without a terminal, ssh fails where it would ask a question.
        done = subprocess.run(
            ["git", *arguments],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TIMEOUT_SECONDS,
            start_new_session=True,
        )
    except FileNotFoundError:
        raise SourceError("git is not installed.") from None
    except subprocess.TimeoutExpired:
        raise SourceError(f"git {arguments[0]} was still at work after {_TIMEOUT_SECONDS} s.") from None
    if done.returncode:
        raise SourceError(f"git {arguments[0]} failed: {one_line(done.stderr.decode(errors='replace'))}")
