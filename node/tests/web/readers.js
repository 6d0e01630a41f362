// Three people who use the page at once: with a mouse, with a keyboard, and on a phone.

import assert from "node:assert/strict";

import { DESKTOP, PHONE, open, settled } from "./support.js";

/** Moves the focus to `control` as the keyboard does, so that the browser shows it. */
async function tabTo(page, control) {
  await page.keyboard.press("Shift");
  await control.focus();
}

const WAYS = {
  pointer: {
    screen: DESKTOP,
    use: (page, control) => control.click(),
    rest: (page, control) => control.hover(),
    leave: (page) => page.mouse.move(0, 0),
  },
  keyboard: {
    screen: DESKTOP,
    use: async (page, control) => {
      await tabTo(page, control);
      await page.keyboard.press("Enter");
    },
    rest: tabTo,
    leave: (page) => page.getByRole("searchbox").focus(),
  },
  phone: {
    screen: { ...PHONE, colorScheme: "dark" },
    use: (page, control) => control.tap(),
    // A finger rests on nothing.
    rest: (page, control) => control.scrollIntoViewIfNeeded(),
    leave: () => {},
  },
};

/**
 * Opens the page at `path` for each reader, and gives a function that runs a step for all three.
 * The step is given:
 *
 * - `page`, and the reader's `name`;
 * - `use(control)`, which clicks, presses or taps, and `follow(name)`, which does so to a link;
 * - `rest(control)`, which leaves the pointer or the focus on it, and `leave()`;
 * - `holdsLists`, which says whether resting does anything.
 *
 * After each step, no page may have a fault or be wider than its screen.
 */
export async function openForAll(t, browser, node, path = "", options = {}) {
  const readers = await Promise.all(
    Object.entries(WAYS).map(async ([name, way]) => {
      const page = await open(t, browser, node, { ...way.screen, ...options }, `#/${path}`);
      const use = (control) => way.use(page, control);
      return {
        name,
        page,
        use,
        follow: async (text) => {
          const before = page.url();
          await use(page.getByRole("link", { name: text }).first());
          await page.waitForURL((url) => url.href !== before);
          await page.evaluate(() => new Promise(requestAnimationFrame));
          await settled(page);
        },
        rest: (control) => way.rest(page, control),
        leave: () => way.leave(page),
        holdsLists: name !== "phone",
      };
    }),
  );
  return async (step) => {
    const run = async (reader) => {
      try {
        await step(reader);
        assert.deepEqual(reader.page.faults, []);
        assert.deepEqual(await reader.page.evaluate(flaws), []);
      } catch (error) {
        const shown = await reader.page.locator("body").innerText();
        throw new Error(`by ${reader.name}, on a page that says:\n${shown}`, { cause: error });
      }
    };
    await Promise.all(readers.map(run));
  };
}

/** What is wrong with the layout or the text. It runs in the browser. */
export function flaws() {
  const found = [];
  for (const box of document.querySelectorAll("html, .card, .stat")) {
    if (box.scrollWidth > box.clientWidth) found.push(`overflows: ${box.innerText.slice(0, 40)}`);
  }
  for (const cell of document.querySelectorAll("td:not(:empty)")) {
    if (cell.offsetWidth === 0 && cell.closest("#view:not([hidden])")) {
      found.push(`cannot be seen: ${cell.textContent}`);
    }
  }
  const texts = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const text = texts.currentNode;
    for (const amount of text.data.matchAll(/[+−]?\d[\d,.]*(?= ZPU)/g)) {
      const range = new Range();
      range.setStart(text, amount.index);
      range.setEnd(text, amount.index + amount[0].length);
      const lines = new Set([...range.getClientRects()].map((box) => box.top));
      if (lines.size > 1) found.push(`breaks inside its digits: ${amount[0]}`);
    }
  }
  const wrong = /NaN|undefined|null|Infinity|\[object|(?<![\d,.])1\s(attempt|block|payment)s/;
  const slip = document.body.innerText.match(wrong);
  if (slip && !document.querySelector("pre")) found.push(`says: ${slip[0]}`);
  return found;
}
