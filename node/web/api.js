// The node's HTTP API.

/** One proxy may serve several nodes, each under a path, and they all share the tab's storage. */
const TOKEN_KEY = `zpu-token ${location.pathname}`;
const TIMEOUT_MS = 15_000;

/** An error reply, or with status 0 the lack of any reply. */
export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

let token = null;
try {
  token = sessionStorage.getItem(TOKEN_KEY);
} catch {
  // The browser blocks storage, so a token lasts until the page is loaded again.
}

export function hasToken() {
  return token !== null;
}

export function setToken(typed) {
  token = typed;
  try {
    sessionStorage.setItem(TOKEN_KEY, typed);
  } catch {
    // As above.
  }
}

function request(path, signal) {
  const headers = token ? { authorization: `Bearer ${token}` } : {};
  return fetch(path, { headers, signal, cache: "no-store" });
}

/** Gets `/v1/` followed by `parts`, each of which stays one part whatever it holds. */
export async function get(parts, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== null && value !== undefined);
  const path = parts.map(encodeURIComponent).join("/");
  return JSON.parse(await text(`v1/${path}?${new URLSearchParams(given)}`));
}

/** Gets the body at `path`, which is relative to the page so that a proxy may add a prefix. */
export async function text(path) {
  let reply, body, error;
  try {
    reply = await request(path, AbortSignal.timeout(TIMEOUT_MS));
    body = await reply.text();
    // A proxy's own error page is not JSON.
    error = !reply.ok && JSON.parse(body).error;
  } catch {
    throw new ApiError(0, "The node does not answer.");
  }
  if (!reply.ok) throw new ApiError(reply.status, error?.message ?? reply.statusText);
  return body;
}

/** Like `get`, with null for what the node does not have. */
export async function find(parts, query) {
  try {
    return await get(parts, query);
  } catch (error) {
    if (error.status === 404) return null;
    throw error;
  }
}

/**
 * Calls `onNews` whenever events arrive, until the stream ends or `signal` aborts it.
 * `EventSource` cannot send a token.
 */
export async function watch(signal, onNews) {
  const reply = await request("v1/events", signal);
  if (!reply.ok) return;
  const reader = reply.body.getReader();
  while (!(await reader.read()).done) onNews();
}
