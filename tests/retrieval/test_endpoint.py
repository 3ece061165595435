"""An embeddings endpoint on loopback, which serves the real default model; and reindexing, to it and back."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

import pinpack
from pinpack.core.retry import RetryPolicy
from pinpack.retrieval.embedders import DEFAULT_MODEL, load_embedder, openai_client
from pinpack.retrieval.embedders.minilm import MiniLM
from tests.support.builders import files_holding, folder_of, keys, python

KEY = "key-made-up-for-tests"
QUESTION = "What medicine did the doctor give?"
RECORDS = [
    {"key": "doctor", "text": "The physician prescribed antibiotics for the infection."},
    *({"key": f"train{number}", "text": f"A train leaves from platform {number}."} for number in range(70)),
]


class Endpoint(ThreadingHTTPServer):
    """A test scripts the endpoint by replacing `status`, `spoil` or `retry_after`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.embedded = []
        self.released = threading.Event()
        self.retry_after = "0"
        self.complaint = "Refused"

    def status(self, texts):
        """The status to answer with. None leaves the request unanswered."""
        return 200

    def spoil(self, data):
        return data


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, self.headers["Authorization"], body))
        status = self.server.status(body["input"])
        if status is None:
            self.server.released.wait(10)
            return
        answer = {"data": self.embed(body)} if status == 200 else {"error": f"{self.server.complaint}, with {KEY}"}
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.send_header("Retry-After", self.server.retry_after)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def embed(self, body):
        """The vectors come in reverse order and with length 3, which the client must put right."""
        self.server.embedded += body["input"]
        data = []
        for index, vector in enumerate(load_embedder(DEFAULT_MODEL).embed_documents(body["input"])):
            shortened = vector[: body.get("dimensions")]
            data.append({"index": index, "embedding": (3 * shortened).tolist()})
        return self.server.spoil(data[::-1])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    with Endpoint() as server:
        monkeypatch.setenv("PINPACK_EMBEDDINGS_URL", f"{server.url}/v1/")
        monkeypatch.setenv("PINPACK_EMBEDDINGS_KEY", KEY)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(openai_client, "_RETRIES", RetryPolicy(first_pause_seconds=0, most_pauses=3))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.released.set()
        server.shutdown()


@pytest.fixture
def remote(server):
    embedder = load_embedder("openai:mini")
    server.requests.clear()
    return embedder


@pytest.fixture
def filled(store):
    store.write_many(RECORDS)
    store.wait()
    return store


def test_texts_go_in_batches_and_come_back_in_order_with_length_one(server, remote):
    texts = [record["text"] for record in RECORDS]
    assert np.allclose(remote.embed_documents(texts), load_embedder(DEFAULT_MODEL).embed_documents(texts), atol=1e-6)
    sent = [(path, key, body["model"], len(body["input"])) for path, key, body in server.requests]
    assert sent == [("/v1/embeddings", f"Bearer {KEY}", "mini", count) for count in (32, 32, 7)]


def test_passing_trouble_is_retried(server, remote):
    statuses = iter([429, 503, 200])
    server.status = lambda texts: next(statuses)
    assert remote.embed_query("rain").shape == (384,)
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    ("status", "retry_after", "requests"),
    [(500, "0", 4), (429, "600", 1), (400, "", 1), (401, "", 1), (302, "", 1), (307, "", 1)],
)
def test_lasting_trouble_is_an_error_without_the_key_or_the_url(server, remote, status, retry_after, requests):
    server.status = lambda texts: status
    server.retry_after = retry_after
    with pytest.raises(pinpack.ModelError, match=f"status {status}") as raised:
        remote.embed_query("rain")
    assert len(server.requests) == requests
    assert KEY not in str(raised.value)
    assert "127.0.0.1" not in str(raised.value)


def test_no_log_line_shows_a_secret_in_the_url(server, monkeypatch, caplog):
    caplog.set_level("DEBUG")
    monkeypatch.setenv("PINPACK_EMBEDDINGS_URL", f"{server.url}/v1?token=hush")
    load_embedder("openai:mini").embed_query("rain")
    assert server.requests[0][0] == "/v1/embeddings?token=hush"
    assert "hush" not in caplog.text
    assert KEY not in caplog.text


def test_the_environments_proxy_is_used(server, remote, monkeypatch):
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("http_proxy", server.url)
    remote.embed_query("rain")
    # Only a request to a proxy has the whole URL in place of its path.
    assert server.requests[0][0] == f"{server.url}/v1/embeddings"


def test_a_silent_server_is_given_up(server, monkeypatch):
    server.status = lambda texts: None
    monkeypatch.setenv("PINPACK_EMBEDDINGS_TIMEOUT", "0.1")
    with pytest.raises(pinpack.ModelError, match="timed out"):
        load_embedder("openai:mini").embed_query("rain")


def test_an_index_of_zero_may_be_left_out(server, remote):
    expected = remote.embed_documents(["rain", "snow"])
    server.spoil = lambda data: [{name: value for name, value in item.items() if value != 0} for item in data]
    assert np.array_equal(remote.embed_documents(["rain", "snow"]), expected)


@pytest.mark.parametrize("status", [400, 403, 500])
def test_a_text_that_is_always_refused_is_reported_and_passed_over(server, tmp_path, caplog, status):
    server.status = lambda texts: status if any("cursed" in text for text in texts) else 200
    with pinpack.open(tmp_path / "store", model="openai:mini") as store:
        store.write_many([{"key": "odd", "text": "The cursed ledger."}, *RECORDS[:3]])
        store.wait()
        assert "can't embed a chunk" in caplog.text
        assert keys(store.search(QUESTION))[0] == "doctor"
        assert keys(store.search("ledger"))[0] == "odd"
        [finding] = store.doctor().findings
        assert (finding.problem, finding.remedy) == (
            "Chunks that the model could not embed: 1, in odd.",
            "The model still refuses 1. Their words find them.",
        )
        server.status = lambda texts: 200
        assert store.doctor().healthy
        assert not store.doctor().findings


@pytest.mark.parametrize(("status", "only_for"), [(429, "train"), (503, "train"), (500, "")])
def test_nothing_is_passed_over_for_the_servers_own_trouble(server, tmp_path, status, only_for):
    with pinpack.open(tmp_path / "store", model="openai:mini") as store:
        store.check_model()
        server.status = lambda texts: status if any(only_for in text for text in texts) else 200
        store.write_many(RECORDS[:3])
        with pytest.raises(pinpack.ModelError, match=f"status {status}"):
            store.wait()
        server.status = lambda texts: 200
        store.wait()
        assert not store.doctor().findings


@pytest.mark.parametrize(("status", "complaint"), [(413, "No"), (500, "input is too large to process")])
def test_what_is_too_large_for_the_server_is_split_and_cut(server, remote, status, complaint):
    server.complaint = complaint
    server.status = lambda texts: status if len(texts) > 2 or max(map(len, texts)) > 300 else 200
    server.embedded.clear()
    assert len(remote.embed_documents(["a", "b", "c", "long " * 200, "d"])) == 5
    assert server.embedded == ["a", "b", "c", "long " * 50, "d"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data[1:], "one for each"),
        (lambda data: [data[0], data[0]], "one for each"),
        (lambda data: [data[0], data[1] | {"embedding": [1.0, 2.0]}], "2 dimensions"),
        (lambda data: [data[0], data[1] | {"embedding": [0] * 384}], "zero or not finite"),
        (lambda data: [data[0], data[1] | {"embedding": [1e300] * 384}], "zero or not finite"),
        (lambda data: [data[0], data[1] | {"embedding": [float("nan")] * 384}], "no embeddings"),
        (lambda data: None, "no embeddings"),
    ],
)
def test_a_wrong_answer_is_refused(server, remote, spoil, message):
    server.spoil = spoil
    with pytest.raises(pinpack.ModelError, match=message):
        remote.embed_documents(["rain", "snow"])


@pytest.mark.parametrize(("name", "value"), [("URL", ""), ("URL", "127.0.0.1"), ("KEY", "a\nb"), ("TIMEOUT", "soon")])
def test_a_bad_setting_is_named(server, monkeypatch, name, value):
    monkeypatch.setenv(f"PINPACK_EMBEDDINGS_{name}", value)
    with pytest.raises(pinpack.ModelError, match=f"PINPACK_EMBEDDINGS_{name}"):
        load_embedder("openai:mini").embed_query("rain")
    assert not server.requests


def test_each_store_keeps_its_own_endpoint(server, tmp_path, monkeypatch):
    with pinpack.open(tmp_path / "first", model="openai:mini") as first:
        monkeypatch.setenv("PINPACK_EMBEDDINGS_URL", f"{server.url}/other")
        with pinpack.open(tmp_path / "second", model="openai:mini") as second:
            for store, path in ((first, "/v1/embeddings"), (second, "/other/embeddings")):
                store.write("The gateway is slow")
                store.wait()
                assert server.requests[-1][0] == path


def test_reindex_changes_the_model_and_going_back_embeds_nothing(server, filled, monkeypatch):
    before, model = filled.pack(QUESTION), "openai:mini?dimensions=200"
    filled.reindex(model)
    assert (filled.status().model, filled.status().backlog) == (model, 0)
    assert keys(filled.search(QUESTION))[0] == "doctor"
    with pytest.raises(pinpack.SnapshotGone):
        filled.pack(QUESTION, snapshot=before.snapshot)
    with pytest.raises(pinpack.ModelError, match=r"openai:mini.*MiniLM.*pinpack reindex --model Xenova"):
        pinpack.open(folder_of(filled), model="default")
    assert not files_holding(folder_of(filled), KEY.encode()) + files_holding(folder_of(filled), b"127.0.0.1")

    monkeypatch.setattr(MiniLM, "embed_documents", None)
    filled.reindex("default")
    assert filled.pack(QUESTION).text == before.text


def test_reindex_without_a_model_rebuilds_from_the_kept_vectors(filled, monkeypatch):
    filled.forget("train3")
    before, stray = filled.pack(QUESTION), folder_of(filled) / "index" / "stray"
    stray.touch()
    monkeypatch.setattr(MiniLM, "embed_documents", None)
    filled.reindex()
    assert not stray.exists()
    assert filled.pack(QUESTION, snapshot=before.snapshot) == before


def test_a_refused_reindex_changes_nothing(server, filled, tmp_path):
    before = filled.status()
    with pytest.raises(pinpack.Forbidden):
        filled.acting_as("ann").reindex()
    with pytest.raises(pinpack.ModelError, match="is not there"):
        filled.reindex(tmp_path / "missing")
    server.spoil = lambda data: [item | {"embedding": [1, 2]} for item in data]
    with pytest.raises(pinpack.ModelError, match="can't tell related texts"):
        filled.reindex("openai:constant")
    assert filled.status() == before


def test_a_killed_reindex_resumes_where_it_was(server, filled):
    folder, stuck = folder_of(filled), threading.Event()
    filled.close()

    def hang_halfway(texts):
        if any("platform 40." in text for text in texts):
            stuck.set()
            return None
        return 200

    server.status = hang_halfway
    with python("import pinpack, sys; pinpack.open(sys.argv[1]).reindex('openai:mini')", folder) as process:
        assert stuck.wait(60)
        process.kill()
    server.status = lambda texts: 200
    with pinpack.open(folder, model="openai:mini") as store:
        store.wait()
        assert sum("A train" in text for text in server.embedded) == 70
        assert keys(store.search(QUESTION))[0] == "doctor"


def test_a_reindex_that_overtakes_a_query_leaves_it_the_keywords(server, filled, monkeypatch):
    before, embed_query = filled.pack(QUESTION), MiniLM.embed_query
    models = ["openai:mini?dimensions=100"]

    def overtaken(self, text):
        if text == QUESTION and models:
            filled.reindex(models.pop())
        return embed_query(self, text)

    monkeypatch.setattr(MiniLM, "embed_query", overtaken)
    with pytest.raises(pinpack.SnapshotGone):
        filled.pack(QUESTION, snapshot=before.snapshot)
    filled.reindex("default")
    models.append("openai:mini?dimensions=100")
    pack = filled.pack(QUESTION)
    assert (keys(pack.items), pack.degraded) == (["doctor"], True)


def test_an_open_store_follows_the_command_line(server, filled, cli):
    assert cli("reindex", "--model", "openai:mini?dimensions=128").stdout.startswith("Indexed 71 chunks with openai:")
    assert not filled.pack(QUESTION).degraded
    assert (server.requests[-1][2]["input"], server.requests[-1][2]["dimensions"]) == ([QUESTION], 128)


def test_another_model_behind_the_same_name_is_noticed(server, remote, cli, tmp_path, monkeypatch, caplog):
    with pinpack.open(tmp_path / "store", model="openai:mini") as store:
        store.write("The gateway is slow")
        store.wait()
    server.spoil = lambda data: [item | {"embedding": item["embedding"][:99]} for item in data]
    assert "now gives 99 dimensions" in cli("write", "The gateway is down", status=1).stderr
    monkeypatch.setattr(remote, "_dimensions", None)  # A new process would not know the earlier size either.
    with pinpack.open(tmp_path / "store") as store:
        pack = store.pack("gateway")
    assert (len(pack.items), pack.degraded) == (2, True)
    assert "Searching without vectors: The model openai:mini now gives 99 dimensions" in caplog.text
