"""The files that a run leaves: its JSON, its tables, its plot, and TREC files for other tools."""

import logging
import re
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import quote

import msgspec

from pinpack.core.errors import install_advice
from pinpack.evals.datasets.files import at
from pinpack.evals.report.plot import plot_recall
from pinpack.evals.report.results import Results, SetResult
from pinpack.evals.report.tables import results_text

log = logging.getLogger("pinpack")


def prepare(folder: Path) -> None:
    """Check that the outputs can be written. Call this before a run too, so that a mistake doesn't cost the run."""
    with at(folder):
        (folder / "trec").mkdir(parents=True, exist_ok=True)


def write_outputs(results: Results, folder: Path) -> None:
    prepare(folder)
    with at(folder):
        (folder / "results.json").write_bytes(msgspec.json.encode(results) + b"\n")
        (folder / "results.md").write_text(results_text(results, by_kind=True) + "\n", "utf-8")
        for result in results.sets:
            (folder / "trec" / f"{result.name}.qrels").write_text(_trec_qrels(result), "utf-8")
            for system in result.systems:
                (folder / "trec" / f"{result.name}.{system}.run").write_text(_trec_run(result, system), "utf-8")
        if find_spec("matplotlib"):
            plot_recall(results, folder / "recall.png")
        else:
            log.warning("The plot is left out, since it needs the extra evals. %s", install_advice("evals"))


def _trec_qrels(result: SetResult) -> str:
    lines = []
    for question in result.questions:
        for key, grade in question.evidence.items():
            lines.append(f"{_word(question.id)} 0 {_word(key)} {grade}\n")
    return "".join(lines)


def _trec_run(result: SetResult, system: str) -> str:
    # trec_eval sorts by score, and breaks ties its own way. So the score is made from the rank.
    lines = []
    for question_id, outcome in result.systems[system].outcomes.items():
        for rank, key in enumerate(outcome.ranking, 1):
            lines.append(f"{_word(question_id)} Q0 {_word(key)} {rank} {1 / rank:.6f} {system}\n")
    return "".join(lines)


def _word(name: str) -> str:
    """Escape white space, at which TREC's columns end."""
    return re.sub(r"[\s%]", lambda found: quote(found[0]), name)
