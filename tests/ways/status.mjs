// The status page on a phone, with JavaScript and without.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { assertAccessible, browser } from "../support/chromium.mjs";

async function open(options) {
  const page = await browser.newPage({ viewport: { width: 360, height: 640 }, ...options });
  page.setDefaultTimeout(80_000);
  await page.goto(process.env.STATUS_URL);
  return page;
}

test("it shows live progress, waits out a crash, and then has the download", async () => {
  const page = await open({ colorScheme: "dark" });
  let loads = 0;
  page.on("load", () => loads++);
  await page.getByText("25% done").waitFor();
  await assertAccessible(page);
  writeFileSync("gates/half", "");
  await page.getByText("50% done").waitFor();

  writeFileSync("crash", "");
  await page.getByText("We cannot reach the server").waitFor();
  writeFileSync("restart", "");
  await page.getByText("We cannot reach the server").waitFor({ state: "detached" });

  const plain = await open({ javaScriptEnabled: false });
  await plain.getByRole("heading", { name: /Working on it|We have your request/ }).waitFor();
  writeFileSync("gates/end", "");
  for (const each of [page, plain]) {
    await each.getByRole("heading", { name: "Ready to download" }).waitFor();
    const link = each.getByRole("link", { name: '<img src=x> {bar} "&amp; long' });
    const [download] = await Promise.all([each.waitForEvent("download"), link.click()]);
    assert.equal(readFileSync(await download.path(), "utf8"), "the export");
    assert.equal(await each.locator("img, progress").count(), 0);
  }
  assert.equal(await page.title(), "Ready to download");
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
  assert.equal(loads, 0);
  await assertAccessible(page);
  await assertAccessible(await open({ colorScheme: "light" }));
});
