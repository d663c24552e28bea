// One process of a peer. It answers 202 once the job is stored, and checks no token.

import { writeSync } from "node:fs";
import { createServer } from "node:http";
import { STAGE_TWO } from "../harness/load.js";

/**
 * @typedef {object} Stages
 * @property {(job: object) => Promise<string | undefined>} add Stores a job for stage one.
 * @property {(jobs: object[]) => Promise<(string | undefined)[]>} [addAll] The same for many, in one call.
 * @property {() => Promise<number>} unfinished Zero only if the store holds no unfinished job.
 */

/** @typedef {(settings: import("./start.js").Settings, stageTwo: () => Promise<void>) => Promise<Stages>} Start */

/** @type {import("./start.js").Settings} */
const settings = JSON.parse(process.env.PEER ?? "");
/** @type {{start: Start}} */
const library = await import(`./${settings.library}.js`);

let succeeded = 0;
const stages = await library.start(settings, async () => {
  if (settings.announce) writeSync(process.stderr.fd, `${STAGE_TWO}\n`);
  succeeded++;
});

const server = createServer((request, response) => {
  let body = "";
  request.setEncoding("utf8").on("data", (chunk) => {
    body += chunk;
  });
  request.on("end", async () => {
    if (request.url?.endsWith("/bulk") && stages.addAll) {
      const ids = await stages.addAll(JSON.parse(body).jobs.map((/** @type {{request: object}} */ job) => job.request));
      return response.end(JSON.stringify({ results: ids.map((id) => ({ status: 202, id })) }));
    }
    const id = await stages.add(JSON.parse(body));
    response.statusCode = 202;
    response.end(JSON.stringify({ id }));
  });
});
server.listen(settings.port, "127.0.0.1", () => console.log("listening"));

process.on("message", async (question) => {
  process.send?.(question === "succeeded" ? succeeded : await stages.unfinished());
});
