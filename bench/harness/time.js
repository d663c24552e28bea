// Waiting and timing. Times are in milliseconds, on the clock of `performance.now`.

import { setTimeout as sleep } from "node:timers/promises";

/** No single wait is longer. */
export const PATIENCE = 10 * 60_000;

/**
 * Polls at a hundredth of the time spent so far, which bounds both the error and the load.
 * @param {string} what
 * @param {() => boolean | Promise<boolean>} holds
 */
export async function until(what, holds, began = performance.now()) {
  while (!(await holds())) {
    const spent = performance.now() - began;
    if (spent > PATIENCE) throw new Error(`gave up waiting for ${what}`);
    await sleep(Math.max(1, spent / 100));
  }
}

/**
 * The same moment on the clock of `Date.now`, but with its fraction.
 * @param {number} time
 */
export function dateOf(time) {
  return performance.timeOrigin + time;
}

/** @param {() => Promise<unknown>} work */
export async function timed(work) {
  const began = performance.now();
  await work();
  return performance.now() - began;
}
