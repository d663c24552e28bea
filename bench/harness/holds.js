// Ways to fill the stage `one` of the no-op pipeline with items that a rule or a delay holds back.

import { get, put, submit } from "./http.js";
import { NUMBER } from "./load.js";
import { distantCron, putSchedules } from "./schedules.js";
import { queueUpTo } from "./stores.js";
import { until } from "./time.js";

/** @typedef {import("./drainline.js").Host} Host */
/** @typedef {(host: Host, items: number, folder: string) => Promise<void>} Hold */

/** Whose items are held, as an owner and as a key. */
const HOARDER = "bob";
/** Half of a job's limit, since those that spend a burst each make one more. */
const FAN_OUT = 5000;

/** The pipeline `held` is one line that begins at `one`. */
export const LINE = `
  [pipelines.held]
  start = "one"
  owner_by = "/owner"
  order_by = "/line"`;

/** The pipeline `held` makes thousands of items in `one` from each job, which is far quicker than a POST for each. */
export const FAN = `
  [pipelines.held]
  start = "fan"
  owner_by = "/owner"

  [stages.fan]
  plugin = "scripted"
  config.name = "fan"
  next = ["one"]`;

/** The pipeline `held` begins at `one`, and its jobs may have owners. */
export const OWNED = `
  [pipelines.held]
  start = "one"
  owner_by = "/owner"`;

/**
 * Needs `LINE`. The head's owner is paused, so that the line stands still while its stage runs.
 * @type {Hold}
 */
export async function holdInLine(host, items, folder) {
  const intake = `${host.url}/api/held`;
  await pauseHoarder(host);
  await submit(intake, JSON.stringify({ line: "one", owner: HOARDER }));
  await queueUpTo(host, items, folder, { intake, job: JSON.stringify({ line: "one" }) });
  await expectHeld(host, items, "order");
}

/**
 * Needs `FAN`.
 * @type {Hold}
 */
export async function holdByPause(host, items) {
  await fanOut(host, items);
  await pauseHoarder(host);
  await host.control("one", "resume");
  await expectHeld(host, items, "paused");
}

/**
 * Needs `FAN`, and a limit on `one` by `/user` that gives no turn back during the run.
 * @param {Host} host
 * @param {number} items
 * @param {number} burst The limit's, which as many further items spend.
 */
export async function holdByRate(host, items, burst) {
  await fanOut(host, items + burst);
  await host.control("one", "resume");
  await until("the burst to be spent", async () => (await host.stage("two")).succeeded >= burst);
  await expectHeld(host, items, "limit");
}

/**
 * Needs `OWNED`. Each owner gets a schedule that is not due during the run. Half of the delayed jobs are theirs, and
 * half have no owner, so that they lie in the lane of the jobs that run.
 * @param {Host} host
 * @param {number} items
 * @param {string} folder
 * @param {number} owners
 */
export async function holdByTime(host, items, folder, owners) {
  const cron = distantCron();
  await putSchedules(host, owners, () => ({ pipeline: "held", cron, spread: "1h" }));
  const intake = `${host.url}/api/held?delay=30d`;
  const job = JSON.stringify({ owner: `user-${NUMBER}` });
  await queueUpTo(host, Math.ceil(items / 2), folder, { intake, job, values: owners });
  await queueUpTo(host, items, folder, { intake });
  await expectHeld(host, items, "delay");
}

/** @param {Host} host */
function pauseHoarder(host) {
  return put(`${host.url}/api/v1/owners/${HOARDER}`, { weight: 1, paused: true });
}

/**
 * Leaves `one` paused.
 * @param {Host} host
 * @param {number} items
 */
async function fanOut(host, items) {
  await host.control("one", "pause");
  for (let made = 0; made < items; made += FAN_OUT) {
    const fan = [{ do: "emit", value: {}, times: Math.min(FAN_OUT, items - made) }];
    await submit(`${host.url}/api/held`, JSON.stringify({ owner: HOARDER, user: HOARDER, steps: { fan } }));
  }
  await until("the held items to be made", async () => {
    const { queued, running } = await host.stage("fan");
    return queued + running === 0;
  });
}

/**
 * Fails unless so many items wait in `one`, and the newest waits for this reason.
 * @param {Host} host
 * @param {number} items
 * @param {string} reason
 */
async function expectHeld(host, items, reason) {
  const { queued } = await host.stage("one");
  if (queued !== items) throw new Error(`${queued} items are held, not ${items}`);
  const [{ id }] = JSON.parse(await get(`${host.url}/api/v1/jobs?pipeline=held&limit=1`)).jobs;
  const found = (await host.job(id)).items.findLast(({ waiting }) => waiting)?.waiting?.reason;
  if (found !== reason) throw new Error(`a held item waits for "${found}", not "${reason}"`);
}
