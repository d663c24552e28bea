// One job, found by any id that is shown anywhere.

import { useEffect } from "preact/hooks";
import { api, body } from "../../api/client";
import { usePoll } from "../../api/poll";
import type { Stats } from "../../api/types";
import { clip, shortId } from "../../format";
import { Card, Empty, Facts, Heading, Json, Loaded as Shown, OwnerLink, Time } from "../../parts/basics";
import { go, jobsLink, link } from "../../route";
import { JobBadges, JobTable } from "../jobs/JobTable";
import { Controls, useRetryRefusal } from "./Controls";
import { Files } from "./Files";
import { Items, pace } from "./Items";
import { Why } from "./Why";
import { type Loaded, PAGE, readItems, readJob } from "./load";

/** A job's id, and an item's number and an artifact's after it. */
const WHOLE_ID = /^([\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12})(?:-(\d+)(?:-\d+)?)?$/;
const SHORT_ID = /^(-*[\da-f]){4,32}-*$/;
const A_MINUTE_MS = 60_000;

export function JobPage({ stats, name }: { stats: Stats; name: string }) {
  const given = name.trim().toLowerCase();
  const [, id, item] = WHOLE_ID.exec(given) ?? [];
  useEffect(() => void (id && id !== name && go(link("jobs", id, { cursor: item }), { replace: true })), [name]);
  if (id) return id === name ? <Whole id={id} stats={stats} /> : null;
  return SHORT_ID.test(given) ? (
    <Candidates digits={given} />
  ) : (
    <NoJob why={`“${clip(name, 60)}” is no id. Give a job’s id, or at least its first or last four characters.`} />
  );
}

const NoJob = ({ why }: { why: string }) => (
  <>
    <Heading title="No such job" />
    <Empty>{why}</Empty>
  </>
);

function Candidates({ digits }: { digits: string }) {
  const read = () => body(api.GET("/api/v1/jobs", { params: { query: { id: digits, view: "brief" } } }));
  const found = usePoll(["candidates", digits], read, A_MINUTE_MS);
  const [only, second] = found.isOld ? [] : (found.data?.jobs ?? []);
  useEffect(() => void (only && !second && go(link("jobs", only.id), { replace: true })), [only?.id, second?.id]);
  if (found.data?.jobs.length === 0) return <NoJob why={`No stored job’s id begins or ends with ${digits}.`} />;
  return (
    <>
      <Heading title={`Jobs with ${digits} in their id`} />
      <Card title="Which one?" aside={found.data?.next_cursor && <a href={jobsLink({ id: digits })}>All that fit</a>}>
        <Shown from={found}>{({ jobs }) => <JobTable jobs={jobs} />}</Shown>
      </Card>
    </>
  );
}

function Whole({ id, stats }: { id: string; stats: Stats }) {
  const found = usePoll(
    ["job", id],
    () => readJob(id),
    (it) => (it ? pace(it.job) : 5000),
  );
  return (
    <Shown from={found}>
      {(it) =>
        it ? <Details {...it} stats={stats} /> : <NoJob why="It was deleted, it has expired, or it never existed." />
      }
    </Shown>
  );
}

function Details({ stats, ...loaded }: Loaded & { stats: Stats }) {
  const { job, items } = loaded;
  const refusal = useRetryRefusal(job);
  const request = usePoll(["request", job.id, job.state], () => readItems(job.id, { limit: 1 }), A_MINUTE_MS);
  const canWake = items.some(({ due_at, waiting }) => due_at && waiting?.reason !== "signal");
  return (
    <div class="stack">
      <Heading title={`Job ${shortId(job.id)}`} after={<JobBadges job={job} />}>
        <Controls job={job} canRetry={refusal === null} canWake={canWake} />
      </Heading>
      <Why job={job} items={items} stats={stats} refusal={refusal} />
      <Facts
        all={{
          Id: <code>{job.id}</code>,
          Pipeline: <a href={jobsLink({ pipeline: job.pipeline })}>{job.pipeline}</a>,
          Owner: job.owner && <OwnerLink name={job.owner} />,
          Priority: job.priority !== "normal" && job.priority,
          Schedule: job.schedule && (
            <a href={link("schedules", job.schedule.name)}>
              <bdi>{job.schedule.name}</bdi>
            </a>
          ),
          Created: <Time at={job.created_at} />,
          "Asked for": job.run_at && <Time at={job.run_at} />,
          Finished: job.finished_at && <Time at={job.finished_at} />,
        }}
      />
      {loaded.total <= PAGE && <Files job={job} />}
      <Items {...loaded} />
      {loaded.total > PAGE && <Files job={job} />}
      <Card title="Request">
        <Shown from={request}>
          {({ items: [first] }) => (
            <div class="padded">
              <Json value={first?.input} />
            </div>
          )}
        </Shown>
      </Card>
    </div>
  );
}
