"""Fitting: which candidates reach which way, what stays as it was set, and what a fold holds out."""

import json

import pytest

from pinpack import InvalidInput
from pinpack.evals.history.questions import history_sets
from pinpack.evals.stores import Setup
from pinpack.evals.tuning.ablation import REPOSITORY_TECHNIQUES, Tuning
from pinpack.evals.tuning.examples import labelled_candidates
from pinpack.evals.tuning.fit import example_of, fit
from pinpack.packer.pack import Candidate
from pinpack.retrieval.weights import REPOSITORY, WEIGHTS
from tests.support.builders import commit, folder_of, put
from tests.support.verbs import verbs_in


def note(key, **signals):
    return Candidate(key, 1, 0, "s", "", 1.0, True, "", {"base": 1, **signals}, {})


def chunk(key, **signals):
    return note(key, in_repository=1, **signals)


def workshop(folder, thing):
    def code(heat, hours):
        fire = f"def fire_{thing}(shelves):\n    return heat_{thing}_to(shelves, {heat})\n"
        return {"shop.py": f"{fire}\n\ndef cool_{thing}(shelves):\n    return wait_hours(shelves, {hours})\n"}

    commit(folder, code(1, 1) | {"README.md": f"We fire and cool each {thing}."}, "Open the shop")
    commit(folder, code(2, 1), f"Fire each {thing} at more heat")
    commit(folder, code(2, 2), f"Cool each {thing} for more hours")
    return folder


def test_each_way_is_fitted_on_its_own_candidates_or_keeps_its_weights():
    notes = [note("yes", tells_time=1), note("no", first_person=1)]
    chunks = [chunk("a.py", words=1), chunk("b.py", meaning=1, first_person=1, named_path=1)]
    general = fit([(example_of(notes + chunks, {"yes"}), 1)])
    assert general == fit([(example_of(notes, {"yes"}), 1)])
    assert general[REPOSITORY] == WEIGHTS[REPOSITORY]

    of_code = fit([(example_of(notes + chunks, {"a.py"}), 1)])
    assert of_code["statement"] == WEIGHTS["statement"]
    assert of_code[REPOSITORY]["words"] > 0 > of_code[REPOSITORY]["meaning"]
    assert {name for name, weight in WEIGHTS[REPOSITORY].items() if of_code[REPOSITORY][name] != weight} == {
        "words",
        "meaning",
    }


def test_labels_within_a_file_put_the_right_chunk_first():
    chunks = [note("other"), chunk("a.py", words=1), chunk("a.py", meaning=1), chunk("b.py")]
    by_words, by_meaning = (fit([(example_of(chunks, {"a.py"}, [[place]]), 1)])[REPOSITORY] for place in (1, 2))
    assert by_words["words"] > by_words["meaning"]
    assert by_meaning["meaning"] > by_meaning["words"]


@pytest.mark.parametrize("name", REPOSITORY_TECHNIQUES)
def test_each_technique_switches_some_signal_off(name):
    example = example_of([chunk("a.py")], {"a.py"})
    assert fit([(example, 1)], REPOSITORY_TECHNIQUES[name].signals)[REPOSITORY].keys() < WEIGHTS[REPOSITORY].keys()


def test_folds_hold_out_whole_repositories(tmp_path):
    sets = history_sets(workshop(tmp_path / "pots", "pot"), workshop(tmp_path / "tiles", "tile"))
    setup = Setup(tmp_path / "cache")
    for labelled, name in zip(labelled_candidates(sets[0], setup), ("fire_pot", "cool_pot"), strict=True):
        ((place,),) = labelled.right_chunks
        assert labelled.candidates[place].text.startswith(f"def {name}")

    tuning = Tuning(sets, {}, setup, [500])
    trial = tuning.validation()["5-fold cross-validation"]
    pots = {("pots", question.id) for question in sets[0].questions}
    assert all(trial[asked].weights == tuning.fitted(held_out=pots) != tuning.fitted() for asked in pots)
    with pytest.raises(InvalidInput, match="only one"):
        Tuning(sets[:1], {}, setup, [500]).validation()


def test_the_command_fits_on_a_log_and_on_own_questions(store, tmp_path):
    store.ingest(workshop(tmp_path / "pots", "pot"))
    workshop(tmp_path / "tiles", "tile")
    put(tmp_path, {"q.jsonl": json.dumps({"question": "cool a pot", "lines": [{"path": "shop.py", "start": 5}]})})
    verb = verbs_in(tmp_path)
    options = ("--history", "tiles", "--store", folder_of(store), "--cache", "cache", "--validate", "--ablate")
    printed = verb("eval", "tune", "q.jsonl", *options).stdout
    assert all(words in printed for words in ("without definitions", "lines_in_2000 1.000", "definition_in_2000"))
    assert "without bursts" not in printed
    assert REPOSITORY in json.loads(verb("eval", "tune", "tiles", "--cache", "cache").stdout)
