"""Seeded random records, for tests that need a varied store."""

from datetime import UTC, datetime, timedelta

WORDS = [
    *["gateway", "retry", "invoice", "deploy", "cache", "login", "queue"],
    *["refund", "latency", "schema", "backup", "alert", "token", "ledger"],
]
ODD_TEXTS = ["<|endoftext|> nul\x00 here", "支払いの再試行は三回までです", "🧠" * 40, "x" * 900, "  lead\n\ntrail \n"]
START = datetime(2024, 1, 1, tzinfo=UTC)


def sentence(rng, most=12):
    return " ".join(rng.choices(WORDS, k=rng.randint(1, most)))


def random_records(rng, size, prefix="k", readers=(None,)):
    """Records with distinct times and many tied scores. Some keys have several versions, which share their readers."""
    readers_of = {f"{prefix}{number}": rng.choice(readers) for number in range(size * 2 // 3 + 1)}
    records = []
    for hour in rng.sample(range(2000), size):
        key = rng.choice(list(readers_of))
        texts = [sentence(rng, 2), sentence(rng), sentence(rng)]
        texts.append(". ".join(sentence(rng) for _ in range(40)))
        text = rng.choice(texts)
        if rng.random() < 0.1:
            text = rng.choice(ODD_TEXTS)
        records.append(
            {
                "text": text,
                "key": key,
                "kind": rng.choice(["event", "message", "doc", "fact"]),
                "source": rng.choice(["chat", "wiki"]),
                "author": rng.choice(["Cy Young", "Di Prince"]),
                "run": rng.choice([None, "r1", "r2"]),
                "thread": rng.choice([None, "t1", "t2"]),
                "time": START + timedelta(hours=hour, seconds=len(prefix)),
                "readers": readers_of[key],
                "standing": rng.random() < 0.05,
                "valid_until": rng.choice([None] * 8 + ["2020-01-01", "2999-01-01"]),
            }
        )
    return records
