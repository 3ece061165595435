"""Figures against their targets, and the machine that they were measured on."""

import logging
import os
import platform
import re
import sqlite3
import sys
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from pinpack.evals.report.tables import table

log = logging.getLogger("pinpack")

RATE = "chunks/s"
_PACKAGES = (
    "pinpack",
    "qdrant-edge-py",
    "onnxruntime",
    "numpy",
    "lancedb",
    "qdrant-client",
    "rank-bm25",
    "sentence-transformers",
    "torch",
)


@dataclass(frozen=True, slots=True)
class Figure:
    work: str
    unit: str
    ours: float
    peer: str | None = None
    theirs: float | None = None
    """None, although there is a `peer`, if that peer is not installed."""
    ratio: float | None = None
    ratio_is: str | None = None
    target: str | None = None
    met: bool | None = None


@dataclass(frozen=True, slots=True)
class Results:
    figures: dict[str, list[Figure]]
    """By benchmark."""
    notes: list[str]
    hardware: str
    versions: dict[str, str]
    seconds: float


def faster(work: str, unit: str, ours: float, peer: str, theirs: float | None, least: float | None = None) -> Figure:
    """A figure whose target is to be at least `least` times as fast as the peer."""
    target = None if least is None else f"≥ {least:g}"
    if theirs is None:
        return Figure(work, unit, ours, peer, ratio_is="as fast", target=target)
    ratio = ours / theirs if unit == RATE else theirs / ours
    met = None if least is None else ratio >= least
    return Figure(work, unit, ours, peer, theirs, ratio, ratio_is="as fast", target=target, met=met)


def slower(work: str, unit: str, ours: float, peer: str, theirs: float | None, most: float | None) -> Figure:
    """A figure whose target is to take at most `most` times as long as the peer."""
    target = None if most is None else f"≤ {most:g}"
    if theirs is None:
        return Figure(work, unit, ours, peer, ratio_is="as long", target=target)
    ratio = ours / theirs
    met = None if most is None else ratio <= most
    return Figure(work, unit, ours, peer, theirs, ratio, ratio_is="as long", target=target, met=met)


def peak_memory(label: str, peak_mb: float, limit_mb: int) -> Figure:
    """A figure whose target is to stay below `limit_mb`."""
    return Figure(f"Peak memory, {label}", "MB", peak_mb, target=f"< {limit_mb:,} MB", met=peak_mb < limit_mb)


def hardware() -> str:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    memory_gb = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 1e9
    return f"{_processor()}, {cores} cores, {memory_gb:.0f} GB, {platform.system()} {platform.release()}"


def _processor() -> str:
    try:
        found = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    except OSError as error:
        log.debug("The processor's name can't be read: %s", error)
        found = None
    return found[1] if found else platform.machine()


def versions() -> dict[str, str]:
    found = {"Python": platform.python_version(), "SQLite": sqlite3.sqlite_version}
    for package in _PACKAGES:
        try:
            found[package] = version(package)
        except PackageNotFoundError:
            log.debug("%s is not installed, so the report gives no version of it.", package)
    return found


def results_text(results: Results) -> str:
    rows = [["Work", "Ours", "Compared with", "Theirs", "Ratio", "Target", "Result"]]
    rows += [_cells(figure) for figures in results.figures.values() for figure in figures]
    packages = ", ".join(f"{name} {number}" for name, number in results.versions.items())
    closing = [f"Hardware: {results.hardware}.", f"Versions: {packages}.", f"The run took {results.seconds:,.0f} s."]
    return table(rows) + "\n\n" + "\n".join(f"- {line}" for line in [*results.notes, *closing])


def _cells(figure: Figure) -> list[str]:
    absent = "not installed" if figure.peer else ""
    return [
        figure.work,
        f"{_number(figure.ours)} {figure.unit}",
        figure.peer or "",
        absent if figure.theirs is None else f"{_number(figure.theirs)} {figure.unit}",
        "" if figure.ratio is None else f"{_number(figure.ratio)}× {figure.ratio_is}",
        figure.target or "",
        {True: "met", False: "missed", None: ""}[figure.met],
    ]


def _number(value: float) -> str:
    """Three significant digits, or all the digits before the point if there are more."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"
