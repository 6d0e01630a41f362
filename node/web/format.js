// Numbers and times for people. Amounts and work stay exact, as BigInt.

const UNITS_PER_ZPU = 100_000_000n;
const PREFIXES = ["", " k", " M", " G", " T", " P", " E"];

/** A whole number, or its decimal string, with thousands marks. */
export function whole(value) {
  return BigInt(value).toLocaleString("en-US");
}

/** Units as `1,000.5 ZPU`. */
export function zpu(units) {
  const fraction = String(BigInt(units) % UNITS_PER_ZPU)
    .padStart(8, "0")
    .replace(/0+$/, "");
  return `${whole(BigInt(units) / UNITS_PER_ZPU)}${fraction && `.${fraction}`} ZPU`;
}

/** Three digits and a prefix, as in `8.08 M`. */
export function brief(value) {
  let [number, prefix] = [Number(value), 0];
  for (; number >= 999.5 && prefix < PREFIXES.length - 1; prefix += 1) number /= 1000;
  return `${Number(number.toPrecision(3))}${PREFIXES[prefix]}`;
}

/** A length of time in its largest fitting unit. */
export function span(seconds) {
  if (seconds >= 172_800) return `${whole(Math.round(seconds / 86_400))} days`;
  if (seconds >= 7200) return `${Math.round(seconds / 3600)} h`;
  if (seconds >= 120) return `${Math.round(seconds / 60)} min`;
  return `${Number(Math.max(seconds, 0).toFixed(seconds < 10 ? 1 : 0))} s`;
}

export function ago(timestampMs) {
  const seconds = Math.round((Date.now() - timestampMs) / 1000);
  return seconds < 1 ? "just now" : `${span(seconds)} ago`;
}

export function date(timestampMs) {
  const text = new Date(timestampMs)
    .toISOString()
    .replace("T", " ")
    .replace(/\.\d+Z$/, " UTC");
  return `${text} (${ago(timestampMs)})`;
}

/** The two ends of a hash or an address. */
export function shorten(text) {
  return `${text.slice(0, 8)}…${text.slice(-4)}`;
}

export function count(number, noun) {
  return `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/** One of the node's messages, as a sentence. */
export function sentence(message) {
  return `${message.charAt(0).toUpperCase()}${message.slice(1)}`.replace(/\.?$/, ".");
}
