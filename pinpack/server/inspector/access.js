// Who may do what: the rules, the API keys and the spaces.

import { call, session } from "./api.js";
import { el } from "./dom.js";
import { badge, button, card, empty, heading, needsAdmin, route, table, when } from "./parts.js";

const SELECTORS = ["key", "source", "kind", "author", "group"];
const PAGE = 100;

function rulesCard({ rule: rules }, unmatched) {
  const shown = (value) => (Array.isArray(value) ? value.join(", ") || "nobody" : value);
  const lines = (entries) => entries.map(([name, value]) => el("div", `${name}: ${shown(value)}`));
  const row = (rule, index) => {
    const selectors = Object.entries(rule).filter(([name]) => SELECTORS.includes(name));
    const effects = Object.entries(rule).filter(([name]) => !SELECTORS.includes(name));
    const isUnmatched = unmatched.some((name) => name.startsWith(`Rule ${index + 1} `));
    return [
      index + 1,
      [selectors.length ? lines(selectors) : "every record", isUnmatched && badge("matches no record", "warn")],
      lines(effects),
    ];
  };
  return card("Rules", rules.length
    ? table(["Rule", "Applies to", "Sets"], rules.map(row))
    : empty("No rules", "Set some with ", el("code", "pinpack rules FILE"), "."));
}

function keysCard(keys) {
  const row = (key) => [
    key.name, key.groups.join(", ") || "none", key.role, key.trust, key.id, when(key.created),
    key.revoked ? badge("revoked", "warn") : badge("in force", "good"),
  ];
  return card("API keys", keys.length
    ? table(["Name", "Groups", "Role", "Trust", "Id", "Made", "State"], keys.map(row))
    : empty("No keys", "Make one with ", el("code", "pinpack keys create NAME"), "."));
}

function spacesCard(spaces) {
  const open = (name) => button("Open", () => session.moveTo(name));
  return card("Spaces", spaces.length
    ? table(["Space", "Made", "Inspect"], spaces.map(({ name, created }) => [name, when(created), open(name)]))
    : empty("No other spaces", "Make one for each customer with ", el("code", "pinpack spaces create NAME"), "."),
  spaces.length === PAGE && el("a", { href: route("access", { after: spaces.at(-1).name }) }, "Next page"));
}

export async function accessView({ after }, page) {
  const title = heading("Access", "The rules, the API keys and the spaces.");
  if (!session.isAdmin) return [title, needsAdmin("rules, keys and spaces")];
  page.onChange = "compare";
  const [rules, unmatched, keys, spaces] = await Promise.all([
    call("rules"),
    call("unmatched_rules"),
    call("list_keys"),
    session.me.space === "default" && call("list_spaces", { after, limit: PAGE }),
  ]);
  return [title, rulesCard(rules, unmatched), keysCard(keys), spaces && spacesCard(spaces)];
}
