// The dashboard in Chromium, on a store of a million jobs and one job of a million items.

import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";
import { deploy, Host } from "../harness/drainline.js";
import { FANS, submitFan, summary } from "../harness/fans.js";
import { get, post, TOKEN } from "../harness/http.js";
import { median, onStores, sample } from "../harness/rounds.js";
import { postgresBackends, startStore } from "../harness/servers.js";
import { timed, until } from "../harness/time.js";
import { flush } from "../harness/trial.js";
import { countCpuMs, cpuMs } from "../harness/usage.js";

/** @typedef {import("../harness/options.js").Run} Run */

/** By pipeline, oldest first. Those of `held` wait for a limit. */
const JOBS = { failing: 50_000, held: 100_000, fine: 850_000 };
const BULK = 1000;
const OWNERS = 10_000;
const BIG = [10, 99_998];
const SETTLE_MS = 5000;
const WATCH_MS = 20_000;

const CONFIG = `
  ${FANS}
  stages.each.plugin = "no-op"
  ${Object.keys(JOBS)
    .map((name) => `pipelines.${name} = { start = "${name}", owner_by = "/user" }`)
    .join("\n")}
  limits.hourly.rate = "1/h"
  stages.failing = { plugin = "no-op", concurrency = 64, max_attempts = 1, config.emit = "no switch, so it fails" }
  stages.held = { plugin = "no-op", limits = ["hourly"] }
  stages.fine = { plugin = "no-op", concurrency = 64, items_per_instance = 1000 }`;

/**
 * Returns the id of the big job.
 * @param {Run} run
 * @param {Host} host
 */
async function fill(run, host) {
  for (const [pipeline, count] of Object.entries(JOBS)) {
    for (let sent = 0; sent < run.scaled(count); sent += BULK) {
      const jobs = Array.from({ length: BULK }, (_, number) => ({
        request: { user: `user${(sent + number) % OWNERS}` },
      }));
      await post(`${host.url}/api/${pipeline}/bulk`, JSON.stringify({ jobs }));
    }
    if (pipeline !== "held") await until(pipeline, async () => (await host.stage(pipeline)).queued === 0);
  }
  await host.control("each", "pause");
  const fan = [BIG[0], run.scaled(BIG[1])];
  const id = await submitFan(host, fan);
  await until("its items", async () => (await summary(host, id)).item_counts.each?.queued === fan[0] * fan[1]);
  return id;
}

/**
 * @param {Host} host
 * @param {string} big
 */
async function pages(host, big) {
  const [{ id }] = JSON.parse(await get(`${host.url}/api/v1/jobs?state=failed&limit=1`)).jobs;
  return {
    overview: "",
    "overview, a week": "?period=week",
    jobs: "jobs",
    "failing jobs": "jobs?failing=true",
    "jobs that wait for a limit": "jobs?waiting=limit",
    "a job, by its short id": `jobs/${id.slice(-8)}`,
    "a job of a million items": `jobs/${big}`,
    owners: "owners",
    limits: "limits",
    system: "system",
  };
}

/** @type {import("../harness/options.js").Scenario} */
export function dashboard(run) {
  return onStores(run, async (store, folder) => {
    await deploy(run, join(folder, "host"), `${await startStore(store, folder)}\n${CONFIG}`);
    const host = await Host.start(run, join(folder, "host"));
    const paths = await pages(host, await fill(run, host));
    await flush(folder);

    const browser = await chromium.launch({
      executablePath: "/usr/bin/chromium",
      args: ["--disable-gpu", "--no-proxy-server"],
    });
    // Its policy would refuse the condition that is waited for below.
    const page = await browser.newPage({ bypassCSP: true });
    await page.goto(host.url);
    await page.getByLabel("API token").fill(TOKEN);
    await page.keyboard.press("Enter");
    await page.locator("header").waitFor();
    /** @param {string} path */
    const load = async (path) => {
      await page.goto("about:blank");
      return timed(async () => {
        await page.goto(`${host.url}/#/${path}`, { waitUntil: "commit" });
        await page.waitForFunction(
          `document.querySelector("main tbody tr") && !document.querySelector("[aria-busy=true]")`,
        );
      });
    };
    const watch = async () => {
      await sleep(SETTLE_MS);
      const [before, backends] = [
        cpuMs(host.program),
        countCpuMs(() => (store === "SQLite" ? [] : postgresBackends(folder))),
      ];
      await sleep(WATCH_MS);
      return (100 * (cpuMs(host.program) - before + backends())) / WATCH_MS;
    };

    await page.goto("about:blank");
    const idle = await watch();
    /** @type {import("../harness/table.js").Row[]} */
    const rows = [{ work: `The dashboard on ${store}: CPU with no page open`, unit: "%", value: idle }];
    for (const [name, path] of Object.entries(paths)) {
      const value = median(await sample(run.rounds, () => load(path)));
      rows.push({ work: `… ${name}: to load`, unit: "ms", value, target: { atMost: 1000 } });
      rows.push({
        work: "… and the CPU that it adds",
        unit: "%",
        value: Math.max(0, (await watch()) - idle),
        target: { atMost: 2 },
      });
    }
    await browser.close();
    return rows;
  });
}
