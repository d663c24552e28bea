// One BullMQ worker, whose jobs say what to do as the scripted plugin's do. The argument is its settings.

import { writeSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Worker } from "bullmq";
import { get } from "../harness/http.js";

/** @typedef {{log?: string, sleep?: number, get?: string, value?: object, children?: number}} Steps */

/** @type {{queue: string, options: import("bullmq").WorkerOptions}} */
const { queue, options } = JSON.parse(process.argv[2]);

/** @param {import("bullmq").Job<Steps>} job */
async function perform(job) {
  const { data } = job;
  if (data.children && Object.keys(await job.getChildrenValues()).length !== data.children) {
    throw new Error("a child's value is missing");
  }
  if (data.log) writeSync(process.stderr.fd, `${data.log}\n`);
  if (data.sleep) await sleep(data.sleep);
  if (data.get) await get(data.get);
  return data.value;
}

await new Worker(queue, perform, options).waitUntilReady();
console.log("working");
