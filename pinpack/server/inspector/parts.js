// Small pieces that the views share.

import { session } from "./api.js";
import { el, fill } from "./dom.js";

const COLOURS = 8;
const LONG_CHARS = 600;

export const number = (value) => value.toLocaleString("en");
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const when = (time) => el("time", { datetime: time }, `${time.slice(0, 10)} ${time.slice(11, 16)} UTC`);
export const badge = (text, tone = "plain") => el(`span.badge.${tone}`, text);
export const empty = (title, ...hint) => el("div.empty", el("strong", title), el("p", hint));
export const problem = (error) => el("p.problem", { role: "alert" }, error.message);
export const card = (title, ...children) => el("section.card", el("h2", title), children);
export const button = (label, onclick, tone = "plain") => el(`button.${tone}`, { type: "button", onclick }, label);
export const submit = (label, tone = "primary") => el(`button.${tone}`, { type: "submit" }, label);
export const route = (view, params) => `#/${view}?${new URLSearchParams(params)}`;
export const shortId = (id) => id.slice(0, 12);
export const heading = (title, lead) => el("div.heading", el("h1", title), el("p", lead));
export const line = (...parts) => el("p.meta", parts.filter(Boolean).map((part) => el("span", part)));

export const goTo = (view) => (params) => {
  const address = route(view, params);
  if (address === location.hash) dispatchEvent(new Event("hashchange"));
  else location.hash = address;
};

/** A write that waits in quarantine has no page of its own for an admin, who reviews it in the Store view. */
export function recordLink(key, label = key) {
  const isWaiting = session.isAdmin && key.startsWith("quarantine:");
  return el("a.key", { href: isWaiting ? route("store") : route("records", { key }) }, label);
}

/** A mark for an item or a record that is not simply current. */
export const statusBadge = ({ status }) => status !== "current" && badge(status, "warn");

export function needsAdmin(what) {
  return empty("This needs an admin key", `Only admins see ${what}. Make a key with `,
    el("code", "pinpack keys create NAME --role admin"), ".");
}

export function shortened(text, chars) {
  const flat = text.slice(0, 4 * chars).replace(/\s+/g, " ").trim();
  return flat.length > chars ? `${flat.slice(0, chars - 1)}…` : flat;
}

/** Gives each name the next colour, as a class. */
export function palette() {
  const taken = new Map();
  return (name) => taken.get(name) ?? taken.set(name, `colour${taken.size % COLOURS}`).get(name);
}

/** A long text scrolls, so the keyboard must be able to reach it. */
export function stored(text) {
  return el("pre.stored", { tabindex: text.length > LONG_CHARS || text.split("\n").length > 10 ? 0 : null }, text);
}

export function webLink(url) {
  if (!url) return null;
  return /^https?:\/\//i.test(url) ? el("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, url) : url;
}

export function field(label, name, attributes = {}) {
  return el("label", el("span", label), el("input", { name, autocomplete: "off", ...attributes }));
}

/** `onsubmit` gets the fields that are filled in. */
export function form(onsubmit, ...children) {
  const node = el("form.fields", children);
  node.addEventListener("submit", (event) => {
    event.preventDefault();
    onsubmit(Object.fromEntries([...new FormData(node)].filter(([, value]) => value !== "")));
  });
  return node;
}

/** On a narrow screen each row becomes a list, in which a cell shows its `data-label`. */
export function table(headings, rows) {
  const cell = (content, column) => el("td", { "data-label": headings[column] }, el("div", content));
  return el("div.scroll", el("table",
    el("thead", el("tr", headings.map((text) => el("th", { scope: "col" }, text)))),
    el("tbody", rows.map((cells) => el("tr", cells.map(cell))))));
}

export function facts(pairs) {
  const given = Object.entries(pairs).filter(([, value]) => value);
  return el("dl.facts", given.map(([name, value]) => [el("dt", name), el("dd", value)]));
}

export function figures(pairs) {
  return el("dl.figures", Object.entries(pairs).map(([name, value]) => el("div", el("dt", name), el("dd", value))));
}

/** A record's fields. `more` adds to them or overrides them. */
export function recordFacts(record, more = {}) {
  return facts({
    Key: record.key, Title: record.title, Author: record.author, Time: when(record.time), Kind: record.kind,
    Source: record.source, Run: record.run, Thread: record.thread, URL: webLink(record.url),
    Readers: record.readers && (record.readers.join(", ") || "its author only"),
    "Valid until": record.valid_until && when(record.valid_until), Standing: record.standing && "yes",
    Replaces: record.replaces.length > 0 && record.replaces.map((key) => el("div", recordLink(key))),
    ...more,
  });
}

const latestLoad = new WeakMap();

/** Fill `node` with what `make` resolves to, or with why it failed. A later load overtakes an earlier one. */
export async function load(node, make) {
  const mine = Symbol();
  latestLoad.set(node, mine);
  node.setAttribute("aria-busy", "true");
  let content;
  try {
    content = await make();
  } catch (error) {
    content = problem(error);
  }
  if (latestLoad.get(node) === mine) fill(node, content).removeAttribute("aria-busy");
}

export function loading(make) {
  const node = el("div.stack");
  load(node, make);
  return node;
}

/** A button whose `action` runs only after a confirmation. A refusal is shown in the dialog. */
export function confirmed(label, { question, detail, action, tone = "primary" }) {
  const ask = () => {
    const outcome = el("div");
    const go = button(label, () => load(outcome, async () => {
      go.disabled = true;
      try {
        await action();
      } finally {
        go.disabled = false;
      }
      dialog.close();
    }), tone);
    const dialog = el("dialog", { "aria-labelledby": "question", onclose: () => dialog.remove() },
      el("h2", { id: "question" }, question), el("p", detail), outcome,
      el("div.actions", button("Cancel", () => dialog.close()), go));
    document.body.append(dialog);
    dialog.showModal();
  };
  return button(label, ask, tone === "danger" ? "wary" : "plain");
}
