"""Write the stores, the export and the answers that test_released_store.py holds every later commit to.

Run it with the release installed, never with later code, and with pg_dump on the PATH:

    PYTHONPATH=tests python tests/release/make_store.py tests/release/schema-1

A folder is never made again. A later release adds what it has learnt to keep to `fill` and `questions`, and runs this
with a new folder, such as schema-2. The tests find every folder of that form.
"""

import json
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import threading
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import msgspec

import pinpack
from tests.support.builders import git, mail, mailbox, put
from tests.support.postgres import running

ROOT = Path("/tmp/pinpack-released-sources")
SCHEMA = "released_store"
PLACES = ["wiki", "mail", "logs", "chats", "shop"]
A_CENTURY_IN_DAYS = 36_500

RULES = {
    "audit_days": A_CENTURY_IN_DAYS,
    "history_share": 0.4,
    "rule": [
        {"key": "cause/*", "policy": "contested"},
        {"key": "hr/*", "readers": ["hr"]},
        {"source": "wiki", "group": "ops", "weight": 1.5, "half_life_days": 400},
        {"key": "stale/*", "keep_days": 1},
    ],
}
EVENTS = [
    {"key": "deploy/state", "text": "The deploy began.", "time": "2024-05-01", "author": "ci"},
    {"key": "deploy/state", "text": "The deploy ended.", "time": "2024-05-02", "mentions": ["db/engine"]},
    {"text": "The cache was warmed.", "time": "2024-05-03", "run": "r0", "ttl": f"{A_CENTURY_IN_DAYS}d"},
    {"text": "A heartbeat."},
    {"text": "A heartbeat."},
    {"text": "The queue drained.", "idempotency_key": "drain-1"},
    {"key": "stale/line", "text": "Compaction drops this line.", "time": "2020-01-01"},
]
CALL = {"id": "c1", "type": "function", "function": {"name": "hours", "arguments": '{"day": "Monday"}'}}
CHAT = [
    {"role": "user", "content": "Is the café open?"},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "8 to 5"},
    {"role": "assistant", "content": "Yes, until five."},
]
OFFER = "Our gateway books a fourth attempt as a fresh sale, see PAY-77."
REPLY = f"Then we stop at three.\n\nOn Wed, 1 May 2024, Ann Roe wrote:\n> {OFFER}"
MAILS = [
    mail(OFFER),
    mail(REPLY, id="b@example.org", sender="Bo <bo@example.org>", subject="Re: Plans", In_Reply_To="<a@example.org>"),
    mail("Another mail under the same id.", subject="Lunch", Date="Thu, 2 May 2024 12:00:00 +0000"),
    mail("A mail without an id.", id=None, subject="Nameless"),
]
REPOSITORY = """\
commit refs/heads/main
committer Ann Roe <ann@example.org> 1714651200 +0000
data <<END
Stop after three retries for PAY-77
END
M 644 inline retry.js
data <<END
function retries() { return 3; }
END
"""
FILES = {
    "wiki/birds.md": "# Birds\n\nThe kingfisher nests in a river bank.\n",
    "wiki/total.go": "package shop\n\nfunc Total(a, b int) int { return a + b }\n",
    "wiki/prices.csv": "item,price\ntea,3\ncake,4\n",
    "wiki/broken.pdf": "%PDF-1.4\nThis is cut short.\n",
    "mail/inbox.mbox": mailbox(*MAILS),
    "logs/events.jsonl": "".join(json.dumps(event) + "\n" for event in EVENTS),
    "chats/cafe.json": json.dumps(CHAT) + "\n",
    "shop.fast-import": REPOSITORY,
}
REPEATED = {"text": "Invoice 12 was sent.", "idempotency_key": "invoice-12"}


class ScriptedModel(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        text = "The cluster moved to Frankfurt."
        answer = {"facts": [{"key": "region", "text": text, "sources": [1]}]}
        if '"summary"' in body["messages"][0]["content"]:
            answer = {"summary": text, "sources": [1]}
        choice = {"message": {"content": json.dumps(answer)}, "finish_reason": "stop"}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [choice]}).encode())

    def log_message(self, *_):
        pass


def lay_out(sources, root):
    """Copy the sources, and build their repository, whose hashes are the same every time."""
    shutil.copytree(sources, root)
    git(root, "init", "--object-format=sha1", "shop")
    stream = (root / "shop.fast-import").read_bytes()
    subprocess.run(["git", "--git-dir", root / "shop/.git", "fast-import", "--quiet"], input=stream, check=True)
    git(root / "shop", "reset", "--hard")


def ask(store, question):
    """The answer of one public call as JSON, or the name of its error."""
    try:
        if "api_key" in question:
            store = store.with_key(question["api_key"])
        if "caller" in question:
            store = store.acting_as(question["caller"])
        answer = getattr(store, question["call"])(**question["arguments"])
    except pinpack.PinpackError as error:
        return {"error": type(error).__name__}
    return json.loads(msgspec.json.encode(answer))


def ingest(store):
    put(ROOT, {"wiki/gone.md": "This page is deleted later.\n", "wiki/birds.md": "# Birds\n\nA draft.\n"})
    store.ingest(ROOT / "wiki")
    (ROOT / "wiki/gone.md").unlink()
    put(ROOT, FILES)
    store.ingest(ROOT / "mail", participants_read=True)
    store.ingest(ROOT / "chats", readers=["ops"])
    store.ingest(ROOT / "wiki", ROOT / "logs", ROOT / "shop")


def extract(store):
    store.write("The cluster moved to Frankfurt.", run="moving", time="2024-06-01", readers=["ops"])
    with HTTPServer(("127.0.0.1", 0), ScriptedModel) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        report = store.extract(url=f"http://127.0.0.1:{server.server_port}/v1", model="scripted", run="moving")
        server.shutdown()
    assert report.facts
    assert report.summaries


def write(store):
    ann = store.acting_as("ann")
    bo = store.acting_as("bo")
    ann.write("Orders are in MySQL.", key="db/engine", time="2024-01-01")
    ann.write("Orders are in Postgres.", key="db/engine", time="2024-03-01")
    bo.write("Orders are in files.", key="db/engine", time="2023-01-01")
    for key in ("cause/open", "cause/settled"):
        ann.write("It was the disk.", key=key, time="2024-04-01")
        bo.write("It was the network.", key=key, time="2024-04-02")
    store.settle("cause/settled", 1)
    store.write("Ship by Friday.", key="goal", kind="goal", standing=True, time="2024-04-03")
    store.write("The bonus is secret.", key="hr/bonus", time="2024-04-04")
    ann.write("A note to myself.", key="note", readers=[], time="2024-04-05")
    ann.write("This has expired.", key="brief", time="2024-04-06", ttl="1h")
    store.write("Back up by hand.", key="backup/old", time="2024-04-07")
    links = {"replaces": ["backup/old"], "derived_from": ["db/engine"]}
    store.decide("Back up nightly", why="It is cheap", rejected={"Weekly": "Too rare"}, key="backup/new", **links)
    ann.put_scratch("plan", {"steps": [1, 2.5, None, "é"]}, run="r1", ttl=f"{A_CENTURY_IN_DAYS}d")
    ann.write(**REPEATED)
    store.write("This is erased.", key="erased")
    store.forget("erased")


def fill(store):
    """Return the secrets of the keys, and the id of the chain's last pack."""
    store.set_rules(RULES)
    ingest(store)
    write(store)
    store.compact()
    extract(store)

    keys = [
        store.create_key("root", role="admin"),
        store.create_key("reader", role="read", groups=["hr"]),
        store.create_key("former"),
        store.create_key("web", trust="untrusted"),
    ]
    store.revoke_key("former")
    store.with_key(keys[-1].secret).write("The gateway is down.", key="gateway")
    store.set_limits(run="r1", requests_per_minute=1000, deadline="2200-01-01")
    store.set_limits(run="late", deadline="2024-01-01")
    store.set_limits(caller="spender", tokens=150)
    store.wait()
    with suppress(pinpack.LimitExceeded):
        while True:
            store.acting_as("spender").pack("", budget=150)

    writer = store.acting_as("writer")
    start = store.write("The door is red.", key="door", time="2024-07-01").seq
    first = writer.pack("", budget=1000, min_seq=start)
    store.write("The roof is flat.", key="roof", time="2024-07-02")
    second = writer.pack("", budget=1000, after=first.id)
    store.write("The door is blue.", key="door", time="2024-07-03")
    store.wait()
    return [key.secret for key in keys], second.id


def question(call, who=None, only=None, journal=False, **arguments):
    """`only` names the fields to record. `journal` says that an export can't answer."""
    return {"call": call, "arguments": arguments, "only": only, "journal": journal, **(who or {})}


def questions(store, secrets, last_pack):
    """In the order of asking: the audit log comes before the packs that add to it."""
    yield question("audit", journal=True)
    yield question("status", only=["model", "head_seq", "records", "versions", "chunks", "sources", "quarantined"])
    for call in ("rules", "list_keys", "limits", "quarantine", "records"):
        yield question(call)
    keys = {record.key for record in store.records()}
    keys |= {"wiki/gone.md", "brief", "backup/old", "erased", "stale/line"}
    for key in sorted(keys):
        yield question("history", key=key)
    extracted = next(key for key in keys if key.startswith("extracted/"))
    for key in ("shop/retry.js", "backup/new", extracted, "mail/b@example.org"):
        yield question("why", only=["key", "edges", "chains", "complete"], key=key)
    yield question("get_scratch", key="plan", run="r1")
    yield question("write", {"caller": "ann"}, **REPEATED)
    for secret in secrets:
        yield question("whoami", {"api_key": secret})
        yield question("get", {"api_key": secret}, only=["text"], key="hr/bonus")
    yield question("pack", only=["text"], query="", budget=8000, min_seq=1)
    for caller in ("ann", "ops", "bo@example.org"):
        yield question("pack", {"caller": caller}, only=["text"], query="", budget=8000, min_seq=1)
    yield question("pack", {"caller": "ann"}, query="", run="late")
    yield question("pack", {"caller": "spender"}, journal=True, query="", budget=150)
    yield question("replay", only=["text"], journal=True, pack_id=last_pack)
    yield question("pack", {"caller": "writer"}, only=["text"], journal=True, query="", budget=1000, after=last_pack)


def record_answers(store, made, file):
    lines = []
    for asked in list(questions(store, *made)):
        answer = ask(store, asked)
        only = asked.pop("only")
        if only and "error" not in answer:
            answer = {field: answer[field] for field in only}
        lines.append(json.dumps(asked | {"answer": answer}))
    file.write_text("[\n" + ",\n".join(lines) + "\n]\n")


def make_on_sqlite(folder, work):
    with pinpack.open(work / "store") as store:
        made = fill(store)
        store.export(folder / "export.jsonl")
    for name in ("pinpack", "journal"):
        with closing(sqlite3.connect(work / "store" / f"{name}.sqlite")) as connection:
            (folder / f"sqlite-{name}.sql").write_text("\n".join(connection.iterdump()) + "\n", encoding="utf-8")
    with pinpack.open(work / "store") as store:
        record_answers(store, made, folder / "sqlite-answers.json")


def make_on_postgres(folder, work):
    with running() as server, pinpack.open(f"{server.url}?schema={SCHEMA}", index=work / "index") as store:
        made = fill(store)
        command = ["pg_dump", "--inserts", "--no-owner", "--no-privileges", server.url]
        dump = subprocess.run(command, check=True, capture_output=True, encoding="utf-8").stdout
        # Comments go, and so do the commands that only psql knows.
        lines = [line for line in dump.split("\n") if not line.startswith(("--", "\\restrict", "\\unrestrict"))]
        (folder / "postgres.sql").write_text("\n".join(lines).strip() + "\n", encoding="utf-8")
        record_answers(store, made, folder / "postgres-answers.json")


def main(folder):
    folder.mkdir()
    put(folder / "sources", FILES)
    lay_out(folder / "sources", ROOT)
    try:
        with tempfile.TemporaryDirectory() as work:
            make_on_sqlite(folder, Path(work))
            make_on_postgres(folder, Path(work))
    finally:
        shutil.rmtree(ROOT)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
