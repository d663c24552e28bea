// Ways about the page, and the checks that every test gets.

import assert from "node:assert/strict";
import { test } from "node:test";
import { browser } from "../support/chromium.mjs";
import { DASHBOARD, PATIENCE, TOKEN, host, until } from "./host.mjs";

export { assertAccessible } from "../support/chromium.mjs";

export const PHONE = { viewport: { width: 390, height: 740 }, isMobile: true, hasTouch: true, colorScheme: "dark" };

export const button = (page, name) => page.getByRole("button", { name, exact: true });
export const choice = (page, name) => page.getByRole("combobox", { name, exact: true });
export const region = (page, name) => page.getByRole("region", { name, exact: true });
export const says = (where, text) => where.getByText(text).first().waitFor();
export const titled = (page, text) => page.locator("h1", { hasText: text }).waitFor({ state: "attached" });
export const rows = (where, count) =>
  until(`${count} rows`, async () => (await where.locator("tbody tr").count()) === count);
export const open = (page, path) => page.goto(`${DASHBOARD}#/${path}`);
export const short = (id) => id.slice(-8);

export async function signIn(page, path = "") {
  await open(page, path);
  await page.getByLabel("API token").fill(TOKEN);
  await page.keyboard.press("Enter");
  await page.locator("header").waitFor();
}

/** Presses Tab until the focus is on the element. */
export async function tabTo(page, locator) {
  await locator.waitFor();
  for (let presses = 0; !(await locator.evaluate((element) => element === document.activeElement)); presses++) {
    assert.ok(presses < 100, `the keyboard cannot reach ${locator}`);
    await page.keyboard.press("Tab");
  }
}

export async function assertFits(page) {
  const spills = (elements) =>
    elements.filter((it) => it.scrollWidth > it.clientWidth).map((it) => it.ariaLabel ?? it.className);
  assert.deepEqual(await page.locator("html, .card").evaluateAll(spills), [], page.url());
}

let hostIsInOrder = true;

/** A test with a page of its own, which may not throw, break its policy or ask for anything outside. */
export function inBrowser(name, options, body) {
  test(name, async () => {
    assert.ok(hostIsInOrder, "an earlier test failed, and left the host in an unknown state");
    const context = await browser.newContext(options);
    context.setDefaultTimeout(PATIENCE);
    const [page, faults] = [await context.newPage(), []];
    page.on("request", (request) => {
      if (!request.url().startsWith(DASHBOARD) || request.url().includes(TOKEN)) faults.push(request.url());
    });
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (line) => {
      if (line.type() === "error" && !line.text().startsWith("Failed to load resource")) faults.push(line.text());
    });
    try {
      await body(page);
      assert.deepEqual(faults, []);
    } catch (error) {
      hostIsInOrder = false;
      console.log(faults, await page.locator("body").innerText(), host.log().slice(-2000));
      throw error;
    } finally {
      await context.close();
    }
  });
}
