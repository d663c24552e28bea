// Reads what a job's page shows. No read grows with the job.

import { api, body, exactBody, isRefusal } from "../../api/client";
import type { Item, State } from "../../api/types";
import { itemNumber, sum } from "../../format";
import { STATES } from "../../parts/basics";
import { countItems } from "../jobs/JobTable";

export const PAGE = 20;
/** Of each state that needs an eye, in a job that has more than a page. */
const FEW = 5;

interface Which {
  state?: State;
  stage?: string;
  cursor?: string;
  limit?: number;
  emitted?: boolean;
}

export const readItems = (id: string, which: Which) =>
  exactBody<{ items: Item[]; next_cursor?: string | null }>(
    api.GET("/api/v1/jobs/{id}/items", {
      params: { path: { id }, query: { limit: PAGE, emitted: false, ...which } },
      parseAs: "text",
    }),
  );

/** Those of the unfinished items that are not among them. An item's time begins at its parent's end. */
export async function readParents(id: string, items: Item[]) {
  const needed = items.filter(
    ({ state, attempts }) => (state === "running" || state === "queued") && attempts.length === 0,
  );
  const missing = new Set(
    needed.flatMap(({ parent }) => (parent && !items.some((it) => it.id === parent) ? parent : [])),
  );
  const pages = [...missing].slice(0, FEW).map((parent) => readItems(id, { cursor: itemNumber(parent), limit: 1 }));
  return (await Promise.all(pages)).flatMap((page) => page.items);
}

/** Null if there is no such job. */
export async function readJob(id: string) {
  try {
    const job = await body(api.GET("/api/v1/jobs/{id}", { params: { path: { id }, query: { view: "summary" } } }));
    const total = sum(STATES, (state) => countItems(job, state));
    const urgent = (["failed", "running", "queued"] as const).filter((state) => countItems(job, state) > 0);
    const reads = total > PAGE && urgent.length > 0 ? urgent.map((state) => ({ state, limit: FEW })) : [{}];
    const pages = await Promise.all(reads.map((which) => readItems(id, which)));
    // An item may change its state between two of these.
    const items = [...new Map(pages.flatMap((page) => page.items).map((item) => [item.id, item])).values()];
    return { job, total, items, parents: await readParents(id, items) };
  } catch (error) {
    if (isRefusal(error, 404)) return null;
    throw error;
  }
}

export type Loaded = NonNullable<Awaited<ReturnType<typeof readJob>>>;
