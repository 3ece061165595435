// Why a pack lacks a record.

import { call } from "./api.js";
import { el } from "./dom.js";
import { badge, card, field, form, load, recordLink, route, submit } from "./parts.js";
import { scaleOf, signals } from "./signals.js";

const CAUSES = {
  in_pack: "in the pack", written_later: "written later", quarantine: "in quarantine", readers: "not a reader",
  rule: "barred by a rule", shown_earlier: "shown earlier", expired: "expired", outdated: "outdated",
  other_run: "another run's", weight: "weight 0", filter: "filtered out", no_query: "no query",
  no_vector: "no vector yet", weak_match: "weak match", repeat: "a repeat", no_room: "no room", unknown: "can't tell",
};

function answered({ key, version, cause, reason, notes, candidate }) {
  const name = cause === "quarantine" ? el("a.key", { href: route("store") }, key) : recordLink(key);
  return el("div.answer",
    el("div",
      el("h3", name, el("span.quiet", `version ${version}`), badge(CAUSES[cause], cause === "in_pack" ? "good" : "warn")),
      el("p", reason), notes.map((note) => el("p.quiet", note))),
    candidate && el("div.score", signals(candidate.contributions, scaleOf([candidate]))));
}

// The key outlasts its card, which is made anew with each pack.
let typedKey = "";

export function whyNotCard(packId) {
  const answer = el("div", { "aria-live": "polite" });
  const ask = ({ missing, version }) => load(answer, async () =>
    answered(await call("why_not", { pack_id: packId, key: missing.trim(), version: version && Number(version) })));
  return card("Why is a record not in this pack?",
    form(ask,
      field("Its key or path", "missing", {
        required: true, placeholder: "billing/retry-limit, or pay.py", value: typedKey,
        oninput: (event) => { typedKey = event.target.value; },
      }),
      field("Version", "version", { type: "number", min: 1, placeholder: "the current one" }),
      submit("Why not?", "plain")),
    answer);
}
