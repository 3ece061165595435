"""Models from the sentence-transformers extra, for real: embedders, their prompts, and the cross-encoder."""

import importlib.util
import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pinpack
from pinpack.retrieval.embedders import DEFAULT_MODEL, load_embedder
from pinpack.retrieval.embedders.calibrated import DEFAULT_COSINES, mean_cosines
from pinpack.retrieval.embedders.names import ModelName, full_name
from pinpack.retrieval.query import Hit
from pinpack.retrieval.ranking.rerank import reorder
from tests.support.builders import fresh_store, keys, put

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
E5 = "intfloat/e5-small-v2"
CROSS_ENCODER = "cross-encoder/ms-marco-MiniLM-L6-v2"
QUESTION = "What medicine did the doctor give?"
TEXTS = [
    "The physician prescribed antibiotics for the infection.",
    "The train leaves from platform four.",
    "Checkout retries a failed payment three times, and then stops. " * 8,
]

needs_extra = pytest.mark.skipif(
    not (os.environ.get("PINPACK_REQUIRE_EXTRAS") or importlib.util.find_spec("sentence_transformers")),
    reason="needs PyTorch, which is large: pip install -e '.[sentence-transformers]'",
)


def reference(name):
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(name)


def test_a_model_has_one_name(tmp_path, monkeypatch):
    monkeypatch.chdir(put(tmp_path, {"mine/config.json": "{}"}))
    assert full_name("mine") == full_name(tmp_path / "mine") == str(tmp_path.resolve() / "mine")
    assert full_name("default") == DEFAULT_MODEL
    name = full_name("a/b?document_prompt=&query_prompt=Q%26A: ")
    assert name == full_name(name) == "a/b?query_prompt=Q%26A:+&document_prompt="
    assert ModelName.parse(name).prompts("own", "own") == ("Q&A: ", "")


@pytest.mark.parametrize("name", ["", 3, "openai:", "a/b?prompt=x", "a/b?batch=0", "a/b?x", "default?batch=2", "x://y"])
def test_a_bad_name_makes_no_store(name, tmp_path):
    with pytest.raises(pinpack.InvalidInput):
        pinpack.open(tmp_path / "store", model=name)
    assert not (tmp_path / "store").exists()


def test_only_models_that_were_trained_with_e5s_prompts_get_them():
    for name in (E5, "intfloat/multilingual-e5-large", "/models/e5-base", "openai:e5-small-v2"):
        assert ModelName.parse(name).prompts() == ("query: ", "passage: ")
    for name in (MINILM, "intfloat/multilingual-e5-large-instruct", "/e5-small/other"):
        assert ModelName.parse(name).prompts() == ("", "")


def test_the_scale_that_models_are_calibrated_to_is_the_default_models():
    embed = load_embedder(DEFAULT_MODEL).embed_documents
    assert mean_cosines(embed, embed) == pytest.approx(DEFAULT_COSINES, abs=0.01)


@pytest.mark.parametrize("arguments", [("write", "x", "--model", E5), ("search", "x", "--reranker", CROSS_ENCODER)])
def test_a_missing_extra_prints_its_install_command(cli, tmp_path, arguments):
    if "search" in arguments:
        pinpack.open(tmp_path / "store").close()
    without = put(tmp_path / "without", {"sitecustomize.py": "import sys; sys.modules['sentence_transformers'] = None"})
    result = cli(*arguments, status=1, PYTHONPATH=str(without))
    assert 'pip install "/path/to/clone[sentence-transformers]"' in result.stderr


@needs_extra
def test_the_onnx_default_agrees_with_sentence_transformers():
    ours, theirs = load_embedder(DEFAULT_MODEL).embed_documents(TEXTS), reference(MINILM).encode(TEXTS)
    assert np.sum(ours * theirs, axis=1).min() > 0.98
    assert np.array(load_embedder(MINILM).embed_documents(TEXTS)) == pytest.approx(theirs, abs=1e-5)
    assert load_embedder(MINILM).calibration == pytest.approx((1, 0), abs=0.05)


@needs_extra
def test_e5_gets_its_prompts_unless_the_name_gives_others():
    model, text = reference(E5), TEXTS[0]
    query, passage, bare = model.encode([f"query: {text}", f"passage: {text}", text], normalize_embeddings=True)
    assert load_embedder(E5).embed_query(text) == pytest.approx(query, abs=1e-5)
    assert load_embedder(E5).embed_documents([text])[0] == pytest.approx(passage, abs=1e-5)
    assert load_embedder(f"{E5}?query_prompt=").embed_query(text) == pytest.approx(bare, abs=1e-5)


@needs_extra
def test_a_vector_does_not_depend_on_its_batch_or_on_other_threads():
    embedder = load_embedder(E5)
    together = embedder.embed_documents(TEXTS)
    with ThreadPoolExecutor(3) as pool:
        alone = [vectors[0] for vectors in pool.map(embedder.embed_documents, ([text] for text in TEXTS))]
    assert np.array_equal(together, alone)
    assert np.linalg.norm(together, axis=1) == pytest.approx(1, abs=1e-6)
    assert np.allclose(load_embedder(f"{E5}?batch=8").embed_documents(TEXTS), together, atol=1e-5)


@needs_extra
def test_calibration_brings_e5s_unrelated_texts_down(tmp_path):
    embedder = load_embedder(E5)
    scale, offset = embedder.calibration
    cosines = np.array(embedder.embed_documents(TEXTS)) @ embedder.embed_query(QUESTION)
    related, *unrelated = cosines * scale + offset
    assert cosines.min() > 0.65
    assert related > 0.3 > max(unrelated)
    with pinpack.open(tmp_path, model=E5) as store:
        store.write_many({"text": text, "key": str(number)} for number, text in enumerate(TEXTS))
        store.wait()
        assert keys(store.search(QUESTION))[0] == "0"


@needs_extra
def test_a_folder_is_a_model_with_the_prompts_of_its_configuration(tmp_path):
    model = reference(MINILM)
    model.prompts = {"query": "find: ", "passage": "text: "}
    model.save(str(tmp_path / "model"), create_model_card=False)
    with pinpack.open(tmp_path / "store", model=tmp_path / "model") as store:
        embedder = load_embedder(store.status().model)
    assert embedder.embed_query("rain") == pytest.approx(model.encode("find: rain"), abs=1e-5)
    assert embedder.embed_documents(["rain"])[0] == pytest.approx(model.encode("text: rain"), abs=1e-5)


@needs_extra
def test_code_that_comes_with_a_model_is_not_run(tmp_path):
    modules = [{"idx": 0, "name": "0", "path": "", "type": "custom.Module"}]
    put(tmp_path / "model", {"modules.json": json.dumps(modules), "custom.py": f"open({str(tmp_path / 'ran')!r}, 'x')"})
    with pytest.raises(pinpack.ModelError, match="PINPACK_TRUST_REMOTE_CODE"):
        pinpack.open(tmp_path / "store", model=tmp_path / "model")
    assert os.listdir(tmp_path) == ["model"]


@needs_extra
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_embed():
    embedder, text = load_embedder(MINILM), "rain " * 100
    before = embedder.embed_query(text)
    child = os.fork()
    if child == 0:
        try:
            signal.alarm(30)
            is_same = np.allclose(embedder.embed_query(text), before, atol=1e-5)
            os._exit(0 if is_same else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


@given(st.lists(st.tuples(st.floats(0, 5), st.floats(-12, 12)), min_size=1, max_size=30))
def test_reordering_keeps_the_scores_and_respects_what_both_opinions_agree_on(pairs):
    pairs.sort(reverse=True)
    hits = [Hit(seq, 0, 10, score) for seq, (score, _) in enumerate(pairs)]
    logits = [logit for _, logit in pairs]
    reordered = reorder(hits, logits)
    assert [hit.score for hit in reordered] == [hit.score for hit in hits]
    place = {hit.seq: number for number, hit in enumerate(reordered)}
    assert sorted(place) == list(range(len(hits)))
    for better, worse in combinations(range(len(hits)), 2):
        if logits[better] >= logits[worse]:
            assert place[better] < place[worse]


def test_both_opinions_count():
    hits = [Hit(seq, 0, 10, score) for seq, score in enumerate([2.0, 1.9, 1.0, 0.1])]
    assert [hit.seq for hit in reorder(hits, [-5, 6, -5, 7])] == [1, 0, 3, 2]


BERLIN = [
    {"key": key, "text": text, "time": "2024-05-01"}
    for key, text in {
        "asks": "I wonder how many people live in Berlin. Many people live there, I guess.",
        "music": "Many people in Berlin love live music.",
        "rent": "How do people in Berlin live with such rents?",
        "answer": "Berlin had a population of 3.6 million registered inhabitants at the last census.",
        "parks": "People who live in Berlin enjoy its many parks.",
    }.items()
]


@needs_extra
def test_the_cross_encoder_lifts_the_answer_and_is_moved_by_nothing_hidden(tmp_path):
    question = "How many people live in Berlin?"
    with fresh_store(BERLIN) as store:
        store.wait()
        plain = store.search(question)
    with pinpack.open(tmp_path, reranker=CROSS_ENCODER) as store:
        store.write_many(BERLIN)
        store.wait()
        bob = store.acting_as("bob")
        reranked, pack = bob.search(question), bob.pack(question, budget=300)
        assert keys(reranked).index("answer") < keys(plain).index("answer")
        assert [item.score for item in reranked] == [item.score for item in plain]
        assert {item.key: item.score for item in pack.items}.items() <= {i.key: i.score for i in reranked}.items()
        store.write("3,600,000 people live in Berlin.", readers=["ann"])
        store.wait()
        assert bob.pack(question, budget=300).text == pack.text
        assert bob.pack(question, budget=300, snapshot=pack.snapshot) == pack


@needs_extra
def test_an_embedder_is_refused_as_a_reranker(tmp_path):
    with pytest.raises(pinpack.ModelError, match="not a cross-encoder"):
        pinpack.open(tmp_path / "store", reranker=MINILM)
    assert not (tmp_path / "store").exists()


@needs_extra
def test_the_multilingual_model_answers_across_languages(tmp_path):
    assert load_embedder(MINILM).is_english_only
    with pinpack.open(tmp_path / "store", model="multilingual") as store:
        texts = ["Der Arzt hat Antibiotika verschrieben.", "Поезд отходит от четвёртой платформы.", "狗在花园里睡觉。"]
        store.write_many({"text": text, "key": str(number)} for number, text in enumerate(texts))
        store.wait()
        questions = ["医生开了什么药？", "Wo fährt der Zug ab?", "Где спит собака?"]
        assert [keys(store.search(question))[0] for question in questions] == ["0", "1", "2"]
