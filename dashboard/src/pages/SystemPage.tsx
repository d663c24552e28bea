// Hosts and plugins, what has happened to them, and stops drawn as timelines.

import { api, body } from "../api/client";
import { usePoll } from "../api/poll";
import type { Event, Shutdown, Stats } from "../api/types";
import { describe, useEvents } from "../charts/history";
import { count, duration } from "../format";
import { Table } from "../parts/Table";
import { Badge, Card, Digest, Empty, Fold, Heading, Loaded, Pager, Quiet, Time } from "../parts/basics";
import { route } from "../route";

const MOST_STOPS = 5;
const EVENTS_A_PAGE = 12;
const TONES = { start: "succeeded", stop: "queued", crash: "failed", reload: "running", swap: "running" };

async function load() {
  const [{ hosts }, { plugins }, { shutdowns }] = await Promise.all([
    body(api.GET("/api/v1/hosts")),
    body(api.GET("/api/v1/plugins")),
    body(api.GET("/api/v1/shutdowns")),
  ]);
  return { hosts, plugins, shutdowns };
}

export function SystemPage({ stats }: { stats: Stats }) {
  const [found, events] = [usePoll(["system"], load, 3000), useEvents()];
  const users = (plugin: string) => stats.stages.filter((it) => it.plugin === plugin).map(({ name }) => name);
  return (
    <>
      <Heading title="System">
        <a href="assets/licences.txt">Licences</a>
      </Heading>
      <Loaded from={found}>
        {({ hosts, plugins, shutdowns }) => (
          <div class="stack">
            <Card title="Hosts">
              <Table
                rows={hosts}
                id={({ id }) => id}
                columns={[
                  ["Host", ({ name }) => <b>{name}</b>, "bare whole"],
                  [
                    "State",
                    ({ refusing }) => (refusing ? <span class="error">refuses jobs: {refusing}</span> : "running"),
                  ],
                  ["Version", (it) => it.version],
                  [
                    "Config",
                    ({ differing_stages: names }) => (names.length > 0 ? `differs in ${names.join(", ")}` : "the same"),
                  ],
                  [
                    "Plugins in use",
                    (it) =>
                      Object.entries(it.plugins).map(([name, digest]) => (
                        <div key={name}>
                          {name} <Digest of={digest} />
                        </div>
                      )),
                    "whole",
                  ],
                  ["Started", (it) => <Time at={it.started_at} />, "number whole"],
                ]}
              />
            </Card>
            <Card title="Events" aside={<Quiet>of the last week</Quiet>}>
              <Loaded from={events}>{(all) => <Events all={all} />}</Loaded>
            </Card>
            <Card title="Clean stops" aside={<Quiet>A crash leaves no timeline, and is among the events.</Quiet>}>
              {shutdowns.slice(0, MOST_STOPS).map((stop, index) => (
                <Stop key={stop.host + stop.started_at} stop={stop} isOpen={index === 0} />
              ))}
              {shutdowns.length === 0 && <Empty>None is on record.</Empty>}
            </Card>
            <Card title="Plugins" aside={<Quiet>in the folder of the host that answered</Quiet>}>
              <Table
                rows={plugins}
                id={({ name }) => name}
                columns={[
                  ["Plugin", ({ name }) => <b>{name}</b>, "bare whole"],
                  ["Version", ({ digest }) => <Digest of={digest} />, "double"],
                  [
                    "File",
                    ({ error, digest }) =>
                      error ? <span class="error">{error}</span> : digest ? "good" : "not yet checked",
                    "file",
                  ],
                  ["Stages", ({ name }) => users(name).join(", ") || "–", "wide"],
                ]}
              />
            </Card>
          </div>
        )}
      </Loaded>
    </>
  );
}

function Events({ all }: { all: Event[] }) {
  const first = Math.max(0, Number(route.value.query.cursor) || 0);
  const next = first + EVENTS_A_PAGE;
  return (
    <>
      <Table
        rows={all.slice(first, next)}
        id={(_, index) => index}
        columns={[
          ["Event", (it) => <Badge is={it.refused ? "paused" : TONES[it.kind]}>{it.kind}</Badge>, "bare"],
          ["Time", (it) => <Time at={it.at} />, "bare double"],
          [
            "What",
            (it) => `${it.host} ${describe(it)}${it.kind === "crash" ? ", within 5 s of this last sign of life" : ""}`,
            "wide bare",
          ],
        ]}
      />
      <Pager what="events" next={next < all.length ? String(next) : null} words={["Newest", "Older"]} />
    </>
  );
}

/** Each bar runs from the signal to when that part stopped, and is solid where it outlasted the one above. */
function Stop({ stop, isOpen }: { stop: Shutdown; isOpen: boolean }) {
  const plain = (name: string, stopped_after_ms: number) => ({
    name,
    stopped_after_ms,
    finished: 0,
    saved: 0,
    interrupted: 0,
  });
  const parts = [
    plain("API", stop.api_stopped_after_ms),
    ...(stop.sources ?? []).map((it) => plain(`source ${it.name}`, it.stopped_after_ms)),
    ...stop.stages,
    ...(stop.store_stopped_after_ms == null ? [] : [plain("store", stop.store_stopped_after_ms)]),
  ];
  const total = Math.max(1, ...parts.map((part) => part.stopped_after_ms));
  return (
    <article class="item">
      <div class="status">
        <h3>{stop.signal}</h3>
        <Time at={stop.started_at} />
        <Quiet>
          {stop.host} · took {duration(total)} of {duration(stop.grace_ms)} allowed
          {stop.hurried && " · hurried by a second signal"}
        </Quiet>
      </div>
      <Fold title="Timeline" open={isOpen}>
        <ol class="timeline">
          {parts.map((part, index) => {
            const tone = part.interrupted > 0 ? "failed" : part.saved > 0 ? "saved" : "succeeded";
            const end = (100 * part.stopped_after_ms) / total;
            const start = Math.min(end, (100 * (parts[index - 1]?.stopped_after_ms ?? 0)) / total);
            const calls = (["finished", "saved", "interrupted"] as const)
              .filter((kind) => part[kind] > 0)
              .map((kind) => `${count(part[kind])} ${kind}`);
            return (
              <li key={index}>
                <b>{part.name}</b>
                <span class="track" aria-hidden="true">
                  <i class={`${tone} meanwhile`} style={{ width: `${end}%` }} />
                  <i class={tone} style={{ left: `${start}%`, width: `${end - start}%` }} />
                </span>
                <span>
                  {count(part.stopped_after_ms)} ms <Quiet>{calls.join(", ")}</Quiet>
                </span>
              </li>
            );
          })}
        </ol>
      </Fold>
    </article>
  );
}
