// Runs the chosen scenarios. Progress goes to stderr, and the table to stdout.

import { describeMachine } from "./harness/machine.js";
import { readOptions } from "./harness/options.js";
import { table } from "./harness/table.js";
import { cleanUpOnSignals, inFolder } from "./harness/trial.js";
import { bigJob } from "./scenarios/big-job.js";
import { bucket } from "./scenarios/bucket.js";
import { heldOrder, heldOwner, heldRate, manyKeys, manyOwners, timedCrowd } from "./scenarios/crowded.js";
import { dashboard } from "./scenarios/dashboard.js";
import { delays } from "./scenarios/delays.js";
import { bulk, manyPages, pages } from "./scenarios/export.js";
import { hosts } from "./scenarios/hosts.js";
import { httpWorkers } from "./scenarios/http-workers.js";
import { idle } from "./scenarios/idle.js";
import { joins } from "./scenarios/joins.js";
import { latency } from "./scenarios/latency.js";
import { manyJobs } from "./scenarios/many-jobs.js";
import { pluginLoop } from "./scenarios/plugin-loop.js";
import { python } from "./scenarios/python.js";
import { rate } from "./scenarios/rate.js";
import { interrupt, spin } from "./scenarios/spinning.js";
import { strain } from "./scenarios/strain.js";
import { postgres, reuse, sqlite } from "./scenarios/throughput.js";
import { ticks } from "./scenarios/ticks.js";
import { turns } from "./scenarios/turns.js";
import { waiting } from "./scenarios/waiting.js";
import { bulks, sqlSubmit } from "./scenarios/ways-in.js";

/** @type {Record<string, import("./harness/options.js").Scenario>} */
const SCENARIOS = {
  sqlite,
  postgres,
  hosts,
  latency,
  turns,
  rate,
  pages,
  bulk,
  idle,
  interrupt,
  spin,
  "many-jobs": manyJobs,
  "many-pages": manyPages,
  "many-owners": manyOwners,
  "many-keys": manyKeys,
  "held-order": heldOrder,
  "held-owner": heldOwner,
  "held-rate": heldRate,
  delays,
  "timed-crowd": timedCrowd,
  ticks,
  reuse,
  python,
  joins,
  "big-job": bigJob,
  waiting,
  bulks,
  "sql-submit": sqlSubmit,
  "http-workers": httpWorkers,
  "plugin-loop": pluginLoop,
  dashboard,
  strain,
  bucket,
};

const options = readOptions(Object.keys(SCENARIOS));
cleanUpOnSignals();

await inFolder(options.folder, async (folder) => {
  const run = { ...options, folder };
  const machine = await describeMachine(run);
  const rows = [];
  for (const name of options.scenarios) {
    console.error(name);
    const began = performance.now();
    try {
      rows.push(...(await SCENARIOS[name](run)));
    } catch (error) {
      console.error(error);
      rows.push({ work: `The scenario \`${name}\` could not run`, unit: "", value: NaN });
      process.exitCode = 1;
    }
    console.error(`  took ${Math.round((performance.now() - began) / 1000)} s`);
  }
  console.log(`${table(rows)}\n\n${machine}`);
});
