"""The connection to a Qdrant server: its settings, retries and errors, against a scripted server."""

import json
import threading
import traceback
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import pinpack
from pinpack.core.retry import Backoff, RetryPolicy
from pinpack.core.settings import Settings
from pinpack.retrieval.index import server_connection
from pinpack.retrieval.index.protocol import IndexIdentity
from pinpack.retrieval.index.server import QdrantIndex

IDENTITY = IndexIdentity(1, "5e1f", 0, "some model")


@pytest.fixture
def scripted(monkeypatch):
    """The URL of a server on loopback that gives the listed answers in turn, and the keys that it was sent."""
    answers, keys = [], []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            keys.append(self.headers["api-key"])
            status, body, *pauses = answers.pop(0)
            if status:  # Without a status, the connection just ends.
                self.send_response(status)
                for seconds in pauses:
                    self.send_header("Retry-After", seconds)
                self.end_headers()
                self.wfile.write(json.dumps(body).encode())

        def log_message(self, *arguments):
            pass

    monkeypatch.setenv("PINPACK_QDRANT_API_KEY", "hush-hush")
    monkeypatch.setattr(server_connection, "_RETRIES", RetryPolicy(first_pause_seconds=0, most_pauses=3))
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}", answers, keys
        server.shutdown()


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (
            [(503, ""), (None, ""), (429, ""), (200, {"title": "qdrant", "version": "1.9.7"})],
            r"1\.9\.7.* 1\.19 or later",
        ),
        ([(503, "hush-hush")] * 4, "failed 4 times"),
        ([(401, "hush-hush is wrong")], "Set PINPACK_QDRANT_API_KEY"),
        ([(400, "strict mode")], "refused a request.*strict mode"),
        ([(404, "no such page")], "REST port"),
    ],
)
def test_only_transient_errors_are_retried_and_none_shows_the_key(scripted, tmp_path, script, message):
    url, answers, keys = scripted
    answers.extend(script)
    with (
        closing(QdrantIndex(url, tmp_path, Settings.from_environment())) as index,
        pytest.raises(pinpack.StoreError, match=message) as caught,
    ):
        index.open(IDENTITY)
    assert keys == ["hush-hush"] * len(script)
    assert "hush-hush" not in "".join(traceback.format_exception(caught.value))


def test_the_pause_that_the_server_asks_for_is_kept(scripted, tmp_path, monkeypatch):
    url, answers, _ = scripted
    answers.extend([(429, "", "7"), (503, "", "3"), (503, ""), (400, "")])
    asked = []
    monkeypatch.setattr(Backoff, "pause", lambda _, seconds: asked.append(seconds) or True)
    with closing(QdrantIndex(url, tmp_path, Settings.from_environment())) as index, pytest.raises(pinpack.StoreError):
        index.open(IDENTITY)
    assert asked == [7, 3, 0]


@pytest.mark.parametrize(
    ("name", "value"),
    [("SHARDS", "0"), ("REPLICATION_FACTOR", "two"), ("WRITE_CONSISTENCY_FACTOR", "2"), ("API_KEY", "hush\nhush")],
)
def test_a_bad_setting_is_named(scripted, tmp_path, monkeypatch, name, value):
    monkeypatch.setenv(f"PINPACK_QDRANT_{name}", value)
    with pytest.raises(pinpack.InvalidInput, match=f"PINPACK_QDRANT_{name}") as caught:
        QdrantIndex(scripted[0], tmp_path, Settings.from_environment())
    assert "hush" not in str(caught.value)


@pytest.mark.parametrize("url", ["", "127.0.0.1:1", "http://ann:hush@127.0.0.1:1", "http://127.0.0.1:port"])
def test_a_bad_url_is_refused_without_being_shown(tmp_path, url):
    with pytest.raises(pinpack.InvalidInput, match="URL of a Qdrant server") as caught:
        QdrantIndex(url, tmp_path, Settings.from_environment())
    assert "hush" not in str(caught.value)
