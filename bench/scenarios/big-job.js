// A job of a million items that end in a join, beside one of 10,000. Then another is cancelled and deleted.

import { join } from "node:path";
import { watch } from "../harness/crowd.js";
import { deploy, Host } from "../harness/drainline.js";
import { FANS, runFan, submitFan, summary } from "../harness/fans.js";
import { post, remove } from "../harness/http.js";
import { median, onStores, sample } from "../harness/rounds.js";
import { startStore } from "../harness/servers.js";
import { counted } from "../harness/table.js";
import { timed, until } from "../harness/time.js";

const FANS_OF_BIG = 10;
/** With the items above them and the join, these come to just under a million, and to 10,000. */
const BIG = 99_998;
const SMALL = 9998;
const SMALL_JOBS = 5;
const POST = { unit: "ms", target: { atMost: 250 } };

/** @type {import("../harness/options.js").Scenario} */
export function bigJob(run) {
  return onStores(run, async (store, folder) => {
    const config = `${await startStore(store, folder)}
      ${FANS}
      pipelines.small.start = "small"
      stages.small.plugin = "no-op"
      stages.each = { plugin = "no-op", concurrency = ${run.concurrency}, config.emit = true, next = ["join"] }
      stages.join = { plugin = "no-op", join = true }`;
    await deploy(run, join(folder, "host"), config);
    const host = await Host.start(run, join(folder, "host"));
    const [big, small] = [[FANS_OF_BIG, run.scaled(BIG)], [run.scaled(SMALL)]];
    const items = big[0] * big[1];

    const rates = { big: NaN, small: NaN };
    await watch(host, async () => {
      const times = await sample(SMALL_JOBS, async () => (await runFan(host, small)).ms);
      rates.small = (small[0] / median(times)) * 1000;
    });
    const running = await watch(host, async () => {
      rates.big = (items / (await runFan(host, big)).ms) * 1000;
    });

    await host.control("each", "pause");
    const times = { cancel: NaN, delete: NaN };
    const ending = await watch(host, async () => {
      const id = await submitFan(host, big);
      await until("all its items", async () => (await summary(host, id)).item_counts.each?.queued === items);
      times.cancel = await timed(() => post(`${host.url}/api/v1/jobs/${id}/cancel`));
      const job = await summary(host, id);
      if (job.item_counts.each?.cancelled !== items) throw new Error(`a cancel left ${JSON.stringify(job)}`);
      times.delete = await timed(() => remove(`${host.url}/api/v1/jobs/${id}`));
    });
    return [
      {
        work: `A job of ${counted(items)} items, on ${store}`,
        unit: "items/s",
        value: rates.big,
        against: { name: `${counted(small[0])} items`, value: rates.small },
        target: { atLeast: 0.7 },
      },
      { work: "… slowest small POST", value: running.post, ...POST },
      { work: "… to cancel another, all queued", unit: "s", value: times.cancel / 1000 },
      { work: "… and to delete it", unit: "s", value: times.delete / 1000 },
      { work: "… slowest small POST while it is made, cancelled and deleted", value: ending.post, ...POST },
      { work: "… peak memory, over all of it", unit: "MiB", value: ending.memory, target: { atMost: 256 } },
    ];
  });
}
