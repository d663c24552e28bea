// A stand-in for S3, in memory and on loopback, that takes as long as S3 to begin each answer.
// The argument is that delay.

import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

/** @type {Map<string, Buffer>} */
const objects = new Map();

const server = createServer(async (request, response) => {
  const { method, url = "", headers } = request;
  const [body, object] = [await buffer(request), objects.get(url)];
  await sleep(Number(process.argv[2]));
  if (method === "PUT") {
    objects.set(url, body);
    response.writeHead(200, { etag: '"1"' }).end();
  } else if (method === "DELETE") {
    objects.delete(url);
    response.writeHead(204).end();
  } else if (url.includes("list-type")) {
    response.end("<ListBucketResult></ListBucketResult>");
  } else if (!object) {
    response.writeHead(404).end("<Error><Code>NoSuchKey</Code></Error>");
  } else {
    const [first, last] = headers.range?.match(/\d+/g)?.map(Number) ?? [0, object.length - 1];
    const about = { "content-range": `bytes ${first}-${last}/${object.length}`, "content-length": last + 1 - first };
    response.writeHead(headers.range ? 206 : 200, about).end(object.subarray(first, last + 1));
  }
});
server.listen(0, "127.0.0.1", () => {
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  console.log(`http://127.0.0.1:${port}`);
});
