// What the dashboard says while things go wrong, and afterwards.

import assert from "node:assert/strict";
import { copyFile, rm } from "node:fs/promises";

import { assertAccessible, button, inBrowser, open, region, rows, says, short, signIn, titled } from "./harness.mjs";
import { DASHBOARD, FAIL, NOTICE, TOKEN, api, host, job, reaches, receiver, send, submit, until } from "./host.mjs";

/** Three times what is promised, and well under what a request may take. */
const SOON = { timeout: 14_000 };

const banner = (page) => page.getByRole("alert").first();

inBrowser("a receiver that fails and recovers is named, with its time and error", {}, async (page) => {
  await signIn(page);
  await says(page, "Nothing is wrong now");
  receiver.status = 503;
  await Promise.all(Array.from({ length: 8 }, () => submit("dump", "alice", { dump: [NOTICE] })));
  const export_ = await submit("dump", "bob", { dump: [FAIL] });
  const health = region(page, "Health");
  await says(health, /notify has been failing since \d\d:\d\d:\d\d.*9 failed calls.*503/);
  await assertAccessible(page);

  await page.getByRole("link", { name: "failing items 10" }).click();
  await rows(page, 9);
  assert.match(
    await page.locator("tr", { hasText: short(export_) }).innerText(),
    /queued\s+1 failed item[^]*out of paper/,
  );
  await page.goBack();
  await region(page, "Failures by cause").getByRole("link", { name: "9 jobs" }).click();
  await rows(page, 9);

  receiver.status = 200;
  await button(page, "Wake all").click();
  await says(page.getByRole("dialog"), /cause: errors like “.*answered 503”/);
  await button(page, "Wake 9 jobs").click();
  await reaches(export_, "failed");
  await open(page, "");
  await says(health, /notify (was failing from|failed at) \d\d:\d\d:\d\d.*9 failed calls.*503/);
  await page.getByRole("link", { name: "notify", exact: true }).first().click();
  for (const period of ["hour", "day", "week"]) {
    await page.getByRole("link", { name: period }).click();
    await says(region(page, "Activity").locator(".loaded:not(.old)"), "failed 9");
  }
  await api("DELETE", `v1/jobs/${export_}`);
});

inBrowser("a crash is shown with its time, and a stop with each of its steps", {}, async (page) => {
  await signIn(page);
  await host.end("SIGKILL");
  await says(banner(page), "The host does not answer");
  await host.start();
  await says(region(page, "Health"), /crashed\. It was last seen at \d\d:\d\d:\d\d/);
  await says(page.getByRole("list", { name: "Marks on the charts" }), "crashed");

  const saved = await submit("work", "", { work: [{ do: "wait_for_stop" }] });
  await reaches(saved, "running");
  await host.end("SIGTERM");
  await host.start();
  await open(page, "system");
  await rows(region(page, "Events"), 5);
  assert.deepEqual(await page.locator("[data-label=Event]").allInnerTexts(), [
    "start",
    "stop",
    "start",
    "crash",
    "start",
  ]);
  const parts = await page.locator(".timeline li").allInnerTexts();
  const names = parts.map((part) => part.split(/\s/)[0]);
  assert.ok(
    names[0] === "API" && names.indexOf("dump") < names.indexOf("notify") && names.at(-1) === "store",
    names.join(),
  );
  assert.match(parts[names.indexOf("work")], /[\d,]+ ms 1 saved/);
  await assertAccessible(page);
});

inBrowser(
  "a frozen host is noticed soon, and so is its return",
  { viewport: { width: 1280, height: 400 } },
  async (page) => {
    await signIn(page);
    await region(page, "Recent jobs").locator("tbody tr").last().scrollIntoViewIfNeeded();
    const stranger = await page.context().browser().newPage();
    await stranger.goto(DASHBOARD);
    host.signal("SIGSTOP");
    await stranger.getByLabel("API token").fill(`not ${TOKEN}`);
    await stranger.keyboard.press("Enter");

    const warning = banner(page).getByText(/The host does not answer\. The figures below are from \d\d:/);
    await warning.waitFor(SOON);
    assert.ok((await page.evaluate(() => scrollY)) > 400 && (await warning.boundingBox()).y === 0, "it stays in sight");
    await page.locator("main.old").waitFor();
    await assertAccessible(page);
    await says(stranger, "the token cannot be checked");
    await stranger.close();

    host.signal("SIGCONT");
    await warning.waitFor({ state: "detached", ...SOON });
    await page
      .locator(".old")
      .first()
      .waitFor({ state: "detached", ...SOON });
  },
);

inBrowser("a banner says when jobs are being refused, and why", {}, async (page) => {
  await signIn(page, "jobs");
  await host.configure((config) => `max_unfinished_jobs = 1\n${config}`);
  const held = await submit("work?delay=1h", "", {});
  assert.equal((await send("POST", "work", {})).status, 429);
  await says(banner(page), "New jobs are being refused: max_unfinished_jobs (1) is reached");
  await api("DELETE", `v1/jobs/${held}`);

  await host.configure((config) => config.replace(/min_free_space.*/, 'min_free_space = "1000TiB"'));
  await says(banner(page), /New jobs are being refused: .*(disk|space)/);

  await host.configure((config) => config.replace('mode = "save"', 'grace = "10m"'));
  await until("room", async () => (await fetch(`${DASHBOARD}readyz`)).ok);
  const slow = await submit("work", "", { work: [{ do: "sleep" }] });
  await reaches(slow, "running");
  host.signal("SIGTERM");
  await says(banner(page), "New jobs are being refused: the host is stopping");
  await host.end("SIGTERM");
  await host.start();
  await api("DELETE", `v1/jobs/${slow}`);
  await banner(page).locator("p").first().waitFor({ state: "detached" });
});

inBrowser("after a reload it says what is in force, and nothing of a plugin that was left", {}, async (page) => {
  await signIn(page, "system");
  await copyFile("plugins/scripted.wasm", "plugins/copy.wasm");
  await copyFile("plugins/scripted.wasm", "plugins/unused.wasm");
  await host.configure((config) => config.replaceAll('"scripted"', '"copy"'));
  await rm("plugins/scripted.wasm");
  await rows(region(page, "Plugins"), 3);
  await region(page, "Plugins").getByText("scripted").waitFor({ state: "detached" });
  assert.match(await page.locator("[data-label='Plugins in use']").innerText(), /^copy \w+\s+notify-webhook \w+$/);
  assert.equal(await page.locator(".banner").count(), 0);
  assert.doesNotMatch(host.log(), /missing/);

  await copyFile("plugins/copy.wasm", "plugins/scripted.wasm");
  await submit("work?delay=1h", "", {});
  await host.configure(
    (config) => `data_dir = "other"\n${config.replace(/\[pipelines\.work[^]*/, "").replace(/pipelines\.once.*/, "")}`,
  );
  await says(page, "The saved config is in force, except that a change to data_dir needs a restart");
  await says(page, "The stage work is gone from the config");
  await open(page, "");
  await button(page, "Pause dump").waitFor();
  assert.match(await page.locator("tr", { hasText: "gone" }).first().innerText(), /^work gone(?![^]*Pause)/);
  await host.configure((config) => `${config}\nnonsense`);
  await says(page, "The config on disk was refused, so the last good one is in force");
});

inBrowser("a file that has expired leaves a trace, and no retry is offered without it", {}, async (page) => {
  await host.configure((config) => `artifact_ttl = "1s"\n${config}`);
  receiver.status = 410;
  const id = await job("failed", "carol", [{ do: "write", name: "a.txt" }, NOTICE]);
  await until("its expiry", async () => (await send("POST", `v1/jobs/${id}/retry?dry_run=true`)).status === 409);
  await signIn(page, `jobs/${id}`);
  await titled(page, "failed");
  await says(page, /1 file expired at \d\d:\d\d:\d\d/);
  await says(region(page, "Why"), "the artifacts that it needs have expired");
  assert.ok(await button(page, `Retry job ${short(id)}`).isDisabled());
});
