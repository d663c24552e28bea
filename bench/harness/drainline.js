// Deployments of Drainline, seen from outside.

import { copyFileSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { get, post, submit, TOKEN } from "./http.js";
import { STAGE_TWO } from "./load.js";
import { REPOSITORY } from "./options.js";
import { Program } from "./program.js";
import { median, sample } from "./rounds.js";
import { timed, until } from "./time.js";
import { flush } from "./trial.js";

/** @typedef {import("./options.js").Run} Run */
/** @typedef {{waiting: {reason: string} | null, attempts: {outcome: string, started_at: string, worked_ms: number}[]}} Item */
/** @typedef {{finished_at: string | null, state: string, items: Item[], artifacts: {url: string}[]}} Job */

const RESTARTS = 5;
/** The components that a config may name, besides the no-op. */
const PLUGINS = {
  scripted: join(REPOSITORY, "tests/fixtures/scripted.wasm"),
  "call-http": join(REPOSITORY, "plugins/call-http.wasm"),
  "dump-markdown": join(REPOSITORY, "plugins/dump-markdown.wasm"),
};

/**
 * Makes the pipeline `work`, whose first stage hands its input to the second.
 * @param {Run} run
 * @param {string} folder
 * @param {object} [settings]
 * @param {boolean} [settings.untuned] Sets no `concurrency`.
 * @param {boolean} [settings.announce]
 * @param {string} [settings.top] Keys for the top of the config.
 * @param {string} [settings.both] Keys for both stages.
 * @param {string} [settings.first] Keys for the first stage.
 * @param {string} [settings.more] Tables for its end.
 */
export function deployNoOps(run, folder, { untuned, announce, top = "", both = "", first = "", more = "" } = {}) {
  const shared = untuned ? both : `concurrency = ${run.concurrency}\n${both}`;
  const config = `
    ${top}
    pipelines.work.start = "one"

    [stages.one]
    plugin = "no-op"
    ${shared}
    config.emit = true
    next = ["two"]
    ${first}

    [stages.two]
    plugin = "no-op"
    ${shared}
    ${announce ? `config.log = "${STAGE_TWO}"` : ""}
    ${more}`;
  return deploy(run, folder, config);
}

/**
 * Writes a deployment and runs it once, so that no trial pays for compiling its plugins.
 * @param {Run} run
 * @param {string} folder
 * @param {string} config
 * @param {Record<string, string>} [env]
 */
export async function deploy(run, folder, config, env) {
  const cache = join(run.folder, "cache");
  for (const path of [cache, join(folder, "plugins"), join(folder, "data")]) {
    mkdirSync(path, { recursive: true, mode: 0o700 });
  }
  symlinkSync(cache, join(folder, "data/cache"));
  for (const [name, file] of Object.entries({ ...PLUGINS, "no-op": run.noOp })) {
    if (config.includes(`"${name}"`)) copyFileSync(file, join(folder, "plugins", `${name}.wasm`));
  }
  writeFileSync(join(folder, "drainline.toml"), `api_token = "${TOKEN}"\n${config}\n`);
  await (await Host.start(run, folder, env)).stop();
}

/**
 * Starts so many hosts of one config, each in a folder of its own.
 * @param {Run} run
 * @param {string} folder
 * @param {string} config
 * @param {number} count
 * @param {Record<string, string>} [env]
 */
export async function startHosts(run, folder, config, count, env) {
  const hosts = [];
  while (hosts.length < count) {
    const home = join(folder, `host-${hosts.length}`);
    await deploy(run, home, config, env);
    hosts.push(await Host.start(run, home, env));
  }
  return hosts;
}

/**
 * The median times from exec to ready, and from SIGTERM to the exit.
 * @param {Run} run
 * @param {string} folder
 */
export async function timeRestarts(run, folder) {
  await flush(folder);
  const times = await sample(RESTARTS, () => timeRestart(run, folder));
  return {
    start: median(times.map(({ start }) => start)),
    stop: median(times.map(({ stop }) => stop)),
  };
}

/**
 * One such start and stop.
 * @param {Run} run
 * @param {string} folder
 */
export async function timeRestart(run, folder) {
  const began = performance.now();
  const host = await Host.start(run, folder);
  const start = performance.now() - began;
  await sleep(100);
  return { start, stop: await host.stop() };
}

export class Host {
  /**
   * @param {Program} program
   * @param {string} url
   */
  constructor(program, url) {
    this.program = program;
    this.url = url;
    this.intake = `${url}/api/work`;
  }

  /**
   * Returns once it is ready.
   * @param {Run} run
   * @param {string} folder
   * @param {Record<string, string>} [env]
   */
  static async start(run, folder, env = {}) {
    const inherited = Object.entries(process.env).filter(([name]) => !/^(DRAINLINE|AWS|OTEL)_/.test(name));
    const options = { cwd: folder, env: { ...Object.fromEntries(inherited), ...env } };
    const program = Program.start(run.binary, ["serve", "--listen", "127.0.0.1:0"], options);
    const { match } = await program.says(/listening.*(http:\/\/127\.0\.0\.1:\d+)/);
    await get(`${match[1]}/readyz`);
    return new Host(program, match[1]);
  }

  /** Returns how long it took. */
  stop() {
    return timed(() => {
      this.program.child.kill("SIGTERM");
      return this.program.succeeded();
    });
  }

  /**
   * @param {string} stage
   * @param {"pause" | "resume"} action
   */
  control(stage, action) {
    return post(`${this.url}/api/v1/stages/${stage}/${action}`);
  }

  /** @returns {Promise<Record<"queued" | "running" | "succeeded" | "failed", number>>} */
  async counts() {
    return JSON.parse(await get(`${this.url}/api/v1/stats`)).jobs;
  }

  /**
   * @param {string} name
   * @returns {Promise<Record<"queued" | "running" | "succeeded" | "failed", number>>}
   */
  async stage(name) {
    const { stages } = JSON.parse(await get(`${this.url}/api/v1/stats`));
    return stages.find((/** @type {{name: string}} */ stage) => stage.name === name);
  }

  /**
   * @param {string} id
   * @returns {Promise<Job>}
   */
  async job(id) {
    return JSON.parse(await get(`${this.url}/api/v1/jobs/${id}`));
  }

  async busy() {
    const { queued, running } = await this.counts();
    return queued + running > 0;
  }

  async succeeded() {
    return (await this.counts()).succeeded;
  }

  /**
   * Submits a job and waits for its success.
   * @param {string} pipeline
   * @returns {Promise<Job>}
   */
  async complete(pipeline) {
    const url = `${this.url}/api/v1/jobs/${await submit(`${this.url}/api/${pipeline}`)}`;
    let text = "";
    await until("a job to end", async () => {
      text = await get(url);
      /** @type {{finished_at: string | null, items: {error: string | null}[]}} */
      const job = JSON.parse(text);
      return job.finished_at !== null || job.items.some((item) => item.error !== null);
    });
    const job = JSON.parse(text);
    if (job.state !== "succeeded") throw new Error(`a job did not succeed: ${text}`);
    return job;
  }
}
