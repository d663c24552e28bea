// The config's limits: what each allows, how much of that is in use, and what is held.

import { api, body } from "../api/client";
import { usePoll } from "../api/poll";
import type { Limit } from "../api/types";
import { count, plural } from "../format";
import { Table } from "../parts/Table";
import { Badge, Heading, Loaded, Quiet, Share, StageLink, Time } from "../parts/basics";
import { jobsLink } from "../route";

const keyedBy = (limit: Limit) => limit.by ?? limit.by_input;

function allows(limit: Limit) {
  const { rate, burst, concurrency } = limit;
  const bounds = [rate, burst && `in bursts of ${count(burst)}`, concurrency && `${count(concurrency)} at once`];
  return (
    <>
      {bounds.filter(Boolean).join(", ") || "anything, but for holds"}{" "}
      {keyedBy(limit) && <Quiet>for each {keyedBy(limit)}</Quiet>}
    </>
  );
}

function use(limit: Limit) {
  const { running, concurrency, keys, closed_keys } = limit;
  if (keyedBy(limit))
    return (
      <Share part={closed_keys} all={keys}>
        {count(running)} running, {count(closed_keys)} of {plural(keys, "key")} closed
      </Share>
    );
  const text = (
    <>
      {count(running)}
      {concurrency && ` of ${count(concurrency)}`} running, {closed_keys > 0 ? "closed" : "open"}
    </>
  );
  return concurrency ? (
    <Share part={running} all={concurrency}>
      {text}
    </Share>
  ) : (
    text
  );
}

const held = (limit: Limit) =>
  limit.held_until ? (
    <>
      <Badge is="paused">{keyedBy(limit) ? plural(limit.held_keys, "key") : "held"}</Badge> until{" "}
      <Time at={limit.held_until} />
    </>
  ) : (
    "–"
  );

const waiting = ({ waiting, stages }: Limit) =>
  waiting === 0 ? (
    "0"
  ) : (
    <a href={jobsLink({ waiting: "limit", stage: stages.length === 1 ? stages[0] : undefined })}>{count(waiting)}</a>
  );

export function LimitsPage() {
  const found = usePoll(["limits"], () => body(api.GET("/api/v1/limits")), 3000);
  return (
    <>
      <Heading title="Limits" />
      <section class="card" aria-label="Limits in the config">
        <p class="heading quiet">
          Nothing more starts under a limit, or one of its keys, while it is closed. A call holds it for a time when a
          service says to wait.
        </p>
        <Loaded from={found}>
          {({ limits }) => (
            <Table
              rows={limits}
              id={({ name }) => name}
              ifNone="The config has no limits."
              columns={[
                ["Limit", ({ name }) => <b>{name}</b>, "bare whole"],
                ["Allows", allows, "double"],
                ["Waiting items", waiting, "number"],
                ["In use", use, "whole"],
                ["Held", held, "whole"],
                [
                  "Stages",
                  ({ stages }) => (
                    <span class="status">
                      {stages.map((name) => (
                        <StageLink key={name} name={name} />
                      ))}
                    </span>
                  ),
                  "whole",
                ],
              ]}
            />
          )}
        </Loaded>
      </section>
    </>
  );
}
