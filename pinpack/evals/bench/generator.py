"""A seeded workspace, for a run without data sets: threads of messages, documents, and questions about them."""

import random
from datetime import UTC, datetime, timedelta

from pinpack.evals.datasets.types import Corpus, Fields, Question, QuestionSet

_THREADS = 2000
_THREADS_PER_DOCUMENT = 4
_FIRST_THREAD_TIME = datetime(2024, 1, 1, tzinfo=UTC)
_TIME_BETWEEN_THREADS = timedelta(hours=4)
FIRST_NAMES = ("Amara", "Bruno", "Chen", "Dalia", "Emil", "Farah", "Goran", "Hana", "Ivo", "Jun", "Kira", "Luis")
_AREAS = (
    "billing",
    "checkout",
    "search",
    "login",
    "export",
    "inventory",
    "shipping",
    "analytics",
    "email",
    "payroll",
    "catalog",
    "refund",
    "tax",
    "mobile",
    "support",
    "backup",
    "pricing",
    "audit",
    "upload",
    "calendar",
)
_PARTS = (
    "queue",
    "cache",
    "database",
    "gateway",
    "scheduler",
    "dashboard",
    "webhook",
    "migration",
    "certificate",
    "index",
    "worker",
    "schema",
    "client",
    "report",
    "cluster",
    "proxy",
    "library",
    "pipeline",
    "contract",
    "runbook",
)
_EVENTS = (
    "timed out",
    "was rolled back",
    "ran out of memory",
    "passed its review",
    "dropped requests",
    "was rewritten",
    "doubled in cost",
    "moved to a new region",
    "returned stale data",
    "was frozen",
    "lost its owner",
    "got faster",
)
_CAUSES = (
    "after the release",
    "because a disk filled up",
    "during the holiday sale",
    "when a password expired",
    "since the vendor changed its terms",
    "while the network was split",
    "as the customers had asked",
    "once the old servers were switched off",
    "despite the load test",
    "before the auditors came",
)
_STEPS = ("add an alert to", "split", "retire", "document", "benchmark", "encrypt", "throttle", "hand over", "upgrade")


def generated_set() -> QuestionSet:
    """A set of about 20,000 chunks, the same on every call."""
    rng = random.Random(0)
    records: list[Fields] = []
    questions = []
    for thread in range(_THREADS):
        topic = _topic(rng)
        event = rng.choice(_EVENTS)
        if thread % _THREADS_PER_DOCUMENT == 0:
            text = _text(rng, topic, event, sentences=rng.randint(20, 60))
            records.append({**_record(rng, text, thread, turn=0), "kind": "doc", "title": f"Notes on the {topic}"})
        else:
            for turn in range(rng.randint(6, 18)):
                text = _text(rng, topic, event, sentences=rng.randint(1, 3))
                records.append({**_record(rng, text, thread, turn), "kind": "message", "thread": f"t{thread}"})
        questions.append(Question(str(thread), f"Why is it that the {topic} {event}?", {f"{thread}.0": 1}))
    return QuestionSet("generated", [Corpus("workspace", records, questions)])


def _record(rng: random.Random, text: str, thread: int, turn: int) -> Fields:
    time = _FIRST_THREAD_TIME + thread * _TIME_BETWEEN_THREADS + timedelta(minutes=turn)
    return {
        "text": text,
        "key": f"{thread}.{turn}",
        "source": "workspace",
        "author": rng.choice(FIRST_NAMES),
        "time": time,
    }


def _text(rng: random.Random, topic: str, event: str, sentences: int) -> str:
    return " ".join(_sentence(rng, topic, event) for _ in range(sentences))


def _topic(rng: random.Random) -> str:
    return f"{rng.choice(_AREAS)} {rng.choice(_PARTS)}"


def _sentence(rng: random.Random, topic: str, event: str) -> str:
    return rng.choice(
        (
            f"The {topic} {event} {rng.choice(_CAUSES)}.",
            f"{rng.choice(FIRST_NAMES)} will {rng.choice(_STEPS)} the {topic} within {rng.randint(2, 30)} days.",
            f"The {_topic(rng)} {rng.choice(_EVENTS)} {rng.choice(_CAUSES)}, which held up the {topic}.",
            f"We should {rng.choice(_STEPS)} the {_topic(rng)} first; see OPS-{rng.randint(1, 9999)}.",
        )
    )
