// Acts on all the jobs that match: it counts them, asks, and then touches those alone.

import { api, body } from "../../api/client";
import type { Filters, PassedOver, State } from "../../api/types";
import { count, plural, sum } from "../../format";
import { Action } from "../../parts/Action";
import { ask } from "../../parts/dialogs";
import type { News } from "../../parts/toasts";
import { route } from "../../route";
import { CauseName } from "../overview/Causes";
import { readFilters, spell } from "./filters";

const PASSED_OVER: Record<keyof PassedOver, string> = {
  conflict: "another unfinished job holds their unique_by value",
  artifacts_expired: "the files that they need have expired",
  joins_over: "their joins have run without the failed items",
  refused: "they were refused as they came in",
  cancelled: "they were cancelled",
  nothing_failed: "they have just been retried or deleted",
  not_waiting: "they wait for no time",
  ended: "they have ended",
  gone: "they were already gone",
  changed: "they no longer match",
};

interface Counts {
  matched: number;
  passed_over: Partial<PassedOver>;
  counted?: string;
}

interface Kind {
  verb: string;
  done: string;
  /** The jobs that it is for. */
  noun: string;
  /** No job in these states is one of them. */
  notFor: State[];
  effect: (filters: Filters) => string;
  send: (filters: Filters, dry_run: boolean, counted?: string) => Promise<Counts>;
  isFinal?: boolean;
}

const sender =
  (verb: "wake" | "cancel" | "delete"): Kind["send"] =>
  (filters, dry_run, counted) =>
    body<Counts>(
      api.POST(`/api/v1/jobs/${verb}`, { params: { query: { ...filters, all: true, dry_run } }, body: { counted } }),
    );

const still = ({ stage, state, failing, cause }: Filters) =>
  stage && !state && !failing && !cause ? ` Only those with an unfinished item in ${stage} are counted.` : "";

const ENDED: State[] = ["succeeded", "failed", "cancelled"];

const KINDS: Kind[] = [
  {
    verb: "Retry",
    done: "Retried",
    noun: "job with a failed item",
    notFor: ["cancelled"],
    effect: ({ stage }) =>
      stage
        ? `Only their failed items in ${stage} run again, whatever each failed of.`
        : "All their failed items run again.",
    send: ({ stage, ...filters }, dry_run, counted) => {
      const query = { failing: true, ...filters, item_stage: stage, dry_run };
      return body(api.POST("/api/v1/jobs/retry", { params: { query }, body: { counted } }));
    },
  },
  {
    verb: "Wake",
    done: "Woke",
    noun: "unfinished job",
    notFor: ENDED,
    effect: (filters) => `All their items that wait for a time, in any stage, are due at once.${still(filters)}`,
    send: sender("wake"),
  },
  {
    verb: "Cancel",
    done: "Cancelled",
    noun: "unfinished job",
    notFor: ENDED,
    effect: (filters) => `Their running calls are stopped, and they can never be retried.${still(filters)}`,
    send: sender("cancel"),
    isFinal: true,
  },
  {
    verb: "Delete",
    done: "Deleted",
    noun: "job",
    notFor: [],
    effect: (filters) => `They are erased for good, with their files and logs.${still(filters)}`,
    send: sender("delete"),
    isFinal: true,
  },
];

async function run({ verb, done, noun, notFor, effect, send, isFinal }: Kind): Promise<string | News | undefined> {
  // Read now, since the field that has just lost the focus may have changed them.
  const filters = readFilters(route.peek().query);
  if (filters.state && notFor.includes(filters.state))
    return `${verb} does nothing to jobs whose state is ${filters.state}.`;
  const { matched, counted } = await send(filters, true);
  if (matched === 0) return `No ${noun} matches these filters.${verb === "Retry" ? "" : still(filters)}`;
  const named = spell(filters).map(([name, value]) => (
    <li key={name}>
      {name}:{" "}
      <b>
        <bdi>{name === "cause" ? <CauseName cause={value} /> : value}</bdi>
      </b>
    </li>
  ));
  const question = (
    <>
      {named.length > 0 ? (
        <ul aria-label="Filters">{named}</ul>
      ) : (
        <p>
          <b>No filter is set</b>, so this is every {noun}.
        </p>
      )}
      <p>{effect(filters)} No job that comes to match after this count is touched.</p>
    </>
  );
  const jobs = plural(matched, "job");
  if (!(await ask({ title: `${verb} ${jobs}?`, body: question, verb: `${verb} ${jobs}`, isFinal }))) return;

  const over = Object.entries((await send(filters, false, counted)).passed_over).filter(([, jobs]) => jobs > 0);
  return {
    text: `${done} ${count(matched - sum(over, ([, jobs]) => jobs))} of ${jobs}.`,
    details: over.map(([why, jobs]) => `Passed over ${count(jobs)}: ${PASSED_OVER[why as keyof PassedOver]}.`),
    tone: over.length > 0 ? "paused" : undefined,
  };
}

export const Bulk = () => (
  <>
    {KINDS.map((kind) => (
      <Action
        key={kind.verb}
        name={`${kind.verb} all`}
        run={() => run(kind)}
        look={kind.isFinal ? "danger" : undefined}
      >
        {kind.verb} all…
      </Action>
    ))}
  </>
);
