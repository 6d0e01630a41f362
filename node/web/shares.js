// Drawings of shares of a whole.

import { h, svg } from "./dom.js";
import { percent } from "./format.js";

/** This many of the largest shares have a colour of their own. */
export const COLOURS = 8;

function colourOf(rank) {
  return rank < COLOURS ? `colour-${rank}` : "colour-rest";
}

/** A ring of `parts`, each `{name, share}` and the largest first. The rest of the whole is grey. */
export function ring(parts, { label, figure, caption }) {
  const coloured = parts.slice(0, COLOURS);
  const rest = 1 - coloured.reduce((sum, part) => sum + part.share, 0);
  const all = rest > 1e-9 ? [...coloured, { name: "All others", share: rest }] : coloured;
  const arcs = [];
  let start = 0;
  for (const [rank, { name, share }] of all.entries()) {
    const attributes = {
      class: colourOf(rank < coloured.length ? rank : COLOURS),
      r: 42,
      pathLength: 1,
      "stroke-dasharray": `${share} 1`,
      "stroke-dashoffset": -start,
    };
    arcs.push(svg("circle", attributes, svg("title", {}, `${name}: ${percent(share)}`)));
    start += share;
  }
  return h(
    "div",
    { class: "ring" },
    svg("svg", { viewBox: "-50 -50 100 100", role: "img", "aria-label": label }, arcs),
    h("p", {}, h("b", {}, figure), h("small", { class: "muted" }, caption)),
  );
}

/** A share as a figure, and as a bar in the colour that its rank has in the ring. */
export function shareBar(share, rank) {
  const bar = svg(
    "svg",
    { class: `share ${colourOf(rank)}`, "aria-hidden": "true" },
    svg("rect", { class: "track", width: "100%", height: "100%", rx: 4 }),
    svg("rect", { width: `${Math.max(100 * share, 2)}%`, height: "100%", rx: 4 }),
  );
  return [h("span", { class: "percent" }, percent(share)), bar];
}
