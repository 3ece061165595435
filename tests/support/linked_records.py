"""Random records with links, contests and scratch, and random requests that find them."""

from datetime import UTC, datetime, timedelta

WORDS = ("gateway", "retry", "invoice", "deploy", "cache", "login", "queue", "refund")
NAMES = ("PAY-7", "PAY-8", "#42", "3fa9c21", "https://example.org/a", "src/pay.py")
RULES = {"rule": [{"key": "*/c*", "policy": "contested"}, {"key": "ruled/*", "readers": ["blue"]}]}


def _random_key(rng, prefix):
    """A third of the keys start with "c", which `RULES` makes contested."""
    return f"{prefix}/{rng.choice('kkc')}{rng.randrange(5)}"


def linked_records(rng, prefix, size, readers, targets):
    """Records in the order of their times, which are distinct. They link to keys under the prefixes in `targets`."""
    records = []
    for number, hour in enumerate(sorted(rng.sample(range(2000), size))):
        words = rng.choices(WORDS, k=rng.randint(1, 4))
        names = rng.sample(NAMES, rng.randint(0, 2))
        record = {
            "text": " ".join([*words, *names, f"n{number}"]),
            "key": _random_key(rng, prefix),
            "author": rng.choice(["Cy Young", "Di Prince"]),
            "time": datetime(2024, 1, 1, tzinfo=UTC) + timedelta(hours=hour, seconds=len(prefix)),
            "readers": readers,
        }
        for relation in ("replaces", "mentions", "derived_from"):
            if rng.random() < 0.2:
                record[relation] = _random_key(rng, rng.choice(targets))
        if rng.random() < 0.15:
            record |= {"key": f"{prefix}/s{number}", "kind": "scratch", "run": rng.choice(["r1", "r2"])}
        elif rng.random() < 0.1:
            record |= {"key": f"{prefix}/u{number}", "url": "https://example.org/a"}
        records.append(record)
    return records


def requests(rng):
    options = {"as_of": "2024-02-10", "run": "r1", "budget": 300}
    for _ in range(10):
        query = " ".join(rng.sample(WORDS + NAMES, 2))
        yield {"query": query} | {name: value for name, value in options.items() if rng.random() < 0.3}
