// The footer's documents, for a node whose token a plain link cannot send.

import { ApiError, text } from "../api.js";
import { h } from "../dom.js";
import { heading } from "../widgets.js";

export async function raw({ status, id }) {
  if (id === "openapi.json") {
    return page("API", JSON.stringify(JSON.parse(await text(id)), null, 2));
  }
  if (id === "metrics" && !status.explorer) return page("Metrics", await text(id));
  throw new ApiError(404, "There is no such page.");
}

function page(title, content) {
  return [heading(title), h("pre", { class: "card" }, content)];
}
