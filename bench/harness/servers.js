// A new Redis or PostgreSQL on loopback, where every acknowledged write is on disk.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { chownSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { Program } from "./program.js";
import { children } from "./usage.js";

/** PostgreSQL refuses to run as root. */
const NOBODY = 65534;
const DEBIAN_POSTGRES = "/usr/lib/postgresql";

export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  await once(server.close(), "close");
  return port;
}

/**
 * Returns its URL.
 * @param {string} folder
 * @param {number} [hz] How many times a second it wakes when idle. The default is its own.
 */
export async function startRedis(folder, hz = 10) {
  const port = await freePort();
  const settings = `
    bind 127.0.0.1
    port ${port}
    hz ${hz}
    appendonly yes
    appendfsync always
    maxmemory-policy noeviction
    # The log alone makes it durable, and a fork for either of these would slow it.
    save ""
    auto-aof-rewrite-percentage 0`;
  writeFileSync(join(folder, "redis.conf"), settings);
  const redis = Program.start("redis-server", ["redis.conf"], { cwd: folder });
  await redis.says(/Ready to accept connections/);
  return `redis://127.0.0.1:${port}`;
}

/** @param {string} name */
export function postgresProgram(name) {
  const versions = existsSync(DEBIAN_POSTGRES) ? readdirSync(DEBIAN_POSTGRES) : [];
  const paths = versions.sort().map((version) => join(DEBIAN_POSTGRES, version, "bin", name));
  return paths.findLast((path) => existsSync(path)) ?? name;
}

/**
 * Returns the URL of an empty database.
 * @param {string} folder
 */
export async function startPostgres(folder) {
  const cwd = join(folder, "postgres");
  const owner = process.geteuid?.() === 0 ? { uid: NOBODY, gid: NOBODY } : undefined;
  mkdirSync(cwd);
  if (owner) chownSync(cwd, owner.uid, owner.gid);
  const password = randomUUID();
  writeFileSync(join(cwd, "password"), password);
  const create = "-D data -U bench --pwfile password -A scram-sha-256 -E UTF8 --locale C --no-sync";
  await Program.run(postgresProgram("initdb"), create.split(" "), { cwd, ...owner });

  const port = await freePort();
  const settings = [
    `--port=${port}`,
    "--listen_addresses=127.0.0.1",
    "--unix_socket_directories=",
    // Room for two pools in each of a peer's processes.
    `--max_connections=${50 + 50 * availableParallelism()}`,
  ];
  const server = Program.start(postgresProgram("postgres"), ["-D", "data", ...settings], {
    cwd,
    killSignal: "SIGQUIT",
    ...owner,
  });
  await server.says(/ready to accept connections/);
  return `postgres://bench:${password}@127.0.0.1:${port}/postgres?sslmode=disable`;
}

/**
 * The processes that serve the clients of the PostgreSQL in this folder, which leaves out vacuums and checkpoints.
 * @param {string} folder
 */
export function postgresBackends(folder) {
  const server = Number.parseInt(readFileSync(join(folder, "postgres/data/postmaster.pid"), "utf8"), 10);
  return children(server, /^postgres: bench /);
}

/**
 * Starts the server that the store needs, if any, and returns the keys for the top of a config.
 * @param {import("./options.js").Store} store
 * @param {string} folder
 */
export async function startStore(store, folder) {
  if (store === "SQLite") return "";
  return `
    database = "${await startPostgres(folder)}"
    artifacts = "${join(folder, "artifacts")}"`;
}
