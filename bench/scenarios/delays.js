// How long after its time a delayed job starts, on an idle host.

import { randomInt } from "node:crypto";
import { join } from "node:path";
import { deploy, Host } from "../harness/drainline.js";
import { submit } from "../harness/http.js";
import { expectSucceeded } from "../harness/load.js";
import { interleave, median, p99 } from "../harness/rounds.js";
import { startStore } from "../harness/servers.js";
import { dateOf } from "../harness/time.js";
import { flush } from "../harness/trial.js";
import { withBullmqStage } from "../peers/bullmq-stage.js";

/** @typedef {import("../harness/options.js").Run} Run */
/** @typedef {import("../harness/program.js").Program} Program */
/** @typedef {Record<"p50" | "p99" | "earliest", number>} Lateness */
/**
 * Stores a job that logs the line as its first act, and is due at the date.
 * @typedef {(line: string, date: number) => Promise<unknown>} Add
 */

const JOBS = 400;
const WARM_UP_JOBS = 50;
/** Each job is due at a random time in a span of its own. */
const SPAN_MS = 50;
/** The end of each span stays free, for the job to end and every thread to go to sleep. */
const REST_MS = 10;
/** The first job is due after this, and as long again for each hundred that must be stored by then. */
const LEAD_MS = 1000;
const GIVE_UP_MS = 20_000;
const LATE_MS = 20;

/** Redis ends a blocked read that has timed out only when it next wakes. These are its default and its highest rate. */
const PEERS = { BullMQ: 10, "BullMQ, Redis at `hz 500`": 500 };

const DUE = "the job has started that was due at";
const STARTED = new RegExp(`${DUE} (\\d+)`);

/** @type {import("../harness/options.js").Scenario} */
export async function delays(run) {
  /** @type {Record<string, (folder: string) => Promise<Lateness>>} */
  const contenders = {};
  for (const store of run.stores) contenders[store] = (folder) => onDrainline(run, store, folder);
  if (run.peers) {
    for (const [name, hz] of Object.entries(PEERS)) contenders[name] = (folder) => onBullmq(run, hz, folder);
  }
  const result = await interleave(run, contenders);

  const [peer, tuned] = Object.keys(PEERS);
  return run.stores.flatMap((store) => {
    /** @type {(measure: keyof Lateness, name: string, summary?: typeof median) => Omit<import("../harness/table.js").Row, "work">} */
    const figures = (measure, name, summary) => ({
      unit: "ms",
      value: result(store, measure, summary),
      beside: { name, value: result(name, measure, summary) },
    });
    return [
      {
        work: `A delayed job's start after its time, on ${store}: p99`,
        ...figures("p99", peer),
        target: { atMost: LATE_MS },
      },
      { work: "… if Redis wakes as often as it can", ...figures("p99", tuned) },
      { work: "… median", ...figures("p50", peer) },
      { work: "… the earliest", ...figures("earliest", peer, (rounds) => Math.min(...rounds)), target: { atLeast: 0 } },
    ];
  });
}

/**
 * @param {Run} run
 * @param {import("../harness/options.js").Store} store
 * @param {string} folder
 */
async function onDrainline(run, store, folder) {
  const config = `
    ${await startStore(store, folder)}
    pipelines.work.start = "call"
    stages.call = { plugin = "scripted", config.name = "call", concurrency = ${run.concurrency} }`;
  await deploy(run, join(folder, "host"), config);
  const host = await Host.start(run, join(folder, "host"));

  /** @type {Map<string, number>} */
  const dates = new Map();
  const lateness = await measure(run, host.program, folder, async (text, date) => {
    const job = JSON.stringify({ steps: { call: [{ do: "log", text }] } });
    dates.set(await submit(`${host.intake}?run_at=${new Date(date).toISOString()}`, job), date);
  });
  await expectSucceeded(host, dates.size);

  // A line takes a moment to arrive, which could hide a start that was only a little early.
  for (const [id, date] of dates) {
    const early = date - Date.parse((await host.job(id)).items[0].attempts[0].started_at);
    if (early > 0) lateness.earliest = Math.min(lateness.earliest, -early);
  }
  return lateness;
}

/**
 * @param {Run} run
 * @param {number} hz
 * @param {string} folder
 */
function onBullmq(run, hz, folder) {
  return withBullmqStage({ workers: 1, concurrency: run.concurrency, backlog: [], hz }, folder, (queue, [worker]) =>
    measure(run, worker, folder, (log, date) => {
      // A job is due at the sum of these two.
      const timestamp = Date.now();
      return queue.add("job", { log }, { timestamp, delay: date - timestamp });
    }),
  );
}

/**
 * @param {Run} run
 * @param {Program} program
 * @param {string} folder
 * @param {Add} add
 * @returns {Promise<Lateness>}
 */
async function measure(run, program, folder, add) {
  await scatter(run.scaled(WARM_UP_JOBS), program, add);
  await flush(folder);
  const times = await scatter(run.scaled(JOBS), program, add);
  return { p50: median(times), p99: p99(times), earliest: Math.min(...times) };
}

/**
 * Stores jobs in a random order, all before the first is due. Returns how late each started.
 * @param {number} count
 * @param {Program} program
 * @param {Add} add
 */
async function scatter(count, program, add) {
  const lead = Math.ceil(LEAD_MS * (1 + count / 100));
  const first = Date.now() + lead;
  const dates = Array.from({ length: count }, (_, n) => first + n * SPAN_MS + randomInt(SPAN_MS - REST_MS));
  const addAll = async () => {
    while (dates.length > 0) {
      const [date] = dates.splice(randomInt(dates.length), 1);
      await add(`${DUE} ${date}`, date);
    }
    if (Date.now() >= first) throw new Error(`${count} jobs were not stored within ${lead} ms`);
  };
  const [lines] = await Promise.all([program.saysTimes(count, STARTED, lead + count * SPAN_MS + GIVE_UP_MS), addAll()]);
  if (new Set(lines.map(({ match }) => match[1])).size < count) throw new Error("a job started twice");
  return lines.map(({ match, at }) => dateOf(at) - Number(match[1]));
}
