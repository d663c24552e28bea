// A row for each stage: its backlog, its failures and its calls.

import type { Failures, Stage } from "../../api/types";
import { Sparkline, allCalls } from "../../charts/Activity";
import { type History, period } from "../../charts/history";
import { count, duration, sum } from "../../format";
import { Table } from "../../parts/Table";
import { Badge, StageLink } from "../../parts/basics";
import { StageSwitch } from "../../parts/switches";
import { type Query, jobsLink } from "../../route";

export const Linked = ({ value, to, tone }: { value: number; to: Query; tone?: string }) =>
  value > 0 ? (
    <a class={tone} href={jobsLink(to)}>
      {count(value)}
    </a>
  ) : (
    <>0</>
  );

export const StageBadges = ({ stage: { paused, gone } }: { stage: Stage }) => (
  <>
    {paused && <Badge is="paused" />} {gone && <Badge is="failed">gone</Badge>}
  </>
);

/** One that is gone runs nothing here, so there is nothing to pause. */
export const StageControl = ({ stage: { name, paused, gone } }: { stage: Stage }) =>
  gone && !paused ? null : <StageSwitch name={name} paused={paused} />;

export function Stages({ stages, failures, history }: { stages: Stage[]; failures?: Failures; history?: History }) {
  const points = Map.groupBy(history?.points ?? [], ({ stage }) => stage);
  const failing = ({ name }: Stage, kind: "failed" | "retrying") =>
    failures ? (
      <Linked
        value={failures.stages.find(({ stage }) => stage === name)?.[kind] ?? 0}
        to={{ stage: name, failing: "true" }}
        tone="error"
      />
    ) : (
      "…"
    );
  const calls = ({ name }: Stage) => {
    const own = points.get(name) ?? [];
    const failed = sum(own, (it) => it.calls.failed);
    return (
      history && (
        <span class="status">
          <Sparkline history={{ ...history, points: own }} />
          <span>
            {count(sum(own, allCalls))}
            {failed > 0 && <span class="error">, {count(failed)} failed</span>}
          </span>
        </span>
      )
    );
  };
  return (
    <Table
      rows={stages}
      id={({ name }) => name}
      columns={[
        [
          "Stage",
          (it) => (
            <>
              <b>
                <StageLink name={it.name} />
              </b>{" "}
              <StageBadges stage={it} />
            </>
          ),
          "bare whole",
        ],
        [`Calls in the last ${period().name}`, calls, "whole bare"],
        ["Queued", (it) => <Linked value={it.queued} to={{ stage: it.name, state: "queued" }} />, "number"],
        ["Running", (it) => <Linked value={it.running} to={{ stage: it.name, state: "running" }} />, "number"],
        ["Oldest item", (it) => (it.oldest_age_ms == null ? "–" : duration(it.oldest_age_ms)), "number"],
        ["Retrying", (it) => failing(it, "retrying"), "number"],
        ["Failed", (it) => failing(it, "failed"), "number"],
        ["Control", (it) => <StageControl stage={it} />, "number bare"],
      ]}
    />
  );
}
