// The small pieces that every page is made of. Text only ever becomes text nodes and attribute values.

import type { ComponentChildren } from "preact";
import { useEffect, useState } from "preact/hooks";
import { explain } from "../api/client";
import type { Polled } from "../api/poll";
import { outage } from "../api/pulse";
import type { Item, State } from "../api/types";
import { clip, clock, count, jobOf, relative, shortId } from "../format";
import { link, linkWith, route } from "../route";

export type Parent<Props = unknown> = Props & { children?: ComponentChildren };

export const STATES: State[] = ["queued", "running", "succeeded", "failed", "cancelled"];
/** Laying out more would freeze the page. */
const MOST_JSON = 100_000;

export const Badge = ({ is, children }: Parent<{ is: string }>) => <span class={`badge ${is}`}>{children ?? is}</span>;
export const Quiet = ({ children }: Parent) => <span class="quiet">{children}</span>;
export const Empty = ({ children }: Parent) => <p class="empty">{children}</p>;

export const JobLink = ({ id }: { id: string }) => (
  <a class="id" href={link("jobs", jobOf(id))} title={id}>
    {shortId(id)}
  </a>
);

export const StageLink = ({ name }: { name: string }) => <a href={link("stages", name)}>{name}</a>;

export const OwnerLink = ({ name }: { name: string }) => (
  <a href={link("owners", "", { like: name })}>
    <bdi>{name}</bdi>
  </a>
);

export const Digest = ({ of }: { of?: string | null }) =>
  of ? <code title={of}>{of.replace("sha256:", "").slice(0, 12)}</code> : <>–</>;

export function Time({ at, plain }: { at?: string | number | null; plain?: boolean }) {
  if (at == null) return <>–</>;
  const time = new Date(at);
  return (
    <time dateTime={time.toISOString()}>
      <span>{clock(time.getTime())}</span>
      {!plain && <span class="quiet"> ({relative(time.getTime())})</span>}
    </time>
  );
}

export const Json = ({ value }: { value: unknown }) => (
  <pre tabIndex={0}>{clip(JSON.stringify(value ?? null, null, 2), MOST_JSON)}</pre>
);

export function Heading({ title, after, children }: Parent<{ title: string; after?: ComponentChildren }>) {
  useEffect(() => void (document.title = `${title} · Drainline`), [title]);
  return (
    <div class="heading">
      <h1>
        <bdi>{title}</bdi> {after}
      </h1>
      {children && <div class="buttons">{children}</div>}
    </div>
  );
}

export const Card = ({ title, aside, children }: Parent<{ title: string; aside?: ComponentChildren }>) => (
  <section class="card" aria-label={title}>
    <div class="heading">
      <h2>{title}</h2>
      {aside}
    </div>
    {children}
  </section>
);

export const Facts = ({ all }: { all: Record<string, ComponentChildren> }) => (
  <dl class="card facts">
    {Object.entries(all).map(
      ([name, value]) =>
        value && (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ),
    )}
  </dl>
);

/** What it holds is drawn, and so fetched, only while it is open. */
export function Fold({ title, open = false, children }: Parent<{ title: string; open?: boolean }>) {
  const [isOpen, setOpen] = useState(open);
  return (
    <details open={isOpen} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>{title}</summary>
      {isOpen && children}
    </details>
  );
}

/** Shows an answer, dimmed while it is old, or says why there is none. */
export function Loaded<Data>({ from, children }: { from: Polled<Data>; children: (data: Data) => ComponentChildren }) {
  // An outage has its own banner.
  const error = from.error && (from.data === undefined || !outage.value) ? explain(from.error) : null;
  return (
    <div class={`loaded ${from.isOld ? "old" : ""}`} aria-busy={from.isOld && !from.error}>
      {error && <p class="banner failed">{error}</p>}
      {from.data === undefined ? !error && <Empty>Loading…</Empty> : children(from.data)}
    </div>
  );
}

/** `name` is that of the cursor in the address. */
export function Pager(props: { what: string; next?: string | null; name?: string; words?: [string, string] }) {
  const { what, next, name = "cursor", words: [first, more] = ["First", "More"] } = props;
  const toTop = (event: MouseEvent) => (event.target as Element).closest(".card")?.scrollIntoView();
  const isLater = route.value.query[name] !== undefined;
  if (!isLater && !next) return null;
  return (
    <nav class="pager" aria-label={`More ${what}`}>
      {isLater && (
        <a href={linkWith({ [name]: undefined })} onClick={toTop}>
          ← {first}
        </a>
      )}
      {next && (
        <a href={linkWith({ [name]: next })} onClick={toTop}>
          {more} →
        </a>
      )}
    </nav>
  );
}

export function Progress({ item }: { item: Item }) {
  if (!item.progress) return null;
  const { done, total } = item.progress;
  return (
    <span class={`progress ${item.state}`}>
      {total ? <progress value={done} max={total} aria-label={`Progress of ${item.stage}`} /> : null}
      <Quiet>{total == null ? `${count(done)} done` : `${count(done)} / ${count(total)}`}</Quiet>
    </span>
  );
}

export const Share = ({ part, all, children }: Parent<{ part: number; all: number }>) => (
  <span class="progress running">
    <progress value={part} max={Math.max(all, 1)} aria-hidden="true" />
    <span>{children}</span>
  </span>
);
