// What the address of the page names.

const HASH = "[0-9a-fA-F]{64}";
const NUMBER = "\\d{1,15}";
/** What follows the name of each page that needs more. An address is left for the node to judge. */
const IDS = { address: "\\w[^/]*", block: `${NUMBER}|${HASH}`, tx: HASH };
const PARAMETERS = { after: NUMBER, cursor: `${NUMBER}-${NUMBER}`, from: NUMBER, offset: NUMBER };

function fits(pattern, text) {
  return new RegExp(`^(${pattern})$`).test(text);
}

export function route() {
  const [path, search] = location.hash.replace(/^#\/?/, "").split("?");
  const [name, id = ""] = path.split("/");
  const query = new URLSearchParams(search);
  const isDamaged =
    (Object.hasOwn(IDS, name) && !fits(IDS[name], id)) ||
    Object.entries(PARAMETERS).some(([key, form]) => query.has(key) && !fits(form, query.get(key)));
  return { name, id, query, isDamaged };
}
