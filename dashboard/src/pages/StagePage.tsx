// One stage: what it does, how it has fared, and why its calls failed.

import type { Stats } from "../api/types";
import { Activity, allCalls } from "../charts/Activity";
import { type History, period, useEvents, useHistory } from "../charts/history";
import { count, duration } from "../format";
import { work } from "../graph/model";
import { Table } from "../parts/Table";
import { Card, Facts, Heading, Time } from "../parts/basics";
import { jobsLink, link } from "../route";
import { Causes, useFailures } from "./overview/Causes";
import { Linked, StageBadges, StageControl } from "./overview/Stages";
import { SpellLine } from "./overview/Verdict";

export function StagePage({ stats, name }: { stats: Stats; name: string }) {
  const [{ data: failures }, history, { data: events }] = [useFailures(), useHistory(name), useEvents()];
  const stage = stats.stages.find((it) => it.name === name);
  const spells = failures?.spells.filter((it) => it.stage === name) ?? [];
  return (
    <>
      <Heading title={`Stage ${name}`} after={stage && <StageBadges stage={stage} />}>
        <a href={jobsLink({ stage: name })}>Its jobs</a>
        {stage && <a href={link("graph", "", { follow: name })}>In the graph</a>}
        {stage && <StageControl stage={stage} />}
      </Heading>
      {stage ? (
        <Facts
          all={{
            Does: work(stage),
            Queued: <Linked value={stage.queued} to={{ stage: name, state: "queued" }} />,
            Running: <Linked value={stage.running} to={{ stage: name, state: "running" }} />,
            "Slots per host": !stage.wait && !stage.gone && count(stage.concurrency),
            "Oldest item": stage.oldest_age_ms != null && duration(stage.oldest_age_ms),
            Limits: stage.limits.length > 0 && <a href="#/limits">{stage.limits.join(", ")}</a>,
          }}
        />
      ) : (
        <p class="banner">This stage is not in the config, and no item waits for it.</p>
      )}
      {spells.length > 0 && (
        <Card title="Failing in the last day">
          <ul class="padded">
            {spells.map((spell) => (
              <SpellLine key={spell.from} spell={spell} />
            ))}
          </ul>
        </Card>
      )}
      <Causes causes={failures?.causes.filter((it) => it.stage === name) ?? []} />
      <Activity from={history} events={events?.filter(({ plugin }) => !plugin || plugin === stage?.plugin)} />
      {history.data && <Steps history={history.data} />}
    </>
  );
}

/** The charts' figures, for those who cannot point at them. */
const Steps = ({ history }: { history: History }) => (
  <details class="card">
    <summary class="heading">The figures for each {period().unit}</summary>
    <Table
      rows={history.points.toReversed()}
      id={({ at }) => at}
      ifNone={`It had no calls and no items in the last ${period().name}.`}
      columns={[
        ["From", (it) => <Time at={it.at} plain />],
        ["Calls", (it) => count(allCalls(it)), "number"],
        ["Succeeded", (it) => count(it.calls.succeeded), "number"],
        [
          "Failed",
          (it) =>
            Object.entries(it.reasons)
              .map(([why, calls]) => `${count(calls)} ${why}`)
              .join(", ") || "0",
          "number",
        ],
        ["Backlog", (it) => count(it.queued), "number"],
        ["Longest wait", (it) => duration(it.longest_wait_ms), "number"],
      ]}
    />
  </details>
);
