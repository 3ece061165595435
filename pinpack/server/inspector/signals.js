// What each part of a score means. docs/ranking.md has the same in more detail.

import { el } from "./dom.js";
import { card, facts } from "./parts.js";

export const MEANINGS = {
  base: "Where every record starts from.",
  words: "It has the query's words, by BM25.",
  meaning: "Its meaning is near the query's, by the vectors.",
  meaning_root: "The same nearness, in a form that counts a little of it for more.",
  identifier: "It has an identifier of the query, such as a ticket's number.",
  title_words: "The query has words of its title.",
  leads_part: "It is the best match for one part of a long question.",
  named_author: "The query names its author.",
  named_date: "It is from a day that the query names.",
  length: "How long the record is.",
  long: "How far it is longer than a few sentences.",
  first_person: "It says “I” or “we”.",
  tells_time: "It names a time.",
  answers_when: "It names a time, and the query asks when.",
  routine: "It has only the recurring lines of a tool's output.",
  after_hit: "The message before it matches.",
  after_stronger_hit: "The message before it matches better than it does.",
  after_question: "It follows a question that matches.",
  two_after_hit: "The message two before it matches.",
  before_hit: "The message after it matches.",
  alone: "It is part of no discussion.",
  burst_size: "How long its discussion is. A burst is a stretch of a thread without a long pause.",
  burst_best: "How well the best record of its discussion matches. A record that stands alone is its own discussion.",
  burst_total: "How well its whole discussion matches.",
  burst_words: "How well any record of its discussion has the query's words.",
  long_burst: "Its discussion is a long meeting.",
  stretch: "The turns around it in a long meeting match.",
  phrase: "It has words of the query in the same order.",
  defines: "It defines a name that the query has.",
  asked_definition: "The query is little but the name that it defines.",
  name_words: "A name that it defines has words of the query.",
  mentions: "It has an identifier or an option of the query, whole.",
  calls: "It calls the name whose callers are asked for.",
  file_total: "How well its whole file matches.",
  file_meaning: "How near the best part of its file is in meaning.",
  file_size: "How long its file is.",
  file_tests: "The tests of its file match.",
  file_name: "The query has words of its file's name.",
  whole_file_name: "The query has its file's whole name.",
  folder_name: "The query has words of its folders' names.",
  named_path: "The query has its path.",
  frame_file: "A stack frame in the query is in its file.",
  frame_line: "A stack frame in the query is in these lines.",
  named_release: "It is the changelog's entry for a version that the query names.",
  commit_author: "The query names the commit's author.",
  commit_date: "The query names the commit's day.",
  asked_for: "It is of the sort that the query asks for, such as a test or a commit.",
  is_superseded: "It is in the folder of an older version.",
  is_trivial: "The commit is a merge, a bump or a typo's fix.",
  is_test: "It is a test, and the query asks for none.",
  is_example: "It is an example, and the query asks for none.",
  is_vendored: "It is vendored or generated code.",
  is_configuration: "It is configuration, and the query asks for none.",
  is_documentation: "It is documentation, and the query asks for code.",
  is_changelog: "It is a changelog, and the query asks for no release.",
  is_commit: "It is a commit, and the query asks for no history.",
  link: "A better match links to it, or names it.",
  timeline: "It is the first or the latest of what the query asks about.",
  repeat: "Its place among the matching parts of its own record.",
  freshness: "What its age takes away.",
  rules: "The weight that the rules give it.",
};

const STRONGEST = 4;
const labelOf = (name) => name.replaceAll("_", " ");
const telling = (contributions) =>
  Object.entries(contributions).filter(([name, value]) => name !== "base" && Math.abs(value) >= 0.005);

/** The size of the longest bar. */
export function scaleOf(candidates) {
  const sizes = candidates.flatMap(({ contributions }) => telling(contributions).map(([, value]) => Math.abs(value)));
  return sizes.reduce((most, size) => Math.max(most, size), 1);
}

/** `base` is no signal, and as a bar it would dwarf those that are. */
export function signals(contributions, scale) {
  const signed = (value) => `${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(2)}`;
  const row = (name, value, bar) => el("div.signal", { title: MEANINGS[name] },
    el("span", labelOf(name)), el("span.axis", bar), el("span", signed(value)));
  const bar = (value) =>
    el(value > 0 ? "i.for" : "i.against", { style: { width: `${50 * Math.abs(value) / scale}%` } });
  const rows = telling(contributions)
    .sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]))
    .map(([name, value]) => row(name, value, bar(value)));
  const weaker = rows.splice(STRONGEST);
  return [rows, el("details", el("summary", "The rest of the sum"), weaker, row("base", contributions.base ?? 0))];
}

/** The meaning of each signal that these candidates have. */
export function glossary(candidates) {
  const used = new Set(candidates.flatMap(({ contributions }) => telling(contributions).map(([name]) => name)));
  const meanings = Object.entries(MEANINGS).filter(([name]) => used.has(name) || name === "base");
  return candidates.length > 0 && card("What the signals mean",
    el("p.quiet", "Each adds to the log odds that a chunk answers the query. The best chunk's score is about 1."),
    facts(Object.fromEntries(meanings.map(([name, meaning]) => [labelOf(name), meaning]))));
}
