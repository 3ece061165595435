// Try a pack.

import { call, session, viewingAs } from "./api.js";
import { el } from "./dom.js";
import { explained } from "./explained.js";
import { empty, field, form, heading, load, submit } from "./parts.js";

const LISTS = ["keys", "exclude_keys", "exclude_kinds", "exclude_sources"];
const listOf = (text) => text.split(",").map((name) => name.trim()).filter(Boolean);
const inGroups = (groups) => (groups.length ? `in the groups ${groups.join(", ")}` : "in no group");

/** Unless groups are given, an agent has those of its API key. */
async function callerFor(agent, givenGroups) {
  if (givenGroups.length && !agent) throw new Error("Groups belong to an agent. Name the agent too.");
  if (!agent) return { headers: {} };
  const as = (groups, origin) => ({ headers: viewingAs(agent, groups), told: `As ${agent}, ${inGroups(groups)}${origin}.` });
  if (givenGroups.length) return as(givenGroups, "");
  const keys = (await call("list_keys")).filter((key) => key.name === agent && !key.revoked);
  if (!keys.length) return as([], ": no API key in force has this name");
  const rights = new Set(keys.map((key) => (key.role === "admin" ? "as an admin" : inGroups(key.groups.toSorted()))));
  if (rights.size > 1) throw new Error(`${agent} has keys that differ: ${[...rights].join("; ")}. Name the groups.`);
  if (keys[0].role === "admin") return { headers: {}, told: `${agent} is an admin, so this was asked as yourself.` };
  return as(keys[0].groups, ", as its API key has it");
}

async function tryPack(values) {
  const { agent = "", groups = "", budget, min_seq, ...rest } = values;
  const { headers, told } = await callerFor(agent.trim(), listOf(groups));
  const request = { ...rest, budget: Number(budget), min_seq: min_seq && Number(min_seq), explain: true };
  for (const name of LISTS) request[name] &&= listOf(request[name]);
  const pack = await call("pack", request, { headers });
  return [told && el("p.quiet", told), explained(pack, request.budget, pack.id)];
}

export function packView(params, page) {
  const values = session.tried ?? { budget: 2000 };
  const input = (label, name, attributes) => field(label, name, { value: values[name], ...attributes });
  const result = el("div.stack", empty("Ask what an agent would ask",
    "You will see where the tokens went, why each item is there, and why any other record is not."));
  const ask = (given) => load(result, async () => {
    session.tried = given;
    page.follow(await call("position"));
    return tryPack(given);
  });
  // A change to the store asks for the pack again, and leaves the form as it is.
  Object.assign(page, { onChange: "nothing", update: () => ask(session.tried) });
  if (session.tried) page.update();
  return [
    heading("Try a pack", "What an agent would get for a question, and why."),
    el("section.card", form(ask,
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
        input("In groups", "groups", { placeholder: "those of its key" }),
      ])),
    result,
  ];
}
