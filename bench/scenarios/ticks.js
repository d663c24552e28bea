// Many schedules that fall due at one instant.

import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { watch } from "../harness/crowd.js";
import { deploy, Host } from "../harness/drainline.js";
import { get } from "../harness/http.js";
import { interleave } from "../harness/rounds.js";
import { dailyAt, distantCron, ownerName, putSchedules } from "../harness/schedules.js";
import { startStore } from "../harness/servers.js";
import { counted, figure } from "../harness/table.js";
import { dateOf, PATIENCE, timed, until } from "../harness/time.js";
import { flush } from "../harness/trial.js";

/** @typedef {import("../harness/options.js").Run} Run */
/** @typedef {{id: string, state: string, owner: string, schedule: {name: string, tick: string}}} Job */

const SCHEDULES = 100_000;
const POST_MS = 250;

/** The instant must be chosen before the schedules are stored, so this share of them is timed first. */
const TRIED = 0.1;
/** The whole may take so many times as long as that suggests. */
const MARGIN = 2;
const SETTLE_MS = 3000;
const MINUTE = 60_000;
/** The small POSTs begin this long before the instant. */
const AHEAD_MS = 500;
/** If no job is made for this long, the rest count as lost. */
const STALLED_MS = 30_000;
/** A job that is made twice may come after all the others. */
const LINGER_MS = 2000;

/** @type {import("../harness/options.js").Scenario} */
export async function ticks(run) {
  const count = run.scaled(SCHEDULES);
  /** @type {Record<string, (folder: string) => ReturnType<typeof trial>>} */
  const contenders = {};
  for (const store of run.stores) contenders[store] = (folder) => trial(run, store, folder, count);
  const result = await interleave(run, contenders);

  /** @param {number[]} rounds */
  const worst = (rounds) => Math.max(...rounds);
  return run.stores.flatMap((store) => [
    {
      work: `${counted(count)} schedules due at once, on ${store}: until each has made exactly one job`,
      unit: "s",
      value: result(store, "made"),
    },
    { work: "… until those have succeeded", unit: "s", value: result(store, "ended") },
    { work: "… slowest small POST", unit: "ms", value: result(store, "post", worst), target: { atMost: POST_MS } },
    { work: "… peak memory", unit: "MiB", value: result(store, "memory") },
  ]);
}

/**
 * @param {Run} run
 * @param {import("../harness/options.js").Store} store
 * @param {string} folder
 * @param {number} count
 */
async function trial(run, store, folder, count) {
  // The queue has room for doubles, so that a refusal cannot hide one.
  const config = `
    ${await startStore(store, folder)}
    max_unfinished_jobs = ${3 * Math.max(SCHEDULES, count)}
    pipelines.small.start = "small"
    pipelines.ticked = { start = "ticked", owner_by = "/owner" }
    stages.small.plugin = "no-op"
    stages.ticked = { plugin = "no-op", concurrency = ${run.concurrency} }`;
  await deploy(run, join(folder, "host"), config);
  const host = await Host.start(run, join(folder, "host"));

  const instant = await schedule(host, count);
  await flush(folder);
  const spare = instant - AHEAD_MS - Date.now();
  if (spare < 0) throw new Error(`the schedules were stored ${-spare} ms too late for their tick`);
  console.error(`  ${store}: the tick is in ${figure(spare / 1000)} s`);
  await sleep(spare);

  const seconds = () => (dateOf(performance.now()) - instant) / 1000;
  const times = { made: NaN, ended: NaN };
  const watched = await watch(host, async () => {
    await sleep(Math.max(0, instant - Date.now()));
    await untilMade(host, count);
    times.made = seconds();
    await until("the ticks' jobs to end", async () => {
      const { queued, running } = await host.stage("ticked");
      return queued + running === 0;
    });
    times.ended = seconds();
  });
  await sleep(LINGER_MS);
  await expectOneEach(host, count, instant);
  return { ...times, ...watched };
}

/**
 * Stores the schedules, and returns the date at which they all fall due.
 * @param {Host} host
 * @param {number} count
 */
async function schedule(host, count) {
  /** @type {(some: number, cron: string) => Promise<void>} */
  const put = (some, cron) =>
    // The default of "skip" could hide a tick that was made twice, so half allow it.
    putSchedules(host, some, (number) => ({ pipeline: "ticked", cron, overlap: number % 2 ? "allow" : "skip" }));

  const tried = await timed(() => put(Math.ceil(count * TRIED), distantCron()));
  const lead = Math.min(PATIENCE, (MARGIN * tried) / TRIED + SETTLE_MS);
  const instant = Math.ceil((Date.now() + lead) / MINUTE) * MINUTE;
  await put(count, dailyAt(instant));
  return instant;
}

/**
 * Also returns if the jobs stop coming.
 * @param {Host} host
 * @param {number} count
 */
function untilMade(host, count) {
  let last = { made: 0, at: performance.now() };
  return until("the ticks to make their jobs", async () => {
    const { queued, running, succeeded, failed } = await host.stage("ticked");
    const made = queued + running + succeeded + failed;
    if (made > last.made) last = { made, at: performance.now() };
    return made >= count || performance.now() - last.at > STALLED_MS;
  });
}

/**
 * Reads every job. Fails unless each schedule has exactly one, which is its owner's, is for that tick, and succeeded.
 * @param {Host} host
 * @param {number} count
 * @param {number} instant
 */
async function expectOneEach(host, count, instant) {
  const without = new Set(Array.from({ length: count }, (_, number) => ownerName(number)));
  const query = new URLSearchParams({ pipeline: "ticked", limit: "1000" });
  for (;;) {
    /** @type {{jobs: Job[], next_cursor: string | null}} */
    const page = JSON.parse(await get(`${host.url}/api/v1/jobs?${query}`));
    for (const job of page.jobs) {
      const { name, tick } = job.schedule;
      if (!without.delete(name)) throw new Error(`the schedule ${name} made more than one job`);
      if (job.owner !== name || Date.parse(tick) !== instant || job.state !== "succeeded") {
        throw new Error(`a tick's job came out wrong: ${JSON.stringify(job)}`);
      }
    }
    if (page.next_cursor === null || page.jobs.length === 0) break;
    query.set("cursor", page.next_cursor);
  }
  if (without.size > 0) throw new Error(`${without.size} of ${count} schedules made no job`);
}
