// A pack with its explanation: where the tokens went, each item's provenance and score, and the near misses.

import { el } from "./dom.js";
import {
  badge, card, empty, line, number, palette, plural, recordLink, shortened, statusBadge, stored, webLink, when,
} from "./parts.js";
import { glossary, scaleOf, signals } from "./signals.js";
import { whyNotCard } from "./why_not.js";

const NEAR_MISSES = 12;

function spending(pack, colourOf) {
  const shares = new Map();
  for (const { section, source, tokens } of pack.items) {
    const id = `${section} ${source}`;
    if (!shares.has(id)) shares.set(id, { section, source, tokens: 0, colour: colourOf(id) });
    shares.get(id).tokens += tokens;
  }
  const frame = pack.items.reduce((rest, item) => rest - item.tokens, pack.tokens);
  return [...shares.values(), { section: "frame", source: "header and notices", tokens: frame, colour: "frame" }];
}

function tokenBar(pack, budget, id, colourOf) {
  const unused = { section: "unused", tokens: Math.max(0, budget - pack.tokens), colour: "unused" };
  const sections = [...Map.groupBy([...spending(pack, colourOf), unused], (share) => share.section)];
  const total = (shares) => shares.reduce((sum, share) => sum + share.tokens, 0);
  return card(`${number(pack.tokens)} of ${plural(budget, "token")}`,
    el("div.bar", { "aria-hidden": "true" }, sections.map(([, shares]) => total(shares) > 0 &&
      el("div", { style: { flexGrow: total(shares) } }, shares.map(({ source, tokens, colour }) =>
        el(`span.${colour}`, { title: source, style: { flexGrow: tokens } }))))),
    el("ul.legend", sections.map(([section, shares]) => el("li",
      el("h3", section, " ", el("b", number(total(shares)))),
      shares.map(({ source, tokens, colour }) => source &&
        el("div", el(`i.dot.${colour}`), source, " ", el("span.quiet", number(tokens))))))),
    line(`head_seq ${pack.head_seq}`, `covered_seq ${pack.covered_seq}`, `pack ${id}`,
      pack.degraded && badge("degraded recall", "warn"), !pack.exact && badge("approximate search", "warn"),
      !pack.complete && badge(`more pins follow from ${pack.next_min_seq}`, "warn")),
    pack.notices.map((notice) => el("p", badge("notice", "warn"), " ", notice.text)));
}

export function provenance(item) {
  return line(item.source, item.kind, item.author, when(item.time), item.locator, `version ${item.version}`,
    `seq ${item.seq}`, webLink(item.url));
}

const WITHOUT_SCORE = {
  pinned: "Pinned: written at or after min_seq, so it is here whatever the query.",
  standing: "Standing: it leads every pack that it applies to.",
  recalled: "It came with another version of its record, or follows up an earlier pack.",
};

/** An item can join several chunks of its record; the best of them speaks for it. */
function candidateOf(item, candidates) {
  const kept = candidates.filter((candidate) => candidate.kept && candidate.seq === item.seq);
  return kept.find(({ text }) => item.text.includes(text.trim()) || text.includes(item.text)) ?? kept[0];
}

function itemRow(item, candidate, scale, colourOf) {
  return el("li.item",
    el("div",
      el("h3", el("span.citation", `[${item.citation}]`), recordLink(item.key, item.title ?? item.key),
        el("span.badge.plain", el(`i.dot.${colourOf(`${item.section} ${item.source}`)}`), item.section),
        statusBadge(item), el("span.quiet", plural(item.tokens, "token"))),
      provenance(item), stored(item.text)),
    el("div.score", candidate
      ? [el("h4", `Score ${candidate.score.toFixed(2)}`, el("span.quiet", candidate.reason)),
        signals(candidate.contributions, scale)]
      : el("p.quiet", WITHOUT_SCORE[item.section])));
}

function missRow(miss, scale) {
  return el("li.item",
    el("div", el("h3", recordLink(miss.key), badge(miss.reason, "warn")),
      line(miss.source, `seq ${miss.seq}`, `chunk ${miss.position + 1}`), stored(shortened(miss.text, 320))),
    el("div.score", el("h4", `Score ${miss.score.toFixed(2)}`), signals(miss.contributions, scale)));
}

/** `id` is that of the pack's entry in the log. A replay that differs from it has another. */
export function explained(pack, budget, id) {
  const colourOf = palette();
  const candidates = pack.explanation;
  const leading = new Set(pack.items.filter((item) => item.section !== "recalled").map((item) => item.seq));
  const dropped = candidates.filter((candidate) => !candidate.kept && !leading.has(candidate.seq));
  const scale = scaleOf(candidates);
  const misses = (some) => el("ol.rows", some.map((miss) => missRow(miss, scale)));
  const rest = el("details", el("summary", `${number(dropped.length - NEAR_MISSES)} more`));
  rest.addEventListener("toggle", () => rest.append(misses(dropped.slice(NEAR_MISSES))), { once: true });
  return [
    tokenBar(pack, budget, id, colourOf),
    whyNotCard(id),
    card(`In the pack: ${plural(pack.items.length, "item")}`,
      pack.items.length
        ? el("ol.rows", pack.items.map((item) => itemRow(item, candidateOf(item, candidates), scale, colourOf)))
        : empty("Nothing is in this pack",
          "Nothing that this caller may read bears on the query, or none of it fits."),
      el("details", el("summary", "The text, as the agent gets it"), stored(pack.text))),
    card("Near misses", dropped.length
      ? [misses(dropped.slice(0, NEAR_MISSES)), dropped.length > NEAR_MISSES && rest]
      : empty("Nothing was dropped", "For any other record, ask above why it is not in this pack.")),
    glossary(candidates),
  ];
}
