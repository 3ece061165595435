"""Users' own questions: literal answers, lines, paths and unanswerable questions, and the measures that they get."""

import json

import pytest

from pinpack import InvalidInput
from pinpack.core.tokens import count_tokens
from pinpack.evals.datasets.types import Lines, Question
from pinpack.evals.judge import judge
from pinpack.evals.loading import load_sets
from pinpack.evals.metrics import estimates
from pinpack.evals.report.compare import compare
from pinpack.evals.report.results import read_results
from pinpack.evals.run import evaluate
from pinpack.evals.stores import Setup
from pinpack.evals.systems import Answer, Packed
from tests.support.builders import commit, folder_of, mail, put
from tests.support.verbs import verbs_in

KILN = (
    "def fire_kiln(shelves):\n    load_the_shelves(shelves)\n    heat_to_cone(6)\n    wait_until_cool()\n    return 1\n"
)


@pytest.fixture
def first_commit(store, tmp_path):
    files = {"src/kiln.py": KILN, "src/util.py": "GRAMS = 1\n", "lib/util.py": "LITRES = 2\n"}
    commit_hash = commit(tmp_path / "studio", files, "Open the pottery studio")
    store.ingest(tmp_path / "studio")
    return commit_hash


def written(folder, *questions):
    return put(folder, {"q.jsonl": "\n".join(map(json.dumps, questions))}) / "q.jsonl"


def asked(store, folder, *questions):
    sets = load_sets(written(folder, *questions))
    return evaluate(sets, Setup(folder, store=folder_of(store)), systems=["pinpack"], budgets=[2000])


def test_measures_follow_their_definitions(store, first_commit):
    records = {record.key: record for record in store.records()}
    kiln, util = "studio/src/kiln.py", "studio/src/util.py"
    shown = "def fire_kiln(shelves):\n    … lines 2-3\n    wait_until_cool()"
    items = [(kiln, shown), ("studio/lib/util.py", "heat_to_cone(6)")]
    answer = Answer(
        [*"abcd", kiln, util], {9: Packed(shown + "\n\\[1] cone", 400, 0, items=items), 8: Packed("", 401, 0)}
    )

    def measures(evidence=(), **labels):
        return judge(answer, Question("q", "?", dict.fromkeys(evidence, 1), **labels), records).measures

    assert measures() == {"tokens_in_9": 400, "empty_in_9": 1, "tokens_in_8": 401, "empty_in_8": 0}
    assert measures(must_contain=("def  fire_kiln", "cool() [1] cone"))["answered_in_9"] == 1
    assert measures(must_contain=("def fire_kiln", "load_the"))["answered_in_9"] == 0
    both = measures([kiln, util])
    assert (both["record_in_9"], both["recall_in_9"], both["focus_in_9"]) == (0.5, 0, count_tokens(shown) / 400)
    assert (both["file@5"], measures([kiln])["file@5"]) == (0, 1)
    spans = {(1, 5): 1, (1, 3): 0, (3, 3): 0, (5, 5): 0}
    assert {span: measures([kiln], lines=(Lines(kiln, *span),))["lines_in_9"] for span in spans} == spans


def test_a_mean_is_over_the_questions_that_have_the_measure():
    found = estimates([{"a": 1}, {"a": 0, "b": 1}, {"b": 1}, {"a": 0.5}])
    assert (found["a"].mean, found["b"].mean, found["b"].low) == (0.5, 1, 1)


def test_a_short_mail_counts_without_its_quote_and_signature(store, tmp_path):
    body = "The kiln is free on Friday.\n\nOn 6 May 2024, Bo Li wrote:\n> When is it free?\n\n-- \nAnn Roe\nPotter\n"
    store.ingest(put(tmp_path / "mail", {"a.eml": mail(body)}))
    assert "Potter" not in store.pack("When is the kiln free?").text
    (result,) = asked(store, tmp_path, {"question": "When is the kiln free?", "evidence": "Plans"}).sets
    assert result.systems["pinpack"].overall.measures["recall_in_2000"].mean == 1


def test_evidence_is_named_as_a_pack_shows_it(store, tmp_path, first_commit):
    names = ["kiln.py", "./src/util.py", first_commit[:8], f"commit {first_commit[:7]}"]
    (result,) = asked(store, tmp_path, {"question": "kiln", "evidence": names}).sets
    assert set(result.questions[0].evidence) == {"studio/src/kiln.py", "studio/src/util.py", f"studio@{first_commit}"}
    with pytest.raises(InvalidInput, match=r"line 1: 'util\.py' fits 2 records"):
        asked(store, tmp_path, {"question": "kiln", "evidence": "util.py"})
    with pytest.raises(InvalidInput, match=r"line 1: 'kiln\.py' has 5 lines"):
        asked(store, tmp_path, {"question": "kiln", "lines": [{"path": "kiln.py", "start": 40}]})


@pytest.mark.parametrize(
    ("labels", "complaint"),
    [
        ({}, "evidence is empty"),
        ({"must_contain": [" "]}, "blank"),
        ({"unanswerable": True, "must_contain": "a"}, "unanswerable, and yet"),
        ({"lines": [{"start": 1}]}, "a key or a path"),
        ({"lines": [{"key": "a", "start": 0}]}, "Count from 1"),
        ({"lines": [{"key": "a", "start": 3, "end": 2}]}, "from 3 to 2"),
        ({"lines": [{"key": "a", "start": 3, "stop": 5}]}, "stop"),
    ],
)
def test_bad_labels_are_refused(tmp_path, labels, complaint):
    with pytest.raises(InvalidInput, match=f"line 1: .*{complaint}"):
        load_sets(written(tmp_path, {"question": "x", **labels}))


def test_mixed_questions_are_reported_and_compared_also_with_an_old_run(store, tmp_path, first_commit):
    verb = verbs_in(tmp_path)
    unanswerable = {"question": "Mitochondrial ribosome phosphorylation", "unanswerable": True, "kind": "none"}
    written(
        tmp_path,
        unanswerable,
        {"question": "Which cone?", "must_contain": "heat_to_cone(6)", "kind": "fact", "id": "cone"},
        {"question": "Show me fire_kiln", "lines": [{"path": "src/kiln.py", "start": 1, "end": 5}]},
        {"question": "How is the kiln fired?", "evidence": "studio/src/kiln.py", "answer": 6},
    )
    command = ("eval", "q.jsonl", "--store", folder_of(store), "--cache", "cache", "--system", "pinpack,bm25", "--out")
    printed = verb(*command, "new", "--by-kind").stdout
    assert all(words in printed for words in ("Answered", "Lines in pack", "Left nearly empty", "Unanswerable: 1."))
    before, after = read_results(tmp_path / "new"), read_results(tmp_path / "new")
    after.sets[0].systems["pinpack"].outcomes["cone"].measures["answered_in_2000"] = 0
    assert compare(before, after).failures == ["q: answered_in_2000 fell by 1.0000, and 0.01 is allowed."]
    with pytest.raises(InvalidInput, match=r"Use any of: .*focus_in_2000"):
        compare(before, after, measures=["tokens_in_2000"])

    old = json.loads((tmp_path / "new/results.json").read_text())
    plain = {name: old["sets"][0]["questions"][-1][name] for name in ("id", "text", "evidence", "kind")}
    old["sets"][0]["questions"] = [plain]
    old["sets"][0]["systems"]["pinpack"]["outcomes"][plain["id"]]["measures"] = {"mrr": 0.0}
    put(tmp_path, {"old.json": json.dumps(old)})
    assert list(compare(read_results(tmp_path / "old.json"), after).sets[0].changes) == ["mrr"]

    written(tmp_path, unanswerable)
    assert "Recall" not in verb(*command, "none").stdout
