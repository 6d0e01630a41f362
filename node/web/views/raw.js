// The footer's documents, for a node whose token a plain link cannot send.

import { ApiError, text } from "../api.js";
import { h } from "../dom.js";
import { heading } from "../widgets.js";

const TITLES = new Map([
  ["openapi.json", "API"],
  ["metrics", "Metrics"],
]);

export async function raw({ id }) {
  if (!TITLES.has(id)) throw new ApiError(404, "There is no such page.");
  const body = await text(id);
  const shown = id.endsWith(".json") ? JSON.stringify(JSON.parse(body), null, 2) : body;
  return [heading(TITLES.get(id)), h("pre", { class: "card" }, shown)];
}
