// How a newcomer joins this network, and gets coins.

import { find, hasToken, pathOf } from "../api.js";
import { h } from "../dom.js";
import { span } from "../format.js";
import { card, code, facts, full, heading, link, notice } from "../widgets.js";

const WALLET = "my.wallet";
const SPEC_FILE = "chain.toml";
const COPIED_MS = 1500;

export async function join({ status }) {
  const checkpoint = await find(["checkpoint"]);
  const spec = new URL(pathOf(["spec"]), location.href);
  const isLoopback = /^(localhost|127(\.\d+){3}|\[::1\])$/.test(spec.hostname);
  const steps = [
    nodeStep(spec, isLoopback),
    step(
      "Make a wallet",
      "It shows your address, and the words that restore it. Write those down.",
      command(`zpu-cli wallet new ${WALLET}`),
    ),
    coinsStep(status.faucet_url),
    step(
      "Pay someone",
      "Once the coins are in a block, send some on. The payment then shows in this explorer.",
      command(`zpu-cli send --key ${WALLET} --to ADDRESS --amount 1`),
    ),
  ];
  return [
    heading(`Join ${status.chain}`),
    (isLoopback || hasToken()) &&
      !status.explorer &&
      notice(
        "muted",
        "This is the node's own address, which others cannot use. To invite them, start it with ",
        code("--explorer HOST:PORT"),
        " and serve that by HTTPS.",
      ),
    h("ol", { class: "card steps" }, steps),
    networkCard(status, spec, checkpoint?.steward),
  ];
}

function step(title, text, ...rest) {
  return h("li", {}, h("h2", {}, title), h("p", { class: "muted" }, text), rest);
}

function nodeStep(spec, isLoopback) {
  if (spec.protocol === "https:" || isLoopback) {
    return step(
      "Run a node",
      "This one line fetches the network's rules, finds its peers and syncs. Leave it running.",
      command(`zpu-node --chain ${quoted(spec.href)}`),
    );
  }
  // A node takes no spec by plain HTTP from another machine.
  const save = h("a", { href: spec.href, download: SPEC_FILE }, "save the chain's spec");
  return step(
    "Run a node",
    [
      "This page is not served by HTTPS, so anyone on the way could change it. First ",
      save,
      ", and compare the genesis below with what the network's host gave you.",
    ],
    command(`zpu-node --chain ${SPEC_FILE}`),
  );
}

function coinsStep(faucet) {
  if (!faucet) {
    return step(
      "Get coins",
      "This network names no faucet. Ask its host for coins, or mine some.",
      command(`zpu-cli mine --address ${WALLET}`),
    );
  }
  return step(
    "Get coins",
    [
      "Ask the faucet, with this line or on ",
      h("a", { href: faucet, rel: "noreferrer" }, "its page"),
      ".",
    ],
    command(`zpu-cli faucet get ${quoted(faucet)} --address ${WALLET}`),
  );
}

/** As one word of a shell's command. */
function quoted(text) {
  if (/^[\w:/.%@+=-]+$/.test(text)) return text;
  return `'${text.replaceAll("'", "'\\''")}'`;
}

function command(line) {
  // Browsers give the clipboard only to pages that come by HTTPS or from this machine.
  const attributes = {
    class: "quiet",
    "aria-label": `Copy ${line}`,
    onclick: (event) => copy(event, line),
  };
  return h(
    "div",
    { class: "command" },
    code(line),
    navigator.clipboard && h("button", attributes, "Copy"),
  );
}

async function copy({ currentTarget: button }, line) {
  await navigator.clipboard.writeText(line);
  button.textContent = "Copied";
  setTimeout(() => button.replaceChildren("Copy"), COPIED_MS);
}

function networkCard(status, spec, steward) {
  const trust = " Nodes follow the blocks that this one key pins, unless they have --no-steward.";
  return card(
    "This network",
    h("a", { href: spec.href, download: SPEC_FILE }, "The chain's spec"),
    facts(
      ["Name", status.chain],
      ["Genesis", full(status.genesis_hash)],
      ["Block time", span(status.block_time_s)],
      ["Steward", steward && [link("address", steward, steward), h("p", {}, trust)]],
      ["This node's release", status.version],
    ),
  );
}
