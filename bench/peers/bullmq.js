// Two no-op stages on BullMQ.

import { Queue, Worker } from "bullmq";
import { coalesce } from "./coalesce.js";

/** The middle of the range that its guide gives for jobs that wait on I/O. */
export const CONCURRENCY = 200;

/** @type {import("./front.js").Start} */
export async function start(settings, stageTwo) {
  const connection = { url: settings.store };
  // It keeps no history, which saves it memory and writes.
  const options = { connection, defaultJobOptions: { removeOnComplete: true } };
  const queues = [new Queue("one", options), new Queue("two", options)];
  const [addOne, addTwo] = queues.map((queue) => adder(queue, settings));

  const work = { connection, concurrency: CONCURRENCY };
  const workers = [
    new Worker("one", async (job) => void (await addTwo(job.data)), work),
    new Worker("two", stageTwo, work),
  ];
  await Promise.all([...queues, ...workers].map((part) => part.waitUntilReady()));

  return {
    add: async (job) => (await addOne(job)).id,
    addAll: async (jobs) => (await queues[0].addBulk(jobs.map((data) => ({ name: "job", data })))).map((job) => job.id),
    async unfinished() {
      // In order, since a job is in the second queue before it leaves the first.
      const count = (/** @type {Queue} */ queue) => queue.getJobCountByTypes("waiting", "active");
      return (await count(queues[0])) || count(queues[1]);
    },
  };
}

/**
 * @param {Queue} queue
 * @param {import("./start.js").Settings} settings
 * @returns {(data: object) => Promise<import("bullmq").Job>}
 */
function adder(queue, settings) {
  if (!settings.coalesce) return (data) => queue.add("job", data);
  return coalesce((jobs) => queue.addBulk(jobs.map((data) => ({ name: "job", data }))));
}
