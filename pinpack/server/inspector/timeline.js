// Writes and packs as they happen, newest first.

import { call, session } from "./api.js";
import { el, fill } from "./dom.js";
import {
  badge, button, empty, field, form, goTo, heading, line, palette, plural, problem, recordLink, route, shortened,
  shortId, submit, when,
} from "./parts.js";

const MOST_ROWS = 300;
// A write ends the wait at once. Packs have no feed, so they show up when it runs out.
const WAIT_SECONDS = 2;
const RETRY_MS = 5000;

function writeEvent(record) {
  const verdict = { replacing: "plain", contested: "warn", lost: "warn" }[record.entered];
  return {
    id: `write ${record.seq}`, agent: record.author, seq: record.seq, time: 0,
    content: () => [
      el("div", el("h3", badge("write"), recordLink(record.key, record.title ?? record.key),
        verdict && badge(record.entered, verdict), record.status === "retired" && badge("retired")),
      el("p", shortened(record.text, 240)),
      line(`seq ${record.seq}`, record.kind, record.run && `run ${record.run}`, when(record.time))),
    ],
  };
}

function packEvent(logged, choose) {
  const { query, budget, min_seq, run } = logged.request;
  return {
    // A snapshot begins with "s" and its head_seq in hex, which places the pack among the writes.
    id: `pack ${logged.time} ${logged.id}`, agent: logged.caller, seq: parseInt(logged.snapshot.slice(1), 16),
    time: Date.parse(logged.time),
    content: () => [
      el("div", el("h3", badge("pack", "accent"), shortened(query, 160) || "No query"),
        line(`${logged.tokens} of ${plural(budget, "token")}`, plural(logged.items.length, "item"),
          min_seq !== undefined && `min_seq ${min_seq}`, run && `run ${run}`, when(logged.time), shortId(logged.id))),
      el("div.actions", el("a", { href: route("replay", { id: logged.id }) }, "Replay"),
        el("label.check", el("input", { type: "checkbox", value: logged.id, onchange: choose }), "Compare")),
    ],
  };
}

const newestFirst = (a, b) => b.seq - a.seq || b.time - a.time;

/** Rows that are there stay in place, so that an update takes nobody's focus or tick. */
function place(list, events, colourOf) {
  const ordered = [...events.values()].sort(newestFirst);
  for (const old of ordered.splice(MOST_ROWS)) {
    old.row?.remove();
    events.delete(old.id);
  }
  ordered.forEach((event, index) => {
    if (event.row) return;
    event.row = el("li.event", el("div.agent", el(`i.dot.${colourOf(event.agent)}`), event.agent), event.content());
    list.insertBefore(event.row, list.children[index] ?? null);
  });
}

async function follow({ run, agent }, { signal, refresh, position: start }, { state, show, choose }) {
  let [after_seq, wait] = [0, 0];
  while (!signal.aborted) {
    try {
      const wanted = { after_seq, run, author: agent, limit: MOST_ROWS, latest: true, wait };
      const changes = await call("changes", wanted, { signal });
      if (changes.position.erasures !== start.erasures) return refresh({ focus: false });
      const log = session.isAdmin ? await call("audit", { run, caller: agent, limit: MOST_ROWS }, { signal }) : [];
      // What an admin tried or replayed in an agent's name is not something that the agent saw.
      const packs = log.filter((logged) => !logged.viewer).map((logged) => packEvent(logged, choose));
      show([...changes.records.map(writeEvent), ...packs]);
      if (!state.querySelector(".badge")) fill(state, badge("Live", "good"));
      [after_seq, wait] = [changes.last_seq, WAIT_SECONDS];
    } catch (error) {
      if (signal.aborted) return;
      fill(state, problem(error));
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}

export function timelineView(params, page) {
  page.onChange = "nothing"; // It follows the store itself.
  const [events, colourOf, list] = [new Map(), palette(), el("ol.rows")];
  const state = el("div", { role: "status" });
  const scope = [params.agent && `by ${params.agent}`, params.run && `in the run ${params.run}`].filter(Boolean).join(" ");
  const nothing = empty(scope ? `Nothing ${scope} yet` : "Nothing has happened here yet",
    "Writes and packs appear as agents make them. Try ",
    el("code", 'pinpack write "Hello" --run demo'), ".");
  nothing.hidden = true;
  const ticked = () => [...list.querySelectorAll(":checked")].map((box) => box.value);
  const compare = button("Compare two packs", () => {
    const [newer, older] = ticked();
    goTo("compare")({ older, newer });
  });
  const choose = () => { compare.disabled = ticked().length !== 2; };
  const show = (fresh) => {
    for (const event of fresh) if (!events.has(event.id)) events.set(event.id, event);
    place(list, events, colourOf);
    nothing.hidden = events.size > 0;
    choose();
  };
  choose();
  follow(params, page, { state, show, choose }).catch((error) => fill(state, problem(error)));
  return [
    heading("Timeline", "Who wrote what, and who was given what, newest first."),
    el("section.card.columns",
      form(goTo("timeline"), field("Run", "run", { value: params.run, placeholder: "all runs" }),
        field("Agent", "agent", { value: params.agent, placeholder: "all agents" }), submit("Follow")),
      session.isAdmin && form(goTo("replay"),
        field("Any past pack, by id", "id", { required: true }), submit("Replay", "plain"))),
    el("section.card", el("div.toolbar", state,
      session.isAdmin ? compare : el("span.quiet", "Packs are listed for admin keys only.")), list, nothing),
  ];
}
