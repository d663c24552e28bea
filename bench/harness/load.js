// Floods a queue with a fixed number of jobs, using wrk.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { JOB, TOKEN } from "./http.js";
import { Program } from "./program.js";
import { PATIENCE, until } from "./time.js";
import { flush } from "./trial.js";

/**
 * Two no-op stages behind HTTP: Drainline, or a peer.
 * @typedef {object} Queue
 * @property {string} intake The URL that takes a job.
 * @property {Program} program Says `STAGE_TWO` for each job, if it was started to announce.
 * @property {() => Promise<boolean>} busy Whether its store holds an unfinished job.
 * @property {() => Promise<number>} succeeded How many jobs have been through both stages.
 */

export const STAGE_TWO = "stage two has started";
const CONNECTIONS = 64;

/**
 * wrk knows durations, not counts. It asks for a request once to inspect it, once for each
 * connection, and once after each response; an empty one leaves the connection silent.
 * With no `response` hook it copies no response into Lua.
 * @param {number} count
 */
function script(count) {
  return `
    local post
    local asked = -1
    function init()
      local headers = { Authorization = "Bearer ${TOKEN}", ["Content-Type"] = "application/json" }
      post = wrk.format("POST", nil, headers, [[${JOB}]])
    end
    function request()
      asked = asked + 1
      if asked == ${count + CONNECTIONS} then os.exit(0) end
      return asked <= ${count} and post or ""
    end`;
}

/**
 * Returns once every POST has been answered.
 * @param {Queue} queue
 * @param {number} count
 * @param {string} folder
 */
export async function submitMany(queue, count, folder) {
  const file = join(folder, "flood.lua");
  writeFileSync(file, script(count));
  const args = ["-t1", `-c${CONNECTIONS}`, `-d${PATIENCE / 1000}`, "-s", file, queue.intake];
  await Promise.race([Program.run("wrk", args), queue.program.succeeded()]);
}

/**
 * Returns the jobs per second, from the first POST until the last job has ended.
 * @param {Queue} queue
 * @param {number} count
 * @param {string} folder
 */
export async function flood(queue, count, folder) {
  const before = await queue.succeeded();
  await flush(folder);

  const began = performance.now();
  await submitMany(queue, count, folder);
  await until("all jobs to end", async () => !(await queue.busy()), began);
  const seconds = (performance.now() - began) / 1000;

  await expectSucceeded(queue, before + count);
  return count / seconds;
}

/**
 * Fails if a job was refused, lost, failed or run twice.
 * @param {Queue} queue
 * @param {number} count
 */
export async function expectSucceeded(queue, count) {
  await until("all jobs to end", async () => !(await queue.busy()));
  const succeeded = await queue.succeeded();
  if (succeeded !== count) throw new Error(`${count} jobs were sent, but ${succeeded} succeeded`);
}
