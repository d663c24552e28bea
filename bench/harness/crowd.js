// Many clients that stall, and one that goes on posting small jobs meanwhile.

import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { submit, TOKEN } from "./http.js";
import { Program } from "./program.js";
import { timed } from "./time.js";
import { resident } from "./usage.js";

/** A host that passes this many MiB is killed, and the scenario fails. */
const CAP = 1024;
const POST_EVERY = 10;
const STALL_FOR = 4000;

/**
 * Sends the request on so many connections, reads nothing, and keeps that up for a while.
 * @param {string} url
 * @param {number} count
 * @param {number} [length] Posts a body of this length, less its last byte.
 */
export async function stall(url, count, length = 0) {
  const args = [TOKEN, length > 0 ? "POST" : "GET", url, String(count), String(length)];
  const crowd = Program.start(process.execPath, [join(import.meta.dirname, "staller.js"), ...args]);
  await crowd.says(/stalled/);
  await sleep(STALL_FOR);
  await crowd.kill();
}

/**
 * Runs the load under the cap. Returns the host's peak memory and the slowest small POST.
 * @param {import("./drainline.js").Host} host
 * @param {() => Promise<unknown>} load
 */
export async function watch(host, load) {
  const post = () => timed(() => submit(`${host.url}/api/small`));
  // Its connection is then open before the crowd's.
  await post();
  const state = { over: false, slowest: 0 };
  const probe = async () => {
    while (!state.over) {
      state.slowest = Math.max(state.slowest, await post());
      await sleep(POST_EVERY);
    }
  };
  const cap = setInterval(() => resident(host.program).now > CAP && host.program.kill(), 50);
  try {
    await Promise.all([probe(), load().finally(() => (state.over = true))]);
  } finally {
    clearInterval(cap);
  }
  return { memory: resident(host.program).peak, post: state.slowest };
}
