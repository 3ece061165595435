"""Playing the scripts, and judging what each agent knew when it acted."""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from pinpack.core.tokens import count_tokens
from pinpack.core.validation import check_count
from pinpack.evals.handoff.report import WAYS, Failure, Report, Score
from pinpack.evals.handoff.script import Question, Write, script_of
from pinpack.evals.handoff.team import Team, ways_of
from pinpack.ingest.sync.report import Progress

LENGTHS = (10, 100, 1000)
_SHORTEST_RUN = 5
_LONGEST_RUN = 100_000


def evaluate(
    lengths: Sequence[int] = LENGTHS, teams: int = 3, seed: int = 0, progress: Progress | None = None
) -> Report:
    """A team plays all its runs in one store, so the earlier ones hold outdated states of the same subjects."""
    lengths = sorted({check_count(length, "A run's length", _SHORTEST_RUN, _LONGEST_RUN) for length in lengths})
    scores = {(length, way): Score(length, way) for length in lengths for way in WAYS}
    written = 0

    def note_write() -> None:
        nonlocal written
        written += 1
        if progress:
            progress(written, teams * sum(lengths))

    for team_seed in range(seed, seed + check_count(teams, "teams", 1)):
        with tempfile.TemporaryDirectory() as folder:
            for length in lengths:
                with closing(Team(Path(folder), f"team-{team_seed}-run-{length}")) as team:
                    its_scores = {way: scores[length, way] for way in WAYS}
                    _play(team, script_of(length, team_seed), its_scores, note_write)
    return Report(list(scores.values()))


def _play(
    team: Team, script: Sequence[Write | Question], scores: dict[str, Score], note_write: Callable[[], None]
) -> None:
    ways = ways_of(team)
    for step in script:
        if isinstance(step, Write):
            team.write(step)
            note_write()
            continue
        if step.fault == "restart":
            team.restart()
        team.wait_for_vectors()
        for name, way in ways.items():
            _judge(scores[name], team.run, step, way.context_for(step))
    for name, way in ways.items():
        scores[name].tokens += way.tokens


def _judge(score: Score, run: str, question: Question, context: str) -> None:
    score.questions += 1
    score.held_tokens += count_tokens(context)
    *older, newest = question.states
    if newest in context:
        return
    is_stale = any(state in context for state in older)
    score.stale += is_stale
    score.missed += not is_stale
    score.failures.append(Failure(run, question.text, question.style, is_stale))
