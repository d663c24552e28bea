// One stage on BullMQ, with a process for each worker and no front.

import { join } from "node:path";
import { Program } from "../harness/program.js";
import { sample } from "../harness/rounds.js";
import { startRedis } from "../harness/servers.js";
import { flush } from "../harness/trial.js";

/** @typedef {import("./bullmq-worker.js").Steps} Steps */

/**
 * @typedef {object} Stage
 * @property {number} workers
 * @property {number} concurrency Of each worker.
 * @property {import("bullmq").RateLimiterOptions} [limiter] Shared by all of them.
 * @property {number} [hz] Of its Redis.
 * @property {Steps[]} backlog Queued before any job starts.
 */

/**
 * Runs `measure` from the moment at which the backlog is let go.
 * @template T
 * @param {Stage} stage
 * @param {string} folder
 * @param {(queue: import("bullmq").Queue<Steps>, workers: Program[]) => Promise<T>} measure
 */
export async function withBullmqStage({ workers, backlog, hz, ...options }, folder, measure) {
  // Loaded late, so that it is not in the heap of a process that times other scenarios.
  const { Queue } = await import("bullmq");
  const connection = { url: await startRedis(folder, hz) };
  const queue = new Queue("stage", { connection, defaultJobOptions: { removeOnComplete: true } });
  try {
    await queue.pause();
    await queue.addBulk(backlog.map((data) => ({ name: "job", data })));
    const settings = JSON.stringify({ queue: queue.name, options: { connection, ...options } });
    const programs = await sample(workers, async () => {
      const program = Program.start(process.execPath, [join(import.meta.dirname, "bullmq-worker.js"), settings]);
      await program.says(/^working$/);
      return program;
    });
    await flush(folder);
    await queue.resume();
    return await measure(queue, programs);
  } finally {
    await queue.close();
  }
}
