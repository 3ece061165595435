"""The app with all its verbs."""

# Importing a module adds its verbs to the app.
from pinpack.cli import admin, evals, extract, hook, ingest, pack, read, serve, setup, spaces, sync, team, write  # noqa: F401
from pinpack.cli.app import app

__all__ = ["app"]
