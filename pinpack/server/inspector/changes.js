// Noticing that the store has changed since a view was drawn.

import { call } from "./api.js";

const POLL_MS = 2000;

export const hasMoved = (then, now) =>
  ["head_seq", "erasures", "rules_version"].some((counter) => then[counter] !== now[counter]);

/** Whether drawing the view again would take something from its reader. */
export function isInUse(main) {
  const isTyping = document.activeElement?.matches("input, select")
    || [...main.querySelectorAll("input")].some((input) => input.value !== input.defaultValue);
  return isTyping || Boolean(document.querySelector("dialog")) || !getSelection().isCollapsed;
}

/** Call `onPosition` every two seconds while the tab is in view, until `signal` is aborted. */
export async function watchPosition(signal, onPosition) {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    if (signal.aborted) return;
    // A server that is away is reported by the reader's next step.
    const position = !document.hidden && await call("position").catch(() => null);
    if (position && !signal.aborted) await onPosition(position);
  }
}
