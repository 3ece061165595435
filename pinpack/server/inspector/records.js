// Finding a record, and one record: its versions, conflicts and links.

import { call, session } from "./api.js";
import { diff } from "./diff.js";
import { el, fill } from "./dom.js";
import { linksPicture } from "./links.js";
import {
  badge, card, confirmed, empty, field, form, goTo, heading, line, loading, problem, recordFacts, recordLink, route,
  shortened, stored, submit, table, when,
} from "./parts.js";

const PAGE = 50;
const MOST_BY_KEY = 20;
const TONES = { current: "good", contested: "warn", lost: "warn" };
const status = (record) => badge(record.status, TONES[record.status]);

/** The records whose keys have the words as typed come before those that the search finds. */
async function matching(query) {
  const [byKey, byText] = await Promise.all([
    call("list_records", { key_contains: query, limit: MOST_BY_KEY }),
    call("search", { query, limit: PAGE }),
  ]);
  const all = [...byText.filter((item) => item.key === query), ...byKey.records, ...byText];
  return [...Map.groupBy(all, (record) => record.key).values()].map(([first]) => first);
}

async function listing({ query = "", after = 0 }) {
  const words = query.trim();
  const found = words ? await matching(words) : await call("records", { after_seq: Number(after), limit: PAGE });
  if (!found.length) {
    return query || after
      ? empty("No records here", "Try other words. Only current records that you may read are listed.")
      : empty("No records yet", "Add some with ", el("code", "pinpack ingest PATH"), " or ",
        el("code", "pinpack write TEXT"), ".");
  }
  return [
    el("ol.rows", found.map((record) => el("li",
      el("h3", recordLink(record.key, record.title ?? record.key), record.status === "contested" && status(record)),
      el("p", shortened(record.text, 200)),
      line(record.title && record.key, record.source, record.kind, record.author, when(record.time))))),
    !query && found.length === PAGE && el("a", { href: route("records", { after: found.at(-1).seq }) }, "Next page"),
  ];
}

function versionsCard(versions) {
  const rows = versions.toReversed().map((v) => [v.version, status(v), v.author, when(v.time), v.seq, v.reason]);
  const listed = table(["Version", "Status", "Author", "Time", "seq", "Reason"], rows);
  if (versions.length === 1) return card("Versions", listed);
  const changes = el("div");
  const redraw = () => fill(changes, diff(versions[from.selectedIndex].text, versions[to.selectedIndex].text));
  const [from, to] = [2, 1].map((back) => el("select", { onchange: redraw },
    versions.map((v) => el("option", { selected: v === versions.at(-back) }, `Version ${v.version}`))));
  redraw();
  return card("Versions", listed,
    el("div.fields", el("label", el("span", "Changes from"), from),
      el("label", el("span", "Changes to"), to)), changes);
}

function conflictsCard(versions, refresh) {
  const sides = versions.filter((v) => v.status === "contested" || ["contested", "lost"].includes(v.entered));
  const expect_version = versions.findLast((v) => v.status === "contested")?.version;
  const keep = async (key, version) => {
    try {
      await call("settle", { key, version, expect_version });
    } catch (error) {
      if (error.status !== 409) throw error;
      return refresh({ notice: error.message });
    }
    return refresh();
  };
  const settle = ({ key, version }) => confirmed("Keep this version", {
    question: `Settle on version ${version}?`,
    detail: "It is written again under your name, and the other sides become history.",
    action: () => keep(key, version),
  });
  return card("Conflicts", sides.length
    ? el("ol.rows", sides.map((side) => el("li",
      el("div.toolbar", el("h3", `Version ${side.version}, by ${side.author}`, status(side)),
        side.status === "contested" && session.mayWrite && settle(side)),
      line(side.reason), stored(side.text))))
    : empty("No conflicts", "No version of this record was contested, or lost to another."));
}

/** A caller must be on every list. */
function effectiveReaders(lists) {
  const described = ({ names, keeper, rule, made_from }) => {
    const named = [...names, keeper && !names.includes(keeper) && `its author ${keeper}`].filter(Boolean);
    const origins = [rule && `by rule ${rule}`, made_from && `as it was extracted from ${made_from}`].filter(Boolean);
    return el("div", named.join(", ") || "admins only", origins.length > 0 && el("span.quiet", ` (${origins.join(", ")})`));
  };
  if (!lists.length) return "everyone";
  return [lists.length > 1 && el("div", "Only those who are on each of these lists:"), lists.map(described)];
}

async function recordPage(name, refresh) {
  const versions = await call("history", { key: name });
  const { key } = versions[0]; // The name may have been a path or a commit's hash.
  const record = versions.findLast((v) => ["current", "contested"].includes(v.status))
    ?? versions.findLast((v) => v.status !== "lost") ?? versions.at(-1);
  const readers = effectiveReaders(await call("readers_of", { key }));
  const erase = confirmed("Erase", {
    question: "Erase this record?", tone: "danger",
    detail: `Every version of ${key} goes for good, with what was derived from it. ` +
      "If a file holds it, the next ingest brings it back.",
    action: async () => {
      await call("forget", { key });
      location.hash = "#/records";
    },
  });
  return [
    el("div.toolbar", el("h1", record.title ?? key, " ", status(record)), session.mayWrite && erase),
    el("section.card.record", stored(record.text), recordFacts(record, { Readers: readers })),
    versionsCard(versions),
    conflictsCard(versions, refresh),
    card("Links", loading(async () => linksPicture(await call("why", { key })))),
  ];
}

export async function recordsView(params, page) {
  if (params.key) return recordPage(params.key, page.refresh);
  page.onChange = "redraw";
  const go = goTo("records");
  return [
    heading("Records", "Open one for its versions, conflicts and links."),
    el("section.card.columns",
      form(go, field("Words, or a part of a key", "query", { value: params.query, type: "search" }), submit("Search")),
      form(go, field("Key", "key", { required: true }), submit("Open", "plain"))),
    el("section.card", await listing(params).catch(problem)),
  ];
}
