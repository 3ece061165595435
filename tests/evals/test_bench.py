"""The benchmarks at a tiny size: that they measure something, and say what. Never how long it took."""

import json
import os
import re
import sys
from importlib.util import find_spec
from itertools import chain

import numpy as np
import pytest

import pinpack
from pinpack.cli.output import progress_bar
from pinpack.evals.bench.benchmarks import run_benchmarks
from pinpack.evals.bench.cached_stores import Builder
from pinpack.evals.bench.chat import Chat
from pinpack.evals.bench.child import WARM_UP, BenchFailed, time_each
from pinpack.evals.bench.corpus import AGENT, GROUP, BenchData, Workspace
from pinpack.evals.bench.generator import generated_set
from pinpack.evals.bench.report import RATE, faster, results_text, slower
from pinpack.evals.bench.team import overlap
from pinpack.evals.datasets.types import Corpus, QuestionSet
from tests.support.builders import python
from tests.support.verbs import verbs_in

needs_peers = pytest.mark.skipif(
    not os.environ.get("PINPACK_REQUIRE_EXTRAS")
    and not all(map(find_spec, ("lancedb", "qdrant_client", "rank_bm25", "sentence_transformers"))),
    reason="needs the peers: pip install -e '.[bench]'",
)


# Each peer is loaded once, and not once for each measurement. The other tests start real child processes.
BENCH_IN_ONE_PROCESS = """
    import pickle
    import pinpack.cli
    from pinpack.evals.bench import child

    child.in_child = lambda work: pickle.loads(pickle.dumps(work))()
    pinpack.cli.main()
"""


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@needs_peers
def test_every_peer_returns_results(cache):
    only = "team,stack,lancedb,write,embedding"
    arguments = ("bench", "--only", only, "--chunks", 100, "--queries", 3, "--cache", cache, "--json")
    with python(BENCH_IN_ONE_PROCESS, *arguments) as process:
        output, _ = process.communicate()
    assert process.returncode == 0
    results = json.loads(output)
    assert list(results["figures"]) == only.split(",")
    for figure in chain.from_iterable(results["figures"].values()):
        assert min(figure["ours"], figure["theirs"], figure["ratio"]) > 0
        assert figure["met"] in ((True, False) if figure["target"] else (None,))
    notes = " ".join(results["notes"])
    assert 1500 < int(re.search(r"filled to ([\d,]+) tokens", notes)[1].replace(",", "")) <= 2000
    assert 25 < int(re.search(r"(\d+) hits", notes)[1]) < 75  # Without the filter there would be 100.
    assert "lancedb" in results["versions"]


def test_without_peers_the_rest_is_measured(cache, monkeypatch):
    monkeypatch.setattr("pinpack.evals.bench.session.find_spec", lambda module: None)
    only = ["upkeep", "long", "busy", "ingest", "repository", "start", "scale", "spaces"]
    results = run_benchmarks(None, only, [100], 1, cache, progress_bar, print)
    assert [len(results.figures[name]) for name in only] == [3, 1, 1, 2, 2, 3, 5, 8 if sys.platform == "linux" else 5]
    assert all(figure.ours > 0 for figures in results.figures.values() for figure in figures)
    assert results.figures["start"][0].met is None
    text = results_text(results)
    assert re.search(r"cold start, .*\| +not installed \|", text)
    assert 'pip install "/path/to/clone[bench]"' in text
    assert "10 files, 2 commits" in text


@pytest.mark.parametrize("workload", ["workspace", "chat"])
def test_a_store_grows_past_the_real_chunks(cache, workload):
    corpus = generated_set().corpora[0]
    sets = [QuestionSet("few", [Corpus("few", corpus.records[:40], corpus.questions)])]
    contents = Workspace(BenchData(sets), 400) if workload == "workspace" else Chat(400, Chat.of(sets, 100).threads)
    real = contents.real()
    real_vectors = np.eye(sum(len(entry.chunks) for entry in real), 384, dtype=np.float32)
    vectors = np.concatenate([record.vectors for record in contents.embedded(real, real_vectors)])
    assert len(real_vectors) < len(vectors)
    assert np.allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-4)
    folder = Builder(cache, progress_bar).store(contents)
    with pinpack.open(folder) as store:
        status = store.status()
        assert (status.chunks, status.backlog) == (len(vectors), 0)
        assert 400 <= status.chunks < 420
        assert 0 < len(store.acting_as(AGENT, [GROUP]).records()) < status.records
    assert Builder(cache, None).store(contents) == folder  # A second build would ask for a progress bar.


def test_ratios_point_the_right_way():
    assert faster("", "ms", 2, "", 50, least=25).met is True
    assert faster("", "ms", 2, "", 49, least=25).met is False
    assert faster("", RATE, 60, "", 30, least=2).met is True
    assert faster("", RATE, 30, "", 60, least=2).met is False
    assert slower("", "ms", 3, "", 1, most=3).met is True
    assert slower("", "ms", 4, "", 1, most=3).met is False
    assert overlap([{"a", "x"}, {"c", "d"}], [{"a", "b"}, {"c", "d"}]) == 75


def test_calls_that_find_nothing_are_no_measurement():
    with pytest.raises(BenchFailed, match="nothing to time"):
        time_each(len, ["warm"] * WARM_UP + [""])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--only", "x"], "Choose from team"), (["--chunks", "1e6"], "not a size"), (["--chunks", "5"], "too few")],
)
def test_bad_options_are_refused(tmp_path, cache, arguments, message):
    verb = verbs_in(tmp_path)
    with pytest.raises(pinpack.InvalidInput, match=message):
        verb("bench", *arguments, "--cache", cache)
