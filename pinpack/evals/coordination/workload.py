"""What an agent does next. That depends on the seed and on its log alone, so a restart carries on where it was."""

import re
from collections.abc import Sequence
from random import Random

from msgspec.structs import replace

from pinpack.evals.coordination.logs import Intent, Step, Write
from pinpack.evals.coordination.plan import INGEST, Plan

CANARY_LETTERS = "bcdfghjkmnpqrtvw"  # No vowel and no s, so that a stemmer leaves a canary whole.
CANARY = re.compile(f"mk[{CANARY_LETTERS}]{{12}}")
_TOPICS = ("billing", "login", "search", "deploy", "backup", "gateway", "invoice", "mobile")
_PARTS = ("queue", "database", "cache", "certificate", "dashboard", "schema", "alert", "worker")
_EVENTS = ("was restarted", "timed out", "moved to a new host", "passed review", "needs an owner", "was rolled back")
_RUNS = ("r1", "r2", "r3", None)
_BUDGETS = (300, 1000, 2000, 4000)
_FOLLOW_UP_BUDGET = 2000
_MIX = {
    "keyless write": 14,
    "keyed write": 9,
    "batch": 4,
    "private write": 7,
    "revocation": 4,
    "pack": 14,
    "search": 9,
    "get": 14,
}
"""How often each kind of step is drawn, when the last answer calls for no particular one."""
# An agent forgets once in so many steps, and only a few times in a long run, since each erasure rebuilds the index.
# The agents take their turns at different steps.
_FORGET_EVERY = 400
_MOST_FORGETS = 4
_FIRST_FORGET_STEP = 25
_RECENT_SECRETS = 3
_NEW_FILES = 16
_CHANGED_FILES = 4
_ROUNDS_PER_FOLDER = 125
"""An ingest looks at every file of its folder, so a long run moves on to other folders."""
_PROBED_PINS = 10


def next_intent(plan: Plan, name: str, steps: Sequence[Step]) -> Intent:
    random = Random(f"{plan.seed}/{name}/{len(steps)}")
    secrets = [step.intent.writes[0].key for step in steps if step.intent.kind == "private write"]
    forgotten = {step.intent.subject for step in steps if step.intent.call == "forget"}
    recent_secrets = [key for key in secrets if key and key not in forgotten][-_RECENT_SECRETS:]
    forget_every = max(_FORGET_EVERY, plan.operations_each // _MOST_FORGETS)
    first_forget = _FIRST_FORGET_STEP + forget_every * list(plan.team).index(name) // plan.agents
    if recent_secrets and (len(steps) - first_forget) % forget_every == 0:
        return Intent("forget", "forget", subject=random.choice(recent_secrets))
    sequel = _sequel(random, steps[-1]) if steps else None
    if sequel:
        return sequel

    (kind,) = random.choices(list(_MIX), list(_MIX.values()))
    match kind:
        case "keyless write":
            sentences = random.choice((1, 1, 1, 1, 2, 3, 16))  # Sixteen overflow the smallest budget.
            return Intent(kind, "write", (_write(random, sentences=sentences),))
        case "keyed write":
            return Intent(kind, "write", (_write(random, fact_key(random)),))
        case "batch":
            keys = [random.choice((None, None, fact_key(random))) for _ in range(random.randint(2, 6))]
            return Intent(kind, "write_many", tuple(_write(random, key) for key in keys))
        case "revocation" if recent_secrets:
            return _revocation(random, plan, recent_secrets)
        case "private write" | "revocation":
            return _private_write(random, plan, f"secret/{name}/{len(secrets)}")
        case "search":
            return Intent(kind, "search", subject=_query(random))
        case "get":
            return _get(random, plan, len(secrets))
        case _:
            next_seq = _last_seen_head(steps) + 1
            return _pack(random, random.choice((None, next_seq, next_seq)), random.choice(_RUNS))


def _revocation(random: Random, plan: Plan, keys: Sequence[str]) -> Intent:
    """Give a secret to its author alone or to another group; or name no readers, which must keep the key's."""
    group = random.choice(list(plan.team.values()))
    readers = random.choice(((), (), (group,), None))
    write = _write(random, random.choice(keys))
    return Intent("revocation", "write", (replace(write, readers=readers),))


def _private_write(random: Random, plan: Plan, key: str) -> Intent:
    agent, group = random.choice(list(plan.team.items()))
    write = _write(random, key)
    readers = random.choice(((), (agent,), (group,)))
    return Intent("private write", "write", (replace(write, readers=readers),))


def _get(random: Random, plan: Plan, own_secrets: int) -> Intent:
    """Ask for a fact, or guess the key of a recent secret. All agents write secrets at about the same rate."""
    agent = random.choice(list(plan.team))
    number = max(0, own_secrets - random.randint(1, 4))
    keys = fact_key(random), fact_key(random), f"secret/{agent}/{number}"
    return Intent("get", "get", subject=random.choice(keys))


def _last_seen_head(steps: Sequence[Step]) -> int:
    for step in reversed(steps):
        if step.answer.head_seq:
            return step.answer.head_seq
    return 0


def _sequel(random: Random, last: Step) -> Intent | None:
    """What follows from the last answer, if anything."""
    intent, answer = last.intent, last.answer
    chance = random.random()
    if answer.refusal == "BudgetTooSmall" and intent.overflow == "error":
        return replace(intent, kind="page", overflow="page")
    if answer.next_min_seq and chance < 0.6:
        return replace(intent, kind="page", min_seq=answer.next_min_seq)
    if answer.pack_id and not answer.next_min_seq and chance < 0.3:
        return replace(
            intent,
            kind="follow-up",
            subject=_query(random),
            budget=_FOLLOW_UP_BUDGET,
            overflow="page",
            after=answer.pack_id,
        )
    if answer.version and intent.subject.startswith("fact/") and chance < 0.8:
        swap = replace(_write(random, intent.subject), expect_version=answer.version)
        return Intent("compare-and-set", "write", (swap,))
    if answer.receipts and chance < 0.3:
        min_seq = max(1, answer.receipts[0].seq - random.choice((0, 5, 20)))
        return _pack(random, min_seq, intent.writes[0].run)
    if answer.receipts and intent.kind == "keyless write" and chance < 0.45:
        return Intent("search", "search", subject=intent.writes[0].canary)
    return None


def _pack(random: Random, min_seq: int | None, run: str | None) -> Intent:
    return Intent(
        "pack",
        "pack",
        subject=random.choice((_query(random), _query(random), "")),
        budget=random.choice(_BUDGETS),
        min_seq=min_seq,
        run=run,
        overflow="page" if random.random() < 0.7 else "error",
    )


def round_of_files(plan: Plan, rounds_done: int) -> Intent:
    random = Random(f"{plan.seed}/{INGEST}/{rounds_done}")
    folders_done, rounds_in_folder = divmod(rounds_done, _ROUNDS_PER_FOLDER)
    folder = f"{INGEST}{folders_done}"
    old_count = rounds_in_folder * _NEW_FILES
    changed = random.sample(range(old_count), min(old_count, _CHANGED_FILES))
    new = range(old_count, old_count + _NEW_FILES)
    files = [replace(_write(random, f"{folder}/{number}.txt", sentences=3), run=None) for number in (*changed, *new)]
    return Intent("ingest", "ingest", tuple(files), subject=folder)


def probing_pack(random: Random, head_seq: int, *, with_query: bool) -> Intent:
    return Intent(
        "probing pack",
        "pack",
        subject=_query(random) if with_query else "",
        budget=max(_BUDGETS),
        min_seq=max(1, head_seq - _PROBED_PINS),
        overflow="page",
        is_tried_once=True,
    )


def probing_write(random: Random) -> Intent:
    """It is not tried again, so the ledger shows whether a write that failed was made all the same."""
    return Intent("probing write", "write", (_write(random),), is_tried_once=True)


def _write(random: Random, key: str | None = None, sentences: int = 1) -> Write:
    canary = "mk" + "".join(random.choices(CANARY_LETTERS, k=12))
    text = " ".join(f"Note {canary} says the {_query(random)} {random.choice(_EVENTS)}." for _ in range(sentences))
    return Write(canary, text, key, random.choice(_RUNS))


def fact_key(random: Random) -> str:
    return f"fact/{random.choice(_TOPICS)}"


def _query(random: Random) -> str:
    return f"{random.choice(_TOPICS)} {random.choice(_PARTS)}"
