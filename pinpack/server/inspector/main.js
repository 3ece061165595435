// Signing in, choosing the view from the address, and keeping it current.

import { accessView } from "./access.js";
import { call, session } from "./api.js";
import { hasMoved, isInUse, watchPosition } from "./changes.js";
import { el, fill } from "./dom.js";
import { packView } from "./pack.js";
import { badge, button, field, form, heading, load, problem, submit } from "./parts.js";
import { recordsView } from "./records.js";
import { compareView, replayView } from "./replay.js";
import { storeView } from "./store.js";
import { timelineView } from "./timeline.js";

// Each view, and the tab that it stands under.
const VIEWS = new Map([
  ["pack", [packView, "pack"]], ["timeline", [timelineView, "timeline"]], ["replay", [replayView, "timeline"]],
  ["compare", [compareView, "timeline"]], ["records", [recordsView, "records"]], ["store", [storeView, "store"]],
  ["access", [accessView, "access"]],
]);
const COMPARE_MS = 4000;
const [main, news] = ["main", "news"].map((id) => document.getElementById(id));
let leaving = new AbortController();

function leave() {
  leaving.abort();
  leaving = new AbortController();
  for (const dialog of document.querySelectorAll("dialog")) dialog.remove();
  fill(news);
}

/** `notice` says what came of the step that has just been taken. */
async function show({ focus = true, notice } = {}) {
  if (!session.me) return;
  leave();
  const [name, query] = location.hash.slice(2).split("?");
  const [view, tab] = VIEWS.get(name) ?? VIEWS.get("pack");
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#/${tab}` ? "page" : null;
    if (link.ariaCurrent) document.title = `${link.textContent} · Pinpack`;
  }
  const page = {
    signal: leaving.signal,
    refresh: show,
    // How far the store had come when the view was drawn.
    position: null,
    // A view may say what a later write calls for: "tell", "redraw" or "nothing". One that shows more than records says
    // "compare", and is then drawn aside from time to time, to see whether it would differ.
    onChange: "tell",
    update: () => show({ focus: false }),
    // A view calls this when it has drawn a part of itself anew.
    follow(position) {
      Object.assign(page, { position, onChange: "tell" });
      fill(news);
    },
  };
  const draw = () => view(Object.fromEntries(new URLSearchParams(query)), page);
  await load(main, async () => {
    page.position = await call("position");
    const content = await draw();
    page.drawn = { at: Date.now(), text: el("div", content).textContent };
    return [notice && el("p.problem", { role: "alert" }, notice), content];
  });
  if (page.signal.aborted) return;
  if (focus) main.focus({ preventScroll: true });
  if (focus || notice) scrollTo(0, 0);
  if (page.drawn) watchPosition(page.signal, (now) => keepCurrent(page, now, { draw, notice }));
}

async function wouldDiffer({ onChange, drawn }, draw) {
  if (onChange !== "compare" || Date.now() - drawn.at < COMPARE_MS) return false;
  const content = await draw().catch(() => null);
  drawn.at = Date.now();
  return content !== null && el("div", content).textContent !== drawn.text;
}

/** Erased text leaves the page at once. Nothing else changes under the reader's hands. */
async function keepCurrent(page, now, { draw, notice }) {
  if (page.onChange === "nothing") return;
  const hasChanged = hasMoved(page.position, now) || await wouldDiffer(page, draw);
  if (!hasChanged || page.signal.aborted) return;
  const isErased = now.erasures !== page.position.erasures;
  if (isErased || (page.onChange !== "tell" && !notice && !isInUse(main))) {
    page.update();
  } else if (!news.hasChildNodes()) {
    fill(news, "The store has changed since this was shown.", button("Refresh", () => page.update()));
  }
}

function signOut() {
  session.key = null;
  session.moveTo(null);
}

function askForKey() {
  const wasRefused = Boolean(session.key);
  Object.assign(session, { key: null, me: null, tried: null });
  leave();
  fill(document.getElementById("caller"));
  const signIn = ({ key }) => {
    session.key = key.trim();
    start();
  };
  // As a load, the form overtakes the view whose call was refused.
  load(main, () => el("section.card.narrow",
    heading("Sign in", ["This store needs an API key, from ", el("code", "pinpack keys create"),
      ". It is kept in this tab only."]),
    form(signIn, field("API key", "key", { type: "password", required: true, pattern: "[ -~]+" }), submit("Sign in")),
    wasRefused && problem(new Error("That key is unknown or revoked. Copy it again, or make a new one.")),
  )).then(() => main.querySelector("input").focus());
}

async function start() {
  try {
    session.me = await call("whoami");
  } catch (error) {
    if (error.status === 401) return askForKey();
    // The space may have been dropped, or be out of the new key's reach.
    return session.space && error.status ? session.moveTo(null) : fill(main, problem(error));
  }
  const { name, role, space } = session.me;
  fill(document.getElementById("caller"),
    space !== "default" && badge(`space ${space}`, "accent"),
    session.space && button("Leave space", () => session.moveTo(null)),
    name, badge(role), session.key && button("Sign out", signOut));
  return show({ focus: false });
}

document.getElementById("skip").addEventListener("click", (event) => {
  event.preventDefault(); // The fragment names the view.
  main.focus();
});
// A link to the view that is open changes no address, and should draw it again.
document.addEventListener("click", (event) => {
  if (event.target.closest("a")?.getAttribute("href") === location.hash) show();
});
addEventListener("hashchange", () => show());
addEventListener("pinpack-unauthorized", () => session.me && askForKey());
start();
