// Jobs that fan out to the stage `each`.

import { get, submit } from "./http.js";
import { until } from "./time.js";

/** @typedef {import("./drainline.js").Host} Host */
/** @typedef {Record<"queued" | "running" | "succeeded" | "failed" | "cancelled", number>} Counts */

/** The keys of a stage for each way to call its plugin. */
export const CALLS = {
  fresh: "",
  reused: "items_per_instance = 1000",
  batched: "batch.size = 100",
};

/** The request `{"fan": N}` makes N items. Through `wide`, `{"fan": [M, N]}` makes M times N. */
export const FANS = `
  pipelines.work = { start = "fan", max_items = 1000000 }
  pipelines.wide = { start = "fans", max_items = 1000000 }
  stages.fans = { plugin = "no-op", config.fan = true, next = ["fan"] }
  stages.fan = { plugin = "no-op", config.fan = true, next = ["each"] }`;

/**
 * @param {Host} host
 * @param {string} id
 * @returns {Promise<{state: string, finished_at: string | null, item_counts: Record<string, Counts | undefined>}>}
 */
export async function summary(host, id) {
  return JSON.parse(await get(`${host.url}/api/v1/jobs/${id}?view=summary`));
}

/**
 * @param {Host} host
 * @param {number[]} fan
 */
export function submitFan(host, fan) {
  return submit(`${host.url}/api/${fan.length > 1 ? "wide" : "work"}`, JSON.stringify({ fan }));
}

/**
 * Returns the job's id, and the time from its POST until it has ended.
 * @param {Host} host
 * @param {number[]} fan
 */
export async function runFan(host, fan) {
  const began = performance.now();
  const id = await submitFan(host, fan);
  await until("the job to end", async () => (await summary(host, id)).finished_at !== null, began);
  const ms = performance.now() - began;
  const job = await summary(host, id);
  if (job.state !== "succeeded" || job.item_counts.each?.succeeded !== fan.reduce((a, b) => a * b)) {
    throw new Error(`a job that fans out to ${fan.join(" × ")} ended as ${JSON.stringify(job)}`);
  }
  return { id, ms };
}
