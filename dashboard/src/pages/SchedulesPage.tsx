// Schedules: the list, and one with its upcoming and recent ticks.

import { useRef } from "preact/hooks";
import { api, body, exactBody, newKey } from "../api/client";
import { usePoll } from "../api/poll";
import type { Schedule } from "../api/types";
import { clip } from "../format";
import { receipt } from "../frame/Composer";
import { Action } from "../parts/Action";
import { Table } from "../parts/Table";
import { Badge, Card, Facts, Heading, JobLink, Json, Loaded, OwnerLink, Pager, Quiet, Time } from "../parts/basics";
import { ask } from "../parts/dialogs";
import { Text } from "../parts/fields";
import { go, jobsLink, link, route } from "../route";
import { ownersLike } from "./jobs/JobsPage";

type Tick = Schedule["recent"][number];

const TONES = { submitted: "succeeded", merged: "succeeded", skipped: "paused", refused: "failed" };

const when = ({ cron, every, timezone }: Schedule) =>
  cron ? (
    <>
      <code>{cron}</code> <Quiet>{timezone}</Quiet>
    </>
  ) : (
    `every ${every}`
  );
const outcome = (tick: Tick) => (
  <Badge is={TONES[tick.outcome]}>
    {tick.outcome}
    {tick.by_hand && " by hand"}
  </Badge>
);

function Controls({ schedule: { name, paused } }: { schedule: Schedule }) {
  // It stays the same until an answer comes, so that pressing again makes no second job.
  const key = useRef(newKey());
  const runNow = async () => {
    const params = { path: { name }, header: { "Idempotency-Key": key.current } };
    const { data, response } = await api.POST("/api/v1/schedules/{name}/run", { params });
    key.current = newKey();
    return receipt(data?.id ?? "", response.status);
  };
  const toggle = async () => {
    await api.POST(`/api/v1/schedules/{name}/${paused ? "resume" : "pause"}`, { params: { path: { name } } });
    return `${paused ? "Resumed" : "Paused"} the schedule ${name}.`;
  };
  const verb = paused ? "Resume" : "Pause";
  return (
    <span class="buttons">
      <Action name={`Run now: ${name}`} run={runNow}>
        Run now
      </Action>
      <Action name={`${verb} ${name}`} run={toggle}>
        {verb}
      </Action>
    </span>
  );
}

export function SchedulesPage() {
  const { owner, cursor } = route.value.query;
  const read = () => body(api.GET("/api/v1/schedules", { params: { query: { owner: owner || undefined, cursor } } }));
  const last = ({ recent: [tick] }: Schedule) =>
    tick ? (
      <span class="status">
        {outcome(tick)} <Time at={tick.tick} plain /> {tick.job && <JobLink id={tick.job} />}
      </span>
    ) : (
      "–"
    );
  return (
    <>
      <Heading title="Schedules" />
      <section class="card" aria-label="Schedules that match">
        <div class="filters rarer" role="search" aria-label="Filters">
          <Text label="Owner" name="owner" suggest={ownersLike} />
        </div>
        <Loaded from={usePoll(["schedules", owner, cursor], read, 3000)}>
          {({ schedules, next_cursor }) => (
            <>
              <Table
                rows={schedules}
                id={({ name }) => name}
                ifNone={owner ? "This owner has no schedules." : "There are no schedules."}
                columns={[
                  [
                    "Schedule",
                    ({ name }) => (
                      <b>
                        <a href={link("schedules", name)}>
                          <bdi>{name}</bdi>
                        </a>
                      </b>
                    ),
                    "bare whole",
                  ],
                  ["When", when, "double"],
                  ["Pipeline", (it) => it.pipeline],
                  ["Owner", (it) => <bdi>{clip(it.owner ?? "–", 32)}</bdi>, "extra"],
                  ["Next", (it) => (it.paused ? <Badge is="paused" /> : <Time at={it.upcoming[0]} />), "whole"],
                  ["Last", last, "whole"],
                  ["Controls", (it) => <Controls schedule={it} />, "number bare whole"],
                ]}
              />
              <Pager what="schedules" next={next_cursor} />
            </>
          )}
        </Loaded>
      </section>
    </>
  );
}

export function SchedulePage({ name }: { name: string }) {
  const params = { path: { name } };
  const found = usePoll(
    ["schedule", name],
    () => exactBody<Schedule>(api.GET("/api/v1/schedules/{name}", { params, parseAs: "text" })),
    2000,
  );
  const remove = async () => {
    if (
      !(await ask({
        title: `Delete the schedule ${clip(name, 40)}?`,
        body: <p>Its jobs stay.</p>,
        verb: "Delete the schedule",
        isFinal: true,
      }))
    )
      return;
    await api.DELETE("/api/v1/schedules/{name}", { params });
    go(link("schedules"));
    return `Deleted the schedule ${name}.`;
  };
  return (
    <>
      <Heading title={`Schedule ${name}`} after={found.data?.paused && <Badge is="paused" />}>
        <a href={jobsLink({ schedule: name })}>Its jobs</a>
        {found.data && <Controls schedule={found.data} />}
        {found.data?.source === "api" && (
          <Action name={`Delete ${name}`} run={remove} look="danger">
            Delete
          </Action>
        )}
      </Heading>
      <Loaded from={found}>
        {(it) => (
          <div class="stack">
            <Facts
              all={{
                When: when(it),
                Pipeline: it.pipeline,
                Owner: it.owner && <OwnerLink name={it.owner} />,
                "Missed ticks": it.missed,
                Overlap: it.overlap,
                Spread: it.offset_ms > 0 && it.spread,
                "Set in": it.source === "api" ? "the API" : "the config",
              }}
            />
            <Card title="Upcoming">
              <ul class="padded">
                {it.upcoming.map((at) => (
                  <li key={at}>
                    <Time at={at} />
                  </li>
                ))}
                {it.paused && <li>None, since it is paused.</li>}
              </ul>
            </Card>
            <Card title="Recent">
              <Table
                rows={it.recent}
                id={(_, index) => index}
                ifNone="It has not ticked yet."
                columns={[
                  ["Tick", (tick) => <Time at={tick.tick} />, "bare double"],
                  ["Outcome", outcome, "bare"],
                  [
                    "Job, or why none",
                    (tick) => (tick.job ? <JobLink id={tick.job} /> : <bdi>{tick.reason}</bdi>),
                    "wide bare",
                  ],
                ]}
              />
            </Card>
            <Card title="Request">
              <div class="padded">
                <Json value={it.request} />
              </div>
            </Card>
          </div>
        )}
      </Loaded>
    </>
  );
}
