// The node's HTTP API.

/** One proxy may serve several nodes, each under a path, and they all share the tab's storage. */
const TOKEN_KEY = `zpu-token ${location.pathname}`;
const TIMEOUT_MS = 15_000;

/** An error reply, or with status 0 the lack of any reply. `detail` is the reply's `error`. */
export class ApiError extends Error {
  constructor(status, message, detail = {}) {
    super(message);
    this.status = status;
    this.detail = detail;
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

function request(path, signal, method = "GET") {
  const headers = token ? { authorization: `Bearer ${token}` } : {};
  return fetch(path, { method, headers, signal, cache: "no-store" });
}

/**
 * The path `v1/` followed by `parts`, each of which stays one part whatever it holds. It is
 * relative to the page, so that a proxy may add a prefix.
 */
export function pathOf(parts, query = {}) {
  const path = `v1/${parts.map(encodeURIComponent).join("/")}`;
  const given = Object.entries(query).filter(([, value]) => value !== null && value !== undefined);
  return given.length > 0 ? `${path}?${new URLSearchParams(given)}` : path;
}

export async function get(parts, query) {
  return JSON.parse(await text(pathOf(parts, query)));
}

/** Like `get`, with null for what the node does not have. */
export async function find(parts, query) {
  try {
    return await get(parts, query);
  } catch (error) {
    if (error.status === 404 || error.status === 410) return null;
    throw error;
  }
}

/** The body of the reply to a request for `path`. */
export async function text(path, method = "GET") {
  let reply;
  let body;
  try {
    reply = await request(path, AbortSignal.timeout(TIMEOUT_MS), method);
    body = await reply.text();
  } catch {
    throw new ApiError(0, "The node does not answer.");
  }
  if (!reply.ok) throw errorOf(reply, body);
  return body;
}

function errorOf(reply, body) {
  try {
    const { error } = JSON.parse(body);
    return new ApiError(reply.status, error.message, error);
  } catch {
    // Every error of the node has that shape.
    const message = `The node does not answer: a proxy in front of it gives error ${reply.status}.`;
    return new ApiError(0, message);
  }
}

/**
 * Calls `onNews` whenever events arrive, until the stream ends or `signal` aborts it.
 * `EventSource` cannot send a token.
 */
export async function watch(query, signal, onNews) {
  const reply = await request(pathOf(["events"], query), signal);
  if (!reply.ok) return;
  const reader = reply.body.getReader();
  while (!(await reader.read()).done) onNews();
}
