// The client for single requests. It is leaner than `fetch`, whose own cost would show in latencies.

import { randomUUID } from "node:crypto";
import { request } from "node:http";
import { text } from "node:stream/consumers";
import { PATIENCE } from "./time.js";

export const TOKEN = randomUUID();
/** What every job is made of. */
export const JOB = JSON.stringify({ user: "alice", email: "alice@example.org" });

const headers = { authorization: `Bearer ${TOKEN}`, "content-type": "application/json" };

/**
 * @param {string} method
 * @param {string} url
 * @param {number} status Any other is an error.
 * @param {string} [body]
 */
async function send(method, url, status, body) {
  /** @type {import("node:http").IncomingMessage} */
  const response = await new Promise((resolve, reject) => {
    const sent = request(url, { method, headers, timeout: PATIENCE }, resolve);
    sent.on("timeout", () => sent.destroy(new Error(`${method} ${url} timed out`)));
    sent.on("error", reject).end(body);
  });
  if (response.statusCode !== status) {
    throw new Error(`${method} ${url} gave ${response.statusCode}: ${await text(response)}`);
  }
  return response;
}

/** @param {string} url */
export function open(url) {
  return send("GET", url, 200);
}

/** @param {string} url */
export async function get(url) {
  return text(await open(url));
}

/**
 * @param {string} url
 * @param {string} [body]
 */
export async function post(url, body) {
  return text(await send("POST", url, 200, body));
}

/**
 * @param {string} url
 * @param {object} body
 */
export async function put(url, body) {
  return text(await send("PUT", url, 200, JSON.stringify(body)));
}

/** @param {string} url */
export async function remove(url) {
  return text(await send("DELETE", url, 204));
}

/**
 * Returns the id of the accepted job.
 * @param {string} url
 * @returns {Promise<string>}
 */
export async function submit(url, job = JOB) {
  return JSON.parse(await text(await send("POST", url, 202, job))).id;
}
