// A job's items: counted by stage, and a page of them.

import { usePoll } from "../../api/poll";
import type { Item, Job, State } from "../../api/types";
import { count } from "../../format";
import { type Column, Table } from "../../parts/Table";
import { Card, Empty, Loaded as Shown, Pager, Quiet, STATES, StageLink } from "../../parts/basics";
import { linkWith, route } from "../../route";
import { ItemView } from "./ItemView";
import { Timeline } from "./Timeline";
import { type Loaded, readItems, readParents } from "./load";

const FEW = 4;

export const pace = (job: Job) => (job.finished_at ? 5000 : 1500);

function Counts({ job }: { job: Job }) {
  type Row = [string, Record<State, number>];
  const cell = (state: State): Column<Row> => [
    state.charAt(0).toUpperCase() + state.slice(1),
    ([stage, counts]) =>
      counts[state] === 0 ? (
        "0"
      ) : (
        <a class={state === "failed" ? "error" : undefined} href={linkWith({ stage, state, cursor: undefined })}>
          {count(counts[state])}
        </a>
      ),
    "number",
  ];
  const columns: Column<Row>[] = [
    [
      "Stage",
      ([stage]) => (
        <b>
          <StageLink name={stage} />
        </b>
      ),
      "bare whole",
    ],
    ...STATES.map(cell),
  ];
  return (
    <Card title="Items by stage">
      <Table rows={Object.entries(job.item_counts ?? {})} id={([stage]) => stage} columns={columns} />
    </Card>
  );
}

const List = ({ items }: { items: Item[] }) =>
  items.length === 0 ? (
    <Empty>No items match.</Empty>
  ) : (
    <>
      {items.map((item) => (
        <ItemView key={item.id} item={item} isOneOfFew={items.length <= FEW} />
      ))}
    </>
  );

function Page({ job, state, stage, cursor }: { job: Job; state?: State; stage?: string; cursor?: string }) {
  const read = async () => {
    const found = await readItems(job.id, { state, stage, cursor });
    return { ...found, parents: await readParents(job.id, found.items) };
  };
  const page = usePoll(["items", job.id, state, stage, cursor], read, pace(job));
  const what = [state, stage && `in ${stage}`].filter(Boolean).join(" ");
  const back = <a href={linkWith({ state: undefined, stage: undefined, cursor: undefined })}>Back to the summary</a>;
  return (
    <>
      <Card title={what ? `Items ${what}` : "Items"} aside={back}>
        <Shown from={page}>
          {({ items, next_cursor }) => (
            <>
              <List items={items} />
              <Pager what="items" next={next_cursor} />
            </>
          )}
        </Shown>
      </Card>
      {page.data && page.data.items.length > 0 && <Timeline job={job} {...page.data} />}
    </>
  );
}

export function Items({ job, total, items, parents }: Loaded) {
  const { state, stage, cursor } = route.value.query;
  const isCut = items.length < total;
  const aside = isCut && (
    <span>
      <Quiet>
        {items.length} of {count(total)}, failed and unfinished first.
      </Quiet>{" "}
      <a href={linkWith({ cursor: "0" })}>All, in order</a>
    </span>
  );
  return (
    <>
      {total > FEW && <Counts job={job} />}
      {state || stage || cursor ? (
        <Page job={job} state={STATES.find((it) => it === state?.toLowerCase())} stage={stage} cursor={cursor} />
      ) : (
        <>
          <Timeline job={job} items={items} parents={parents} />
          <Card title="Items" aside={aside}>
            <List items={items} />
          </Card>
        </>
      )}
    </>
  );
}
