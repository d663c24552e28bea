// Says why a job is not running, and offers what would end the wait.

import type { ComponentChildren } from "preact";
import { api, verbatim } from "../../api/client";
import type { Item, Job, Stats, Waiting } from "../../api/types";
import { clip, itemNumber, jobOf, plural, shortId } from "../../format";
import { Action } from "../../parts/Action";
import { JobLink, OwnerLink, StageLink, Time } from "../../parts/basics";
import { ask } from "../../parts/dialogs";
import { OwnerSwitch, StageSwitch } from "../../parts/switches";
import { jobsLink, link, linkWith } from "../../route";
import { countItems } from "../jobs/JobTable";
import { wake } from "./Controls";

const CALLBACK = "@callback";
const MOST_SENTENCES = 4;

function Signal({ job, item, name }: { job: Job; item: Item; name: string }) {
  const send = async () => {
    const body = (
      <>
        <label>
          <span>Its body, as JSON</span>
          <textarea name="body" rows={4} spellcheck={false} defaultValue="{}" />
        </label>
        <label>
          <span>Send it to</span>
          <select name="item">
            <option value={item.id}>
              this item alone: {item.stage} #{itemNumber(item.id)}
            </option>
            <option value="">every item of the job, now or later</option>
          </select>
        </label>
      </>
    );
    const fields = await ask({ title: `Send ${name} to job ${shortId(job.id)}?`, body, verb: "Send" });
    if (!fields) return;
    const params = { path: { id: job.id, name }, query: { item: (fields.get("item") as string) || undefined } };
    await api.POST("/api/v1/jobs/{id}/signals/{name}", { params, ...verbatim(fields.get("body") as string) });
    return `Sent ${name} to job ${shortId(job.id)}.`;
  };
  return (
    <Action name={`Send ${name}`} run={send}>
      Send {name}…
    </Action>
  );
}

function sentence(
  job: Job,
  item: Item,
  { reason, name, until }: Waiting,
  stats: Stats,
): [ComponentChildren, ComponentChildren?] {
  const [stage, time, other] = [<StageLink name={item.stage} />, <Time at={until} />, name && <JobLink id={name} />];
  const now = (label: string) => (
    <Action name={label} run={() => wake(job)}>
      {label}
    </Action>
  );
  const open = name && <a href={link("jobs", jobOf(name))}>Open that job</a>;
  const running = (owner?: string | null) =>
    jobsLink({ state: "running", stage: item.stage, owner: owner ?? undefined });
  switch (reason) {
    case "stage_gone":
      return [<>Its stage {stage} is gone from the config. Put the stage back, or cancel the job.</>];
    case "paused":
      if (item.blocked)
        return [
          <>The stage {stage} is paused.</>,
          <StageSwitch name={item.stage} paused>
            Resume {item.stage}
          </StageSwitch>,
        ];
      return [
        <>
          Its owner <OwnerLink name={name ?? ""} /> is paused.
        </>,
        <OwnerSwitch name={name ?? ""} paused>
          Resume {clip(name ?? "", 24)}
        </OwnerSwitch>,
      ];
    case "order":
      return other
        ? [<>It runs in order, after the earlier job {other}, which must end or be cancelled.</>, open]
        : ["It runs in order, after a cancelled call that is still stopping."];
    case "debounce":
      return other
        ? [<>It follows the job {other}, which must end first.</>, open]
        : [<>It waits until {time} for more submissions to merge into it.</>, now("Run now")];
    case "delay":
      return [
        <>
          It is not due in {stage} until {time}.
        </>,
        now("Run now"),
      ];
    case "backoff":
      return [
        <>
          Its last attempt in {stage} failed: <bdi class="error">{clip(item.error ?? "", 300)}</bdi> The next is at{" "}
          {time}.
        </>,
        now("Try again now"),
      ];
    case "batch":
      return [
        <>
          It waits until {time} for a batch in {stage} to fill.
        </>,
        now("Run now"),
      ];
    case "signal": {
      if (name === CALLBACK)
        return [
          <>
            It waits in {stage} for its worker to post to the callback URL, until {time}.
          </>,
        ];
      const names = name?.split(", ") ?? [];
      return [
        <>
          It waits in {stage} for the signal <b>{names.join(" or ")}</b>, until {time}.
        </>,
        names.map((it) => <Signal key={it} job={job} item={item} name={it} />),
      ];
    }
    case "suspect":
      return [<>An item of the job {other} was running in several crashes, and must run alone first.</>, open];
    case "limit":
      return [
        <>
          The limit <b>{name}</b> lets nothing more start in {stage} until {until ? time : "a running call ends"}.
          Raising it in the config takes effect at once.
        </>,
        <a href="#/limits">See the limit</a>,
      ];
    case "owner_concurrency":
      return [
        <>
          {name ? (
            <>
              Its owner <OwnerLink name={name} />
            </>
          ) : (
            "Work with no owner"
          )}{" "}
          has as many calls in {stage} as concurrency_per_owner allows.
        </>,
        <a href={running(name)}>See those jobs</a>,
      ];
    default: {
      const slots = stats.stages.find((it) => it.name === item.stage)?.concurrency ?? 0;
      return [
        <>
          It waits its turn in {stage}, which has {plural(slots, "slot")} on each host. A higher concurrency, or a
          greater weight for its owner, brings that forward.
        </>,
        <a href={running()}>See what is running</a>,
      ];
    }
  }
}

export function Why({
  job,
  items,
  stats,
  refusal,
}: {
  job: Job;
  items: Item[];
  stats: Stats;
  refusal?: string | null;
}) {
  const failed = items.find(({ state }) => state === "failed");
  const waits = Map.groupBy(
    items.filter((it) => it.waiting),
    ({ stage, waiting }) => [stage, waiting?.reason, waiting?.name].join(),
  );
  const [running, failures] = [countItems(job, "running"), countItems(job, "failed")];
  if (!failed && waits.size === 0) return null;
  return (
    <section class={`card verdict ${failed ? "failed" : "paused"}`} aria-label="Why">
      <h2>{waits.size === 0 ? "What failed" : running > 0 ? "Why some of it waits" : "Why it is not running"}</h2>
      <ul>
        {failed && (
          <li class="why">
            <span>
              {failures > 1 ? `${plural(failures, "item")} failed, the first` : "An item failed"} in{" "}
              <StageLink name={failed.stage} />: <bdi class="error">{clip(failed.error ?? "", 300)}</bdi>{" "}
              {refusal && <b>{refusal}.</b>}
            </span>
            {failures > 1 && (
              <a href={linkWith({ state: "failed", stage: undefined, cursor: undefined })}>See them all</a>
            )}
          </li>
        )}
        {[...waits].slice(0, MOST_SENTENCES).map(([key, [item]]) => {
          const [text, remedy] = item?.waiting ? sentence(job, item, item.waiting, stats) : [];
          return (
            <li key={key} class="why">
              <span>{text}</span>
              <span class="buttons">{remedy}</span>
            </li>
          );
        })}
      </ul>
    </section>
  );
}
