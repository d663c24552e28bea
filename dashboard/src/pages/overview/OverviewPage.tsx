// The first page: whether anything is wrong, then the figures behind that.

import { api, body } from "../../api/client";
import { usePoll } from "../../api/poll";
import type { Failures, Stats } from "../../api/types";
import { Activity } from "../../charts/Activity";
import { useEvents, useHistory } from "../../charts/history";
import { count, sum } from "../../format";
import { Graph, GraphLegend } from "../../graph/Graph";
import { model } from "../../graph/model";
import { Card, Heading, Loaded, STATES } from "../../parts/basics";
import { jobsLink } from "../../route";
import { JobTable } from "../jobs/JobTable";
import { Causes, useFailures } from "./Causes";
import { Stages } from "./Stages";
import { Verdict } from "./Verdict";

/** A larger graph needs its own page. */
const MOST_NODES = 8;

export function OverviewPage({ stats }: { stats: Stats }) {
  const [failures, history, { data: events }] = [useFailures(), useHistory(), useEvents()];
  const recent = usePoll(
    ["recent"],
    () => body(api.GET("/api/v1/jobs", { params: { query: { limit: 6, view: "brief" } } })),
    2000,
  );
  const { nodes, edges } = model(stats);
  const isSmall = nodes.length <= MOST_NODES;
  return (
    <>
      <div class="unseen">
        <Heading title="Overview" />
      </div>
      <Loaded from={failures}>{(data) => <Verdict stats={stats} failures={data} events={events} />}</Loaded>
      <Tiles stats={stats} failures={failures.data} />
      <Causes causes={failures.data?.causes ?? []} />
      <Activity from={history} events={events} />
      <Card title="Stages" aside={isSmall ? <GraphLegend /> : <a href="#/graph">As a graph</a>}>
        {isSmall && <Graph nodes={nodes} edges={edges} failing={failures.data?.stages} href={({ href }) => href} />}
        <Stages stages={stats.stages} failures={failures.data} history={history.data} />
      </Card>
      <Card title="Recent jobs" aside={<a href="#/jobs">All jobs</a>}>
        <Loaded from={recent}>{({ jobs }) => <JobTable jobs={jobs} ifNone="No jobs yet." />}</Loaded>
      </Card>
    </>
  );
}

function Tiles({ stats, failures }: { stats: Stats; failures?: Failures }) {
  const failing = failures && sum(failures.stages, (it) => it.failed + it.retrying);
  const tiles = [
    ...STATES.map((state) => ({
      name: `${state} jobs`,
      tone: state,
      value: stats.jobs[state],
      href: jobsLink({ state }),
    })),
    { name: "failing items", tone: "failed", value: failing, href: jobsLink({ failing: "true" }) },
  ];
  return (
    <div class="tiles">
      {tiles.map(({ name, tone, value, href }) => (
        <a key={name} class={`card tile ${tone} ${value ? "some" : ""}`} href={href}>
          <span>{name}</span> <strong>{value === undefined ? "…" : count(value)}</strong>
        </a>
      ))}
    </div>
  );
}
