"""Ingest a small made-up workspace, ask why, and hand a note from one agent to another.

Usage: python examples/demo.py [FOLDER]. The store is made afresh in FOLDER/store, by default under build/demo.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pinpack

PROJECT = Path(__file__).resolve().parent.parent
WORKSPACE = PROJECT / "examples" / "workspace"
QUESTION = "Why does checkout retry exactly 3 times?"

PAYMENTS = """MAX_RETRIES = {}


def charge(gateway, order):
    for _ in range(1 + MAX_RETRIES):
        if receipt := gateway.try_charge(order.total, idempotency_key=order.id):
            return receipt
    return None
"""
# A repository can't be kept inside another, so the service's history is replayed from here.
COMMITS = [
    ("2025-01-08", "Tomas Berg", "payments.py", PAYMENTS.format(8), "Charge orders through the Tollgate gateway"),
    ("2025-02-11", "Mei Tanaka", "basket.py", "MAX_ITEMS = 50\n", "Limit a basket to 50 items"),
    (
        "2025-03-13",
        "Tomas Berg",
        "payments.py",
        PAYMENTS.format(3),
        "Cap payment retries at 3\n\nA fourth retry can charge the customer twice. See INC-207.",
    ),
]


def make_repository(folder: Path) -> Path:
    folder.mkdir(parents=True)
    # The user's own git settings, such as signing and hooks, stay out of it.
    plain = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    subprocess.run(["git", "init", "-q", "-b", "main"], cwd=folder, env=plain, check=True)
    for day, author, name, content, message in COMMITS:
        (folder / name).write_text(content)
        env = dict(plain)
        for role in ("AUTHOR", "COMMITTER"):
            env[f"GIT_{role}_NAME"] = author
            env[f"GIT_{role}_EMAIL"] = "dev@shop.example"
            env[f"GIT_{role}_DATE"] = f"{day}T12:00:00Z"
        subprocess.run(["git", "add", name], cwd=folder, env=env, check=True)
        subprocess.run(["git", "commit", "-q", "-m", message], cwd=folder, env=env, check=True)
    return folder


def show(title: str, pack: pinpack.Pack) -> None:
    print(f"\n### {title} ({pack.tokens} tokens)\n\n{pack.text}", end="")


def main(folder: Path) -> None:
    for name in ("store", "checkout-service"):
        shutil.rmtree(folder / name, ignore_errors=True)
    service = make_repository(folder / "checkout-service")

    with pinpack.open(folder / "store") as store:
        report = store.ingest(WORKSPACE / "wiki", WORKSPACE / "mail", WORKSPACE / "events.jsonl", service)
        print(f"Ingested {report.added} records: a wiki, a mailbox, a log of events and a repository.")
        store.wait()
        show(QUESTION, store.pack(QUESTION, budget=700))

        researcher = store.acting_as("researcher", groups=["platform"])
        receipt = researcher.write("Auth flow moved to v2, PR #42 merged.", run="r1")
        writer = store.acting_as("writer", groups=["platform"])
        pack = writer.pack("When do we release?", budget=200, run="r1", min_seq=receipt.seq)
        show("The researcher wrote a note. The writer asks: When do we release?", pack)


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]) if len(sys.argv) > 1 else PROJECT / "build" / "demo")
    except pinpack.PinpackError as error:
        sys.exit(f"pinpack: {error}")
