"""The measuring tool: its inputs, its measures, its outputs, and a guard on Pinpack's own recall."""

import json
import random
import subprocess
import sys
from dataclasses import replace

import ir_measures
import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinpack import InvalidInput, NotFound
from pinpack.evals.disk_cache import vectors_of
from pinpack.evals.loading import load_sets
from pinpack.evals.metrics import estimates, missing_from, ranking_measures
from pinpack.evals.report.compare import compare
from pinpack.evals.report.results import read_results
from pinpack.evals.run import evaluate
from pinpack.evals.stores import Setup, stores_of
from pinpack.retrieval.embedders import DEFAULT_MODEL, load_embedder
from tests.support.builders import folder_of, put
from tests.support.verbs import verbs_in

RECALL_FLOOR = 0.90
ORACLES = {"recall@10": ir_measures.R @ 10, "ndcg@10": ir_measures.nDCG @ 10, "mrr": ir_measures.RR}
FACTS = {
    "kiln": "The kiln is fired on Thursdays, at cone six.",
    "glaze note": "Celadon glaze is kept on the top shelf, café side.",
    "rent": "The studio's rent is due on the first of the month.",
}
ASKED = {"When is the kiln fired?": "kiln", "Where is the celadon glaze?": "glaze note"}


def lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def beir(folder, files=()):
    corpus = [{"_id": key, "text": text, "metadata": {"author": "Ada"}} for key, text in FACTS.items()]
    queries = [{"_id": n, "text": text, "metadata": {"kind": text.split()[0]}} for n, text in enumerate(ASKED)]
    labels = "query-id\tcorpus-id\tscore\n0\trent\t0\n"
    for number, key in enumerate(ASKED.values()):
        labels += f"{number}\t{key}\t1\n"
    usual = {"corpus.jsonl": lines(corpus), "queries.jsonl": lines(queries), "qrels/test.tsv": labels}
    return put(folder, usual | dict(files))


def load_json(tmp_path, value):
    (found,) = load_sets(put(tmp_path, {"data.json": json.dumps(value, indent=1)}) / "data.json")
    return found


def test_recall_on_one_conversation_does_not_fall(public_data, tmp_path):
    sets = load_sets(public_data / "sets" / "locomo" / "conv-26")
    (result,) = evaluate(sets, Setup(tmp_path), systems=["pinpack"], budgets=[2000]).sets
    assert result.systems["pinpack"].overall.measures["recall_in_2000"].mean >= RECALL_FLOOR


def test_ranking_measures_agree_with_ir_measures():
    rng, keys = random.Random(1), [f"d{n}" for n in range(40)]
    labels = {f"q{n}": {k: rng.randint(1, 3) for k in rng.sample(keys, rng.randint(1, 15))} for n in range(60)}
    rankings = {query: rng.sample(keys, rng.randint(1, 30)) for query in labels}
    run = {query: {key: 1 / rank for rank, key in enumerate(order, 1)} for query, order in rankings.items()}
    for name, oracle in ORACLES.items():
        theirs = {found.query_id: found.value for found in ir_measures.iter_calc([oracle], labels, run)}
        assert {q: ranking_measures(rankings[q], labels[q])[name] for q in labels} == pytest.approx(theirs)


def test_intervals_repeat_and_agree_with_the_normal_approximation():
    rows = [{"hit": n % 2} for n in range(400)]
    found = estimates(rows)["hit"]
    assert found == estimates(rows)["hit"]
    assert (found.mean, found.low, found.high) == pytest.approx((0.5, 0.451, 0.549), abs=0.006)


@settings(max_examples=300)
@given(seed=st.integers(), size=st.integers(1, 600), start=st.integers(0, 300), length=st.integers(190, 210))
def test_evidence_is_all_of_a_text_or_200_characters_of_it(seed, size, start, length):
    text = "".join(random.Random(seed).choices("ab", k=size))
    pack = f"[1] ann: {text[start : start + length]}\n[2] ann: {text[:150]}\n"
    held = any(text[first : first + 200] in pack for first in range(max(1, size - 199)))
    assert missing_from(pack, {"k": text}) == ([] if held else ["k"])


def test_evidence_is_found_though_the_pack_strips_and_escapes_it(store):
    texts = {"a": "\n[1] Kiln sources\n== Kiln care ==\n[2] Cones  \n\n", "b": "Kiln maths:\n\\[3] is a sum"}
    store.write_many({"key": key, "text": text} for key, text in texts.items())
    pack = store.pack(min_seq=1).text
    assert "\\== Kiln care" in pack
    assert missing_from(pack, texts | {"c": "Kiln sources == Kiln care"}) == ["c"]
    assert missing_from(store.pack("kiln sources care cones").text, {"a": texts["a"]}) == []


def test_folders_are_a_corpus_a_set_or_several_sets(tmp_path):
    for path in ("one/a", "one/b", "two/c", "three"):
        beir(tmp_path / path)

    def shape(path):
        return {found.name: [corpus.name for corpus in found.corpora] for found in load_sets(path)}

    assert shape(tmp_path / "one/a") == {"a": ["a"]}
    assert shape(tmp_path / "one") == {"one": ["a", "b"]}
    assert shape(tmp_path) == {"one": ["a", "b"], "three": ["three"], "two": ["c"]}
    (pooled,) = load_sets(tmp_path / "one")
    assert [(q.id, q.evidence) for q in pooled.questions][1:3] == [("a/1", {"glaze note": 1}), ("b/0", {"kiln": 1})]
    assert [len(corpus.questions) for corpus in pooled.sample(1).corpora] == [1]
    for (store, questions), name in zip(stores_of(pooled, Setup(tmp_path / "cache")), "ab", strict=True):
        record = store.get("kiln")
        assert (record.source, record.author, record.time.year, len(questions)) == (name, "Ada", 2000, 2)


def test_locomo_as_published(tmp_path):
    conversation = {
        "speaker_a": "Ada",
        "session_10_date_time": "12:05 am on 1 June, 2023",
        "session_10": [{"speaker": "Ada", "dia_id": "D10:1", "text": "It cracked."}],
        "session_2_date_time": "1:56 pm on 8 May, 2023",
        "session_2": [
            {"speaker": "Ada", "dia_id": "D2:1", "text": "Hello."},
            {"speaker": "Bo", "dia_id": "D2:2", "text": "Look!", "blip_caption": "a vase"},
        ],
        "session_11_date_time": "1:00 pm on 2 June, 2023",
    }
    labels = [(1, ["D2:1; D10:01"]), (2, ["D:2:2", "D"]), (3, []), (4, ["D9:9"]), (5, ["D2:1"])]
    qa = [{"question": "What?", "answer": 7, "category": kind, "evidence": evidence} for kind, evidence in labels]
    found = load_json(tmp_path, [{"sample_id": "c", "conversation": conversation, "qa": qa}])
    assert [(q.kind, list(q.evidence)) for q in found.questions] == [
        ("multi-hop", ["D2:1", "D10:1"]),
        ("temporal", ["D2:2"]),
    ]
    assert [(r["text"], r["author"], r["time"]) for r in found.corpora[0].records[1:]] == [
        ("Look! [image: a vase]", "Bo", "2023-05-08T13:56:01Z"),
        ("It cracked.", "Ada", "2023-06-01T00:05:00Z"),
    ]
    assert [note[-4:] for note in found.notes] == ["(1).", "(2).", "(2)."]
    conversation["session_2_date_time"] = "last May"
    with pytest.raises(InvalidInput, match=r"data\.json, entry 1, session_2: .*'last May'"):
        load_json(tmp_path, [{"conversation": conversation, "qa": qa}])


def test_longmemeval_as_published(tmp_path):
    entry = {
        "question_type": "multi-session",
        "question": "Which clay?",
        "haystack_session_ids": ["x", "answer_1"],
        "haystack_dates": ["2023/05/20 (Sat) 02:21", "2023/05/21 (Sun) 14:00"],
        "haystack_sessions": [
            [{"role": "user", "content": "Hi."}, {"role": "assistant", "content": ""}],
            [{"role": "user", "content": "I use stoneware.", "has_answer": True}],
        ],
    }
    found = load_json(tmp_path, [entry | {"question_id": id} for id in ("a", "a_abs", "b")])
    assert [(q.id, q.kind, q.evidence) for q in found.questions] == [
        (f"{id}/q", "multi-session", {"S2:1": 1}) for id in "ab"
    ]
    records = found.corpora[0].records
    assert [(r["key"], r["time"]) for r in records] == [
        ("S1:1", "2023-05-20T02:21:00Z"),
        ("S2:1", "2023-05-21T14:00:00Z"),
    ]
    assert "answer" not in repr(records)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_files_read_the_same_however_they_were_saved(tmp_path, encoding):
    plain = put(beir(tmp_path / "plain" / "set"), {"q.jsonl": lines([{"question": "Café?", "evidence": "kiln"}])})
    files = {p.relative_to(plain): p.read_text("utf-8") for p in plain.rglob("*.*")}
    saved = put(tmp_path / "set", {name: t.replace("\n", "\r\n\r\n").encode(encoding) for name, t in files.items()})
    assert load_sets(saved, saved / "q.jsonl") == load_sets(plain, plain / "q.jsonl")


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        ("corpus.jsonl", '\n{"_id": "a", "text": "x"', "line 2: this is not JSON"),
        ("corpus.jsonl", '{"_id": "a"}', "line 1: .*`text`"),
        ("corpus.jsonl", '{"_id": "a", "text": "x"}\n' * 2, "line 2: .* on line 1 too"),
        ("corpus.jsonl", '{"_id": "a", "text": "x", "metadata": {"time": "May"}}', "line 1: time is 'May'"),
        ("qrels/test.tsv", "0\tkiln\t1\n0\tkiln", "line 2: Expected"),
        ("qrels/test.tsv", "9\tkiln\t1", "line 1: The query '9'"),
        ("q.jsonl", '{"question": " ", "evidence": ["a"]}', "line 1: The question is empty"),
        ("q.jsonl", '{"question": "x", "evidence": []}', "line 1: The evidence is empty"),
        ("q.jsonl", '{"question": "x", "evidence": "a"}\n' * 2, "line 2: This repeats"),
        ("q.jsonl", '[{"query": "x"}]', "entry 1: .*`question`"),
    ],
)
def test_bad_input_is_named_by_file_and_line(tmp_path, name, content, complaint):
    beir(tmp_path, {name: content})
    with pytest.raises(InvalidInput, match=f"{name}, {complaint}"):
        load_sets(tmp_path / name if name == "q.jsonl" else tmp_path)


def test_baselines_rank_as_their_names_say(tmp_path):
    texts = {"word": "Invoice ZX81 is unpaid.", "sense": "My puppy barks all night.", "new": "Lunch is at noon."}
    corpus = [{"_id": k, "text": t, "metadata": {"time": f"202{n}-01-01"}} for n, (k, t) in enumerate(texts.items())]
    queries = [{"_id": "w", "text": "zx81"}, {"_id": "s", "text": "noisy dog"}]
    files = {"corpus.jsonl": lines(corpus), "queries.jsonl": lines(queries), "qrels/test.tsv": "w word 1\ns sense 1"}
    baselines = ["recent", "bm25", "dense", "hybrid"]
    (result,) = evaluate(load_sets(beir(tmp_path / "c", files)), Setup(tmp_path), systems=baselines, budgets=[70]).sets
    firsts = {name: [o.ranking[0] for o in system.outcomes.values()] for name, system in result.systems.items()}
    assert (firsts["recent"], firsts["bm25"], firsts["dense"]) == (["new"] * 2, ["word"] * 2, ["word", "sense"])
    assert firsts["hybrid"][0] == "word"
    recall = [result.systems[name].overall.measures["recall_in_70"].mean for name in baselines[:3]]
    assert recall == [0, 0.5, 1]  # 70 tokens have room for one item.


def test_nothing_is_embedded_twice(tmp_path, monkeypatch):
    embedder = load_embedder(DEFAULT_MODEL)
    embed = embedder.embed_documents
    embedded = []

    def embed_and_note(texts):
        embedded.extend(texts)
        return embed(texts)

    monkeypatch.setattr(embedder, "embed_documents", embed_and_note)
    sets = load_sets(beir(tmp_path / "set"))
    setup = Setup(tmp_path / "cache")
    first = evaluate(sets, setup)
    assert len(embedded) == 2 * len(FACTS)
    assert not compare(first, evaluate(sets, setup), system="dense", max_drop=0).sets[0].worse
    assert len(embedded) == 2 * len(FACTS)

    embedded.clear()
    for texts in (["a", "b"], ["b", "c"], ["c"], ["b"]):
        vectors = vectors_of(texts, DEFAULT_MODEL, tmp_path, "one store", lambda done, total: None)
        assert (vectors == embed(texts)).all()
    assert embedded == ["a", "b", "c", "b"]  # The vector of a text that has gone is not kept.


def test_own_questions_are_asked_as_the_caller_and_write_nothing(store, tmp_path):
    verb = verbs_in(tmp_path)
    store.write_many({"key": k, "text": t, "readers": ["potters"] if k == "kiln" else None} for k, t in FACTS.items())
    store.write("Wages go up in May.", readers=["hr"])
    put(tmp_path, {"q.jsonl": "\n" + lines({"question": text, "evidence": [key]} for text, key in ASKED.items())})
    command = ("eval", "q.jsonl", "--store", folder_of(store), "--cache", "cache", "--as", "bo", "--json")
    (result,) = json.loads(verb(*command, "--group", "potters").stdout)["sets"]
    assert result["records"] == 3
    assert {system["overall"]["measures"]["recall_in_1000"]["mean"] for system in result["systems"].values()} == {1}
    with pytest.raises(InvalidInput, match=r"q\.jsonl, line 2: the store has no current record with the key 'kiln'"):
        verb(*command)
    assert store.status().head_seq == 4
    with pytest.raises(NotFound, match="no store"):
        evaluate(load_sets(tmp_path / "q.jsonl"), Setup(tmp_path, store=tmp_path / "absent"))


def test_a_run_its_files_and_a_comparison(tmp_path):
    verb = verbs_in(tmp_path)
    beir(tmp_path / "studio")
    put(tmp_path, {"far.jsonl": lines([{"question": "Mitochondrial ribosome phosphorylation", "evidence": "x"}])})
    printed = verb("eval", "--cache", "c", "studio", "--budget", "60,500", "--out", "old", "--off-topic", "far.jsonl")
    assert all(word in printed.stdout for word in ("Recall in 500", "hybrid", "Where (1)", "Off topic (1)", "p95"))
    assert (tmp_path / "old/recall.png").read_bytes().startswith(b"\x89PNG")
    old = read_results(tmp_path / "old")
    systems = old.sets[0].systems
    assert [systems[name].off_topic.measures["says_nothing_found"].mean for name in ("pinpack", "hybrid")] == [1, 0]
    for name, system in systems.items():
        labels = ir_measures.read_trec_qrels((tmp_path / "old/trec/studio.qrels").read_text())
        run = ir_measures.read_trec_run((tmp_path / f"old/trec/studio.{name}.run").read_text())
        theirs = ir_measures.calc_aggregate(ORACLES.values(), labels, run)
        assert {oracle: system.overall.measures[m].mean for m, oracle in ORACLES.items()} == pytest.approx(theirs)

    outcomes = systems["pinpack"].outcomes
    was = outcomes["studio/0"]
    outcomes["studio/0"] = replace(was, measures=was.measures | {"recall_in_500": 0}, missing={500: ["kiln"]})
    (tmp_path / "new.json").write_bytes(msgspec.json.encode(old))
    failed = verb("eval", "compare", "old/results.json", "new.json", status=3)
    assert all(words in failed.stdout for words in ("-0.500", "When is the kiln fired?", "lost: kiln"))
    assert "recall_in_500 fell by 0.5000" in failed.stderr
    verb("eval", "compare", "old", "new.json", "--max-drop", 0.5)
    assert "Better: 1. Worse: 0." in verb("eval", "compare", "new.json", "old").stdout
    with pytest.raises(InvalidInput, match="not the JSON of an evaluation"):
        verb("eval", "compare", "old", "far.jsonl")

    before, after = read_results(tmp_path / "old"), read_results(tmp_path / "new.json")
    assert not compare(before, after, measures=["mrr"]).failures
    after.sets[0].questions[0].evidence["rent"] = 1
    relabelled = compare(before, after)
    assert (relabelled.sets[0].questions, relabelled.failures, len(relabelled.notes)) == (1, [], 1)


def test_the_command_starts_without_the_evaluation_code():
    light = ["pinpack.evals", "pinpack.evals.coordination", "pinpack.evals.coordination.plan"]  # Its options' types.
    script = "import sys, pinpack.cli.verbs; print([name for name in sys.modules if name.startswith('pinpack.evals')])"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == f"{light}\n"


def test_without_the_extra_pinpack_alone_is_measured_and_baselines_are_refused_at_once(tmp_path, monkeypatch):
    verb = verbs_in(tmp_path)
    beir(tmp_path / "studio")
    for package in ("rank_bm25", "matplotlib", "scipy"):
        monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(NotFound, match=r"can't do without rank_bm25\..*\[evals\]"):
        verb("eval", "studio", "--cache", "cache")
    assert not (tmp_path / "cache").exists()
    verb("eval", "studio", "--cache", "cache", "--system", "pinpack", "--out", "results")
    assert {path.name for path in (tmp_path / "results").iterdir()} == {"results.json", "results.md", "trec"}
