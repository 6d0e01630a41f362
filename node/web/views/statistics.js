// What the views of the chain's statistics share: periods, downloads, and where the figures start.

import { hasToken, pathOf, text } from "../api.js";
import { h } from "../dom.js";
import { span, utc, whole } from "../format.js";
import { link, notice } from "../widgets.js";

const PERIODS = { hour: "Hour", day: "Day", week: "Week", month: "Month", all: "All" };
const FEWEST_POINTS = 12;
const DAY_MS = 86_400_000;
const YEAR_MS = 365 * DAY_MS;

/** The period that the address names. */
export function periodIn(query, otherwise) {
  return query.get("period") ?? otherwise;
}

export function periodPicker(here, chosen) {
  const choice = ([period, title]) =>
    h(
      "a",
      { href: `${here}?period=${period}`, "aria-current": period === chosen && "true" },
      title,
    );
  const attributes = { class: "periods", role: "group", "aria-label": "Period", "data-steps": "" };
  return h("div", attributes, Object.entries(PERIODS).map(choice));
}

/** Links to the numbers that `/v1/` followed by `parts` gives. `name` starts each file's name. */
export function downloads(name, parts, query = {}) {
  const formats = { JSON: pathOf(parts, query), CSV: pathOf(parts, { ...query, format: "csv" }) };
  const links = Object.entries(formats).map(([format, path]) => {
    const download = `${name}.${format.toLowerCase()}`;
    const onclick = hasToken() ? (event) => saveWithToken(event, path, download) : null;
    return h("a", { href: path, download, onclick }, format);
  });
  return h("span", { class: "downloads" }, links);
}

/** A plain link cannot send the token. */
async function saveWithToken(event, path, download) {
  event.preventDefault();
  const href = URL.createObjectURL(new Blob([await text(path)]));
  h("a", { href, download }).click();
  URL.revokeObjectURL(href);
}

export function buildingNotice({ building, progress, to_height: height }) {
  if (!building) return null;
  return notice(
    "warn",
    `The node is still adding up its blocks, and has reached ${whole(height)}. `,
    "Until it is done, the charts end there, and miners and accounts are not listed.",
    h("progress", { value: progress, "aria-label": "Progress" }),
  );
}

/** The points of a chart, from a reply of `/v1/stats/series`. `valueOf` may give null. */
export function pointsOf(series, valueOf) {
  // A period may reach back to before the chain began.
  const firstMined = series.points.findIndex((point) => point.height > 0);
  const start = Math.min(firstMined - 1, series.points.length - FEWEST_POINTS);
  const points = series.points.slice(Math.max(start, 0));
  const lengthMs = series.step_ms * points.length;
  return points.map((point, index) => {
    const [day, time] = utc(point.start_ms).split(" ");
    const minute = time.slice(0, 5);
    return {
      name: series.step_ms >= DAY_MS ? day : `${day} ${minute} UTC`,
      tick: tickOf(point.start_ms, minute, lengthMs),
      value: valueOf(point, points[index - 1]),
    };
  });
}

function tickOf(timeMs, minute, lengthMs) {
  const written = (form) => new Date(timeMs).toLocaleString("en-GB", { ...form, timeZone: "UTC" });
  if (lengthMs > YEAR_MS) return written({ month: "short", year: "numeric" });
  const day = written({ day: "numeric", month: "short" });
  if (lengthMs > 3 * DAY_MS) return day;
  return lengthMs > DAY_MS / 2 ? `${day} ${minute}` : minute;
}

/** As in `in each 10 min`. */
export function eachStep(series) {
  const seconds = series.step_ms / 1000;
  const single = { 60: "minute", 3600: "hour", 86_400: "day" }[seconds];
  return `in each ${single ?? span(seconds)}`;
}

/** The first cell of a row in a ranking. `rank` counts from 0. */
export function rankedAddress({ rank, address }) {
  return [h("span", { class: "rank" }, whole(rank + 1)), link("address", address)];
}
