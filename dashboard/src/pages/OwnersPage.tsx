// Who is using the system, with the means to weight, pause or erase each of them.

import { api, body } from "../api/client";
import { usePoll } from "../api/poll";
import type { Owner, Stats } from "../api/types";
import { clip, count, percent, plural } from "../format";
import { Action } from "../parts/Action";
import { Table } from "../parts/Table";
import { Badge, Heading, Loaded, Quiet, Share } from "../parts/basics";
import { ask } from "../parts/dialogs";
import { Text } from "../parts/fields";
import { OwnerSwitch } from "../parts/switches";
import { jobsLink, route } from "../route";
import { ownersLike } from "./jobs/JobsPage";

const MOST = 50;

async function weigh({ name, weight }: Owner) {
  const question = (
    <label>
      <span>Their share of each stage’s time, against the other owners who have items ready there</span>
      <input name="weight" type="number" min={1} max={1000} defaultValue={String(weight)} required />
    </label>
  );
  const fields = await ask({ title: `The weight of ${clip(name, 40)}`, body: question, verb: "Set the weight" });
  if (!fields) return;
  const chosen = Number(fields.get("weight"));
  await api.PUT("/api/v1/owners/{owner}", { params: { path: { owner: name } }, body: { weight: chosen } });
  return `${name} has the weight ${chosen}.`;
}

async function erase({ name: owner }: Owner) {
  const { matched } = await body(api.POST("/api/v1/jobs/delete", { params: { query: { owner, dry_run: true } } }));
  const question = (
    <p>
      This stops their work, and erases for good every job that they have by then, with all their files, schedules and
      settings. They have <b>{plural(matched, "job")}</b> now.
    </p>
  );
  if (!(await ask({ title: `Erase ${clip(owner, 40)}?`, body: question, verb: "Erase the owner", isFinal: true })))
    return;
  await api.DELETE("/api/v1/owners/{owner}", { params: { path: { owner } } });
  return `Erasing ${owner}.`;
}

const Controls = ({ owner }: { owner: Owner }) => (
  <span class="buttons">
    <Action name={`Weight ${owner.name}`} run={() => weigh(owner)}>
      Weight…
    </Action>
    <OwnerSwitch name={owner.name} paused={owner.paused} />
    <Action name={`Erase ${owner.name}`} run={() => erase(owner)} look="danger">
      Erase…
    </Action>
  </span>
);

export function OwnersPage({ stats: { jobs } }: { stats: Stats }) {
  const like = route.value.query.like || undefined;
  const found = usePoll(
    ["owners", like],
    () => body(api.GET("/api/v1/owners", { params: { query: { like, limit: MOST } } })),
    3000,
  );
  const backlog = jobs.queued + jobs.running;
  const name = ({ name, paused, erasing }: Owner) => (
    <>
      <b>
        <a href={jobsLink({ owner: name })}>
          <bdi>{name}</bdi>
        </a>
      </b>{" "}
      {paused && <Badge is="paused" />} {erasing && <Badge is="failed">erasing</Badge>}
    </>
  );
  const share = (part: number, all: number) => (
    <Share part={part} all={all}>
      {count(part)} <Quiet>({percent(part, Math.max(part, all))})</Quiet>
    </Share>
  );
  return (
    <>
      <Heading title="Owners" />
      <section class="card" aria-label="Owners that match">
        <div class="filters rarer" role="search" aria-label="Find an owner">
          <Text label="Name begins with" name="like" suggest={ownersLike} />
        </div>
        <p class="padded quiet">
          {like
            ? `Up to ${MOST}, of all who have a stored job.`
            : `The ${MOST} with the most unfinished jobs, and those with settings.`}
        </p>
        <Loaded from={found}>
          {({ owners, running, all_running }) => (
            <Table
              rows={owners}
              id={(it) => it.name}
              ifNone={
                like
                  ? "No owner of a stored job has such a name."
                  : "No owner has unfinished jobs or settings. A pipeline’s owner_by says who owns a job."
              }
              columns={[
                ["Owner", name, "bare whole"],
                ["Unfinished jobs", (it) => share(it.unfinished_jobs, backlog), "whole"],
                [
                  "Running items",
                  (it) => share(Object.hasOwn(running, it.name) ? (running[it.name] ?? 0) : 0, all_running),
                  "whole",
                ],
                [
                  "Pipelines",
                  (it) =>
                    Object.entries(it.pipelines)
                      .map(([name, jobs]) => `${name} ${count(jobs)}`)
                      .join(", ") || "–",
                  "double",
                ],
                ["Weight", (it) => it.weight, "number"],
                ["Controls", (it) => <Controls owner={it} />, "number bare whole"],
              ]}
            />
          )}
        </Loaded>
      </section>
    </>
  );
}
