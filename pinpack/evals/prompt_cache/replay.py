"""Conversations of several agents with writes between their turns, replayed through the simulated cache."""

import random
import tempfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import NamedTuple

import numpy as np

import pinpack
from pinpack.core.errors import InvalidInput
from pinpack.core.tokens import count_tokens
from pinpack.evals.baselines import Baseline, Chunks, require_bm25
from pinpack.evals.datasets.types import Corpus, Question, QuestionSet
from pinpack.evals.metrics import missing_from
from pinpack.evals.prompt_cache.simulator import Cache, Part, Terms, Usage
from pinpack.evals.report.tables import table
from pinpack.ingest.sync.report import Progress
from pinpack.retrieval.embedders import DEFAULT_MODEL, load_embedder

HEAD = "top-k at the head"


@dataclass(frozen=True, slots=True)
class Trace:
    """After each agent's turn, one more of the corpus's records is written."""

    agents: int = 3
    turns: int = 20
    budget: int = 2000
    system_tokens: int = 500
    answer_tokens: int = 100


@dataclass(frozen=True, slots=True)
class Score:
    bill: float
    """For one agent's conversation, in tokens at the full input price."""
    input_tokens: float
    """For one agent's conversation."""
    read_share: float
    recall: float


class _Agent:
    """One agent's conversation under one strategy."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.history: list[Part] = []
        self.pack_id: str | None = None
        self.seen_records = 0


class _Prompt(NamedTuple):
    parts: list[Part]
    """The whole request after the system prompt."""
    kept: list[Part]
    """The parts that join the conversation's history."""


class _Turn(NamedTuple):
    usage: Usage
    recall: float


_Strategy = Callable[[_Agent, Part], _Prompt]
"""A way to put memory into the prompt for an agent's question."""


def replay(question_set: QuestionSet, trace: Trace, terms: Terms, progress: Progress) -> dict[str, Score]:
    """Return each strategy's score, by its name."""
    require_bm25("The top-k baselines")
    turns: dict[str, list[_Turn]] = defaultdict(list)
    for done, corpus in enumerate(question_set.corpora):
        progress(done, len(question_set.corpora))
        with tempfile.TemporaryDirectory() as folder, pinpack.open(folder) as store:
            for name, turn in _Replay(store, corpus, trace, terms).run():
                turns[name].append(turn)
    return {name: _score(turns[name], trace, terms) for name in turns}


def _score(turns: Sequence[_Turn], trace: Trace, terms: Terms) -> Score:
    total = Usage(*np.sum([turn.usage for turn in turns], axis=0).tolist())
    conversations = len(turns) / trace.turns
    return Score(
        bill=total.bill(terms) / conversations,
        input_tokens=sum(total) / conversations,
        read_share=total.read / sum(total),
        recall=fmean(turn.recall for turn in turns),
    )


def scores_text(scores: dict[str, Score], trace: Trace) -> str:
    rows = [["Simulated", "Input bill", "Against the head", "Input tokens", "Read from cache", "Evidence recall"]]
    for name, score in scores.items():
        against = score.bill / scores[HEAD].bill
        rows.append(
            [
                name,
                f"{score.bill:,.0f}",
                f"{against:.2f}",
                f"{score.input_tokens:,.0f}",
                f"{score.read_share:.0%}",
                f"{score.recall:.3f}",
            ]
        )
    return (
        f"{table(rows)}\n\nSimulated, not billed. The bill and the tokens are for one agent's {trace.turns} turns; the "
        "bill is in tokens at the full input price."
    )


def _part(text: str, *, is_breakpoint: bool = False) -> Part:
    return Part(text, count_tokens(text), is_breakpoint)


def _ending_in_breakpoint(parts: Sequence[Part]) -> list[Part]:
    if not parts:
        return []
    return [*parts[:-1], parts[-1]._replace(is_breakpoint=True)]


class _Replay:
    """One corpus. The store starts with all but its last records, and those are written one a turn."""

    def __init__(self, store: pinpack.Store, corpus: Corpus, trace: Trace, terms: Terms) -> None:
        self._store = store
        self._trace = trace
        self._terms = terms
        self._records = list(corpus.records or ())
        self._initial_count = len(self._records) - trace.agents * trace.turns
        if self._initial_count < 1:
            raise InvalidInput(f"{corpus.name} has too few records for so many turns. Ask for fewer, or use LoCoMo.")
        self._written_count = self._initial_count
        self._unasked = random.Random(0).sample(corpus.questions, len(corpus.questions))
        self._index_of = {record["key"]: index for index, record in enumerate(self._records)}
        with tempfile.TemporaryDirectory() as folder, pinpack.open(folder) as whole:
            whole.write_many(self._records)
            self._stored = whole.records(limit=len(self._records))
        embed = load_embedder(DEFAULT_MODEL).embed_documents
        chunks = Chunks(self._stored, DEFAULT_MODEL, lambda texts: np.stack(embed(texts)))
        self._top_k = Baseline(chunks, self._rank_written)

    def run(self) -> list[tuple[str, _Turn]]:
        """Return every turn of every strategy, with the strategy's name."""
        trace = self._trace
        strategies = self._strategies()
        caches = {name: Cache(self._terms) for name in strategies}
        teams = {name: [_Agent(f"agent-{number}") for number in range(trace.agents)] for name in strategies}
        system_prompt = Part("system", trace.system_tokens, is_breakpoint=True)
        turns = []
        self._store.write_many(self._records[: self._initial_count])
        for number in range(trace.agents * trace.turns):
            self._store.wait()
            question = self._next_question()
            for name, strategy in strategies.items():
                agent = teams[name][number % trace.agents]
                prompt = strategy(agent, _part(question.text))
                usage = caches[name].request([system_prompt, *prompt.parts])
                turns.append((name, _Turn(usage, self._recall(prompt, question))))
                agent.history += [part._replace(is_breakpoint=False) for part in prompt.kept]
                agent.history.append(Part(str(number), trace.answer_tokens))  # Stands for the model's answer.
            self._store.write_many([self._records[self._written_count]])
            self._written_count += 1
        return turns

    def _strategies(self) -> dict[str, _Strategy]:
        strategies: dict[str, _Strategy] = {
            "full history": self._full_history,
            HEAD: self._top_k_at_head,
            "top-k at the tail": self._top_k_at_tail,
            "a new pack at the head": self._new_pack_at_head,
        }
        for divisor in (4, 2, 1):
            budget = self._trace.budget // divisor
            strategies[f"Pinpack, budget {budget:,}"] = partial(self._follow_up, budget=budget)
        return strategies

    def _next_question(self) -> Question:
        """Take a question whose evidence has all been written."""
        for question in self._unasked:
            if all(self._index_of[key] < self._written_count for key in question.evidence):
                self._unasked.remove(question)
                return question
        raise InvalidInput("There are too few questions for so many turns. Ask for fewer turns or agents.")

    def _recall(self, prompt: _Prompt, question: Question) -> float:
        evidence = {key: self._records[self._index_of[key]]["text"] for key in question.evidence}
        missing = missing_from("\n".join(part.text for part in prompt.parts), evidence)
        return 1 - len(missing) / len(evidence)

    def _rank_written(self, chunks: Chunks, query: str) -> list[int]:
        return [index for index in chunks.by_both(query) if chunks.records[index].seq <= self._written_count]

    def _retrieved(self, question: Part) -> Part:
        budget = self._trace.budget
        packed = self._top_k.answer(question.text, [budget]).packs[budget]
        return Part(packed.text, packed.tokens)

    def _top_k_at_head(self, agent: _Agent, question: Part) -> _Prompt:
        return _Prompt([self._retrieved(question), *agent.history, question], kept=[question])

    def _top_k_at_tail(self, agent: _Agent, question: Part) -> _Prompt:
        return _Prompt([*_ending_in_breakpoint(agent.history), self._retrieved(question), question], kept=[question])

    def _new_pack_at_head(self, agent: _Agent, question: Part) -> _Prompt:
        pack = self._store.pack(question.text, budget=self._trace.budget)
        return _Prompt([_part(pack.text), *agent.history, question], kept=[question])

    def _full_history(self, agent: _Agent, question: Part) -> _Prompt:
        """Send every record, in the cheapest way: the agents share the opening, and later writes are appended."""
        if agent.seen_records:
            spans = [(agent.seen_records, self._written_count)]
        else:
            spans = [(0, self._initial_count), (self._initial_count, self._written_count)]
        new = []
        for start, end in spans:
            lines = [f"{record.time.date()} {record.author}: {record.text}\n" for record in self._stored[start:end]]
            if lines:
                new.append(_part("".join(lines), is_breakpoint=True))
        agent.seen_records = self._written_count
        return _Prompt([*agent.history, *new, question], kept=[*new, question])

    def _follow_up(self, agent: _Agent, question: Part, *, budget: int) -> _Prompt:
        store = self._store.acting_as(agent.name)
        pack = store.pack(
            question.text, budget=budget, min_seq=self._initial_count + 1, overflow="page", after=agent.pack_id
        )
        agent.pack_id = pack.id
        breakpoints = min(self._terms.breakpoints - 1, 2)  # The system prompt takes one.
        content = pack.to_anthropic(appended=True, breakpoints=breakpoints, lookback=self._terms.lookback)
        new = [_part(block["text"], is_breakpoint="cache_control" in block) for block in content]
        return _Prompt([*agent.history, *new, question], kept=[*new, question])
