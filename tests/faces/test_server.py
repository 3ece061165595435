"""What only HTTP has: statuses, origins, sizes, retries, telemetry and stopping."""

import json
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest
from fastapi.testclient import TestClient
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import pinpack
from pinpack.core.retry import Backoff
from pinpack.core.waiting import require_wanted
from pinpack.retrieval.ipc.shared_retriever import SharedRetriever
from pinpack.server import app as server_app
from pinpack.server import lanes
from tests.support.builders import put, served
from tests.support.faults import until
from tests.support.in_process_cli import printed_by


@pytest.fixture
def url(store):
    with served(store) as url:
        yield url


@pytest.fixture
def http(url):
    with httpx.Client(base_url=url, trust_env=False) as client:
        yield client


def test_errors_are_problems_with_their_statuses(store, http):
    store.write("x " * 100, key="k")
    store.set_limits(run="r", requests_per_minute=0)
    for path, body, status, title in [
        ("get", {"key": "no"}, 404, "NotFound"),
        ("write", {"text": "x", "key": "k", "expect_version": 7}, 409, "VersionConflict"),
        ("write", {"txet": "x"}, 400, "InvalidInput"),
        ("set_rules", {"rules": "rules.toml"}, 400, "InvalidInput"),
        ("ingest", {"paths": ["."]}, 404, "NotFound"),
        ("pack", {"min_seq": 1, "budget": 50}, 422, "BudgetTooSmall"),
        ("pack", {"run": "r"}, 429, "LimitExceeded"),
    ]:
        response = http.post(f"/v1/{path}", json=body)
        assert (response.status_code, response.json()["title"]) == (status, title)
        assert response.headers["content-type"] == "application/problem+json"
    assert int(response.headers["retry-after"]) > 0
    assert http.post("/v1/write", content=b"{" * 9999).status_code == 400
    assert http.get("/v1/records?limit=1").json()[0]["key"] == "k"


def test_without_keys_only_this_machine_is_let_in(store, http):
    for headers in ({"Host": "evil.example"}, {"Origin": "https://evil.example"}, {"X-Forwarded-For": "203.0.113.9"}):
        assert http.post("/v1/write", json={"text": "x"}, headers=headers).status_code == 403
    assert http.get("/v1/whoami", headers={"Origin": str(http.base_url).rstrip("/")}).json()["role"] == "admin"
    with pytest.raises(pinpack.InvalidInput, match="keys create"):
        printed_by("serve", "--host", "0.0.0.0", "--store", store.location)
    store.revoke_key(store.create_key("ann").id)
    assert [http.get(path).status_code for path in ("/v1/whoami", "/metrics", "/healthz")] == [401, 401, 200]


def test_a_large_body_is_refused_however_it_is_sent(http, monkeypatch):
    monkeypatch.setattr(server_app, "MAX_BODY_BYTES", 1000)
    assert http.post("/v1/write", content=b"x" * 1001).status_code == 413
    assert http.post("/v1/write", content=iter([b"x" * 600] * 2)).status_code == 413


def test_a_write_whose_answer_is_lost_is_made_once(store, url, monkeypatch):
    real_post = httpx.Client.post
    losses = iter([True, True, False])

    def lossy(self, *args, **kwargs):
        response = real_post(self, *args, **kwargs)
        if next(losses):
            raise httpx.ReadError("lost")
        return response

    monkeypatch.setattr(httpx.Client, "post", lossy)
    with pinpack.open(url) as remote:
        assert [receipt.seq for receipt in remote.write_many([{"text": "a"}, {"text": "a"}])] == [1, 2]
    assert store.position().head_seq == 2


@contextmanager
def unanswered(url, call, **arguments):
    """Send a call, and hang up when the block ends."""
    body = json.dumps(arguments)
    with socket.create_connection(("127.0.0.1", httpx.URL(url).port)) as connection:
        head = f"POST /v1/{call} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {len(body)}\r\n\r\n"
        connection.sendall((head + body).encode())
        yield


def were_abandoned(url, call, count):
    metrics = httpx.get(f"{url}/metrics", trust_env=False).text
    return f'operation="{call}",outcome="Abandoned"}} {count}.0' in metrics


def test_long_polls_hold_up_no_answer_and_end_when_their_clients_hang_up(store, monkeypatch):
    polling = threading.Event()
    monkeypatch.setitem(lanes.THREADS, "waiting", 1)
    monkeypatch.setattr("pinpack.store.read.require_wanted", lambda: polling.set() or require_wanted())
    store.write("One.")
    with served(store) as url, pinpack.open(url) as remote:
        with unanswered(url, "changes", after_seq=1, wait=30):
            assert polling.wait(60)
            assert len(remote.changes(0, wait=30).records) == 1
            assert remote.changes(1).records == []
        until(lambda: were_abandoned(url, "changes", 1))


def test_writes_that_wait_for_the_lock_hold_up_no_pack_and_end_when_their_clients_hang_up(store, url, monkeypatch):
    waiting_threads = set()

    def noting_the_thread():
        waiting_threads.add(threading.get_ident())
        require_wanted()

    monkeypatch.setattr("pinpack.core.waiting.require_wanted", noting_the_thread)
    monkeypatch.setattr("pinpack.core.waiting._PATIENCE_SECONDS", 600)
    writes = lanes.THREADS["changing"]
    with store._local.ledger.database.write_transaction():
        with ExitStack() as clients:
            for _ in range(writes):
                clients.enter_context(unanswered(url, "write", text="Given up"))
            until(lambda: len(waiting_threads) == writes)
            assert httpx.post(f"{url}/v1/pack", json={"min_seq": 1}, trust_env=False, timeout=30).is_success
        until(lambda: were_abandoned(url, "write", writes))
    assert store.write("The first").seq == 1


def test_searches_hold_up_no_other_call_and_too_many_are_turned_away(store, monkeypatch):
    searching = threading.Event()
    may_answer = threading.Event()
    recall = SharedRetriever.recall

    def slow_recall(*arguments):
        searching.set()
        assert may_answer.wait(60)
        return recall(*arguments)

    monkeypatch.setattr(SharedRetriever, "recall", slow_recall)
    monkeypatch.setitem(lanes.THREADS, "searching", 1)
    monkeypatch.setattr(lanes, "MOST_QUEUED", 0)
    with served(store) as url, pinpack.open(url) as remote, unanswered(url, "search", query="gateway"):
        assert searching.wait(60)
        remote.write("The gateway is slow.", key="k")
        assert remote.get("k").text in remote.pack(min_seq=1).text
        assert httpx.get(f"{url}/healthz", trust_env=False).is_success

        refusal = httpx.post(f"{url}/v1/pack", json={"query": "gateway"}, trust_env=False)
        assert (refusal.status_code, refusal.headers["Retry-After"]) == (503, "1")
        assert refusal.json()["title"] == "StoreError"
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "search"}}
        answer = httpx.post(f"{url}/mcp", json=call, headers={"Accept": "application/json"}, trust_env=False)
        assert "too many calls" in answer.text

        pauses = []
        pause = Backoff.pause

        def end_the_search_and_pause(backoff, asked_seconds):
            pauses.append(asked_seconds)
            may_answer.set()
            return pause(backoff)

        monkeypatch.setattr(Backoff, "pause", end_the_search_and_pause)
        assert remote.search("gateway")[0].key == "k"
        assert set(pauses) == {1}


def test_a_proxys_refusal_does_not_repeat_an_erasure():
    paths = []

    class Proxy(BaseHTTPRequestHandler):
        def do_POST(self):
            paths.append(self.path)
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(503)
            self.send_header("Retry-After", "0")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever).start()
        try:
            with pinpack.open(f"http://127.0.0.1:{proxy.server_port}") as remote, pytest.raises(pinpack.StoreError):
                remote.forget("k")
        finally:
            proxy.shutdown()
    assert paths == ["/v1/forget"]


def test_retry_seconds_bounds_the_wait_for_a_server_that_is_down():
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed_port.getsockname()[1]}"
        start = time.monotonic()
        with pinpack.open(url, retry_seconds=0) as remote, pytest.raises(pinpack.StoreError, match="doesn't answer"):
            remote.acting_as("ann").position()
        assert time.monotonic() - start < 10
        with pytest.raises(pinpack.InvalidInput, match="retry_seconds"):
            pinpack.open(url, retry_seconds=-1)


def test_a_remote_pack_fits_the_callers_own_tokenizer(store, url):
    store.write_many({"text": f"The gateway was slow on day {n}."} for n in range(40))
    with pinpack.open(url, tokenizer=len) as remote:
        pack = remote.pack("gateway", budget=500)
        assert 250 < pack.tokens == len(pack.text) <= 500
        with pytest.raises(pinpack.BudgetTooSmall) as refused:
            remote.pack(min_seq=1, budget=1000)
        assert remote.pack(min_seq=1, budget=refused.value.needed).complete
        with pytest.raises(pinpack.InvalidInput, match="store's machine"):
            remote.reindex()


def test_telemetry_holds_no_content(store):
    spans = InMemorySpanExporter()
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    with TestClient(server_app.create_app(store, provider), base_url="http://localhost") as client:
        client.post("/v1/write", json={"text": "CANARY", "key": "CANARY"})
        client.post("/v1/pack", json={"query": "CANARY"})
        client.get("/v1/get?key=CANARY2")
        metrics = client.get("/metrics").text
    assert [span.name for span in spans.get_finished_spans()] == ["pinpack.write", "pinpack.pack", "pinpack.get"]
    assert 'pinpack_calls_total{operation="get",outcome="NotFound"} 1.0' in metrics
    assert "CANARY" not in metrics + "".join(span.to_json() for span in spans.get_finished_spans())


def test_the_command_serves_other_commands_and_stops_gracefully(tmp_path):
    location = tmp_path / "store"
    key = json.loads(printed_by("keys", "create", "job", "--role", "admin", "--json", "--store", location))["secret"]
    command = [sys.executable, "-m", "pinpack", "serve", "--port", "0", "--store", location]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]
            remotely = {"PINPACK_STORE": url, "PINPACK_API_KEY": key}
            printed_by("ingest", put(tmp_path / "docs", {"a.txt": "The gateway is slow."}), **remotely)
            assert "is slow" in printed_by("pack", "gateway", **remotely)
            assert "'gateway'" in printed_by("audit", **remotely)
            assert "tokens 5" in printed_by("limits", "--run", "r", "--tokens", "5", **remotely)
            with pinpack.open(url, api_key=key) as remote:
                remote.whoami()
                threading.Timer(0.5, server.send_signal, [signal.SIGTERM]).start()
                assert remote.changes(1, wait=2).records == []  # The signal comes during this call.
            assert server.wait(60) == 0
        finally:
            server.kill()


def test_schemathesis_finds_no_server_error(store, url, tmp_path):
    store.write("The gateway is slow.", key="k")
    command = [
        sys.executable,
        "-m",
        "schemathesis.cli",
        "run",
        f"{url}/openapi.json",
        "--max-examples=8",
        "--seed=1",
        "--checks=not_a_server_error,content_type_conformance,response_schema_conformance",
        "--phases=fuzzing",
        f"--header=Authorization: Bearer {store.create_key('fuzzer', role='admin').secret}",
        "--exclude-path=/v1/changes",
        "--suppress-health-check=all",
    ]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-6000:] + result.stderr[-2000:]
