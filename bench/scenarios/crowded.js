// The two no-op stages among many owners, many keys, or many held or delayed items, against the same stages with none.

import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { deployNoOps, Host, timeRestart } from "../harness/drainline.js";
import { FAN, holdByPause, holdByRate, holdByTime, holdInLine, LINE, OWNED } from "../harness/holds.js";
import { expectSucceeded, FILL_CONNECTIONS, flood, NUMBER, submitMany } from "../harness/load.js";
import { interleave, median, onStores, sample } from "../harness/rounds.js";
import { postgresBackends, startStore } from "../harness/servers.js";
import { counted, figure } from "../harness/table.js";
import { timed, until } from "../harness/time.js";
import { flush } from "../harness/trial.js";
import { countCpuMs } from "../harness/usage.js";

/** @typedef {import("../harness/options.js").Run} Run */
/** @typedef {import("../harness/options.js").Scenario} Scenario */
/** @typedef {import("../harness/options.js").Store} Store */

/**
 * @typedef {object} Crowd
 * @property {string} name
 * @property {number} backlog How many jobs are queued and then worked off in each round.
 * @property {number} users How many values the jobs have at `/user`.
 * @property {{top?: string, first?: string, more?: string}} config
 * @property {number} [held] How many items `hold` leaves in the first stage.
 * @property {import("../harness/holds.js").Hold} [hold]
 * @property {number} [within] The target for the start and for throughput, as a factor. Without it no start is timed.
 */

const USERS = 100_000;
const HELD = 1_000_000;
const JOBS = 20_000;
/** The jobs beside held items share so few keys that the cost of keys stays out of their figure. */
const FEW_USERS = 100;
const KEPT = 0.8;
const TIMED_WITHIN = 1.3;
const STARTS = 11;

const SETTLE_MS = 2000;
const WATCH_MS = 10_000;
const IDLE_WITHIN = 1.3;

const JOB = JSON.stringify({ user: `user-${NUMBER}`, email: "alice@example.org" });

/** @type {Scenario} */
export function manyOwners(run) {
  const users = run.scaled(USERS);
  const config = { top: `pipelines.work.owner_by = "/user"` };
  return compare(run, { name: `${counted(users)} owners`, backlog: users, users, config });
}

/** @type {Scenario} */
export function manyKeys(run) {
  const users = run.scaled(USERS);
  const { first, more } = hourlyLimit(run, users, users);
  return compare(run, { name: `${counted(users)} keys of a limit`, backlog: users, users, config: { first, more } });
}

/** @type {Scenario} */
export function heldOrder(run) {
  return compare(run, beside(run, "one order", { more: LINE }, holdInLine));
}

/** @type {Scenario} */
export function heldOwner(run) {
  return compare(run, beside(run, "a paused owner", { more: FAN }, holdByPause));
}

/** @type {Scenario} */
export function heldRate(run) {
  const { first, more, burst } = hourlyLimit(run, run.scaled(JOBS), FEW_USERS);
  const config = { first, more: more + FAN };
  return compare(
    run,
    beside(run, "a spent rate", config, (host, items) => holdByRate(host, items, burst)),
  );
}

/** @type {Scenario} */
export function timedCrowd(run) {
  const [held, owners] = [run.scaled(HELD), run.scaled(USERS)];
  return compare(run, {
    name: `${counted(held)} delayed jobs and ${counted(owners)} schedules`,
    backlog: run.scaled(JOBS),
    users: FEW_USERS,
    config: { more: OWNED },
    held,
    hold: (host, items, folder) => holdByTime(host, items, folder, owners),
    within: TIMED_WITHIN,
  });
}

/** @type {(run: Run, cause: string, config: Crowd["config"], hold: Crowd["hold"]) => Crowd} */
function beside(run, cause, config, hold) {
  const held = run.scaled(HELD);
  const name = `${counted(held)} items held by ${cause}`;
  return { name, backlog: run.scaled(JOBS), users: FEW_USERS, config, held, hold };
}

/**
 * A limit whose burst is twice all of one user's timed jobs. It refills so slowly that the store must remember every key.
 * @param {Run} run
 * @param {number} backlog
 * @param {number} users
 */
function hourlyLimit(run, backlog, users) {
  const burst = 2 * run.rounds * (Math.ceil(backlog / users) + Math.ceil(run.scaled(JOBS) / users));
  const more = `
    [limits.hourly]
    rate = "1/1h"
    burst = ${burst}
    by = "/user"`;
  return { first: `limits = ["hourly"]`, more, burst };
}

/**
 * Both deployments last through all rounds, since a fill can take minutes. So both gather the same finished jobs.
 * @param {Run} run
 * @param {Crowd} crowd
 */
function compare(run, crowd) {
  return onStores(run, async (store, folder) => {
    const [plain, crowded] = [join(folder, "plain"), join(folder, "crowded")];
    await prepare(run, store, plain, { ...crowd, config: {}, hold: undefined });
    const filled = await timed(() => prepare(run, store, crowded, crowd));
    console.error(`  ${store}: set up in ${figure(filled / 1000)} s`);

    const result = await interleave(run, {
      plain: (scratch) => work(run, plain, { ...crowd, held: 0 }, scratch),
      crowded: (scratch) => work(run, crowded, crowd, scratch),
    });
    const starts = crowd.within ? [await startRow(run, plain, crowded, crowd.within)] : [];
    const [idlePlain, idleCrowded] = await idleShares(run, store, [plain, crowded]);

    /** @param {"flow" | "backlog"} measure */
    const kept = (measure) => ({
      unit: "jobs/s",
      value: result("crowded", measure),
      against: { name: "plain", value: result("plain", measure) },
      target: { atLeast: crowd.within ? 1 / crowd.within : KEPT },
    });
    return [
      { work: `${crowd.name}, on ${store}: a steady flow`, ...kept("flow") },
      { work: `… a backlog of ${counted(crowd.backlog)} jobs`, ...kept("backlog") },
      ...starts,
      {
        work: `… share of a core when idle${store === "SQLite" ? "" : ", with the database's backends"}`,
        unit: "%",
        value: idleCrowded,
        against: { name: "plain", value: idlePlain },
        target: { atMost: IDLE_WITHIN },
      },
    ];
  });
}

/**
 * @param {Run} run
 * @param {Store} store
 * @param {string} home
 * @param {Crowd} crowd
 */
async function prepare(run, store, home, { config, backlog, held = 0, hold }) {
  mkdirSync(home);
  const top = `
    ${await startStore(store, home)}
    max_unfinished_jobs = ${held + backlog + run.scaled(JOBS)}
    ${config.top ?? ""}`;
  await deployNoOps(run, home, { ...config, top });
  if (!hold) return;
  const host = await Host.start(run, home);
  await hold(host, held, home);
  await host.stop();
}

/**
 * The host runs only for its own trial, so that whatever it does at rest cannot slow the other's.
 * @param {Run} run
 * @param {string} home
 * @param {Crowd} crowd
 * @param {string} scratch
 */
async function work(run, home, { backlog, users, held = 0 }, scratch) {
  const host = await Host.start(run, home);
  const queue = await besideHeld(host);
  const load = { job: JOB, values: users };

  // Filling the backlog also warms the host up.
  const before = await host.succeeded();
  await host.control("one", "pause");
  await submitMany(queue, backlog, scratch, { ...load, connections: FILL_CONNECTIONS });
  await flush(scratch);
  const ms = await timed(async () => {
    await host.control("one", "resume");
    await until("the backlog to end", async () => !(await queue.busy()));
  });
  await expectSucceeded(queue, before + backlog);

  const flow = await flood(queue, run.scaled(JOBS), scratch, load);
  const { queued } = await host.stage("one");
  if (queued !== held) throw new Error(`${queued} items are still held, not ${held}`);
  await host.stop();
  return { flow, backlog: (backlog * 1000) / ms };
}

/**
 * The host as a queue that overlooks the jobs that are unfinished now.
 * @param {Host} host
 * @returns {Promise<import("../harness/load.js").Queue>}
 */
async function besideHeld(host) {
  const unfinished = () => host.counts().then(({ queued, running }) => queued + running);
  const held = await unfinished();
  const { intake, program } = host;
  return { intake, program, busy: async () => (await unfinished()) > held, succeeded: () => host.succeeded() };
}

/**
 * The two deployments take turns, start by start.
 * @param {Run} run
 * @param {string} plain
 * @param {string} crowded
 * @param {number} atMost
 * @returns {Promise<import("../harness/table.js").Row>}
 */
async function startRow(run, plain, crowded, atMost) {
  await flush(crowded);
  const pairs = await sample(STARTS * run.rounds, async () => [
    await timeRestart(run, plain),
    await timeRestart(run, crowded),
  ]);
  const [none, value] = [0, 1].map((side) => median(pairs.map((pair) => pair[side].start)));
  return { work: "… start to ready", unit: "ms", value, against: { name: "plain", value: none }, target: { atMost } };
}

/**
 * Each deployment's percentage of a core, over the same seconds. A host that polled would spend the database's time
 * more than its own, so its backends count too.
 * @param {Run} run
 * @param {Store} store
 * @param {string[]} homes
 */
async function idleShares(run, store, homes) {
  /** @type {(() => number[])[]} */
  const processes = [];
  for (const home of homes) {
    const { pid = NaN } = (await Host.start(run, home)).program.child;
    processes.push(() => [pid, ...(store === "SQLite" ? [] : postgresBackends(home))]);
  }
  await sleep(SETTLE_MS);
  const counters = processes.map(countCpuMs);
  const watched = await timed(() => sleep(Math.max(SETTLE_MS, run.scaled(WATCH_MS))));
  return counters.map((read) => (read() / watched) * 100);
}
