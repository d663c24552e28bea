// One item: its input, its attempts, its log and what it emitted.

import { usePoll } from "../../api/poll";
import type { Attempt, Item } from "../../api/types";
import { clip, duration, itemNumber, jobOf, plural } from "../../format";
import { Table } from "../../parts/Table";
import { Badge, Digest, Fold, Json, Loaded, Progress, Quiet, Time } from "../../parts/basics";
import { waitsFor } from "../jobs/JobTable";
import { readItems } from "./load";

const AN_HOUR_MS = 3_600_000;

function Emitted({ id }: { id: string }) {
  const read = () => readItems(jobOf(id), { cursor: itemNumber(id), limit: 1, emitted: true });
  return (
    <Loaded from={usePoll(["emitted", id], read, AN_HOUR_MS)}>
      {({ items }) => <Json value={items[0]?.emitted} />}
    </Loaded>
  );
}

function Attempts({ attempts }: { attempts: Attempt[] }) {
  const byHand = (call: Attempt) => call.attempt === 1 && call.serial > 1 && <Quiet> (by hand)</Quiet>;
  return (
    <Table
      rows={attempts}
      id={(_, index) => index}
      columns={[
        [
          "Attempt",
          (it) => (
            <>
              {it.serial}
              {byHand(it)}
            </>
          ),
        ],
        ["Outcome", (it) => <Badge is={it.outcome} />],
        ["Error", (it) => <bdi>{it.error ?? "–"}</bdi>, "wide"],
        ["Plugin", (it) => <Digest of={it.plugin_digest} />, "extra"],
        ["Started", (it) => <Time at={it.started_at} plain />, "number"],
        ["Waited", (it) => duration(it.waited_ms), "number"],
        ["Worked", (it) => duration(it.worked_ms), "number"],
      ]}
    />
  );
}

/** Among many, its folds start closed. */
export function ItemView({ item, isOneOfFew }: { item: Item; isOneOfFew: boolean }) {
  const notes = [
    item.parent && `from #${itemNumber(item.parent)}`,
    item.blocked ?? waitsFor(item),
    item.interruptions > 0 && plural(item.interruptions, "interruption"),
    item.crashes > 0 && plural(item.crashes, "host failure"),
  ];
  const hasHistory = item.state !== "succeeded" || item.attempts.length > 1;
  return (
    <article class="item">
      <div class="status">
        <h3>
          {item.stage} <Quiet>#{itemNumber(item.id)}</Quiet>
        </h3>
        <Badge is={item.state} />
        <Quiet>{notes.filter(Boolean).join(" · ")}</Quiet>
        <Progress item={item} />
      </div>
      {item.input != null && (
        <code class="quiet">
          <bdi>{clip(JSON.stringify(item.input), 200)}</bdi>
        </code>
      )}
      {item.error && item.state !== "succeeded" && <p class="banner failed">{item.error}</p>}
      <div class="folds">
        {/* Without its key, a fold that comes later takes over whether its neighbour was open. */}
        {item.attempts.length > 0 && (
          <Fold key="attempts" title="Attempts" open={isOneOfFew && hasHistory}>
            <Attempts attempts={item.attempts} />
          </Fold>
        )}
        {/* The wrapper's reversed flow keeps the log's end in view as it grows. */}
        {item.log && (
          <Fold key="log" title="Log" open={isOneOfFew}>
            <div class="log" tabIndex={0}>
              <pre>{item.log}</pre>
            </div>
          </Fold>
        )}
        {item.input != null && (
          <Fold key="input" title="Input">
            <Json value={item.input} />
          </Fold>
        )}
        {item.state === "succeeded" && (
          <Fold key="emitted" title="Emitted">
            <Emitted id={item.id} />
          </Fold>
        )}
      </div>
    </article>
  );
}
