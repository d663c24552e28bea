/** @import { Item } from "drainline:plugin/host@1.1.0" */
/** @import { Outcome } from "drainline:plugin/stage@1.1.0" */

/**
 * Waits out a 429 from `fetch`, spending no attempt: `return throttled(item, response)` from `run`.
 * The item resumes from its last checkpoint. The stage's limits are held for as long, so the items
 * that share its key wait too.
 * @param {Item} item
 * @param {Response} response
 * @returns {Outcome}
 */
export function throttled(item, response) {
  // Seconds or an HTTP date.
  const value = response.headers.get("retry-after") ?? "";
  const seconds = value ? Number(value) : NaN;
  const asked = Number.isNaN(seconds) ? Date.parse(value) - Date.now() : seconds * 1000;
  // At least a second, so that 0 makes no busy loop, and at most the day that the host honours.
  const ms = Number.isNaN(asked) ? 5000 : Math.min(Math.max(asked, 1000), 86_400_000);
  const wait = BigInt(Math.ceil(ms));
  item.holdLimits(wait);
  item.resumeAfter(wait);
  return "suspended";
}
