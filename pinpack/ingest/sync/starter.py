"""The pinpack.toml that `pinpack init` writes for a project."""

import json
import re
import subprocess
from pathlib import Path

from pinpack.core.defaults import DEFAULT_STORE
from pinpack.ingest.sources.clones import host_and_path

_TEMPLATE = """\
# `pinpack sync` brings the store in line with these sources, and `pinpack sources` shows how they are.
# Paths are relative to this file. Secrets stay in the variables that it names.
store = {store}

[sources.{name}]
type = "folder"
path = "."
exclude = ["pinpack.toml", "*.lock", "package-lock.json"]
interval = "5m"

# [sources.{tracker}]
# type = "github"
# repository = {repository}
# token_env = "GITHUB_TOKEN"

# [sources.slack]
# type = "slack"
# token_env = "SLACK_TOKEN"
# exclude = ["random"]

# [sources.drive]
# type = "drive"
# folder = "https://drive.google.com/drive/folders/ID"
# oauth.service_account_env = "GOOGLE_APPLICATION_CREDENTIALS"

# What is private at its source is for those who may read it there. This table says which caller each of them is.
# [people]
# ann = ["ann@example.org", "github:ann-roe", "slack:U012AB3CD"]
"""


def starter_text(folder: Path) -> str:
    name = re.sub(r"[^A-Za-z0-9_-]+", "-", folder.resolve().name).strip("-") or "project"
    if name in ("slack", "drive"):
        name += "-project"
    repository = json.dumps(_github_repository(folder) or "owner/name")
    return _TEMPLATE.format(store=json.dumps(DEFAULT_STORE), name=name, tracker=f"{name}-github", repository=repository)


def _github_repository(folder: Path) -> str | None:
    try:
        origin = subprocess.run(["git", "remote", "get-url", "origin"], cwd=folder, capture_output=True, text=True)
    except FileNotFoundError:
        return None
    host, *path = host_and_path(origin.stdout.strip())
    return path[0] if path and host.rpartition("@")[2] == "github.com" else None
