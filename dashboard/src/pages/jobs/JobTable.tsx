// Jobs in rows, each with where it is or what became of it. They are in the API's brief view.

import type { ComponentChildren } from "preact";
import type { Attempt, Item, Job, State } from "../../api/types";
import { clip, duration, plural, sum } from "../../format";
import { Table } from "../../parts/Table";
import { Badge, JobLink, Progress, Quiet, Time } from "../../parts/basics";
import { REASONS } from "./filters";

export const countItems = (job: Job, state: State) =>
  sum(Object.values(job.item_counts ?? {}), (counts) => counts[state]);

/** A job can have failed items long before it has failed. */
export function JobBadges({ job }: { job: Job }) {
  const failed = countItems(job, "failed");
  return (
    <>
      <Badge is={job.state} />{" "}
      {failed > 0 && job.state !== "failed" && <Badge is="failed">{plural(failed, "failed item")}</Badge>}
    </>
  );
}

export const waitsFor = ({ waiting }: Item) =>
  waiting && waiting.reason !== "other" && `waits for ${REASONS[waiting.reason]}`;

function Status({ job }: { job: Job }) {
  const [item] = job.items ?? [];
  if (!item)
    return (
      <Quiet>
        {job.finished_at && `took ${duration(Math.max(0, Date.parse(job.finished_at) - Date.parse(job.created_at)))}`}
      </Quiet>
    );
  return (
    <span class="status">
      <span>{item.stage}</span>
      {item.waiting && <Quiet>{item.blocked ?? waitsFor(item)}</Quiet>}
      {item.error ? <bdi class="error">{clip(item.error, 120)}</bdi> : <Progress item={item} />}
    </span>
  );
}

export const callEnd = (call: Attempt) => Date.parse(call.started_at) + call.worked_ms;

function lastFailure({ items: [item] = [] }: Job) {
  const call = item?.attempts.at(-1);
  return call?.outcome === "failed" ? callEnd(call) : undefined;
}

function LastChange({ job }: { job: Job }) {
  const at = job.finished_at ?? lastFailure(job);
  const word = job.finished_at && job.state !== "failed" ? "ended" : "failed";
  return at ? (
    <>
      <Quiet>{word}</Quiet> <Time at={at} plain />
    </>
  ) : (
    <>–</>
  );
}

export const JobTable = ({ jobs, ifNone }: { jobs: Job[]; ifNone?: ComponentChildren }) => (
  <Table
    rows={jobs}
    id={({ id }) => id}
    ifNone={ifNone}
    columns={[
      ["Job", ({ id }) => <JobLink id={id} />, "bare"],
      [
        "State",
        (job) => (
          <span class="status">
            <JobBadges job={job} />
          </span>
        ),
        "bare",
      ],
      ["Pipeline", (job) => job.pipeline, "extra"],
      ["Owner", (job) => <bdi>{clip(job.owner ?? "–", 32)}</bdi>, "bare"],
      ["Status", (job) => <Status job={job} />, "wide bare"],
      ["Created", (job) => <Time at={job.created_at} plain />, "number"],
      ["Latest", (job) => <LastChange job={job} />, "number double"],
    ]}
  />
);
