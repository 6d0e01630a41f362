// Numbers and times for people. Amounts and work stay exact, as BigInt.

import { nowMs } from "./clock.js";

const UNITS_PER_ZPU = 100_000_000n;
const PREFIXES = ["", " k", " M", " G", " T", " P", " E"];
const MINUTE_S = 60;
const HOUR_S = 3600;
const DAY_S = 86_400;
const YEAR_S = 365.25 * DAY_S;

/** Stands for a figure that is not known. */
export const UNKNOWN = "–";

/** A whole number, or its decimal string, with thousands marks. */
export function whole(value) {
  return BigInt(value).toLocaleString("en-US");
}

/** Units as `1,000.5 ZPU`. */
export function zpu(units) {
  const coins = whole(BigInt(units) / UNITS_PER_ZPU);
  const decimals = String(BigInt(units) % UNITS_PER_ZPU).padStart(8, "0");
  const fraction = decimals.replace(/0+$/, "");
  return fraction === "" ? `${coins} ZPU` : `${coins}.${fraction} ZPU`;
}

/** Units as a number of ZPU, which is not exact. It serves charts and estimates. */
export function inZpu(units) {
  return Number(units) / Number(UNITS_PER_ZPU);
}

/** Three digits and a prefix, as in `8.08 M`. */
export function brief(value) {
  let number = Number(value);
  let prefix = 0;
  while (number >= 999.5 && prefix < PREFIXES.length - 1) {
    number /= 1000;
    prefix += 1;
  }
  return number.toLocaleString("en-US", { maximumSignificantDigits: 3 }) + PREFIXES[prefix];
}

/** A share from 0 to 1, as in `12.5%`. It is never rounded to none, to all or to just half. */
export function percent(share) {
  if (share > 0 && share < 0.001) return "<0.1%";
  if (share > 0.5 && share < 0.501) return ">50%";
  if (share > 0.999 && share < 1 - 1e-9) return ">99.9%";
  return `${Number((100 * share).toFixed(1))}%`;
}

/** The noun as it is written after `figure`, which is the number as the reader sees it. */
export function nounFor(figure, noun) {
  return figure === "1" ? noun : `${noun}s`;
}

/** As in `1 block` and `1,200 blocks`. */
export function count(number, noun) {
  return `${whole(number)} ${nounFor(whole(number), noun)}`;
}

/** As in `1 attempt` and `8.08 M attempts`. */
export function attempts(number) {
  return `${brief(number)} ${nounFor(brief(number), "attempt")}`;
}

/** A length of time in its largest fitting unit. */
export function span(seconds) {
  if (seconds >= 2 * YEAR_S) return `${brief(seconds / YEAR_S)} years`;
  if (seconds >= 2 * DAY_S) return `${Math.round(seconds / DAY_S)} days`;
  if (seconds >= 2 * HOUR_S) return `${Math.round(seconds / HOUR_S)} h`;
  if (seconds >= 2 * MINUTE_S) return `${Math.round(seconds / MINUTE_S)} min`;
  if (seconds >= 10) return `${Math.round(seconds)} s`;
  return `${Number(Math.max(seconds, 0).toFixed(1))} s`;
}

/** The time from `timestampMs` to now, by the node's clock. */
export function secondsSince(timestampMs) {
  return (nowMs() - timestampMs) / 1000;
}

/** As in `5 min ago`, `just now` and `in 24 h`. */
export function ago(timestampMs) {
  const seconds = Math.round(secondsSince(timestampMs));
  // A miner's clock may be a little ahead of the node's.
  if (seconds < -MINUTE_S) return `in ${span(-seconds)}`;
  return seconds < 1 ? "just now" : `${span(seconds)} ago`;
}

/** As in `2026-03-01 12:00:05 UTC`. */
export function utc(timestampMs) {
  const [day, time] = new Date(timestampMs).toISOString().split(/[T.]/);
  return `${day} ${time} UTC`;
}

export function date(timestampMs) {
  return `${utc(timestampMs)} (${ago(timestampMs)})`;
}

/** The two ends of a hash or an address. */
export function shorten(text) {
  return `${text.slice(0, 8)}…${text.slice(-4)}`;
}

/** One of the node's messages, as a sentence. */
export function sentence(message) {
  const text = message.charAt(0).toUpperCase() + message.slice(1);
  return text.endsWith(".") ? text : `${text}.`;
}
