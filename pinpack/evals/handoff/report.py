"""The results of the handoff evaluation, and their table."""

from dataclasses import dataclass, field

WAYS = {
    "pack": "pack",
    "conversation": "pack, in a conversation",
    "search": "search, top 10",
    "history": "Full history",
}
PACK_WAYS = ("pack", "conversation")


@dataclass(frozen=True, slots=True)
class Failure:
    run: str
    question: str
    style: str
    """How the subject's states were written."""
    is_stale: bool
    """The agent had an older state. Otherwise it had none."""


@dataclass(slots=True)
class Score:
    """One way of getting context, over all runs of one length."""

    writes: int
    way: str
    questions: int = 0
    stale: int = 0
    missed: int = 0
    tokens: int = 0
    """Of all that the agents were handed."""
    held_tokens: int = 0
    """The sum, over the questions, of the context that the agent acted on."""
    failures: list[Failure] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Report:
    scores: list[Score]

    @property
    def passed(self) -> bool:
        return not any(score.failures for score in self.scores if score.way in PACK_WAYS)


def report_text(report: Report) -> str:
    lines = [
        "| Writes | Context from | Questions | Stale | Missed | Tokens spent | Of the history's | Held at a time |",
        "|--:|---|--:|--:|--:|--:|--:|--:|",
    ]
    history_tokens = {score.writes: score.tokens for score in report.scores if score.way == "history"}
    for score in report.scores:
        share = score.tokens / history_tokens[score.writes]
        counts = [score.questions, score.stale, score.missed, score.tokens]
        cells = [f"{score.writes:,}", WAYS[score.way], *(f"{count:,}" for count in counts), f"{share:.3f}"]
        lines.append(f"| {' | '.join(cells)} | {score.held_tokens // score.questions:,} |")
    return "\n".join(lines)
