// The address, which holds all that a view shows, and each view's place on the screen.

import { signal } from "@preact/signals";

export type Query = Record<string, string | undefined>;

function read() {
  const [, path = "", search = ""] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  const [section = "", subject = ""] = path.split("/");
  // Unlike `decodeURIComponent`, this takes a stray percent sign.
  const name = new URLSearchParams(`name=${subject.replace(/[&+]/g, encodeURIComponent)}`).get("name") ?? "";
  return { hash: location.hash, section, name, query: Object.fromEntries(new URLSearchParams(search)) as Query };
}

export const route = signal(read());

export function link(section: string, name = "", query: Query = {}) {
  const given = Object.entries(query).flatMap(([key, value]) => (value ? [[key, value]] : []));
  const search = new URLSearchParams(given).toString();
  return `#/${section}${name && `/${encodeURIComponent(name)}`}${search && `?${search}`}`;
}

export const jobsLink = (filters: Query) => link("jobs", "", filters);

/** This view, with some of its query changed. */
export const linkWith = (changes: Query) =>
  link(route.value.section, route.value.name, { ...route.value.query, ...changes });

const heights = new Map<string, number>();
/** Where the view that is being drawn should be scrolled to. */
let height: number | undefined;
let lastList = link("jobs");

function arrive(isReturn: boolean) {
  const [from, to] = [route.peek(), read()];
  heights.set(from.hash, scrollY);
  if (from.section === "jobs" && !from.name) lastList = from.hash;
  const isSamePage = from.section === to.section && from.name === to.name;
  height = isReturn ? heights.get(to.hash) : isSamePage ? undefined : 0;
  history.replaceState("seen", "");
  route.value = to;
}

export function go(hash: string, { replace = false } = {}) {
  if (hash === location.hash) return;
  history[replace ? "replaceState" : "pushState"](null, "", hash);
  arrive(false);
}

/** To the list of jobs as it was last seen, with its filters. */
export function backToList() {
  history.pushState(null, "", lastList);
  arrive(true);
}

export function restoreScroll() {
  if (height !== undefined) scrollTo(0, height);
  height = undefined;
}

history.scrollRestoration = "manual";
history.replaceState("seen", "");
addEventListener("hashchange", () => location.hash === route.peek().hash || arrive(history.state === "seen"));
