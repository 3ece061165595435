// The store's health: sources, the embedding backlog, ingest failures and the quarantine.

import { call, session } from "./api.js";
import { el } from "./dom.js";
import {
  badge, card, confirmed, empty, figures, heading, needsAdmin, number, plural, recordFacts, recordLink, route, table,
  when,
} from "./parts.js";

const PAGE = 50;
const MOST_FAILURES = 200;

function sourcesCard({ sources, records }) {
  const share = (count) => el("div.share", el("i.colour0", { style: { width: `${100 * count / records}%` } }));
  const rows = Object.entries(sources).sort((a, b) => b[1] - a[1])
    .map(([name, count]) => [name, number(count), share(count)]);
  return card("Sources", rows.length
    ? table(["Source", "Records", "Share"], rows)
    : empty("No sources yet", "Add one with ", el("code", "pinpack ingest PATH"), "."));
}

function healthCard(sources) {
  const state = ({ error, failing_since, failures }) => {
    if (error) return [badge("failing", "warn"), " since ", when(failing_since), el("div", error)];
    return failures.length ? badge(plural(failures.length, "failure"), "warn") : badge("in sync", "good");
  };
  const row = (source) => [
    source.name, source.type, state(source), source.last_success ? when(source.last_success) : "never",
    number(source.records), `${source.added} added, ${source.updated} updated, ${source.removed} removed`,
  ];
  return card("Sync", sources.length
    ? table(["Source", "Type", "State", "Last success", "Records", "Last run"], sources.map(row))
    : empty("Nothing is synced", el("code", "pinpack init"), " writes the file that names the sources to keep in sync."));
}

function backlogCard({ backlog, covered_seq, head_seq, model }) {
  return card("Embedding",
    el("p", backlog
      ? `Waiting for a vector: ${plural(backlog, "chunk")}. Until then they are found by their words alone.`
      : "Every chunk has its vector."),
    el("progress", { max: head_seq || 1, value: covered_seq, "aria-label": "Records embedded" }),
    el("p.quiet", `Embedded up to seq ${number(covered_seq)} of ${number(head_seq)}, with ${model}.`));
}

function failuresCard(failures) {
  return card("Ingest failures", failures.length
    ? [table(["Path", "Reason", "When"], failures.map(({ path, reason, time }) => [path, reason, when(time)])),
      failures.length === MOST_FAILURES && el("p.quiet", `These are the latest ${MOST_FAILURES}.`)]
    : empty("No failures", "What the latest ingest of each place could not read is listed here."));
}

async function waitingRow(record, refresh) {
  const key = record.key.slice(record.key.indexOf("/") + 1); // It waits under quarantine:AUTHOR/KEY.
  const { records } = await call("list_records", { prefix: key, order: "oldest", limit: 1 });
  // Only a key that the store already has leads to a page.
  const name = records[0]?.key === key ? recordLink(key) : key;
  const approve = async () => {
    const { won, version, reason } = await call("approve", { seq: record.seq });
    await refresh({ notice: !won && `It was let in as version ${version} of ${key}, but did not win: ${reason}.` });
  };
  const reject = () => call("reject", { seq: record.seq }).then(() => refresh());
  const unnamed = record.readers === null
    && { Readers: "none named: the key keeps its readers, and a new key is for everyone" };
  return el("li",
    el("div.record", el("pre.stored.whole", record.text), recordFacts(record, { Key: name, ...unnamed })),
    el("div.actions",
      confirmed("Approve", {
        question: "Let this write in?", action: approve,
        detail: `It becomes the next version of ${key}, by ${record.author}, and competes like any other write.`,
      }),
      confirmed("Erase", {
        question: "Erase this write?", action: reject, tone: "danger",
        detail: `What ${record.author} wrote for ${key} goes for good. The key itself stays as it is.`,
      })));
}

export async function storeView({ after = 0 }, page) {
  const title = heading("Store", "What it holds, what it could not read, and what waits for you.");
  if (!session.isAdmin) return [title, needsAdmin("sources, failures and the quarantine")];
  page.onChange = "compare";
  const [status, synced, failures, waiting] = await Promise.all([
    call("status"),
    call("sources"),
    call("ingest_failures", { limit: MOST_FAILURES }),
    call("quarantine", { after_seq: Number(after), limit: PAGE }),
  ]);
  return [
    title,
    el("section.card", figures({
      Records: number(status.records), Versions: number(status.versions), Chunks: number(status.chunks),
      "Embedding backlog": number(status.backlog), "In quarantine": number(status.quarantined),
      "Packs logged": number(status.packs),
    })),
    el("div.columns", sourcesCard(status), backlogCard(status)),
    healthCard(synced),
    failuresCard(failures),
    card("Quarantine", waiting.length
      ? el("ol.rows", await Promise.all(waiting.map((record) => waitingRow(record, page.refresh))))
      : empty("Nothing waits", "Writes by untrusted keys wait here until you approve or erase them."),
    waiting.length === PAGE && el("a", { href: route("store", { after: waiting.at(-1).seq }) }, "Next page")),
  ];
}
