// Builds and starts the peer in apalis/, with its Redis.

import { join } from "node:path";
import { get } from "../harness/http.js";
import { REPOSITORY } from "../harness/options.js";
import { Program } from "../harness/program.js";
import { startRedis } from "../harness/servers.js";

const TARGET = join(REPOSITORY, "target/peers");

export async function buildApalis() {
  await Program.run("cargo", ["build", "--release", "--locked", "--target-dir", TARGET], {
    cwd: join(import.meta.dirname, "apalis"),
    stdio: ["ignore", "ignore", "inherit"],
  });
}

/**
 * @param {object} peer
 * @param {number} peer.threads
 * @param {boolean} peer.coalesce Adds the jobs that are waiting in one bulk call.
 * @param {string} folder
 * @returns {Promise<import("../harness/load.js").Queue>}
 */
export async function startApalis({ threads, coalesce }, folder) {
  const args = [await startRedis(folder), String(threads), coalesce ? "bulk" : "single"];
  const program = Program.start(join(TARGET, "release/apalis-peer"), args);
  const [, url] = (await program.says(/^listening on (.+)$/)).match;
  return {
    intake: `${url}/`,
    program,
    busy: async () => Number(await get(`${url}/unfinished`)) > 0,
    succeeded: async () => Number(await get(`${url}/succeeded`)),
  };
}
