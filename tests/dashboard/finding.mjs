// Finding a job, an owner, a failure among thousands, the reason for a wait, and the way through a large graph.

import assert from "node:assert/strict";

import {
  PHONE,
  assertAccessible,
  assertFits,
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
import { FAIL, api, host, job, reaches, submit, until } from "./host.mjs";

const STEPS = Array.from({ length: 23 }, (_, number) => `a-rather-long-step-${number}`);
const stage = (name, ...keys) =>
  [`[stages.${name}]`, 'plugin = "scripted"', `config.name = "${name}"`, ...keys].join("\n");
const step = (name, number) =>
  stage(name, 'on_failure = "work"', `next = ${JSON.stringify(STEPS.slice(number + 1, number + 2))}`);
// The source is pointed at the receiver, which is no broker, and so it is cut off.
await host.configure(
  (config) => `
    pipelines.site = { start = "list", on_end = "work" }
    pipelines.sync = { start = "sync", owner_by = "/user", order_by = "/user" }
    pipelines.chain = { start = "${STEPS[0]}" }
    hooks.github = { pipeline = "site", verify = "github", secret = "a-hook-secret" }
    sources.edits = { kind = "nats", pipeline = "sync", url = "nats://127.0.0.1:${process.env.RECEIVER_PORT}", stream = "S", consumer = "c" }
    limits.crm = { rate = "1/h" }
    ${config}
    [stages.approval]
    wait = { for = ["approved"], timeout = "1h" }
    ${stage("sync", 'limits = ["crm"]')}
    ${stage("list", 'next = [{ stage = "convert-to-pdf-a4", when = { "/paper" = ["a4"] } }, { stage = "convert-to-pdf-letter", otherwise = true }]')}
    ${stage("convert-to-pdf-a4", 'next = ["bundle"]')}
    ${stage("convert-to-pdf-letter", 'next = ["bundle"]')}
    ${stage("bundle", "join = true", 'next = ["approval"]')}
    ${STEPS.map(step).join("\n")}`,
);

inBrowser("a job is found by any id that is shown, and an owner by a name that is nearly right", {}, async (page) => {
  const [id, other] = [await job("succeeded", "bob", []), await job("succeeded", "Bobby", [])];
  await signIn(page);
  const go = async (text) => {
    await open(page, "limits");
    await page.getByLabel("Go to job").fill(text);
    await page.keyboard.press("Enter");
  };
  for (const text of [short(id), ` ${id.toUpperCase()} `, `${id}-0`, `${id}-0-0`, id.slice(0, 30)]) {
    await go(text);
    await titled(page, `Job ${short(id)} succeeded`);
  }
  await go(other.slice(0, 4));
  await rows(region(page, "Which one?"), 2);
  await go("0123456789ab");
  await says(page, "No stored job’s id begins or ends with 0123456789ab.");

  await open(page, "jobs");
  await choice(page, "Owner").fill("bob ");
  await page.keyboard.press("Enter");
  await rows(page, 1);
  for (const typed of ["Bob", "bo"]) {
    await choice(page, "Owner").fill(typed);
    await page.keyboard.press("Enter");
    await says(page, "Owners with a name like that: Bobby bob");
  }
  await page.getByRole("link", { name: "Bobby" }).click();
  await says(page, short(other));
});

inBrowser("a job that waits says for what, and offers the way out", {}, async (page) => {
  const why = region(page, "Why");
  await api("POST", "v1/stages/dump/pause");
  await api("PUT", "v1/owners/erin", { paused: true });
  await signIn(page, `jobs/${await submit("dump?delay=1h", "erin", { dump: [] })}`);
  for (const [sentence, remedy] of [
    ["The stage dump is paused.", "Resume dump"],
    ["Its owner erin is paused.", "Resume erin"],
    [/It is not due in dump until .*\(in \d+ min\)/, "Run now"],
  ]) {
    await says(why, sentence);
    await button(why, remedy).click();
  }
  await titled(page, "succeeded");

  const lined = [];
  for (const _ of [1, 2, 3]) lined.push(await submit("sync", "finn", { sync: [{ do: "hold_limits", ms: 7_200_000 }] }));
  await open(page, `jobs/${lined[2]}`);
  await says(why, `It runs in order, after the earlier job ${short(lined[1])}`);
  await why.getByRole("link", { name: "Open that job" }).click();
  await says(why, /The limit crm lets nothing more start in sync until/);
  await assertAccessible(page);
  await why.getByRole("link", { name: "See the limit" }).click();
  await says(page.locator("[data-label=Held]"), /held until/);
  await assertAccessible(page);
  await page.locator("[data-label='Waiting items'] a").click();
  await says(page, short(lined[1]));
  await rows(page, 1);

  const emit = [{ do: "emit", value: {} }];
  await open(
    page,
    `jobs/${await submit("site", "", { list: emit, "convert-to-pdf-letter": emit, bundle: emit, work: [] })}`,
  );
  await says(why, /It waits in approval for the signal approved, until/);
  await button(why, "Send approved").click();
  await button(page, "Send").click();
  await titled(page, "succeeded");
  assert.equal(await region(page, "Timeline").locator(".track").count(), 5);
});

inBrowser(
  "among thousands of items the failures come first, with their input, and all can be seen",
  {},
  async (page) => {
    const scripts = Object.fromEntries(Array.from({ length: 110 }, (_, number) => [1090 + number, [FAIL]]));
    const fan = {
      do: "fan",
      count: 1200,
      value: { paper: "a4" },
      script: [],
      scripts: { ...scripts, 1089: [{ do: "sleep" }] },
    };
    const id = await submit("site", "", { list: [fan] });
    await until(
      "its failures",
      async () => (await api("GET", `v1/jobs/${id}?view=summary`)).item_counts["convert-to-pdf-a4"]?.failed === 110,
    );
    await reaches(id, "running");
    const sizes = [];
    page.on(
      "response",
      (response) => response.url().includes("/api/") && sizes.push(Number(response.headers()["content-length"])),
    );
    await signIn(page, "jobs?failing=true");
    await says(page, "110 failed items");
    await page.getByRole("link", { name: short(id) }).click();
    await says(region(page, "Why"), "110 items failed, the first in convert-to-pdf-a4: out of paper");
    assert.match(await page.locator(".item").first().innerText(), /failed[^]*"n":1090/);
    const running = await page.locator(".track .running").boundingBox();
    assert.ok(running.width > 100, "a call that hangs is drawn from its parent's end");
    await page.getByRole("link", { name: "See them all" }).click();
    for (const first of [1110, 1130, 1150, 1170, 1190]) {
      await page.getByRole("link", { name: "More →" }).click();
      await says(page.locator(".item").first(), `"n":${first}`);
    }
    assert.equal(await page.locator(".item").count(), 10);
    assert.ok(Math.max(...sizes) < 50_000, `${Math.max(...sizes)} bytes`);
  },
);

for (const [screen, options] of [
  ["a wide screen", { viewport: { width: 1440, height: 900 } }],
  ["a phone", PHONE],
]) {
  inBrowser(`a graph of over 30 stages can be read and followed on ${screen}`, options, async (page) => {
    await signIn(page, "graph");
    const node = (name) => page.locator(".node", { has: page.getByText(name, { exact: true }) });
    const boxes = () =>
      page
        .locator(".node")
        .evaluateAll((all) =>
          all.map((it) => ({ ...it.getBoundingClientRect().toJSON(), isCut: it.scrollWidth > it.clientWidth })),
        );
    const isInside = ({ left, right }) => left >= 0 && right <= options.viewport.width;
    await node(STEPS[0]).waitFor();
    assert.equal(await choice(page, "Pipeline").inputValue(), options === PHONE ? "chain" : "");
    await choice(page, "Pipeline").selectOption("");
    await node("convert-to-pdf-letter").waitFor();
    assert.equal(await page.locator(".node.stage").count(), 32);
    for (const kind of ["hook", "source", "join", "wait"]) assert.equal(await page.locator(`.node.${kind}`).count(), 1);
    assert.deepEqual(await page.locator(".edge text").allTextContents(), ['/paper = "a4"', "otherwise"]);
    assert.ok(
      (await boxes()).every(({ isCut, height }) => !isCut && height >= 34),
      "names are whole, and large enough",
    );
    assert.ok(
      (await boxes()).some((box) => isInside(box) && box.top < options.viewport.height),
      "it opens on a node",
    );
    await assertFits(page);

    await page.getByRole("link", { name: "Fit" }).click();
    await until("the fit", async () => (await boxes()).every(isInside));
    await choice(page, "Pipeline").selectOption("site");
    await node("sync").first().waitFor({ state: "detached" });
    await node("list").click();
    await region(page, "The node that is followed").getByRole("link", { name: "convert-to-pdf-a4" }).click();
    await node("convert-to-pdf-a4").and(page.locator("[aria-current=true]")).waitFor();
    assert.equal(await page.locator(".edge.followed").count(), 2);
    await assertAccessible(page);
  });
}
