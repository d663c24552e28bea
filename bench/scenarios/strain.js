// Loads that could take a host's memory or hold up its other work, at one size and at ten times it.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { stall, watch } from "../harness/crowd.js";
import { deploy, Host } from "../harness/drainline.js";
import { get, JOB, post, remove, submit, TOKEN } from "../harness/http.js";
import { Program } from "../harness/program.js";
import { interleave } from "../harness/rounds.js";
import { startPostgres } from "../harness/servers.js";
import { figure } from "../harness/table.js";
import { until } from "../harness/time.js";
import { flush } from "../harness/trial.js";

/** @typedef {import("../harness/options.js").Run} Run */
/** @typedef {import("../harness/table.js").Row} Row */
/**
 * Prepares a load of some size, and returns what applies it.
 * @typedef {(host: Host, size: number) => Promise<() => Promise<unknown>>} Load
 */

const MIB = 2 ** 20;
const WAYS = ["a", "b", "c", "d"];
const RATE_OVER = 3000;

/** `fan` feeds `each`, which feeds the four ways. */
const CONFIG = `
  pipelines.small.start = "small"
  pipelines.fan.start = "fan"
  stages.small.plugin = "no-op"
  stages.fan = { plugin = "scripted", config.name = "fan", next = ["each"] }
  stages.each = { plugin = "scripted", config.name = "each", next = ${JSON.stringify(WAYS)} }
  ${WAYS.map((way) => `stages.${way}.plugin = "no-op"`).join("\n")}`;

const EMIT_15_MIB = { do: "emit", bytes: MIB - 16, times: 15 };

/**
 * Returns the URL of a job that makes so many items in `each`.
 * @param {Host} host
 * @param {number} times
 * @param {object[]} each Their steps.
 */
async function fanOut(host, times, each) {
  const request = { steps: { fan: [{ do: "emit", value: 0, times }], each } };
  return `${host.url}/api/v1/jobs/${await submit(`${host.url}/api/fan`, JSON.stringify(request))}`;
}

/**
 * Runs such jobs until all their items in `each` have ended.
 * @param {Host} host
 * @param {number} jobs
 * @param {number} times
 * @param {object[]} each
 */
async function runMany(host, jobs, times, each) {
  const urls = [];
  while (urls.length < jobs) urls.push(await fanOut(host, times, each));
  await until("the items to end", async () => {
    const { succeeded, failed } = await host.stage("each");
    return succeeded + failed >= jobs * times;
  });
  return urls;
}

/** @type {[what: string, size: number, load: Load][]} */
const CROWDS = [
  [
    "event streams on a job of 10,000 items",
    200,
    async (host, size) => {
      await host.control("each", "pause");
      const job = await fanOut(host, 9999, []);
      await until("the items", async () => (await host.stage("each")).queued > 0);
      return () => stall(`${job}/events`, size);
    },
  ],
  [
    "unread GETs of a job that emitted 30 MiB",
    40,
    async (host, size) => {
      const [job] = await runMany(host, 1, 2, [EMIT_15_MIB]);
      return () => stall(job, size);
    },
  ],
  [
    "unread lists of ten such jobs",
    2,
    async (host, size) => {
      await runMany(host, 10, 2, [EMIT_15_MIB]);
      return () => stall(`${host.url}/api/v1/jobs?pipeline=fan`, size);
    },
  ],
  [
    "unread downloads",
    1500,
    async (host, size) => {
      const [job] = await runMany(host, 1, 1, [{ do: "write", name: "file", bytes: 32 * MIB }]);
      const { artifacts } = JSON.parse(await get(job));
      return () => stall(artifacts[0].url, size);
    },
  ],
  ["POSTs of 1 MiB that stall", 1500, async (host, size) => () => stall(`${host.url}/api/small`, size, MIB)],
];

/** @type {[what: string, size: number, load: Load][]} */
const WRITES = [
  ["hand-overs of 15 MiB to four stages", 48, async (host, size) => () => runMany(host, 1, size, [EMIT_15_MIB])],
  [
    "hand-overs that make 9,996 items each",
    4,
    async (host, size) => () => runMany(host, size, 1, [{ do: "emit", value: 0, times: 2499 }]),
  ],
  [
    "jobs with 9,999 failed items, retried in bulk",
    2,
    async (host, size) => {
      await runMany(host, size, 9999, [{ do: "fail", permanent: true }]);
      await host.control("each", "pause");
      return () => post(`${host.url}/api/v1/jobs/retry`);
    },
  ],
  [
    "MiB emitted by one job, deleted",
    600,
    async (host, size) => {
      const [job] = await runMany(host, 1, Math.ceil(size / 15), [EMIT_15_MIB]);
      return () => remove(job);
    },
  ],
];

/**
 * @param {Run} run
 * @param {string} folder
 * @param {string} store
 */
async function start(run, folder, store) {
  const top = store === "SQLite" ? "" : `database = "${await startPostgres(folder)}"\nartifacts = "files"`;
  await deploy(run, folder, top + CONFIG);
  const host = await Host.start(run, folder);
  for (const way of WAYS) await host.control(way, "pause");
  return host;
}

/**
 * The rate at which a backlog is worked off, alone and then under a flood of another pipeline.
 * @param {Run} run
 * @param {string} folder
 * @param {string} store
 * @param {number} clients
 */
async function flooded(run, folder, store, clients) {
  const host = await start(run, folder, store);
  await host.control("each", "pause");
  await host.control("small", "pause");
  for (let jobs = 0; jobs < 20; jobs++) await fanOut(host, 9999, []);
  await until("the backlog", async () => (await host.stage("fan")).succeeded === 20);
  await flush(folder);
  const rate = async () => {
    await host.control("each", "resume");
    const [began, before] = [performance.now(), (await host.stage("each")).succeeded];
    await sleep(RATE_OVER);
    const { succeeded, queued } = await host.stage("each");
    if (queued === 0) throw new Error("the backlog ran out");
    const perSecond = ((succeeded - before) * 1000) / (performance.now() - began);
    await host.control("each", "pause");
    return perSecond;
  };
  const alone = await rate();

  const script = join(folder, "flood.lua");
  writeFileSync(script, `wrk.method, wrk.body = "POST", [[${JOB}]]\nwrk.headers.Authorization = "Bearer ${TOKEN}"`);
  Program.start("wrk", ["-t1", `-c${clients}`, "-d60", "--timeout", "30", "-s", script, `${host.url}/api/small`]);
  await until("the flood", async () => (await host.stage("small")).queued > clients);
  const [began, before] = [performance.now(), (await host.stage("small")).queued];
  const beside = await rate();
  return {
    alone,
    beside,
    accepted: (((await host.stage("small")).queued - before) * 1000) / (performance.now() - began),
  };
}

/** @type {import("../harness/options.js").Scenario} */
export async function strain(run) {
  /** @type {Row[]} */
  const rows = [];
  // The worst case is what counts, and the largest loads take minutes.
  const once = { ...run, rounds: 1 };
  for (const [store, loads] of /** @type {const} */ ([
    ["SQLite", [...CROWDS, ...WRITES]],
    ["PostgreSQL", WRITES],
  ])) {
    for (const [what, stated, prepare] of loads) {
      for (const size of [stated, stated * 10].map(run.scaled)) {
        const name = `${figure(size)} ${what}, on ${store}`;
        const found = await interleave(once, {
          async [name](folder) {
            const host = await start(run, folder, store);
            const load = await prepare(host, size);
            await flush(folder);
            return watch(host, load);
          },
        });
        const target = WRITES.some(([write]) => write === what) ? { atMost: 250 } : undefined;
        rows.push(
          { work: `${name}: peak memory`, unit: "MiB", value: found(name, "memory"), target: { atMost: 512 } },
          { work: "… slowest small POST", unit: "ms", value: found(name, "post"), target },
        );
      }
    }
    for (const clients of [512, 5120].map(run.scaled)) {
      const name = `A backlog on ${store} while ${figure(clients)} clients post`;
      const found = await interleave(once, { [name]: (folder) => flooded(run, folder, store, clients) });
      const against = { name: "no flood", value: found(name, "alone") };
      rows.push(
        { work: name, unit: "items/s", value: found(name, "beside"), against, target: { atLeast: 1 / 3 } },
        { work: "… jobs accepted meanwhile", unit: "jobs/s", value: found(name, "accepted") },
      );
    }
  }
  return rows;
}
