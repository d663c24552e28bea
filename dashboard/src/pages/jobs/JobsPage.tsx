// The list of jobs, with its filters.

import { api, body, explain } from "../../api/client";
import { usePoll } from "../../api/poll";
import type { Filters, Stats } from "../../api/types";
import { clip } from "../../format";
import { Heading, Loaded, Pager, STATES } from "../../parts/basics";
import { Moment, Select, Text } from "../../parts/fields";
import { type Query, linkWith, route } from "../../route";
import { CauseName } from "../overview/Causes";
import { Bulk } from "./Bulk";
import { JobTable } from "./JobTable";
import { AGES, PRIORITIES, REASONS, readFilters } from "./filters";

/** A search by `waiting` or `cause` may give empty pages. So many are passed over unasked. */
const EMPTY_PAGES = 4;
const RARER = ["priority", "schedule", "idempotency_key", "since", "before", "id"];

export const ownersLike = async (like: string) =>
  (await body(api.GET("/api/v1/owners", { params: { query: { like, limit: 8 } } }))).owners.map(({ name }) => name);

async function load(filters: Filters, cursor?: string) {
  const from = (cursor?: string) =>
    body(api.GET("/api/v1/jobs", { params: { query: { ...filters, cursor, view: "brief" } } }));
  let page = await from(cursor);
  for (let tries = 0; tries < EMPTY_PAGES && page.jobs.length === 0 && page.next_cursor; tries++)
    page = await from(page.next_cursor);
  const owners = page.jobs.length === 0 && filters.owner ? await ownersLike(filters.owner.trim()) : [];
  return { ...page, owners: owners.filter((name) => name !== filters.owner) };
}

export function JobsPage({ stats }: { stats: Stats }) {
  const { query } = route.value;
  let mistake = "";
  try {
    readFilters(query);
  } catch (error) {
    mistake = explain(error);
  }
  return (
    <>
      <Heading title="Jobs">{!mistake && <Bulk />}</Heading>
      <section class="card" aria-label="Jobs that match">
        <FilterForm stats={stats} query={query} />
        {mistake ? (
          <p class="empty">
            {mistake} <a href="#/jobs">Clear the filters</a>
          </p>
        ) : (
          <Matches query={query} />
        )}
      </section>
    </>
  );
}

function Matches({ query }: { query: Query }) {
  const found = usePoll(["jobs", query], () => load(readFilters(query), query.cursor), 3000);
  return (
    <Loaded from={found}>
      {({ jobs, next_cursor, owners }) => {
        const suggestions = owners.map((owner) => (
          <>
            {" "}
            <a href={linkWith({ owner })}>
              <bdi>{clip(owner, 40)}</bdi>
            </a>
          </>
        ));
        const none = next_cursor ? "None of the newest jobs matches, but older ones may." : "No jobs match.";
        return (
          <>
            {query.state?.toLowerCase() === "failed" && (
              <p class="padded quiet">
                A job fails only when its last item ends.{" "}
                <a href={linkWith({ state: undefined, failing: "true", cursor: undefined })}>
                  Include unfinished jobs with failing items
                </a>
              </p>
            )}
            <JobTable
              jobs={jobs}
              ifNone={
                <>
                  {none}
                  {owners.length > 0 && <> Owners with a name like that:{suggestions}</>}
                </>
              }
            />
            <Pager what="jobs" next={next_cursor} words={["Newest", "Older"]} />
          </>
        );
      }}
    </Loaded>
  );
}

function FilterForm({ stats, query }: { stats: Stats; query: Query }) {
  const names = (things: { name: string }[]) => things.map(({ name }) => name);
  return (
    <div role="search" aria-label="Filters">
      <div class="filters">
        <Select label="State" name="state" choices={STATES} />
        <Select
          label="Items"
          name="failing"
          choices={[
            ["true", "failing"],
            ["false", "none failing"],
          ]}
        />
        <Select label="Waiting for" name="waiting" choices={Object.entries(REASONS)} />
        <Select label="Pipeline" name="pipeline" choices={names(stats.pipelines)} />
        <Select label="Stage" name="stage" choices={names(stats.stages)} />
        <Text label="Owner" name="owner" suggest={ownersLike} />
        <Select label="Created" name="created" choices={[...AGES.keys()]} />
      </div>
      {query.cause && (
        <p class="padded">
          Only jobs that are failing for one cause:{" "}
          <b>
            <bdi>
              <CauseName cause={query.cause} />
            </bdi>
          </b>
          . <a href={linkWith({ cause: undefined, failing: "true", cursor: undefined })}>Show every cause</a>
        </p>
      )}
      <details open={RARER.some((name) => query[name]) || undefined}>
        <summary class="padded">More filters</summary>
        <div class="filters rarer">
          <Select label="Priority" name="priority" choices={PRIORITIES} />
          <Text label="Schedule" name="schedule" />
          <Text label="Idempotency key" name="idempotency_key" />
          <Text label="Part of an id" name="id" />
          <Moment label="Since" name="since" />
          <Moment label="Before" name="before" />
        </div>
      </details>
    </div>
  );
}
