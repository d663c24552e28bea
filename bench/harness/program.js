// Other programs, as child processes.

import { spawn } from "node:child_process";
import { EventEmitter, on } from "node:events";
import { createInterface } from "node:readline";
import { PATIENCE } from "./time.js";

const KEPT_LINES = 30;

export class Program {
  /** @type {Set<Program>} */
  static running = new Set();

  /** @type {string[]} */
  #tail = [];
  #events = new EventEmitter();

  /**
   * @param {import("node:child_process").ChildProcess} child
   * @param {NodeJS.Signals} killSignal Ends it, and its own children, at once.
   */
  constructor(child, killSignal = "SIGKILL") {
    this.child = child;
    this.killSignal = killSignal;
    Program.running.add(this);
    for (const input of [child.stdout, child.stderr]) {
      if (input) createInterface({ input }).on("line", (line) => this.#heard(line));
    }
    child.on("error", (error) => this.#heard(error.message));
    /** @type {Promise<void>} */
    this.ended = new Promise((resolve) => {
      child.on("close", () => {
        Program.running.delete(this);
        this.#events.emit("line", null);
        resolve();
      });
    });
  }

  /**
   * @param {string} file
   * @param {string[]} args
   * @param {import("node:child_process").SpawnOptions} [options]
   */
  static start(file, args, options = {}) {
    const child = spawn(file, args, { stdio: ["ignore", "pipe", "pipe"], ...options });
    return new Program(child, /** @type {NodeJS.Signals | undefined} */ (options.killSignal));
  }

  /**
   * Runs it to a successful end, and returns its last lines.
   * @param {Parameters<typeof Program.start>} args
   */
  static run(...args) {
    return Program.start(...args).succeeded();
  }

  /** @param {string} line */
  #heard(line) {
    this.#tail = [...this.#tail.slice(1 - KEPT_LINES), line];
    this.#events.emit("line", line, performance.now());
  }

  /**
   * The next line that matches, on stdout or stderr, and when it came.
   * @param {RegExp} pattern
   * @param {number} [patience]
   */
  async says(pattern, patience = PATIENCE) {
    return (await this.saysTimes(1, pattern, patience))[0];
  }

  /**
   * The next `count` such lines.
   * @param {number} count
   * @param {RegExp} pattern
   * @param {number} patience For all of them.
   * @returns {Promise<{match: RegExpMatchArray, at: number}[]>}
   */
  async saysTimes(count, pattern, patience) {
    const lines = [];
    const signal = AbortSignal.timeout(patience);
    try {
      for await (const [line, at] of on(this.#events, "line", { signal })) {
        if (line === null) break;
        const match = line.match(pattern);
        if (match && lines.push({ match, at }) === count) return lines;
      }
    } catch (cause) {
      const said = `${pattern} ${lines.length} of ${count} times`;
      throw new Error(`${this.child.spawnfile} said ${said} within ${patience} ms`, { cause });
    }
    throw this.#failure(`before it said ${pattern}`);
  }

  async succeeded() {
    const late = setTimeout(() => this.kill(), PATIENCE);
    await this.ended;
    clearTimeout(late);
    if (this.child.exitCode !== 0) throw this.#failure("unexpectedly");
    return this.#tail.join("\n");
  }

  kill() {
    this.child.kill(this.killSignal);
    return this.ended;
  }

  /** @param {string} when */
  #failure(when) {
    const { spawnfile, exitCode, signalCode } = this.child;
    const status = signalCode ?? `status ${exitCode}`;
    return new Error(`${spawnfile} ended with ${status} ${when}:\n${this.#tail.join("\n")}`);
  }
}
