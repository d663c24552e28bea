// Bulks of 1,000 through two no-op stages, and the time from a SQL commit to the job's start.

import { availableParallelism } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { deployNoOps, Host } from "../harness/drainline.js";
import { CALLS } from "../harness/fans.js";
import { JOB, post } from "../harness/http.js";
import { expectSucceeded, STAGE_TWO } from "../harness/load.js";
import { interleave, median, p99, sample } from "../harness/rounds.js";
import { startPostgres } from "../harness/servers.js";
import { flush } from "../harness/trial.js";
import { startPeer } from "../peers/start.js";

/** @typedef {import("../harness/load.js").Queue} Queue */

const BULKS = 60;
const BULK_SIZE = 1000;
const CLIENTS = 4;
const BODY = `{"jobs":[${Array(BULK_SIZE).fill(`{"request":${JOB}}`).join()}]}`;
const COMMITS = 200;
/** Commits come at any point between two of the host's looks. */
const LONGEST_REST_MS = 110;
const STARTED = new RegExp(STAGE_TWO);

/** @type {import("../harness/options.js").Scenario} */
export async function bulks(run) {
  const rows = [];
  for (const [store, peer, library, atLeast] of /** @type {const} */ ([
    ["SQLite", "BullMQ", "bullmq", 4],
    ["PostgreSQL", "graphile-worker", "graphile", 3],
  ])) {
    /** @type {Record<string, (folder: string) => Promise<{rate: number}>>} */
    const peers = {};
    for (const processes of run.peers ? [1, availableParallelism()] : []) {
      for (const coalesce of [false, true]) {
        const name = `${peer}, ${coalesce ? "bulk hand-overs, " : ""}${processes > 1 ? "a process per core" : "one process"}`;
        // Its single adds would take minutes.
        if (library === "graphile" && !coalesce) continue;
        peers[name] = async (folder) => measure(run, await startPeer({ library, processes, coalesce }, folder), folder);
      }
    }
    const result = await interleave(run, {
      async Drainline(folder) {
        const top = library === "graphile" ? `database = "${await startPostgres(folder)}"` : "";
        await deployNoOps(run, folder, { top, both: CALLS.reused });
        return measure(run, await Host.start(run, folder), folder);
      },
      ...peers,
    });
    const figures = Object.keys(peers).map((name) => ({ name, value: result(name, "rate") }));
    rows.push({
      work: `Bulks of 1,000 through two no-op stages on ${store}, with reused instances`,
      unit: "jobs/s",
      value: result("Drainline", "rate"),
      against: figures.toSorted((a, b) => b.value - a.value)[0] ?? { name: peer, value: NaN },
      target: { atLeast },
    });
  }
  return rows;
}

/**
 * From the first POST until the last job has ended, after a fifth as many to warm up.
 * @param {import("../harness/options.js").Run} run
 * @param {Queue} queue
 * @param {string} folder
 */
async function measure(run, queue, folder) {
  let sent = 0;
  /** @param {number} count */
  const flood = async (count) => {
    const [goal, began] = [sent + count, performance.now()];
    const client = async () => {
      while (sent < goal) {
        sent++;
        await post(`${queue.intake}/bulk`, BODY);
      }
    };
    await Promise.all(Array.from({ length: CLIENTS }, client));
    await expectSucceeded(queue, sent * BULK_SIZE);
    return (count * BULK_SIZE * 1000) / (performance.now() - began);
  };
  await flood(run.scaled(BULKS / 5));
  await flush(folder);
  return { rate: await flood(run.scaled(BULKS)) };
}

/** @type {import("../harness/options.js").Scenario} */
export async function sqlSubmit(run) {
  const result = await interleave(run, {
    async Drainline(folder) {
      const url = await startPostgres(folder);
      const more = `[pipelines.direct]\nstart = "two"`;
      await deployNoOps(run, folder, { top: `database = "${url}"`, announce: true, more });
      const [host, app] = [await Host.start(run, folder), new pg.Client(url)];
      await app.connect();
      const times = await sample(run.scaled(COMMITS), async () => {
        await sleep(Math.random() * LONGEST_REST_MS);
        await app.query("BEGIN");
        await app.query("SELECT drainline.submit('direct', $1)", [JOB]);
        const [started, began] = [host.program.says(STARTED), performance.now()];
        await app.query("COMMIT");
        return (await started).at - began;
      });
      await app.end();
      await expectSucceeded(host, times.length);
      return { p50: median(times), p99: p99(times) };
    },
  });
  const work = "From a SQL commit to the job's start, on an idle host: p99";
  return [
    { work, unit: "ms", value: result("Drainline", "p99"), target: { atMost: 250 } },
    { work: "… median", unit: "ms", value: result("Drainline", "p50") },
  ];
}
