"""A team's run as a list of writes and questions, made from a seed.

Each subject is a setting of a service, or the plan. Every state of one has a number of its own, by which it is known.
"""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

AGENTS = ("planner", "researcher", "coder", "reviewer")
PLAN = "plan"

_SERVICES = (
    "billing",
    "checkout",
    "search",
    "inventory",
    "shipping",
    "login",
    "reporting",
    "catalog",
    "messaging",
    "pricing",
    "refunds",
    "uploads",
)
# Each setting has a question in its own words, and one in others.
_SETTINGS = {
    "timeout": ("What is the timeout of {}?", "How long does {} wait before it times out?"),
    "port": ("Which port does {} use?", "On what port can I reach {} now?"),
    "batch size": ("What is the batch size of {}?", "How many rows does {} take in one batch?"),
    "rate limit": ("What is the rate limit of {}?", "At what rate is {} limited?"),
    "cache size": ("What is the cache size of {}?", "How big is the {} cache?"),
    "release build": ("Which release build of {} is current?", "What build of {} do we release?"),
    "memory quota": ("What is the memory quota of {}?", "How much memory may {} use?"),
}
_STATEMENTS = (
    "The {setting} of {service} is now {state}.",
    "Changed the {service} {setting} to {state}.",
    "After the load test we set the {setting} for {service} to {state}.",
)
_NOTES = (
    "Read the {service} code around its {setting}; nothing to change yet.",
    "Asked the {service} team whether their {setting} is documented.",
    "Tests of {service} pass on my branch.",
    "Reviewed the last change to {service}, and left two comments.",
    "The {service} dashboard was slow to load this morning.",
    "Started on the migration script for {service}.",
)
_TASKS = ("Move {} to the new cluster", "Load test {}", "Write the runbook for {}", "Remove the old client of {}")
_LOG_LINES = (
    "INFO {service} worker {number} finished its job in {small} ms",
    "DEBUG {service} read {number} rows from the replica",
    "WARN {service} retried request {number} after {small} ms",
    "INFO {service} health check {number} passed",
)
_PLAN_QUESTIONS = ("What should I do next?", "What is the plan?")

_WRITES_PER_SUBJECT = 12
_LEAST_SUBJECTS = 3
_WRITES_PER_QUESTION = 5
_WRITE_SHARES = {"fact": 35, "note": 55, "output": 8, "plan": 2}
# A subject's states are all written in one way: under its key, without a key, or in the middle of a long output.
_STYLE_SHARES = {"keyed": 60, "keyless": 25, "buried": 15}
_LINES_OF_AN_OUTPUT = (40, 200)
_PLAN_QUESTION_SHARE = 0.15
_RESTART_SHARE = 0.08
_LOST_REPLY_SHARE = 0.08


@dataclass(frozen=True, slots=True)
class Write:
    agent: str
    text: str
    key: str | None
    loses_reply: bool


@dataclass(frozen=True, slots=True)
class Question:
    agent: str
    text: str
    style: str
    states: tuple[str, ...]
    """The subject's states so far, oldest first."""
    fault: Literal["restart", "lost reply"] | None


def script_of(writes: int, seed: int) -> list[Write | Question]:
    return list(_Author(writes, random.Random(f"{writes}/{seed}")).steps())


class _Author:
    def __init__(self, writes: int, rng: random.Random) -> None:
        self._writes = writes
        self._rng = rng
        subjects = [(service, setting) for service in _SERVICES for setting in _SETTINGS]
        count = min(max(writes // _WRITES_PER_SUBJECT, _LEAST_SUBJECTS), len(subjects))
        self._styles = {subject: self._by_share(_STYLE_SHARES) for subject in rng.sample(subjects, count)}
        self._states: dict[tuple[str, str], list[str]] = {}
        self._plans: list[str] = []
        # No other number in a run has seven digits.
        self._unused_states = [str(number) for number in rng.sample(range(10**6, 10**7), writes)]

    def steps(self) -> Iterator[Write | Question]:
        for number in range(self._writes):
            write = self._write(self._by_share(_WRITE_SHARES) if number else "plan")
            yield write
            if number % _WRITES_PER_QUESTION == _WRITES_PER_QUESTION - 1:
                yield self._question(self._rng.choice([agent for agent in AGENTS if agent != write.agent]))

    def _write(self, sort: str) -> Write:
        rng = self._rng
        key = None
        if sort == "plan":
            self._plans.append(self._unused_states.pop())
            tasks = [rng.choice(_TASKS).format(service) for service in rng.sample(_SERVICES, 3)]
            key = PLAN
            text = f"Plan, revision {self._plans[-1]}: " + "; ".join(tasks) + "."
        elif sort == "fact":
            key, text = self._change()
        elif sort == "output":
            text = "\n".join(self._log_lines())
        else:
            text = rng.choice(_NOTES).format(service=rng.choice(_SERVICES), setting=rng.choice(list(_SETTINGS)))
        agent = AGENTS[0] if sort == "plan" else rng.choice(AGENTS)
        return Write(agent, text, key, loses_reply=rng.random() < _LOST_REPLY_SHARE)

    def _change(self) -> tuple[str | None, str]:
        subject, style = self._rng.choice(list(self._styles.items()))
        service, setting = subject
        state = self._unused_states.pop()
        self._states.setdefault(subject, []).append(state)
        text = self._rng.choice(_STATEMENTS).format(service=service, setting=setting, state=state)
        if style == "buried":
            lines = self._log_lines()
            lines.insert(len(lines) // 2, text)
            text = "\n".join(lines)
        key = f"{service}/{setting.replace(' ', '-')}" if style == "keyed" else None
        return key, text

    def _log_lines(self) -> list[str]:
        rng = self._rng
        lines = rng.choices(_LOG_LINES, k=rng.randint(*_LINES_OF_AN_OUTPUT))
        service = rng.choice(_SERVICES)
        return [line.format(service=service, number=rng.randrange(9999), small=rng.randrange(999)) for line in lines]

    def _question(self, agent: str) -> Question:
        rng = self._rng
        no_fault_share = 1 - _RESTART_SHARE - _LOST_REPLY_SHARE
        faults: list[Literal["restart", "lost reply"] | None] = ["restart", "lost reply", None]
        [fault] = rng.choices(faults, [_RESTART_SHARE, _LOST_REPLY_SHARE, no_fault_share])
        if not self._states or rng.random() < _PLAN_QUESTION_SHARE:
            return Question(agent, rng.choice(_PLAN_QUESTIONS), PLAN, tuple(self._plans), fault)
        subject, states = rng.choice(list(self._states.items()))
        service, setting = subject
        text = rng.choice(_SETTINGS[setting]).format(service)
        return Question(agent, text, self._styles[subject], tuple(states), fault)

    def _by_share(self, shares: dict[str, int]) -> str:
        return self._rng.choices(list(shares), list(shares.values()))[0]
