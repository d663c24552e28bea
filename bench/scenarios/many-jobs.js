// Stores that hold a million jobs, against stores that hold 100,000: all finished, and all queued.

import { Host, timeRestart } from "../harness/drainline.js";
import { get } from "../harness/http.js";
import { flood } from "../harness/load.js";
import { interleave, median, sample } from "../harness/rounds.js";
import { copy, fillStores, RARE_JOBS } from "../harness/stores.js";
import { figure } from "../harness/table.js";
import { timed, until } from "../harness/time.js";
import { flush, inFolder } from "../harness/trial.js";
import { resident } from "../harness/usage.js";

/** @typedef {import("../harness/options.js").Run} Run */
/** @typedef {"finished" | "queued"} State */
/**
 * @template T
 * @typedef {{few: T, many: T}} Pair
 */

const FEW = 100_000;
const TIMES_MORE = 10;
const TIMED_JOBS = 30_000;
const WITHIN = 1.3;
const PAGE = 50;
/** Pairs of samples in a round: the most, unless they take longer than `ms`. */
const READS = { least: 5, most: 300, ms: 500 };
const STARTS = { least: 5, most: 11, ms: 5000 };

/**
 * The first two groups show a scan from the newest job, and the last shows a sort of all that match.
 * @param {State} state
 */
function filterGroups(state) {
  const common = state === "finished" ? ["state=succeeded", "stage=two"] : ["state=queued", "stage=one"];
  return [
    {
      matches: "nothing",
      jobs: 0,
      filters: [
        "state=cancelled",
        "pipeline=none",
        "stage=none",
        "owner=none",
        "since=2999-01-01T00:00:00Z",
        `state=failed&${common[1]}`,
      ],
    },
    {
      matches: `the oldest ${RARE_JOBS}`,
      jobs: RARE_JOBS,
      filters: ["state=failed", "pipeline=rare", "stage=rare", "owner=bob", "state=failed&stage=rare"],
    },
    {
      matches: "nearly all",
      jobs: Infinity,
      filters: [...common, "pipeline=work", "owner=alice", "since=2000-01-01T00:00:00Z", common.join("&")],
    },
  ];
}

/** @param {string} [filter] */
const list = (filter) => `jobs?limit=${PAGE}${filter ? `&${filter}` : ""}`;

/** @param {State} state */
function paths(state) {
  return ["stats", list(), ...filterGroups(state).flatMap(({ filters }) => filters.map(list))];
}

/** @type {import("../harness/options.js").Scenario} */
export function manyJobs(run) {
  return inFolder(run.folder, async (folder) => {
    const few = Math.max(PAGE, run.scaled(FEW));
    const jobs = { few, many: few * TIMES_MORE };
    const stores = await fillStores(run, folder, jobs);
    return [
      ...(await compare(run, "finished", stores.finished, jobs)),
      ...(await compare(run, "queued", stores.queued, jobs)),
    ];
  });
}

/**
 * @param {Run} run
 * @param {State} state
 * @param {Pair<string>} stores
 * @param {Pair<number>} jobs
 * @returns {Promise<import("../harness/table.js").Row[]>}
 */
async function compare(run, state, stores, jobs) {
  const times = await timeReads(run, state, stores);
  const result = await interleave(run, {
    [`few ${state}`]: (folder) => work(run, state, stores.few, folder),
    [`many ${state}`]: (folder) => work(run, state, stores.many, folder),
  });
  /** @param {"rate" | "peak"} measure */
  const worked = (measure) => ({ few: result(`few ${state}`, measure), many: result(`many ${state}`, measure) });

  /** @type {(work: string, unit: string, figures: Pair<number>) => import("../harness/table.js").Row} */
  const row = (work, unit, { few, many }) => ({
    work,
    unit,
    value: many,
    against: { name: `${jobs.few.toLocaleString("en-US")} jobs`, value: few },
    target: unit === "jobs/s" ? { atLeast: 1 / WITHIN } : { atMost: WITHIN },
  });
  /** @param {string} filter */
  const growth = (filter) => times[list(filter)].many / times[list(filter)].few;
  const rate = state === "finished" ? "throughput" : "throughput after a resume";
  return [
    row(`${jobs.many.toLocaleString("en-US")} ${state} jobs: ${rate}`, "jobs/s", worked("rate")),
    row("… start to ready", "ms", times.start),
    row(`… listing the newest ${PAGE}`, "ms", times[list()]),
    ...filterGroups(state).map(({ matches, filters }) => {
      const [worst] = filters.toSorted((a, b) => growth(b) - growth(a));
      return row(`… the worst filter that matches ${matches}: \`${worst}\``, "ms", times[list(worst)]);
    }),
    row("… stats", "ms", times.stats),
    row("… peak memory", "MiB", worked("peak")),
  ];
}

/**
 * The times of `start` and of each path. They change no job, so they need no copy.
 * @param {Run} run
 * @param {State} state
 * @param {Pair<string>} stores
 */
async function timeReads(run, state, stores) {
  await flush(stores.many);
  const rounds = await sample(run.rounds, async () => {
    /** @type {Record<string, Pair<number>>} */
    const times = { start: await inTurns(STARTS, async (size) => (await timeRestart(run, stores[size])).start) };
    const hosts = { few: await Host.start(run, stores.few), many: await Host.start(run, stores.many) };
    for (const path of paths(state)) {
      times[path] = await inTurns(READS, (size) => timed(() => read(hosts[size], path)));
    }
    await Promise.all([hosts.few.stop(), hosts.many.stop()]);
    return times;
  });
  return Object.fromEntries(
    Object.keys(rounds[0]).map((key) => {
      const { few, many } = medians(rounds.map((times) => times[key]));
      console.error(`  ${state}, ${key}: few=${figure(few)} many=${figure(many)}`);
      return [key, { few, many }];
    }),
  );
}

/**
 * Samples the two sizes by turns, since the machine's speed drifts by more than the target allows.
 * @param {typeof READS} limits
 * @param {(size: "few" | "many") => Promise<number>} take
 */
async function inTurns({ least, most, ms }, take) {
  const deadline = performance.now() + ms;
  const samples = [];
  while (samples.length < least || (samples.length < most && performance.now() < deadline)) {
    samples.push({ few: await take("few"), many: await take("many") });
  }
  return medians(samples);
}

/** @param {Pair<number>[]} pairs */
function medians(pairs) {
  return { few: median(pairs.map(({ few }) => few)), many: median(pairs.map(({ many }) => many)) };
}

/** @type {(host: Host, path: string) => Promise<string>} */
const read = (host, path) => get(`${host.url}/api/v1/${path}`);

/**
 * Runs jobs on a copy, so that every round starts from the same store.
 * @param {Run} run
 * @param {State} state
 * @param {string} store
 * @param {string} folder
 */
async function work(run, state, store, folder) {
  await copy(store, folder);
  const host = await Host.start(run, folder);
  // Here, so that the peak includes what listing takes.
  await checkFilters(host, state);
  const rate = await (state === "finished" ? flood : workOff)(host, run.scaled(TIMED_JOBS), folder);
  return { rate, peak: resident(host.program).peak };
}

/**
 * @param {Host} host
 * @param {State} state
 */
async function checkFilters(host, state) {
  for (const { jobs, filters } of filterGroups(state)) {
    const expected = Math.min(jobs, PAGE);
    for (const filter of filters) {
      const listed = JSON.parse(await read(host, list(filter))).jobs.length;
      if (listed !== expected) throw new Error(`${filter} listed ${listed} jobs, not ${expected}`);
    }
  }
}

/**
 * Returns the jobs per second, from the resume of a backlog until `count` have succeeded.
 * @param {Host} host
 * @param {number} count
 * @param {string} folder
 */
async function workOff(host, count, folder) {
  await flush(folder);
  let counts = await host.counts();
  const began = performance.now();
  await host.control("one", "resume");
  await until(`${count} jobs to succeed`, async () => (counts = await host.counts()).succeeded >= count, began);
  const seconds = (performance.now() - began) / 1000;
  if (counts.failed !== RARE_JOBS) throw new Error(`${counts.failed - RARE_JOBS} jobs of the backlog failed`);
  return counts.succeeded / seconds;
}
