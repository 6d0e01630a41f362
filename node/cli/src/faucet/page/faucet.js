// The faucet's page. Its requests are relative, so that it works under any path, and whatever the
// faucet answers is shown as text.

const UNITS_PER_ZPU = 100_000_000n;
const STATUS_INTERVAL_MS = 10_000;
const CLAIM_INTERVAL_MS = 1000;
const NO_ANSWER = "the faucet does not answer: try again in a few minutes";

/** For each state of a claim: its word, its colour, and what it means. */
const STATES = {
  unsent: ["Granted.", "", (gift) => `The faucet is about to send you ${gift}.`],
  sent: ["Sent.", "", (gift) => `Your ${gift} wait for a block.`],
  paid: ["Paid.", "good", (gift, claim) => `Your ${gift} are in block ${claim.height}.`],
  displaced: ["Cancelled.", "warn", () => "The faucet's host has cancelled this payment."],
  unknown: [
    "Unknown.",
    "warn",
    () => "The faucet cannot tell what became of it: see your balance.",
  ],
};

const element = (id) => document.getElementById(id);
let isOpen = true;
let isClaiming = false;
/** Stands for the claim that is shown. */
let followed = null;

/** Units as `1,234.5 ZPU`, with so many decimals at most. */
function zpu(units, decimals = 8) {
  const whole = (BigInt(units) / UNITS_PER_ZPU).toLocaleString("en");
  const digits = (BigInt(units) % UNITS_PER_ZPU).toString().padStart(8, "0");
  const fraction = digits.slice(0, decimals).replace(/0+$/, "");
  return fraction ? `${whole}.${fraction} ZPU` : `${whole} ZPU`;
}

/** Shows a text, or hides its place if there is none. A screen reader hears only of changes. */
function show(id, text) {
  const place = element(id);
  place.hidden = !text;
  if (place.textContent !== (text ?? "")) place.textContent = text ?? "";
}

function sentence(message) {
  return message && `${message[0].toUpperCase()}${message.slice(1).replaceAll("`", "")}.`;
}

/** Gives `{ value }`, or `{ error }` with a code and a message. */
async function call(path, options) {
  try {
    const reply = await fetch(path, options);
    const body = await reply.json();
    if (reply.ok) return { value: body };
    if (body.error?.message) return { error: body.error };
  } catch {
    // A proxy answers with a page of its own while the faucet is down.
  }
  return { error: { code: "no_answer", message: NO_ANSWER } };
}

function updateButton() {
  element("submit").disabled = !isOpen || isClaiming;
}

async function refreshStatus() {
  const { value: status, error } = await call("v1/faucet");
  show("notice", sentence(error?.message ?? status.notice));
  isOpen = !status || status.state === "open";
  updateButton();
  if (!status) return;
  show("chain", status.chain);
  show("offer", `Get ${zpu(status.amount)} to try this network with, once a day.`);
  show("left", zpu(status.left_today));
  show("balance", zpu(status.balance, 2));
  show("own-address", status.address);
  element("figures").hidden = false;
  element("giving").hidden = false;
}

function showClaim(claim) {
  const [word, colour, explain] = STATES[claim.state] ?? STATES.unknown;
  show("claim-state", word);
  show("claim-detail", explain(zpu(claim.amount), claim));
  show("claim-id", claim.id);
  element("claim").className = `box ${colour}`;
  element("claim").hidden = false;
}

/** Shows a claim until it is paid, or another is made. */
async function follow(claim) {
  const mark = Symbol();
  followed = mark;
  while (followed === mark) {
    showClaim(claim);
    if (!["unsent", "sent"].includes(claim.state)) return;
    await new Promise((resolve) => setTimeout(resolve, CLAIM_INTERVAL_MS));
    claim = (await call(`v1/claims/${claim.address}`)).value ?? claim;
  }
}

async function submit(event) {
  event.preventDefault();
  const address = element("address").value.trim();
  followed = null;
  element("claim").hidden = true;
  show("error", null);
  isClaiming = true;
  updateButton();
  const { value: claim, error } = await call("v1/claims", {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ address }),
  });
  isClaiming = false;
  element("address").setAttribute("aria-invalid", error?.code === "bad_address");
  if (claim) follow(claim);
  await refreshStatus();
  if (!error) return;
  if (sentence(error.message) !== element("notice").textContent) {
    show("error", sentence(error.message));
  }
  // The address may have a claim all the same: an earlier one, or one whose answer was lost.
  if (["too_soon", "no_answer"].includes(error.code)) {
    const earlier = await call(`v1/claims/${encodeURIComponent(address)}`);
    if (earlier.value) follow(earlier.value);
  }
}

const here = `${location.origin}${location.pathname}`;
const word = /^[\w:/.%@+=-]+$/.test(here) ? here : `'${here.replaceAll("'", "%27")}'`;
show("command", `zpu-cli faucet get ${word} --address my.wallet`);
element("form").addEventListener("submit", submit);
setInterval(() => document.hidden || refreshStatus(), STATUS_INTERVAL_MS);
refreshStatus();
