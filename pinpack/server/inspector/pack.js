// Try a pack.

import { call, session, viewingAs } from "./api.js";
import { el } from "./dom.js";
import { explained } from "./explained.js";
import { empty, field, form, heading, load, submit } from "./parts.js";

const LISTS = ["keys", "exclude_keys", "exclude_kinds", "exclude_sources"];
const listOf = (text) => text.split(",").map((name) => name.trim()).filter(Boolean);

async function tryPack(values) {
  const { agent, groups = "", budget, min_seq, ...rest } = values;
  if (groups && !agent) throw new Error("Groups belong to an agent. Name the agent too.");
  const headers = viewingAs(agent, listOf(groups));
  const request = { ...rest, budget: Number(budget), min_seq: min_seq && Number(min_seq), explain: true };
  for (const name of LISTS) request[name] &&= listOf(request[name]);
  const pack = await call("pack", request, { headers });
  session.tried = { values, pack };
  return explained(pack, request.budget);
}

export function packView() {
  const { values = { budget: 2000 }, pack } = session.tried ?? {};
  const input = (label, name, attributes) => field(label, name, { value: values[name], ...attributes });
  const result = el("div.stack", pack ? explained(pack, Number(values.budget)) : empty("Ask what an agent would ask",
    "You will see where the tokens went, why each item is there, and what nearly made it."));
  return [
    heading("Try a pack", "What an agent would get for a question, and why."),
    el("section.card", form((given) => load(result, () => tryPack(given)),
      el("div.query", input("Query", "query", { placeholder: "What do we know about…" }), submit("Pack")),
      input("Budget", "budget", { type: "number", min: 1, required: true }),
      input("Run", "run", { placeholder: "any" }),
      input("Pin from (min_seq)", "min_seq", { type: "number", min: 0, placeholder: "no pins" }),
      input("As of (as_of)", "as_of", { placeholder: "now, or YYYY-MM-DD" }),
      input("Only keys or paths", "keys", { placeholder: "src/**, *.md" }),
      input("Not keys or paths", "exclude_keys", { placeholder: "tests/" }),
      input("Not kinds", "exclude_kinds", { placeholder: "commit, mail" }),
      input("Not sources", "exclude_sources", { placeholder: "comma-separated" }),
      session.isAdmin && [
        input("As this agent", "agent", { placeholder: "yourself" }),
        input("In groups", "groups", { placeholder: "comma-separated" }),
      ])),
    result,
  ];
}
