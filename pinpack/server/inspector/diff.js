// What changed between two texts: by line, and by word within the lines that changed.

import { el } from "./dom.js";

// The table of common lengths is quadratic. Past this, a stretch is shown as replaced whole.
const MOST_CELLS = 16_000_000;
const LINES = /[^\n]*\n|[^\n]+/g;
const WORDS = /[\p{L}\p{N}]+|[^]/gu;

/** Runs of { same } and { removed, added }, by the longest common subsequence. */
function runsOf(a, b) {
  const runs = [];
  const note = (kind, piece) => {
    if (!(kind in (runs.at(-1) ?? {}))) runs.push(kind === "same" ? { same: "" } : { removed: "", added: "" });
    runs.at(-1)[kind] += piece;
  };
  let [i, j, endA, endB] = [0, 0, a.length, b.length];
  for (; i < endA && j < endB && a[i] === b[j]; i++, j++) note("same", a[i]);
  while (endA > i && endB > j && a[endA - 1] === b[endB - 1]) endA--, endB--;
  const [start, width] = [i, endB - j + 1];
  if ((endA - i + 1) * width <= MOST_CELLS) {
    const common = new Uint16Array((endA - i + 1) * width);
    const at = (x, y) => (x - start) * width + y - start;
    for (let x = endA - 1; x >= start; x--) {
      for (let y = endB - 1; y >= start; y--) {
        common[at(x, y)] = a[x] === b[y]
          ? common[at(x + 1, y + 1)] + 1
          : Math.max(common[at(x + 1, y)], common[at(x, y + 1)]);
      }
    }
    while (i < endA && j < endB) {
      if (a[i] === b[j]) note("same", a[i++]), j++;
      else if (common[at(i + 1, j)] >= common[at(i, j + 1)]) note("removed", a[i++]);
      else note("added", b[j++]);
    }
  }
  while (i < endA) note("removed", a[i++]);
  while (j < endB) note("added", b[j++]);
  while (i < a.length) note("same", a[i++]);
  return runs;
}

/** Changes with only blanks between them read better as one: a phrase for a phrase. */
function joined(runs) {
  const result = [];
  for (const run of runs) {
    const [change, between] = [result.at(-2), result.at(-1)?.same];
    if (!run.same && change && !change.same && /^[ \t]+$/.test(between ?? "")) {
      result.pop();
      change.removed += between + run.removed;
      change.added += between + run.added;
    } else {
      result.push(run);
    }
  }
  return result;
}

function marked({ same, removed, added }) {
  const wouldTouch = removed && added && !removed.endsWith("\n");
  return [same, removed && el("del", removed), wouldTouch && el("span.gap", " "), added && el("ins", added)];
}

export function diff(before, after) {
  if (before === after) return el("p.quiet", "The texts are the same.");
  const by = (pattern, a, b) => runsOf(a.match(pattern) ?? [], b.match(pattern) ?? []);
  const runs = by(LINES, before, after).flatMap((run) => (run.same ? run : joined(by(WORDS, run.removed, run.added))));
  return el("pre.stored.diff", { tabindex: 0 }, runs.map(marked));
}
