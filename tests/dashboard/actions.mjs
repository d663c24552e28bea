// Buttons: that each does what it says, once, and to the jobs that it counted.

import assert from "node:assert/strict";

import {
  assertAccessible,
  button,
  choice,
  inBrowser,
  open,
  region,
  rows,
  says,
  short,
  signIn,
  titled,
} from "./harness.mjs";
import { FAIL, NOTICE, api, job, jobs, reaches, receiver, submit, until } from "./host.mjs";

const dialog = (page) => page.getByRole("dialog");
const calls = async (id) => (await api("GET", `v1/jobs/${id}`)).items.map(({ attempts }) => attempts.length);

async function failOnce(user, number) {
  const { id } = await api("POST", "once", { user, number, steps: { work: [FAIL] } });
  await reaches(id, "failed");
  return id;
}

inBrowser("a retry by stage reruns that stage alone, for the owner that was just typed", {}, async (page) => {
  receiver.status = 410;
  const [inDump, inNotify, others] = await Promise.all([
    job("failed", "bob", [FAIL]),
    job("failed", "bob", [NOTICE]),
    job("failed", "carol", [NOTICE]),
  ]);
  receiver.status = 200;
  await signIn(page, "jobs");
  await choice(page, "Stage").selectOption("notify");
  await rows(page, 3);
  await choice(page, "Owner").pressSequentially("bo");
  // A refresh must leave what has been typed.
  await page.waitForResponse("**/jobs?*");
  await page.keyboard.type("b");
  await button(page, "Retry all").click();
  assert.match(
    await dialog(page).innerText(),
    /Retry 2 jobs\?\s+stage: notify\s+owner: bob\s+Only their failed items in notify/,
  );
  await assertAccessible(page);
  await button(page, "Retry 2 jobs").click();
  await says(page, "Retried 2 of 2 jobs.");
  await Promise.all([reaches(inNotify, "succeeded"), reaches(inDump, "failed")]);
  assert.deepEqual(await Promise.all([inDump, inNotify, others].map(calls)), [
    [1, 2],
    [1, 2],
    [1, 1],
  ]);

  await choice(page, "Owner").press("Escape");
  await rows(page, 3);
  assert.doesNotMatch(page.url(), /owner/);
});

inBrowser("a bulk action keeps to what it counted, and says what it passed over", {}, async (page) => {
  const counted = [await failOnce("ann", 1), await failOnce("ann", 2), await failOnce("ben", 1)];
  await api("POST", "v1/stages/work/pause");
  const { id: late } = await api("POST", "once", { user: "cy", steps: { work: [FAIL] } });
  await signIn(page, "jobs?pipeline=once");
  await button(page, "Retry all").click();
  await says(dialog(page), "Retry 3 jobs?");
  await api("POST", "v1/stages/work/resume");
  await reaches(late, "failed");
  await api("POST", "v1/stages/work/pause");
  await api("DELETE", `v1/jobs/${counted[2]}`);
  await button(page, "Retry 3 jobs").click();
  await says(page, "Retried 1 of 3 jobs.");
  await says(page, "Passed over 1: another unfinished job holds their unique_by value.");
  await says(page, "Passed over 1: they no longer match.");
  assert.deepEqual(
    (await jobs("pipeline=once")).map(({ state }) => state),
    ["failed", "failed", "queued"],
  );

  await button(page, "Cancel all").click();
  await button(page, "Cancel 1 job").click();
  await says(page, "Cancelled 1 of 1 job.");
  await button(page, "Delete all").click();
  await button(page, "Go back").click();
  await button(page, "Delete all").click();
  await button(page, "Delete 3 jobs").click();
  await says(page, "No jobs match.");
  await open(page, "jobs");
  await button(page, "Delete all").click();
  await says(dialog(page), "No filter is set");
  await page.keyboard.press("Escape");
  await rows(page, 3);
  await api("POST", "v1/stages/work/resume");
});

inBrowser("a second click undoes nothing, and one slow answer holds up no other button", {}, async (page) => {
  await signIn(page);
  const sent = [];
  page.on("request", (request) => request.method() === "POST" && sent.push(request.url().split("/stages/")[1]));
  // The second click comes as soon as the button says the opposite. The clock stands still meanwhile.
  await page.clock.install();
  await button(page, "Pause dump").waitFor();
  await page.clock.pauseAt(Date.now() + 60_000);
  await button(page, "Pause dump").click();
  await button(page, "Resume dump").click({ force: true });
  await page.clock.resume();

  const held = new Promise((resolve) => page.route("**/stages/notify/pause", resolve));
  await button(page, "Pause notify").click();
  await page.locator("button[aria-busy=true]").waitFor();
  await button(page, "Resume dump").click();
  await says(page, "Resumed dump.");
  await open(page, "limits");
  await (await held).abort();
  await says(page, "Pause notify: No answer came, so it may or may not have been done");
  assert.deepEqual(sent, ["dump/pause", "notify/pause", "dump/resume"]);
});

inBrowser("a submit makes one job, however often it is pressed, and starts afresh", {}, async (page) => {
  await signIn(page);
  const request = page.getByRole("textbox", { name: "Request" });
  await button(page, "Submit job").click();
  assert.deepEqual(JSON.parse(await request.inputValue()), { user: "" });
  await request.fill("{user: alice}");
  await button(page, "Submit").click();
  await says(page, "The body is not valid JSON");
  await assertAccessible(page);
  await choice(page, "Pipeline").selectOption("work");
  assert.equal(await request.inputValue(), "{}");

  const steps = '[{"do":"progress","done":3,"total":7}, {"do":"log","text":"at work"}, {"do":"sleep"}]';
  await request.fill(`{"id": 12345678901234567891, "steps": {"work": ${steps}}}`);
  await api("POST", "v1/stages/work/pause");
  await page.route("**/api/work", async (route) => route.fetch().then(() => route.abort()), { times: 1 });
  await button(page, "Submit").click();
  await says(dialog(page), "No answer came");
  await button(page, "Submit").click();
  await says(page, "No new job was made");
  await says(region(page, "Request"), '"id": 12345678901234567891');
  // The log begins once the page shows the item, and must still come unfolded.
  await page.locator("summary", { hasText: "Input" }).waitFor();
  await api("POST", "v1/stages/work/resume");
  await page.locator('progress[value="3"][max="7"]').waitFor();
  await page.locator(".log", { hasText: "at work" }).waitFor();
  const [{ id }, ...more] = await jobs("pipeline=work");
  assert.deepEqual(more, []);
  await button(page, "Submit job").click();
  assert.deepEqual(JSON.parse(await request.inputValue()), { user: "" });
  await button(page, "Close").click();

  const places = () =>
    page.locator("h1 + .buttons button").evaluateAll((all) => all.map((it) => [it.textContent, it.offsetLeft]));
  const before = await places();
  await button(page, `Cancel job ${short(id)}`).click();
  await button(page, "Cancel the job").click();
  await titled(page, "cancelled");
  assert.deepEqual(await places(), before, "no button moves, comes or goes");
});

inBrowser("Back keeps the place in a list, and a delete its filters", {}, async (page) => {
  await Promise.all(Array.from({ length: 53 }, () => submit("dump", "many", { dump: [] })));
  await until("their end", async () => (await jobs("owner=many&state=succeeded")).length === 53);
  await signIn(page, "jobs?owner=many&state=Succeeded");
  await rows(page, 50);
  const last = page.locator("a.id").last();
  await last.scrollIntoViewIfNeeded();
  const [name, height] = [await last.innerText(), await page.evaluate(() => scrollY)];
  await last.click();
  await titled(page, name);
  await page.goBack();
  await rows(page, 50);
  assert.ok(height > 500 && (await page.evaluate(() => scrollY)) === height);

  await page.getByRole("link", { name: "Older" }).click();
  await rows(page, 3);
  const doomed = await last.innerText();
  await last.click();
  await button(page, `Delete job ${doomed}`).click();
  await button(page, "Delete the job").click();
  await says(page, `Deleted job ${doomed}.`);
  await rows(page, 2);
  assert.equal(await choice(page, "Owner").inputValue(), "many");
  await page.goBack();
  await titled(page, "No such job");
  await open(page, "jobs?state=nonsense");
  await says(page, "The filter state cannot be “nonsense”. It is one of: queued, running");
  assert.equal(await button(page, "Delete all").count(), 0);
});

inBrowser("owners are weighted, paused and erased, and schedules paused and run", {}, async (page) => {
  await submit("dump?delay=1h", "dora", {});
  await api("PUT", "v1/schedules/nightly", {
    pipeline: "dump",
    request: { user: "dora", steps: { dump: [] } },
    cron: "@yearly",
  });
  await signIn(page, "schedules");
  await button(page, "Run now: nightly").click();
  await says(page, "submitted by hand");
  await page.getByRole("link", { name: "nightly" }).click();
  await region(page, "Upcoming").locator("li").nth(4).waitFor();
  await button(page, "Pause nightly").click();
  await says(page, "None, since it is paused.");
  await page.getByRole("link", { name: "Its jobs" }).click();
  await rows(page, 1);

  await open(page, "owners");
  await button(page, "Weight dora").click();
  await page.getByRole("spinbutton").fill("7");
  await page.keyboard.press("Enter");
  await says(page.locator("[data-label=Weight]"), "7");
  await button(page, "Pause dora").click();
  await says(page.locator("tr", { hasText: "dora" }), "paused");
  await says(page.locator("[data-label='Unfinished jobs']"), "1 (100%)");
  await assertAccessible(page);
  await button(page, "Erase dora").click();
  await says(dialog(page), "2 jobs");
  await button(page, "Erase the owner").click();
  await says(page, "No owner has unfinished jobs or settings");
  assert.deepEqual(await jobs("owner=dora"), []);
});
