// Runs jobs through the generated client. The arguments are the host, its token and a request.

import createClient from "openapi-fetch";
import type { components, paths } from "./drainline.js";

declare const process: { argv: string[] };

const [baseUrl, token, request] = process.argv.slice(2);
const client = createClient<paths>({ baseUrl, headers: { authorization: `Bearer ${token}` } });
const params = { path: { pipeline: "work" } };
const { data: receipt } = await client.POST("/api/{pipeline}", { params, body: JSON.parse(request) });
let job: components["schemas"]["Job"] | undefined;
while (!job?.finished_at) {
  await new Promise((wake) => setTimeout(wake, 50));
  job = (await client.GET("/api/v1/jobs/{id}", { params: { path: { id: receipt!.id } } })).data!;
}
console.log(job.state, job.artifacts?.[0].name);

const jobs = [{ request: { user: "alice" } }, { request: {}, delay: "soon" }];
const { data: bulk } = await client.POST("/api/{pipeline}/bulk", { params, body: { jobs } });
console.log(bulk!.results.map((result) => result.status).join(" "));
const { error } = await client.POST("/api/{pipeline}", { params: { path: { pipeline: "none" } }, body: {} });
console.log(`${error?.status}`);
