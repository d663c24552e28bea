// Signing in, the keyboard, hostile text, and every page on a phone.

import assert from "node:assert/strict";
import { readFile, writeFile } from "node:fs/promises";

import {
  PHONE,
  assertAccessible,
  assertFits,
  button,
  inBrowser,
  open,
  region,
  says,
  short,
  signIn,
  tabTo,
  titled,
} from "./harness.mjs";
import { DASHBOARD, NOTICE, TOKEN, api, job, receiver, until } from "./host.mjs";

inBrowser("it shows nothing without the token, and forgets it", {}, async (page) => {
  await page.goto(DASHBOARD);
  await page.getByLabel("API token").fill("wrong 日本");
  await button(page, "Sign in").click();
  await says(page, "The host does not know this token.");
  await assertAccessible(page);

  await signIn(page, "system");
  await page.reload();
  await says(region(page, "Plugins"), "notify-webhook");
  await button(page, "Sign out").click();
  await page.getByLabel("API token").waitFor();
  assert.equal(await page.evaluate(() => sessionStorage.length + localStorage.length + document.cookie.length), 0);
  assert.doesNotMatch(await page.content(), /notify-webhook/);
});

inBrowser("with the keyboard alone, a failed notification is found and retried", {}, async (page) => {
  Object.assign(receiver, { status: 410, ids: [] });
  const id = await job("failed", "alice", [{ do: "write", name: "Zoé.txt", text: "pages" }, NOTICE]);
  const press = async (locator) => {
    await tabTo(page, locator);
    await page.keyboard.press("Enter");
  };
  await page.goto(DASHBOARD);
  await page.locator("input:focus").waitFor();
  await page.keyboard.type(`${TOKEN}\n`);

  await press(region(page, "Failures by cause").getByRole("link", { name: "1 job" }));
  await titled(page, "Jobs");
  assert.match(await page.locator("tbody").innerText(), /alice\s+notify\s.*410[^]*failed \d\d:\d\d:\d\d/);
  await press(page.getByRole("link", { name: short(id) }));
  await says(region(page, "Why"), /An item failed in notify.*410/);
  const retry = button(page, `Retry job ${short(id)}`);
  await retry.and(page.locator("[aria-disabled=false]")).waitFor();
  await assertAccessible(page);

  receiver.status = 200;
  await tabTo(page, retry);
  // A refresh must leave the focus where it is.
  await page.waitForResponse(`**/jobs/${id}?*`);
  await page.keyboard.press("Enter");
  await says(page, `The failed items of job ${short(id)} are queued again.`);
  await titled(page, "succeeded");
  assert.ok(await retry.evaluate((element) => element === document.activeElement));
  assert.deepEqual(receiver.ids, [receiver.ids[0], receiver.ids[0]]);
  await says(page, "(by hand)");
  assert.deepEqual(await page.locator("[data-label=Attempt]").allInnerTexts(), ["1", "2 (by hand)"]);

  const downloading = page.waitForEvent("download");
  await press(page.getByRole("link", { name: "Zoé.txt" }));
  const download = await downloading;
  assert.deepEqual([download.suggestedFilename(), await readFile(await download.path(), "utf8")], ["Zoé.txt", "pages"]);

  await page.getByRole("link", { name: "Overview" }).click();
  await says(page, "Nothing is wrong now");
  assert.equal(
    await page.locator("[data-label=Failed] a, .tile.failed.some").count(),
    0,
    "what was retried is not red",
  );
});

inBrowser("on a phone, hostile strings are text and nothing is wider than the screen", PHONE, async (page) => {
  const hostile = `"'><img src=x onerror=alert(1)><script>&amp;\u202e${"W".repeat(120)}`;
  const name = encodeURIComponent(hostile);
  const id = await job("failed", hostile, [
    { do: "log", text: hostile },
    { do: "fail", message: hostile, permanent: true },
  ]);
  const html = { do: "write", name: hostile, media_type: "text/html", text: "<script>alert(1)</script>" };
  const other = await job("succeeded", hostile, [html]);
  await api("PUT", `v1/owners/${name}`, { weight: 2 });
  await api("PUT", `v1/schedules/${name}`, { pipeline: "dump", request: { user: hostile }, cron: "@yearly" });
  await writeFile("plugins/notify-webhook.wasm", hostile);
  await until("the refusal", async () => (await api("GET", "v1/plugins")).plugins.some(({ error }) => error));
  page.on("dialog", () => assert.fail("a script ran"));

  await signIn(page);
  for (const [path, title, times] of [
    ["", "Overview", 4],
    [`jobs?owner=${name}`, "Jobs", 3],
    [`jobs?stage=${name}`, "Jobs", 0],
    [`jobs/${name}`, "No such job", 1],
    [`jobs/${id}`, short(id), 6],
    [`jobs/${other}`, short(other), 3],
    ["graph?follow=dump", "Graph", 0],
    ["stages/dump?period=week", "Stage dump", 2],
    ["owners", "Owners", 1],
    ["limits", "Limits", 0],
    ["schedules", "Schedules", 1],
    [`schedules/${name}`, "Schedule ", 3],
    ["system", "System", 0],
  ]) {
    await open(page, path);
    await titled(page, title);
    await until(path, async () => (await page.locator("main").innerText()).split("<img src=x").length > times);
    await page.locator("main [aria-busy=true]").first().waitFor({ state: "detached" });
    await says(page, "The file of the plugin notify-webhook was refused");
    assert.equal(await page.locator("main :is(img, script)").count(), 0);
    await assertFits(page);
    assert.equal(await page.evaluate(() => innerWidth), PHONE.viewport.width);
    await assertAccessible(page);
  }

  const { artifacts } = await api("GET", `v1/jobs/${other}`);
  await assert.rejects(page.goto(artifacts[0].url), /Download is starting/);
  await api("DELETE", `v1/jobs/${other}`);
  await page.goto(artifacts[0].url);
  await page.getByRole("heading", { name: "Download unavailable" }).waitFor();
});
