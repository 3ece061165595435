"""Evidence recall against budget, one panel a set."""

import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pinpack.evals.report.results import Results, SetResult
from pinpack.evals.systems import PINPACK

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, and a marker each, so that the lines can be told apart without colour too.
_STYLES = {
    "pinpack": ("#D55E00", "o"),
    "hybrid": ("#0072B2", "s"),
    "bm25": ("#009E73", "^"),
    "dense": ("#CC79A7", "D"),
    "recent": ("#777777", "v"),
}


def plot_recall(results: Results, path: Path) -> None:
    from matplotlib.figure import Figure

    columns = math.ceil(math.sqrt(len(results.sets)))
    rows = math.ceil(len(results.sets) / columns)
    figure = Figure(figsize=(max(6.5, 4.5 * columns), 0.9 + 3.2 * rows), layout="constrained")
    for number, result in enumerate(results.sets, 1):
        _draw_panel(figure.add_subplot(rows, columns, number), result, results.budgets)
    legends = [axes.get_legend_handles_labels() for axes in figure.axes if axes.lines]
    if legends:
        lines, labels = legends[0]
        figure.legend(lines, labels, loc="outside upper center", ncols=len(labels), frameon=False)
    figure.supxlabel("Budget in tokens", fontsize="medium")
    figure.supylabel("Evidence recall, with 95% interval", fontsize="medium")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # A set's name may be in a script that the font lacks.
        figure.savefig(path, dpi=130)


def _draw_panel(axes: "Axes", result: SetResult, budgets: Sequence[int]) -> None:
    for name, system in result.systems.items():
        if f"recall_in_{budgets[0]}" not in system.overall.measures:
            continue  # No question of the set has evidence.
        colour, marker = _STYLES.get(name, (None, "x"))
        points = [system.overall.measures[f"recall_in_{budget}"] for budget in budgets]
        means = [point.mean for point in points]
        lows = [point.low for point in points]
        highs = [point.high for point in points]
        (line,) = axes.plot(budgets, means, label=name, color=colour, marker=marker, markersize=4.5, clip_on=False)
        if name == PINPACK:
            line.set(linewidth=2.4, zorder=3)
        else:
            line.set(linewidth=1.2, zorder=2)
        axes.fill_between(budgets, lows, highs, color=line.get_color(), alpha=0.1, linewidth=0)
    axes.set_title(f"{result.name} (n = {len(result.questions):,})", loc="left", parse_math=False)
    axes.set_xscale("log")
    axes.set_xticks(budgets, [f"{budget:,}" for budget in budgets])
    axes.minorticks_off()
    axes.set_ylim(0, 1)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
