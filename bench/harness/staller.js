// A crowd of stalled clients in a process of its own, so that its work is not in the timed POSTs.
// The arguments are the token, the method, the URL, the count, and the length of a body.

import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

/** Fewer than a listener's backlog holds. */
const CONNECTING_AT_ONCE = 64;
const LONGEST_LIFE = 5 * 60_000;

const [token, method, url, count, length] = process.argv.slice(2);
const { hostname, port, pathname, search } = new URL(url);
const head = `${method} ${pathname}${search} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer ${token}\r\nContent-Length: ${length}\r\n\r\n`;
const allButOneByte = Buffer.alloc(Math.max(0, Number(length) - 1), " ");

function stall() {
  // The host hangs up on those that it refuses.
  const socket = connect(Number(port), hostname).on("error", () => {});
  socket.pause().write(head);
  socket.write(allButOneByte);
  return new Promise((connected) => socket.once("connect", connected));
}

for (let left = Number(count); left > 0; left -= CONNECTING_AT_ONCE) {
  // Past `max_connections` they wait to be accepted, and are left to.
  await Promise.race([Promise.all(Array.from({ length: Math.min(left, CONNECTING_AT_ONCE) }, stall)), sleep(20)]);
}
console.log("stalled");
await sleep(LONGEST_LIFE);
process.exit();
