// One job fans out to many items, and a join reads what they all emitted.

import { availableParallelism } from "node:os";
import { deploy, Host } from "../harness/drainline.js";
import { CALLS, FANS, runFan } from "../harness/fans.js";
import { get } from "../harness/http.js";
import { interleave } from "../harness/rounds.js";
import { counted } from "../harness/table.js";
import { timed } from "../harness/time.js";
import { flush } from "../harness/trial.js";
import { withBullmqStage } from "../peers/bullmq-stage.js";

/** @typedef {import("../harness/options.js").Run} Run */

const ITEMS = 10_000;
const JOINED = "the join has read all its children's values";

/** @type {import("../harness/options.js").Scenario} */
export async function joins(run) {
  const items = run.scaled(ITEMS);
  /** @type {Record<string, (folder: string) => Promise<{ms: number}>>} */
  const contenders = {};
  for (const [name, keys] of Object.entries(CALLS))
    contenders[name] = (folder) => onDrainline(run, keys, items, folder);
  const peers = { "BullMQ, one process": 1, "BullMQ, a process per core": availableParallelism() };
  for (const [name, workers] of Object.entries(peers)) {
    if (run.peers) contenders[name] = (folder) => onBullmq(workers, items, folder);
  }
  const median = await interleave(run, contenders);
  const rate = (/** @type {string} */ name) => (items / median(name, "ms")) * 1000;
  const [against] = Object.keys(peers)
    .map((name) => ({ name, value: rate(name) }))
    .toSorted((a, b) => b.value - a.value);
  return [
    [`Fan out to ${counted(items)} items and join`, "fresh"],
    ["… with reused instances", "reused"],
    ["… in batches of 100", "batched"],
  ].map(([work, name]) => ({ work, unit: "items/s", value: rate(name), against, target: { atLeast: 5 } }));
}

/**
 * @param {Run} run
 * @param {string} keys
 * @param {number} items
 * @param {string} folder
 */
async function onDrainline(run, keys, items, folder) {
  const config = `${FANS}
    stages.join = { plugin = "scripted", join = true, config.steps = [{ do = "arrivals", count_only = true }] }
    [stages.each]
    plugin = "no-op"
    concurrency = ${run.concurrency}
    config.emit = true
    next = ["join"]
    ${keys}`;
  await deploy(run, folder, config);
  const host = await Host.start(run, folder);
  await runFan(host, [items]);
  await flush(folder);
  const { id, ms } = await runFan(host, [items]);
  const [join] = JSON.parse(await get(`${host.url}/api/v1/jobs/${id}/items?stage=join`)).items;
  if (join.emitted[0].ok.count !== items) throw new Error(`the join read ${JSON.stringify(join.emitted)}`);
  return { ms };
}

/**
 * @param {number} workers
 * @param {number} items
 * @param {string} folder
 */
function onBullmq(workers, items, folder) {
  return withBullmqStage({ workers, concurrency: 200, backlog: [] }, folder, async (queue, programs) => {
    const { FlowProducer } = await import("bullmq");
    const flows = new FlowProducer({ connection: queue.opts.connection });
    const job = { name: "job", queueName: queue.name, opts: { removeOnComplete: true } };
    const children = Array.from({ length: items }, () => ({ ...job, data: { value: {} } }));
    const runFlow = () => {
      const joined = Promise.any(programs.map((program) => program.says(new RegExp(JOINED))));
      return Promise.all([joined, flows.add({ ...job, data: { children: items, log: JOINED }, children })]);
    };
    try {
      await runFlow();
      await flush(folder);
      return { ms: await timed(runFlow) };
    } finally {
      await flows.close();
    }
  });
}
