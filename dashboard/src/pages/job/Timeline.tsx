// The waits and calls of some items, on one axis from the job's creation.

import { now } from "../../api/client";
import type { Item, Job } from "../../api/types";
import { duration, itemNumber, plural, sum } from "../../format";
import { Card, Quiet, Time } from "../../parts/basics";
import { callEnd } from "../jobs/JobTable";

/** A shorter gap before an item is due is the time that it took to store it. */
const A_COMMIT_MS = 50;

interface Piece {
  from: number;
  to: number;
  tone: string;
}

const ended = (item?: Item) => item?.attempts.map(callEnd).at(-1);

/** `born` is when it was made, if that is known. */
function pieces(item: Item, born: number | undefined, end: number) {
  const all: Piece[] = [];
  let idleSince = born;
  for (const call of item.attempts) {
    const began = Date.parse(call.started_at);
    const due = began - call.waited_ms;
    if (idleSince !== undefined && idleSince < due)
      all.push({ from: idleSince, to: due, tone: due - idleSince > A_COMMIT_MS ? "resting" : "queued" });
    all.push(
      { from: due, to: began, tone: "queued" },
      { from: began, to: (idleSince = callEnd(call)), tone: call.outcome },
    );
  }
  if (item.state === "running" || item.state === "queued") {
    all.push({ from: idleSince ?? end, to: end, tone: item.due_at ? "resting" : item.state });
  }
  return all;
}

export function Timeline({ job, items, parents }: { job: Job; items: Item[]; parents: Item[] }) {
  const start = Date.parse(job.created_at);
  const end = Math.max(
    job.finished_at ? Date.parse(job.finished_at) : now(),
    start + 1,
    ...items.map((item) => ended(item) ?? 0),
  );
  const place = (at: number) => (100 * (Math.max(at, start) - start)) / (end - start);
  const born = ({ id, parent }: Item) =>
    itemNumber(id) === "0" ? start : ended([...items, ...parents].find((it) => it.id === parent));
  const key = [
    ["resting", "not due"],
    ["queued", "waiting"],
    ["running", "waited, now running"],
    ["succeeded", "succeeded"],
    ["failed", "failed"],
    ["saved", "set aside"],
  ];
  const legend = (
    <span class="legend">
      {key.map(([tone, name]) => (
        <span key={tone} class={`dot ${tone}`}>
          {name}
        </span>
      ))}
    </span>
  );
  return (
    <Card title="Timeline" aside={legend}>
      <ol class="timeline padded">
        {items.map((item) => (
          <li key={item.id}>
            <b>
              {item.stage} <Quiet>#{itemNumber(item.id)}</Quiet>
            </b>
            <span class="track" aria-hidden="true">
              {pieces(item, born(item), end).map(({ from, to, tone }, index) => (
                <i key={index} class={tone} style={{ left: `${place(from)}%`, width: `${place(to) - place(from)}%` }} />
              ))}
            </span>
            <Quiet>
              {item.attempts.length === 0
                ? item.state
                : `${plural(item.attempts.length, "call")}, ${duration(sum(item.attempts, (it) => it.worked_ms))}`}
            </Quiet>
          </li>
        ))}
        <li>
          <span />
          <span class="heading quiet">
            <Time at={start} plain />
            <span>+{duration(end - start)}</span>
          </span>
        </li>
      </ol>
    </Card>
  );
}
