"""The handoff evaluation, in a short form."""

import json

import pytest

from pinpack.evals.handoff import team
from pinpack.evals.handoff.report import report_text
from pinpack.evals.handoff.run import evaluate
from pinpack.evals.handoff.script import Question, Write, script_of


def test_a_script_has_every_difficulty_and_asks_for_what_was_last_written():
    script = script_of(1000, 0)
    assert script == script_of(1000, 0) != script_of(1000, 1)
    questions = [step for step in script if isinstance(step, Question)]
    assert {question.style for question in questions} == {"plan", "keyed", "keyless", "buried"}
    assert {question.fault for question in questions} == {None, "restart", "lost reply"}
    written = ""
    for step in script:
        if isinstance(step, Write):
            written += step.text
        else:
            places = [written.index(state) for state in step.states]
            assert places == sorted(places)


def test_agents_with_packs_have_the_newest_state(cli):
    scores = json.loads(cli("eval", "handoff", "--writes", "10,60", "--teams", 1, "--json").stdout)["scores"]
    assert [(score["writes"], score["questions"]) for score in scores[::4]] == [(10, 2), (60, 12)]
    assert [score["failures"] for score in scores if score["way"] != "search"] == [[]] * 6


@pytest.mark.parametrize(("dropped", "counter"), [(slice(0, None), "missed"), (slice(4, None), "stale")])
def test_a_store_that_loses_writes_is_caught(monkeypatch, dropped, counter):
    lost = [step for step in script_of(30, 0) if isinstance(step, Write)][dropped]
    write = team.Team.write
    monkeypatch.setattr(
        team.Team, "write", lambda it, step: it.history.append("x") if step in lost else write(it, step)
    )
    report = evaluate([30], teams=1)
    assert not report.passed
    assert getattr(report.scores[0], counter) > 0
    assert "| 30 | pack | 6 |" in report_text(report)
