// The command line.

import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { parseArgs } from "node:util";

/** @typedef {ReturnType<typeof readOptions>} Run */
/** @typedef {(run: Run) => Promise<import("./table.js").Row[]>} Scenario */

export const REPOSITORY = resolve(import.meta.dirname, "../..");

const STORES = /** @type {const} */ (["SQLite", "PostgreSQL"]);
/** @typedef {(typeof STORES)[number]} Store */

const OPTIONS = /** @type {const} */ ({
  pages: { type: "string" },
  rounds: { type: "string", default: "3" },
  scale: { type: "string", default: "1" },
  concurrency: { type: "string", default: "64" },
  // Unlike /tmp, it is on a disk.
  folder: { type: "string", default: "/var/tmp" },
  store: { type: "string" },
  baseline: { type: "string" },
  "no-op": { type: "string", default: resolve(REPOSITORY, "bench/no-op.wasm") },
  "no-peers": { type: "boolean" },
  help: { type: "boolean", short: "h" },
});

/** @param {string[]} scenarios */
function usage(scenarios) {
  return `usage: [DRAINLINE_BINARY=FILE] scripts/bench [OPTION...] [SCENARIO...]

Scenarios: ${scenarios.join(" ")} (default: all)

  --pages DIR       Markdown pages to export (default: the sections of docs/)
  --rounds N        rounds to take the median of (default: ${OPTIONS.rounds.default})
  --scale X         multiplies the amount of work; 0.02 is a quick check (default: 1)
  --concurrency N   of Drainline's no-op stages (default: ${OPTIONS.concurrency.default})
  --folder DIR      where the stores and files go, 12 GiB at most (default: ${OPTIONS.folder.default})
  --store NAME      sqlite or postgres, for turns, many-owners, many-keys, held-*, delays, timed-crowd, ticks,
                    big-job, waiting and dashboard (default: both)
  --baseline FILE   another build of Drainline, which sqlite and postgres also run in each round
  --no-op FILE      another build of the no-op plugin, such as an older one that the baseline can load too
  --no-peers        runs Drainline alone, for profiling`;
}

/**
 * Exits with status 2 on bad usage.
 * @param {string[]} known The scenarios' names.
 */
export function readOptions(known) {
  try {
    const { values, positionals } = parseArgs({ options: OPTIONS, allowPositionals: true });
    if (values.help) {
      console.log(usage(known));
      process.exit(0);
    }
    const unknown = positionals.find((name) => !known.includes(name));
    if (unknown !== undefined) throw new Error(`there is no scenario "${unknown}"`);
    const scale = positive("--scale", values.scale, Number.isFinite);
    return {
      scenarios: positionals.length > 0 ? positionals : known,
      binary: existing("DRAINLINE_BINARY", process.env.DRAINLINE_BINARY ?? ""),
      baseline: values.baseline === undefined ? undefined : existing("--baseline", values.baseline),
      stores: chosenStores(values.store),
      noOp: existing("--no-op", values["no-op"]),
      pages: values.pages === undefined ? undefined : existing("--pages", values.pages),
      folder: existing("--folder", values.folder),
      rounds: positive("--rounds", values.rounds, Number.isInteger),
      concurrency: positive("--concurrency", values.concurrency, Number.isInteger),
      peers: !values["no-peers"],
      scale,
      /** @param {number} amount */
      scaled: (amount) => Math.ceil(amount * scale),
    };
  } catch (error) {
    console.error(`${error instanceof Error ? error.message : error}\n\n${usage(known)}`);
    process.exit(2);
  }
}

/**
 * @param {string} option
 * @param {string} text
 * @param {(number: number) => boolean} fits
 */
function positive(option, text, fits) {
  const number = Number(text);
  if (!(number > 0 && fits(number))) throw new Error(`${option} cannot be "${text}"`);
  return number;
}

/** @param {string | undefined} name */
function chosenStores(name) {
  if (name === undefined) return [...STORES];
  if (name === "sqlite") return [STORES[0]];
  if (name === "postgres") return [STORES[1]];
  throw new Error(`--store cannot be "${name}"`);
}

/**
 * @param {string} option
 * @param {string} path
 */
function existing(option, path) {
  if (!existsSync(path)) throw new Error(`${option}: "${path}" does not exist`);
  return resolve(path);
}
