// Charts of a figure over blocks or over time.

import { h, svg } from "./dom.js";
import { brief } from "./format.js";
import { card, empty, note } from "./widgets.js";

/** The drawing is this many units high, and one unit wide for each point. */
const HEIGHT = 100;

/**
 * A card that plots `points` from zero up. Each is `{tick, name, value}`: its text on the axis, its
 * name when pointed at, and a number, or null for a gap.
 *
 * `label` writes a value for the axis, and `describe` for the reader who points at it. `hasBars`
 * draws bars in place of a line, `goal` is a value to mark, `isWhole` says that the values are
 * counts, `isZoomed` starts the axis near the lowest value, and `isLarge` gives it more
 * room.
 */
export function chart(points, options) {
  const { title, aside, label = brief, describe = label, hasBars, goal = 0, isLarge } = options;
  const values = points.map((point) => point.value).filter((value) => value !== null);
  if (points.length < 2 || values.length === 0) {
    return card(title, null, empty(options.ifNone ?? "The chart starts after a few blocks."));
  }
  const highest = Math.max(goal, ...values);
  const bottom = options.isZoomed ? roundDown(Math.min(...values), highest) : 0;
  const extent = roundUp(highest - bottom, options.isWhole);
  const y = (value) => (HEIGHT * (1 - (value - bottom) / extent)).toFixed(2);
  const level = (value) => `M0 ${y(value)}H${points.length}`;
  const levels = [bottom + extent, bottom + extent / 2, bottom];
  const drawing = svg(
    "svg",
    {
      viewBox: `0 0 ${points.length} ${HEIGHT}`,
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": `${title}, from ${points[0].name} to ${points.at(-1).name}. The last value is ${describe(values.at(-1))}.`,
    },
    path("grid", levels.map(level).join("")),
    hasBars ? bars(points, y) : lines(points, y),
    goal > 0 && path("goal", level(goal)),
  );
  const tips = points.map(({ name, value }, x) =>
    h("i", {
      class: x < points.length / 2 ? "tip" : "tip flipped",
      "data-tip": `${name}\n${value === null ? "no figure" : describe(value)}`,
    }),
  );
  const plot = h("div", { class: "plot" }, drawing, h("div", { class: "tips" }, tips));
  const marked = isLarge && points.length > 2 ? [0, Math.floor(points.length / 2), -1] : [0, -1];
  const ticks = marked.map((index) => points.at(index).tick);
  const style = isLarge ? "chart large" : "chart";
  return card(
    title,
    note(aside),
    h("div", { class: style }, axis("y", levels.map(label)), plot, axis("x", ticks)),
  );
}

function path(kind, outline) {
  return svg("path", { class: kind, d: outline });
}

function axis(name, texts) {
  const labels = texts.map((text) => h("span", {}, text));
  return h("div", { class: `axis ${name}` }, labels);
}

function bars(points, y) {
  const bar = ({ value }, x) => (value ? `M${x + 0.15} ${HEIGHT}V${y(value)}h0.7V${HEIGHT}z` : "");
  return path("bars", points.map(bar).join(""));
}

/** A line with the area under it, for each stretch between two gaps. */
function lines(points, y) {
  let line = "";
  let area = "";
  for (const stretch of stretches(points)) {
    const corners = stretch.map((x) => `${x + 0.5} ${y(points[x].value)}`);
    // Each end reaches the edge of its point, so that a lone point can be seen.
    corners.unshift(`${stretch[0]} ${y(points[stretch[0]].value)}`);
    corners.push(`${stretch.at(-1) + 1} ${y(points[stretch.at(-1)].value)}`);
    line += `M${corners.join("L")}`;
    area += `M${stretch[0]} ${HEIGHT}L${corners.join("L")}V${HEIGHT}z`;
  }
  return [path("area", area), path("line", line)];
}

/** The indexes of the points that have values, in runs of neighbours. */
function stretches(points) {
  const runs = [[]];
  points.forEach(({ value }, x) => {
    if (value === null) runs.push([]);
    else runs.at(-1).push(x);
  });
  return runs.filter((run) => run.length > 0);
}

/** A line small enough for a table's cell, from zero up. */
export function spark(values, label) {
  const top = Math.max(1, ...values);
  const corners = values.map((value, x) => `${x} ${(HEIGHT * (1 - value / top)).toFixed(0)}`);
  return svg(
    "svg",
    {
      class: "spark",
      viewBox: `0 0 ${values.length - 1} ${HEIGHT}`,
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": label,
    },
    svg("path", { d: `M${corners.join("L")}` }),
  );
}

/** The next value whose half is a round number too, and with `isWhole` a whole one. */
function roundUp(value, isWhole) {
  if (isWhole && value <= 10) return Math.max(2 * Math.ceil(value / 2), 2);
  const power = 10 ** Math.floor(Math.log10(value || 1));
  const step = [1, 1.2, 1.6, 2, 3, 4, 5, 6, 8].find((each) => each * power >= value) ?? 10;
  return step * power;
}

/** A round number that is at most `lowest`, by less than the values' own spread. */
function roundDown(lowest, highest) {
  const power = 10 ** Math.floor(Math.log10(highest - lowest || 1));
  return Math.floor(lowest / power) * power;
}
