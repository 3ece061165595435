from dataclasses import replace

import pytest
from huggingface_hub.constants import HF_HOME

from pinpack.ingest.sources import service
from tests.sources import fake_drive, fake_github, fake_slack
from tests.sources.services import configured


@pytest.fixture(autouse=True)
def _own_cache_and_short_pauses(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HOME", HF_HOME)  # The model stays where it is.
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(service, "RETRIES", replace(service.RETRIES, first_pause_seconds=0.001, most_pauses=2))


@pytest.fixture
def github(monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", fake_github.TOKEN)
    with fake_github.GitHub() as server:
        yield server


@pytest.fixture
def slack(monkeypatch):
    monkeypatch.setenv("SLACK_TOKEN", fake_slack.TOKEN)
    with fake_slack.Slack() as server:
        yield server


@pytest.fixture
def drive(monkeypatch):
    with fake_drive.Drive() as server:
        monkeypatch.setenv("DRIVE_TOKEN", server.new_refresh_token())
        yield server


@pytest.fixture
def sync(store, tmp_path):
    """Sync one source, named `s`, and return its report."""

    def run(source, people=None, **options):
        return store.sync_sources(config=configured(tmp_path, people, s=source), **options)["s"]

    return run


@pytest.fixture
def texts(store):
    """The texts that the owner, or a caller, can read."""

    def read(name=None):
        return sorted(record.text.strip() for record in (store.acting_as(name) if name else store).records())

    return read


@pytest.fixture
def next_day(monkeypatch):
    """Make the daily review of every source due."""

    def advance():
        for name in ("github", "slack", "drive"):
            monkeypatch.setattr(f"pinpack.ingest.sources.{name}.is_review_due", lambda last_review: True)

    return advance
