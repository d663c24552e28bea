// Two no-op stages on graphile-worker.

import { makeWorkerUtils, run } from "graphile-worker";
import { coalesce } from "./coalesce.js";

/** @type {import("./front.js").Start} */
export async function start(settings, stageTwo) {
  const worker = {
    connectionString: settings.store,
    // The settings behind the figures on its performance page.
    concurrentJobs: 24,
    maxPoolSize: 25,
    localQueue: { size: 500 },
    completeJobBatchDelay: 0,
    failJobBatchDelay: 0,
  };
  // A pool apart from the workers', whose fetches would otherwise queue behind the adds.
  const utils = await makeWorkerUtils({ preset: { worker } });
  /** @type {(spec: {identifier: string, payload: unknown}) => Promise<{id: string}>} */
  const add = settings.coalesce
    ? coalesce((specs) => utils.addJobs(specs))
    : ({ identifier, payload }) => utils.addJob(identifier, payload);

  await run({
    preset: { worker },
    parsedCronItems: [],
    taskList: {
      one: async (payload) => void (await add({ identifier: "two", payload })),
      two: stageTwo,
    },
  });

  return {
    add: async (payload) => (await add({ identifier: "one", payload })).id,
    addAll: async (jobs) =>
      (await utils.addJobs(jobs.map((payload) => ({ identifier: "one", payload })))).map((job) => job.id),
    // A job's row is deleted when it succeeds.
    unfinished: () =>
      utils.withPgClient(
        async (client) => (await client.query("SELECT FROM graphile_worker.jobs LIMIT 1")).rows.length,
      ),
  };
}
