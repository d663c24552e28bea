// A download through the host, against one GET of as many bytes straight from the bucket.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { deploy, Host } from "../harness/drainline.js";
import { Program } from "../harness/program.js";
import { interleave, median, sample } from "../harness/rounds.js";

const MIB = 2 ** 20;
const DELAY = 50;
const DOWNLOADS = 5;

/**
 * @param {string} url
 * @param {string[]} more
 */
function curl(url, ...more) {
  const format = ["--write-out", "%{size_download} %{time_total}"];
  return Program.run("curl", [
    "--fail",
    "--silent",
    "--noproxy",
    "*",
    "--output",
    "/dev/null",
    ...format,
    ...more,
    url,
  ]);
}

/**
 * In MiB a second.
 * @param {string} url
 * @param {number} bytes
 */
async function speed(url, bytes) {
  const speeds = await sample(DOWNLOADS, async () => {
    const [size, seconds] = (await curl(url)).split(" ").map(Number);
    if (size !== bytes) throw new Error(`${url} gave ${size} bytes, not ${bytes}`);
    return bytes / MIB / seconds;
  });
  return median(speeds);
}

/** @type {import("../harness/options.js").Scenario} */
export async function bucket(run) {
  const rows = [];
  for (const size of [32, 256].map(run.scaled)) {
    const bytes = size * MIB;
    const found = await interleave(run, {
      async Drainline(folder) {
        const server = Program.start(process.execPath, [join(import.meta.dirname, "../harness/bucket.js"), `${DELAY}`]);
        const [endpoint] = (await server.says(/http:.*/)).match;
        const env = {
          AWS_ENDPOINT_URL: endpoint,
          AWS_ACCESS_KEY_ID: "key",
          AWS_SECRET_ACCESS_KEY: "secret",
          NO_PROXY: "127.0.0.1",
        };
        const config = `
          artifacts = "s3://bucket"
          pipelines.work.start = "work"
          stages.work = { plugin = "scripted", config.steps = [{ do = "write", name = "file", bytes = ${bytes} }] }`;
        await deploy(run, folder, config, env);
        const { artifacts } = await (await Host.start(run, folder, env)).complete("work");
        writeFileSync(join(folder, "whole"), Buffer.alloc(bytes));
        await curl(`${endpoint}/bucket/whole`, "--upload-file", join(folder, "whole"));
        return { host: await speed(artifacts[0].url, bytes), direct: await speed(`${endpoint}/bucket/whole`, bytes) };
      },
    });
    rows.push({
      work: `A download of ${size} MiB from a bucket that takes ${DELAY} ms to answer`,
      unit: "MiB/s",
      value: found("Drainline", "host"),
      against: { name: "a direct GET", value: found("Drainline", "direct") },
      target: { atLeast: 0.5 },
    });
  }
  return rows;
}
