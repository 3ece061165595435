// The public HTTP API. The key lives in this tab's sessionStorage, and travels only in a header.

const [KEY, SPACE] = ["pinpack-key", "pinpack-space"];
const keep = (name, value) => (value ? sessionStorage.setItem(name, value) : sessionStorage.removeItem(name));

export const session = {
  me: null,
  // What was last typed into "Try a pack", so that Back from a record asks for that pack again.
  tried: null,
  get key() { return sessionStorage.getItem(KEY); },
  set key(secret) { keep(KEY, secret); },
  // The space that an admin of the whole store has opened.
  get space() { return sessionStorage.getItem(SPACE); },
  moveTo(space) {
    keep(SPACE, space);
    location.reload();
  },
  get isAdmin() { return this.me.role === "admin"; },
  get mayWrite() { return this.me.role !== "read"; },
};

export async function call(name, args = {}, { headers = {}, signal } = {}) {
  const authorization = session.key ? { Authorization: `Bearer ${session.key}` } : {};
  const space = session.space ? { "Pinpack-Space": encodeURIComponent(session.space) } : {};
  let response;
  try {
    response = await fetch(`v1/${name}`, {
      method: "POST",
      headers: { "Content-Type": "application/json", ...authorization, ...space, ...headers },
      body: JSON.stringify(args),
      signal,
    });
  } catch (error) {
    throw signal?.aborted ? error : new Error("The server doesn't answer. Check that `pinpack serve` runs.");
  }
  if (response.ok) return response.json();
  if (response.status === 401) dispatchEvent(new Event("pinpack-unauthorized"));
  const problem = await response.json().catch(() => ({}));
  const message = problem.detail ?? `The server answered ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status });
}

export function viewingAs(name, groups) {
  if (!name) return {};
  return { "Pinpack-View-As": encodeURIComponent(name), "Pinpack-Groups": groups.map(encodeURIComponent).join(",") };
}
