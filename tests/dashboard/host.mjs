// The host under test, which runs in this folder, and the receiver of its webhooks.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFile, rename, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { after } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

export const { DASHBOARD, TOKEN } = process.env;
export const PATIENCE = 60_000;
export const NOTICE = { do: "emit", value: { event: "dump.ready", data: {} } };
export const FAIL = { do: "fail", message: "out of paper", permanent: true };

export const receiver = { status: 200, ids: [] };
const server = createServer((request, response) => {
  receiver.ids.push(request.headers["webhook-id"]);
  request.resume().on("end", () => response.writeHead(receiver.status, { connection: "close" }).end());
}).listen(Number(process.env.RECEIVER_PORT), "127.0.0.1");

export async function until(what, holds) {
  for (const began = Date.now(); !(await holds()); await sleep(50)) {
    assert.ok(Date.now() - began < PATIENCE, `gave up waiting for ${what}`);
  }
}

export function send(method, route, body) {
  // A connection that is kept may be one to a host that has been killed.
  const headers = { authorization: `Bearer ${TOKEN}`, connection: "close" };
  return fetch(`${DASHBOARD}api/${route}`, { method, headers, body: JSON.stringify(body) });
}

export async function api(method, route, body) {
  const response = await send(method, route, body);
  assert.ok(response.ok, `${route}: ${response.status}`);
  return response.status === 204 ? null : response.json();
}

export const jobs = async (query) => (await api("GET", `v1/jobs?limit=1000&${query}`)).jobs;
export const submit = async (pipeline, user, steps) => (await api("POST", pipeline, { user, steps })).id;
export const reaches = (id, state) =>
  until(state, async () => (await api("GET", `v1/jobs/${id}?view=summary`)).state === state);

/** Submits an export and returns its id, once it is in `state`. */
export async function job(state, user, dump) {
  const id = await submit("dump", user, { dump });
  await reaches(id, state);
  return id;
}

const original = await readFile("drainline.toml", "utf8");
let [child, log] = [null, ""];

export const host = {
  async start() {
    [child, log] = [spawn(process.env.DRAINLINE, ["serve"], { stdio: ["ignore", "ignore", "pipe"] }), ""];
    child.stderr.on("data", (text) => (log += text));
    await until("the host", () => log.includes("listening") || assert.equal(child.exitCode, null, log));
  },

  signal: (name) => child.kill(name),

  async end(signal) {
    const ended = once(child, "exit");
    child.kill(signal);
    await ended;
  },

  /** Saves a change of the first config, and waits until the host has judged it. */
  async configure(change) {
    const judged = () => log.split(/config re(?:loaded|fused)/).length;
    const before = judged();
    await writeFile("new.toml", change(original));
    await rename("new.toml", "drainline.toml");
    await until("the reload", () => judged() > before);
  },

  log: () => log,
};

process.on("exit", () => child.kill("SIGKILL"));
after(() => {
  server.close();
  child.kill("SIGKILL");
});
await host.start();
