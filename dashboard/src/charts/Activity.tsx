// Calls, backlog and waiting time over an hour, a day or a week.

import type { Polled } from "../api/poll";
import type { Event, Point } from "../api/types";
import { coarse, count, duration, rough, sum } from "../format";
import { Card, Loaded, Quiet, Time } from "../parts/basics";
import { linkWith } from "../route";
import { Chart, MARKS } from "./Chart";
import { type History, PERIODS, column, describe, gaps, period } from "./history";

const MOST_NAMED = 6;
/** In milliseconds. */
const ROUND_TIMES = [
  ...[1, 10, 100].flatMap((unit) => [1, 2, 5].map((count) => count * unit)),
  ...[1000, 60_000].flatMap((unit) => [1, 2, 5, 10, 30].map((count) => count * unit)),
  ...[1, 2, 6, 12, 24, 48, 120, 240, 720, 2400].map((hours) => hours * 3_600_000),
];

export const allCalls = ({ calls }: Point) => sum(Object.values(calls), (it) => it);
const figure = (value: number) => (value < 100_000 ? count(value) : rough(value));
const span = (ms: number) => (ms < 10_000 ? duration(ms) : coarse(ms));

export function Activity({ from, events = [] }: { from: Polled<History>; events?: Event[] }) {
  const tabs = PERIODS.map(({ name }) => (
    <a key={name} href={linkWith({ period: name })} aria-current={name === period().name}>
      {name}
    </a>
  ));
  return (
    <Card
      title="Activity"
      aside={
        <nav class="tabs" aria-label="Period">
          {tabs}
        </nav>
      }
    >
      <Loaded from={from}>{(history) => <Charts history={history} all={events} />}</Loaded>
    </Card>
  );
}

function Charts({ history, all }: { history: History; all: Event[] }) {
  const events = all.filter(({ kind, at }) => kind in MARKS && Date.parse(at) >= (history.times[0] ?? 0));
  const calls = column(history, allCalls);
  const outcomes = [
    { name: "failed", tone: "failed", values: column(history, (it) => it.calls.failed) },
    { name: "succeeded", tone: "succeeded", values: column(history, (it) => it.calls.succeeded) },
    {
      name: "set aside",
      tone: "paused",
      values: column(history, (it) => allCalls(it) - it.calls.failed - it.calls.succeeded),
    },
  ];
  const backlog = [{ name: "queued", tone: "running", values: column(history, (it) => it.queued) }];
  const waits = [
    {
      name: "mean",
      tone: "running",
      values: column(history, (it) => it.waited_ms).map((ms, index) => ms / (calls[index] || 1)),
    },
    { name: "longest", tone: "paused", values: column(history, (it) => it.longest_wait_ms, Math.max) },
    { name: "oldest item", tone: "queued", values: column(history, (it) => it.oldest_age_ms, Math.max) },
  ];
  const shared = { history, events, gaps: gaps(history, all) };
  return (
    <>
      <div class="charts">
        <Chart title={`Calls each ${period().unit}`} series={outcomes} format={figure} isCount {...shared} />
        <Chart title="Backlog" series={backlog} format={figure} {...shared} />
        <Chart title="Waiting time" series={waits} format={span} steps={ROUND_TIMES} {...shared} />
      </div>
      {events.length > 0 && (
        <ul class="marks" aria-label="Marks on the charts">
          {events.slice(0, MOST_NAMED).map((event) => (
            <li key={event.at + event.host + event.kind} class={MARKS[event.kind]?.tone}>
              <span aria-hidden="true">{MARKS[event.kind]?.sign}</span> <Time at={event.at} plain />{" "}
              <Quiet>{describe(event)}</Quiet>
            </li>
          ))}
          {events.length > MOST_NAMED && (
            <li>
              <a href="#/system">{events.length - MOST_NAMED} more</a>
            </li>
          )}
        </ul>
      )}
    </>
  );
}

/** One stage's calls, small enough for a row of a table. */
export function Sparkline({ history }: { history: History }) {
  const [all, failed] = [column(history, allCalls), column(history, (it) => it.calls.failed)];
  const top = Math.max(1, ...all);
  const bars = (values: number[]) =>
    values.map((value, x) => (value > 0 ? `M${x} 1h1v${-Math.max(0.1, value / top)}h-1z` : "")).join("");
  return (
    <svg class="spark" viewBox={`0 0 ${all.length} 1`} preserveAspectRatio="none" aria-hidden="true">
      <path class="succeeded" d={bars(all)} />
      <path class="failed" d={bars(failed)} />
    </svg>
  );
}
