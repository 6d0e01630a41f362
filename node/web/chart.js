// Small charts.

import { h, svg } from "./dom.js";
import { whole } from "./format.js";
import { card, empty, note } from "./widgets.js";

/** The drawing is this many units high, and one unit wide for each point. */
const HEIGHT = 100;

/**
 * A card that plots `points`, each `{height, value}`, from zero up. `label` writes a value, `bars`
 * draws bars in place of a line, and `goal` is a value to mark.
 */
export function chart(title, aside, points, { label, bars = false, goal = 0 }) {
  if (points.length < 2) return card(title, null, empty("The chart starts after a few blocks."));
  const top = roundUp(Math.max(goal, ...points.map((point) => point.value)));
  const y = (value) => (HEIGHT * (1 - value / top)).toFixed(2);
  const across = (value) => `M0 ${y(value)}H${points.length}`;
  const path = (kind, d) => svg("path", { class: kind, d });
  const line = points.map(({ value }, x) => `${x + 0.5} ${y(value)}`).join("L");
  const marks = bars
    ? path(
        "bars",
        points.map(({ value }, x) => `M${x + 0.15} ${HEIGHT}V${y(value)}h0.7V${HEIGHT}z`).join(""),
      )
    : [path("area", `M0.5 ${HEIGHT}L${line}V${HEIGHT}z`), path("line", `M${line}`)];
  const tip = ({ height, value }, x) =>
    svg(
      "rect",
      { x, width: 1, height: HEIGHT },
      svg("title", {}, `Block ${whole(height)}: ${label(value)}`),
    );
  const ticks = [top, top / 2, 0];
  const drawing = svg(
    "svg",
    {
      viewBox: `0 0 ${points.length} ${HEIGHT}`,
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": `${title}: ${aside}`,
    },
    path("grid", ticks.map(across).join("")),
    marks,
    goal > 0 && path("goal", across(goal)),
    points.map(tip),
  );
  const axis = (name, texts) =>
    h(
      "div",
      { class: `axis ${name}` },
      texts.map((text) => h("span", {}, text)),
    );
  const ends = [points[0], points.at(-1)].map((point) => `#${whole(point.height)}`);
  return card(
    title,
    note(aside),
    h("div", { class: "chart" }, axis("y", ticks.map(label)), drawing, axis("x", ends)),
  );
}

/** A line small enough for a table's cell, from zero up. */
export function spark(values, label) {
  const top = Math.max(1, ...values);
  const line = values.map((value, x) => `${x} ${(HEIGHT * (1 - value / top)).toFixed(0)}`);
  return svg(
    "svg",
    {
      class: "spark",
      viewBox: `0 0 ${values.length - 1} ${HEIGHT}`,
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": label,
    },
    svg("path", { d: `M${line.join("L")}` }),
  );
}

/** The next value whose half is a round number too. */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value || 1));
  return power * ([1, 2, 3, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}
