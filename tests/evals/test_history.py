"""`pinpack eval history`: which commits become questions, their labels, and what their stores may hold."""

import json

import pytest

from pinpack import InvalidInput, NotFound
from pinpack.core.errors import StoreError
from pinpack.evals.datasets.types import Lines
from pinpack.evals.history.definitions import definitions_in
from pinpack.evals.history.messages import question_of
from pinpack.evals.history.questions import history_sets
from pinpack.evals.stores import Setup, all_records, stores_of
from tests.support.builders import commit, git, put
from tests.support.verbs import verbs_in


def kiln(cone=6, hours=12, heading=""):
    fire = f"def fire_kiln(shelves):\n    return heat_to_cone(shelves, {cone})\n"
    cool = f"def cool_down(shelves):\n    return wait_for_hours(shelves, {hours})\n"
    return {"studio/kiln.py": f"{heading}{fire}\n\n{cool}"}


def glaze(grams):
    return {"studio/glaze.py": f"def mix_glaze(recipe):\n    return recipe.weigh_in_grams({grams})\n"}


@pytest.fixture
def studio(tmp_path):
    folder = tmp_path / "studio"
    many = "".join(f"def step_{number}():\n    return {number}\n" for number in range(8))
    commit(folder, kiln() | glaze(100) | {"steps.py": many}, "Open the pottery studio")
    tests = {"tests/test_kiln.py": "def test_fire():\n    assert fire_kiln([])\n"}
    commit(
        folder, kiln(7, heading="import time\n\n") | tests, "Fire the kiln hotter (#4)\n\nSigned-off-by: Ann <a@b.c>"
    )
    commit(folder, kiln(7, 20, "import time\n\n"), "Let shelves cool down for longer")
    commit(folder, glaze(101), "Fix a typo in the glaze")
    commit(folder, {"wheel.py": "def spin():\n    pass\n"}, "Add a wheel for throwing")
    commit(folder, {"steps.py": many.replace("return", "yield")}, "Turn all steps into generators")
    git(folder, "checkout", "-b", "side")
    commit(folder, glaze(500), "Mix the glaze in larger batches")
    git(folder, "checkout", "main")
    git(folder, "merge", "--no-ff", "side", "-m", "Take the side branch with its larger batches")
    commit(folder, kiln(8, 20), "Fire the kiln hotter")
    return folder


def test_a_message_asks_for_the_definitions_that_its_commit_changed(studio):
    (found,) = history_sets(studio)
    # The second question shares the first tree, which lacks the import, so its lines are those of that tree.
    assert [[(question.text, question.lines) for question in corpus.questions] for corpus in found.corpora] == [
        [
            ("Fire the kiln hotter", (Lines("repo/studio/kiln.py", 1, 2, "fire_kiln"),)),
            ("Let shelves cool down for longer", (Lines("repo/studio/kiln.py", 5, 6, "cool_down"),)),
        ],
        [("Mix the glaze in larger batches", (Lines("repo/studio/glaze.py", 1, 2, "mix_glaze"),))],
    ]
    assert [note[-4:] for note in found.notes[1:]] == ["(1).", "(1).", "(2).", "(1)."]
    assert history_sets(studio / ".git") == [found]
    assert history_sets(studio, questions=1)[0].questions == found.questions[-1:]


def test_a_store_holds_only_what_came_before_even_after_a_later_tree(studio, tmp_path):
    (found,) = history_sets(studio)
    setup = Setup(tmp_path / "cache")
    walks = []
    for _ in range(2):
        seen = []
        for store, questions in stores_of(found, setup):
            records = all_records(store)
            assert not any(question.text in record.text for question in questions for record in records)
            seen.append(({record.key: record.text for record in records}, store.pack("kiln glaze wheel").text))
            with pytest.raises(StoreError, match="Another evaluation"):
                next(stores_of(found, setup))
        walks.append(seen)
    assert walks[0] == walks[1]
    first_tree, _ = walks[1][0]
    assert first_tree["repo/studio/kiln.py"] == kiln()["studio/kiln.py"]
    assert len(first_tree) == 4  # Three files and a commit.


def test_the_command_measures_and_leaves_the_repository_alone(studio, tmp_path):
    def state():
        return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in studio.rglob("*")}

    put(studio, kiln(99))
    before = state()
    printed = verbs_in(tmp_path)("eval", "history", "studio", "--cache", "cache", "--out", "out").stdout
    assert state() == before
    assert all(title in printed for title in ("nDCG@10", "File in top 5", "Definition in pack", "Focus", "Trees: 2"))
    (result,) = json.loads((tmp_path / "out/results.json").read_text())["sets"]
    measures = result["systems"]["pinpack"]["overall"]["measures"]
    assert (measures["file@5"]["mean"], measures["definition_in_2000"]["mean"], result["stores"]) == (1, 1, 1)


def test_what_has_no_usable_history_is_refused(studio, tmp_path):
    git(tmp_path, "init", "empty")
    git(tmp_path, "clone", "--depth", "1", studio.as_uri(), "shallow")
    commit(tmp_path / "prose", {"a.md": "Words."}, "Write the first page")
    complaints = {
        "studio/studio": "top folder",
        "studio/steps.py": "top folder",
        "empty": "no commits",
        "shallow": "--unshallow",
        "prose": "No commit of prose makes a question",
    }
    for name, complaint in complaints.items():
        with pytest.raises(InvalidInput, match=complaint):
            history_sets(tmp_path / name)
    with pytest.raises(NotFound):
        history_sets(tmp_path / "absent")
    with pytest.raises(InvalidInput, match="number of questions"):
        history_sets(studio, questions=0)
    with pytest.raises(InvalidInput, match="the same"):
        history_sets(studio, studio)


@pytest.mark.parametrize(
    ("message", "question"),
    [
        ("Vent the kiln (#1) (#2)\n\nFixes #3, #4.\nCo-authored-by: Bo\nChange-Id: I1", "Vent the kiln"),
        ("Vent the kiln\n\nNote: see the manual\nFixes cracks", "Vent the kiln\n\nNote: see the manual\nFixes cracks"),
        ("窯の温度を修正", "窯の温度を修正"),
        ("Update kiln", None),
        ("fix: formatting in kiln.py", None),
        ("Fix formatting of dates", "Fix formatting of dates"),
        ("Some minor cleanup", None),
        ('Revert "Vent the kiln"', None),
        ("", None),
    ],
)
def test_messages_lose_their_trailers_and_trivial_ones_ask_nothing(message, question):
    assert question_of(message) == question


def test_a_language_without_a_grammar_has_definitions_too(tmp_path):
    code = b"defmodule Kiln do\n  def fire(cone) do\n    cone + 1\n  end\n\n  defp cool(), do: :ok\nend\n"
    found = definitions_in("lib/kiln.ex", code, tmp_path)
    assert [(each.symbol, each.start, each.end) for each in found] == [("fire", 2, 4), ("cool", 6, 6)]


def test_tests_inside_a_source_file_are_told_apart(tmp_path):
    code = b"fn fire() {}\n\n#[test]\nfn fires() {}\n\n#[cfg(test)]\nfn cold_kiln() {}\n"
    assert [each.symbol for each in definitions_in("src/kiln.rs", code, tmp_path) if not each.is_test] == ["fire"]
