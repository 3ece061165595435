// A past pack again, and two of them compared.

import { call, session } from "./api.js";
import { diff } from "./diff.js";
import { el } from "./dom.js";
import { explained, provenance } from "./explained.js";
import {
  card, empty, facts, heading, needsAdmin, number, recordLink, route, shortId, statusBadge, stored, table, when,
} from "./parts.js";

const ERASED = "[erased]";
const MOST_RECORDS = 50;

/** The log's entry, and the pack as it is made from that now. */
async function replayed(id, explain = false) {
  const [logged] = await call("audit", { pack_id: id });
  const pack = await call("replay", { pack_id: logged.id, explain });
  return { logged, pack, isExact: pack.id === logged.id };
}

function whyItDiffers({ request }) {
  return request.query === ERASED
    ? "an erasure has since blanked its query, so what it recalled can't be found again."
    : "something was erased or revoked since, the agent counted tokens in its own way, or another release made it.";
}

function requestCard(logged) {
  const { query, after, ...others } = logged.request;
  const shown = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  return card("The request", facts({
    Agent: logged.is_owner ? `${logged.caller} (an admin, who may read everything)` : logged.caller,
    Groups: logged.groups.join(", ") || "none",
    "Asked by": logged.viewer && `${logged.viewer}, in the agent's name`,
    Time: when(logged.time),
    Query: query || "none",
    ...Object.fromEntries(Object.entries(others).map(([name, value]) => [name, shown(value)])),
    after: after && el("a", { href: route("replay", { id: after }) }, shortId(after)),
    conversation: logged.conversation,
    snapshot: logged.snapshot,
  }));
}

export async function replayView({ id }) {
  if (!session.isAdmin) return needsAdmin("past packs");
  const { logged, pack, isExact } = await replayed(id, true);
  return [
    heading("Replay", "The pack as its agent got it, less what has since been erased or revoked."),
    !isExact && el("p.problem", `This differs from what the agent got: ${whyItDiffers(logged)}`),
    requestCard(logged),
    explained(pack, logged.request.budget, logged.id),
  ];
}

function itemsCard(title, items, nothing) {
  const row = (item) => (item.key
    ? el("li", el("h3", recordLink(item.key, item.title ?? item.key), statusBadge(item)), provenance(item), stored(item.text))
    : el("li", `The record at seq ${item.seq} has been erased.`));
  return card(title, items.length ? el("ol.rows", items.map(row)) : empty("Nothing", nothing));
}

function onlyInText(title, { pack }, { pack: other }) {
  const identity = (item) => `${item.seq} ${item.text}`;
  const shared = new Set(other.items.map(identity));
  return itemsCard(title, pack.items.filter((item) => !shared.has(identity(item))), "The other pack has all of its items.");
}

/** The log names each item's record, also when the pack's text can't be made again. */
async function onlyInLog(title, { logged }, { logged: other }) {
  const seqsOf = ({ items }) => new Set(items.map((item) => item.seq));
  const seqs = [...seqsOf(logged).difference(seqsOf(other))];
  const recordAt = async (seq) => {
    const { records: [record] } = await call("changes", { after_seq: seq - 1, limit: 1 });
    return record?.seq === seq ? record : { seq };
  };
  const records = await Promise.all(seqs.slice(0, MOST_RECORDS).map(recordAt));
  const counted = seqs.length > MOST_RECORDS ? `${title} (${MOST_RECORDS} of ${number(seqs.length)})` : title;
  return itemsCard(counted, records, "The other pack drew on all of its records.");
}

export async function compareView({ older, newer }) {
  if (!session.isAdmin) return needsAdmin("past packs");
  const [before, after] = await Promise.all([older, newer].map((id) => replayed(id)));
  const both = Object.entries({ Older: before, Newer: after });
  const isExact = before.isExact && after.isExact;
  const onlyIn = isExact ? onlyInText : onlyInLog;
  const summary = ([name, { logged, pack }]) => [
    name, el("a", { href: route("replay", { id: logged.id }) }, shortId(logged.id)), logged.caller, logged.request.query,
    number(logged.tokens), logged.items.length, pack.head_seq,
  ];
  return [
    heading("Two packs compared", "What one was given and the other was not."),
    both.map(([name, side]) => !side.isExact && el("p.problem",
      `The ${name.toLowerCase()} pack can't be made again as it was: ${whyItDiffers(side.logged)} `,
      "Whole records are compared here, from the log, and not the packs' texts.")),
    el("section.card", table(["Pack", "Id", "Agent", "Query", "Tokens", "Items", "head_seq"], both.map(summary))),
    el("div.columns", await onlyIn("Only in the older", before, after), await onlyIn("Only in the newer", after, before)),
    isExact && card("The text, from older to newer", diff(before.pack.text, after.pack.text)),
  ];
}
