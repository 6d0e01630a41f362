// The node's clock. The browser's may be wrong, so every age on the page is taken from this one.

let nodeTimeMs = 0;

/** Each refresh sets it, before anything is drawn. */
export function setClock(status) {
  nodeTimeMs = status.time_ms;
}

export function nowMs() {
  return nodeTimeMs;
}
