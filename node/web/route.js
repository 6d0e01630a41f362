// What the address of the page names.

const HASH = "[0-9a-fA-F]{64}";
const NUMBER = "\\d{1,15}";
/** What follows the name of each page that needs more. An address is left for the node to judge. */
const IDS = { address: "\\w[^/]*", block: `${NUMBER}|${HASH}`, reorganisation: NUMBER, tx: HASH };
const PARAMETERS = { after: NUMBER, cursor: `${NUMBER}-${NUMBER}`, from: NUMBER, offset: NUMBER };

function fits(pattern, text) {
  return new RegExp(`^(${pattern})$`).test(text);
}

export function route() {
  const [path, search] = location.hash.replace(/^#\/?/, "").split("?");
  const [name, id = ""] = path.split("/");
  const query = new URLSearchParams(search);
  const hasBadId = Object.hasOwn(IDS, name) && !fits(IDS[name], id);
  const hasBadParameter = Object.entries(PARAMETERS).some(
    ([key, pattern]) => query.has(key) && !fits(pattern, query.get(key)),
  );
  return { name, id, query, isDamaged: hasBadId || hasBadParameter };
}
