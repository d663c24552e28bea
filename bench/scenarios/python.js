// A Python no-op, with a fresh instance for each item, with reused ones, and in batches.

import { copyFileSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { deploy, Host } from "../harness/drainline.js";
import { CALLS, FANS, runFan } from "../harness/fans.js";
import { REPOSITORY } from "../harness/options.js";
import { Program } from "../harness/program.js";
import { interleave } from "../harness/rounds.js";

/** @typedef {import("../harness/options.js").Run} Run */

const ITEMS = { fresh: 3000, reused: 50_000, batched: 50_000 };
const CONCURRENCY = 4;

/** @type {import("../harness/options.js").Scenario} */
export async function python(run) {
  const component = await build(run);
  /** @param {keyof typeof CALLS} calls */
  const trial = (calls) => async (/** @type {string} */ folder) => {
    mkdirSync(join(folder, "plugins"));
    copyFileSync(component, join(folder, "plugins/python.wasm"));
    const config = `${FANS}
      [stages.each]
      plugin = "python"
      concurrency = ${CONCURRENCY}
      ${CALLS[calls]}`;
    await deploy(run, folder, config);
    const host = await Host.start(run, folder);
    const items = run.scaled(ITEMS[calls]);
    await runFan(host, [Math.ceil(items / 5)]);
    return { rate: (items / (await runFan(host, [items])).ms) * 1000 };
  };
  const median = await interleave(run, { fresh: trial("fresh"), reused: trial("reused"), batched: trial("batched") });
  const against = { name: "fresh instances", value: median("fresh", "rate") };
  return [
    ["A Python no-op, with reused instances", "reused"],
    ["… in batches of 100", "batched"],
  ].map(([work, calls]) => ({ work, unit: "items/s", value: median(calls, "rate"), against, target: { atLeast: 10 } }));
}

/**
 * As an author would, from the scaffold.
 * @param {Run} run
 */
async function build(run) {
  const folder = join(run.folder, "python");
  await Program.run(run.binary, ["plugin", "new", "python", "--lang", "python", "--batch", "--dir", folder]);
  copyFileSync(join(REPOSITORY, "bench/no_op.py"), join(folder, "app.py"));
  await Program.run("sh", ["build.sh"], { cwd: folder });
  return join(folder, "python.wasm");
}
