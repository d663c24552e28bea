// A host whose jobs all wait for a signal, beside one with no job.

import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { deploy, Host, timeRestarts } from "../harness/drainline.js";
import { get, submit } from "../harness/http.js";
import { FILL_CONNECTIONS, submitMany } from "../harness/load.js";
import { median, onStores, sample } from "../harness/rounds.js";
import { postgresBackends, startStore } from "../harness/servers.js";
import { counted } from "../harness/table.js";
import { timed, until } from "../harness/time.js";
import { countCpuMs } from "../harness/usage.js";

const JOBS = 100_000;
const SETTLE_MS = 5000;
const WATCH_MS = 10_000;

/** @type {import("../harness/options.js").Scenario} */
export function waiting(run) {
  return onStores(run, async (store, folder) => {
    const jobs = run.scaled(JOBS);
    const home = join(folder, "host");
    const config = `${await startStore(store, folder)}
      max_unfinished_jobs = ${2 * JOBS}
      pipelines.work.start = "approval"
      stages.approval.wait.for = ["approved"]`;
    await deploy(run, home, config);

    const measure = async () => {
      const host = await Host.start(run, home);
      await sleep(run.scaled(SETTLE_MS));
      const others = () => (store === "PostgreSQL" ? postgresBackends(folder) : []);
      const shares = await sample(run.rounds, async () => {
        const used = countCpuMs(() => [host.program.child.pid ?? 0, ...others()]);
        const watched = await timed(() => sleep(run.scaled(WATCH_MS)));
        return (used() / watched) * 100;
      });
      await host.stop();
      return { cpu: median(shares), ...(await timeRestarts(run, home)) };
    };
    const none = await measure();

    const host = await Host.start(run, home);
    const first = await submit(host.intake);
    await submitMany(host, jobs - 1, folder, { connections: FILL_CONNECTIONS });
    const all = `drainline_waiting_items{stage="approval",reason="signal"} ${jobs}`;
    await until("all jobs to wait", async () => (await get(`${host.url}/metrics`)).includes(all));
    await host.stop();
    const many = await measure();

    const last = await Host.start(run, home);
    await submit(`${last.url}/api/v1/jobs/${first}/signals/approved`);
    await until("the signalled job to end", async () => (await last.succeeded()) === 1);
    return /** @type {const} */ ([
      [`${counted(jobs)} jobs that wait for a signal, on ${store}: share of a core`, "cpu", "%"],
      ["… a stop", "stop", "ms"],
    ]).map(([work, figure, unit]) => ({
      work,
      unit,
      value: many[figure],
      against: { name: "no job", value: none[figure] },
      target: { atMost: 1.3 },
    }));
  });
}
