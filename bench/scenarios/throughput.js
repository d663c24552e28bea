// POST from 64 connections, then two no-op stages, until all have ended.

import { existsSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { deployNoOps, Host } from "../harness/drainline.js";
import { CALLS } from "../harness/fans.js";
import { flood } from "../harness/load.js";
import { interleave } from "../harness/rounds.js";
import { startPostgres } from "../harness/servers.js";
import { buildApalis, startApalis } from "../peers/apalis.js";
import { startPeer } from "../peers/start.js";

/** @typedef {(folder: string) => Promise<{rate: number}>} Trial */

const JOBS = 30_000;
/** For graphile-worker's single adds, which would take over a minute a trial with more. */
const FEWER_JOBS = 6000;
/** The least share of the baseline's rate that a build must keep. */
const KEPT = 0.95;

/** @type {import("../harness/options.js").Scenario} */
export async function sqlite(run) {
  const jobs = run.scaled(JOBS);
  /** @param {boolean} untuned */
  const drainline = (untuned) =>
    buildTrials(run, untuned ? "Drainline, untuned" : "Drainline", jobs, async (build, folder) => {
      await deployNoOps(build, folder, { untuned });
      return Host.start(build, folder);
    });
  const bullmq = nodeTrials("BullMQ", jobs, { library: "bullmq" });
  const bullmqBulk = nodeTrials("BullMQ, bulk adds", jobs, { library: "bullmq", coalesce: true });
  const apalis = apalisTrials("apalis", jobs, false);
  const apalisBulk = apalisTrials("apalis, bulk adds", jobs, true);

  if (run.peers) await buildApalis();
  const { ours, best, sinceBaseline } = await race(
    run,
    { ...drainline(false), ...drainline(true) },
    { ...bullmq, ...bullmqBulk, ...apalis, ...apalisBulk },
  );
  const tuned = ours("Drainline");
  const work = `Two no-op stages on SQLite, at \`concurrency = ${run.concurrency}\``;
  return [
    { work, ...tuned, against: best(bullmq), target: { atLeast: 4 } },
    { work: "… if BullMQ's front gathers its adds", ...tuned, against: best(bullmqBulk) },
    { work: "… against a native queue", ...tuned, against: best(apalis), target: { atLeast: 1.3 } },
    { work: "… if apalis's front gathers its adds", ...tuned, against: best(apalisBulk) },
    {
      work: "… with no `concurrency` set",
      ...ours("Drainline, untuned"),
      against: best(bullmq),
      target: { atLeast: 2 },
    },
    ...sinceBaseline("… against the baseline", "Drainline"),
    ...sinceBaseline("… against the baseline, with no `concurrency` set", "Drainline, untuned"),
  ];
}

/** @type {import("../harness/options.js").Scenario} */
export async function reuse(run) {
  const jobs = run.scaled(JOBS);
  /** @param {keyof typeof CALLS} calls */
  const drainline = (calls) => ({
    [calls]: trial(jobs, async (folder) => {
      await deployNoOps(run, folder, { both: CALLS[calls] });
      return Host.start(run, folder);
    }),
  });
  const bullmq = nodeTrials("BullMQ", jobs, { library: "bullmq" });
  const { ours, best } = await race(
    run,
    { ...drainline("fresh"), ...drainline("reused"), ...drainline("batched") },
    bullmq,
  );
  const [reused, fresh] = [ours("reused"), { name: "fresh instances", value: ours("fresh").value }];
  return [
    {
      work: "Two no-op stages on SQLite, with reused instances",
      ...reused,
      against: best(bullmq),
      target: { atLeast: 6 },
    },
    { work: "… against its own default", ...reused, against: fresh },
    { work: "… in batches of up to 100", ...ours("batched"), against: best(bullmq) },
  ];
}

/** @type {import("../harness/options.js").Scenario} */
export async function postgres(run) {
  const jobs = run.scaled(JOBS);
  const drainline = buildTrials(run, "Drainline", jobs, async (build, folder) => {
    await deployNoOps(build, folder, { top: `database = "${await startPostgres(folder)}"` });
    if (existsSync(join(folder, "data/drainline.db"))) throw new Error("the host used SQLite");
    return Host.start(build, folder);
  });
  const single = nodeTrials("graphile-worker", run.scaled(FEWER_JOBS), { library: "graphile" });
  const bulk = nodeTrials("graphile-worker, bulk adds", jobs, { library: "graphile", coalesce: true });

  const { ours, best, sinceBaseline } = await race(run, drainline, { ...single, ...bulk });
  const figures = ours("Drainline");
  return [
    { work: "Two no-op stages on PostgreSQL", ...figures, against: best(single), target: { atLeast: 10 } },
    { work: "… if the peer's front gathers its adds", ...figures, against: best(bulk), target: { atLeast: 2 } },
    ...sinceBaseline("… against the baseline", "Drainline"),
  ];
}

/**
 * @param {import("../harness/options.js").Run} run
 * @param {Record<string, Trial>} drainline
 * @param {Record<string, Trial>} peers
 */
async function race(run, drainline, peers) {
  const median = await interleave(run, { ...drainline, ...(run.peers && peers) });
  /** @param {string} name */
  const ours = (name) => ({ unit: "jobs/s", value: median(name, "rate") });
  return {
    ours,
    /** @type {(work: string, name: string) => import("../harness/table.js").Row[]} */
    sinceBaseline(work, name) {
      const against = { name: "baseline", value: median(`${name}, baseline`, "rate") };
      return run.baseline ? [{ work, ...ours(name), against, target: { atLeast: KEPT } }] : [];
    },
    /** @param {Record<string, Trial>} variants */
    best: (variants) =>
      Object.keys(variants)
        .map((name) => ({ name, value: median(name, "rate") }))
        .reduce((best, variant) => (variant.value > best.value ? variant : best)),
  };
}

/**
 * @param {number} jobs
 * @param {(folder: string) => Promise<import("../harness/load.js").Queue>} start
 * @returns {Trial}
 */
function trial(jobs, start) {
  return async (folder) => {
    const queue = await start(folder);
    // Fills connection pools, and lets Node compile its hot paths.
    await flood(queue, Math.ceil(jobs / 5), folder);
    return { rate: await flood(queue, jobs, folder) };
  };
}

/**
 * The build under test and the baseline, if there is one.
 * @param {import("../harness/options.js").Run} run
 * @param {string} name
 * @param {number} jobs
 * @param {(build: import("../harness/options.js").Run, folder: string) => Promise<Host>} start
 * @returns {Record<string, Trial>}
 */
function buildTrials(run, name, jobs, start) {
  /** @param {string} binary */
  const on = (binary) => trial(jobs, (folder) => start({ ...run, binary }, folder));
  return { [name]: on(run.binary), ...(run.baseline && { [`${name}, baseline`]: on(run.baseline) }) };
}

/**
 * @param {string} name
 * @param {number} jobs
 * @param {Omit<import("../peers/start.js").Peer, "processes">} peer
 */
function nodeTrials(name, jobs, peer) {
  /** @param {number} processes */
  const on = (processes) => trial(jobs, (folder) => startPeer({ ...peer, processes }, folder));
  return { [`${name}, one process`]: on(1), [`${name}, a process per core`]: on(availableParallelism()) };
}

/**
 * @param {string} name
 * @param {number} jobs
 * @param {boolean} coalesce
 */
function apalisTrials(name, jobs, coalesce) {
  /** @param {number} threads */
  const on = (threads) => trial(jobs, (folder) => startApalis({ threads, coalesce }, folder));
  return { [`${name}, one thread`]: on(1), [`${name}, a thread per core`]: on(availableParallelism()) };
}
