// Starts a peer: its store, and Node processes that share one port.

import cluster from "node:cluster";
import { once } from "node:events";
import { join } from "node:path";
import { Program } from "../harness/program.js";
import { freePort, startPostgres, startRedis } from "../harness/servers.js";

/**
 * @typedef {object} Peer
 * @property {"bullmq" | "bullmq-caller" | "graphile"} library
 * @property {number} processes Each runs the front and both stages.
 * @property {boolean} [coalesce] Adds the jobs of one turn of the event loop in one bulk call.
 * @property {boolean} [announce]
 * @property {string} [endpoint] The HTTP worker that `bullmq-caller` posts to.
 */

/** @typedef {Peer & {store: string, port: number}} Settings */

/**
 * @param {Peer} peer
 * @param {string} folder
 * @returns {Promise<import("../harness/load.js").Queue>}
 */
export async function startPeer(peer, folder) {
  const store = await (peer.library === "graphile" ? startPostgres(folder) : startRedis(folder));
  /** @type {Settings} */
  const settings = { ...peer, store, port: await freePort() };
  cluster.setupPrimary({ exec: join(import.meta.dirname, "front.js"), args: [], silent: true });
  // graphile-worker would log every job, which Drainline does not.
  const env = { PEER: JSON.stringify(settings), NODE_ENV: "production", NO_LOG_SUCCESS: "1" };

  /** @type {Program[]} */
  const programs = [];
  while (programs.length < peer.processes) {
    const program = new Program(cluster.fork(env).process);
    programs.push(program);
    await program.says(/^listening$/);
  }
  return {
    intake: `http://127.0.0.1:${settings.port}/jobs`,
    program: programs[0],
    busy: async () => (await ask(programs[0], "unfinished")) > 0,
    async succeeded() {
      const counts = await Promise.all(programs.map((program) => ask(program, "succeeded")));
      return counts.reduce((sum, count) => sum + count);
    },
  };
}

/**
 * @param {Program} program
 * @param {"unfinished" | "succeeded"} question
 * @returns {Promise<number>}
 */
async function ask(program, question) {
  program.child.send(question);
  const [answer] = await once(program.child, "message", { signal: AbortSignal.timeout(60_000) });
  return answer;
}
