// Many schedules, one for each owner.

import { put } from "./http.js";
import { NUMBER } from "./load.js";
import { PATIENCE } from "./time.js";

const CONNECTIONS = 128;

/**
 * The name of a schedule and of its owner. It is also what wrk makes of `user-${NUMBER}`.
 * @param {number} number
 */
export function ownerName(number) {
  return `user-${String(number).padStart(NUMBER.length, "0")}`;
}

/**
 * The cron line for that minute of each day, in UTC.
 * @param {number} date
 */
export function dailyAt(date) {
  return `${new Date(date).getUTCMinutes()} ${new Date(date).getUTCHours()} * * *`;
}

/** A cron line that does not tick during a run. */
export function distantCron() {
  return dailyAt(Date.now() + 20 * 3_600_000);
}

/**
 * Makes or replaces the first `count` schedules. Their requests have the owner at `/owner`.
 * @param {import("./drainline.js").Host} host
 * @param {number} count
 * @param {(number: number) => {pipeline: string, cron: string, spread?: string, overlap?: string}} settings
 */
export async function putSchedules(host, count, settings) {
  const deadline = performance.now() + PATIENCE;
  let next = 0;
  const client = async () => {
    while (next < count) {
      if (performance.now() > deadline) throw new Error(`gave up after ${next} of ${count} schedules`);
      const number = next++;
      const owner = ownerName(number);
      await put(`${host.url}/api/v1/schedules/${owner}`, { ...settings(number), request: { owner } });
    }
  };
  await Promise.all(Array.from({ length: CONNECTIONS }, client));
}
